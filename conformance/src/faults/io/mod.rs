//! Fails each call of a command in turn, and shortens each write.

mod plan;
mod verdict;

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;

use super::aftermath::{Sides, Verdicts};
use super::scenario::{self, Scenario};
use super::stage::{Recording, Stage};
use super::tally::{self, Tally, Trial};
use super::timeline::quote;
use crate::case::{Case, Settings};
use crate::context::Context;
use crate::tracer::{Fault, Site};
use plan::Reach;
use verdict::Standard;
pub(super) use verdict::form_of_failure;

const READING_RULES: &[&str] = &["io.read-error", "output.refusal"];
const WRITING_RULES: &[&str] = &[
    "io.atomic",
    "io.honest",
    "io.no-fallback",
    "io.flush",
    "io.directory-flush",
    "io.short-write",
    "io.read-error",
    "output.refusal",
];

pub(super) fn cases(settings: &Settings, verdicts: &Arc<Verdicts>) -> Vec<Case> {
    let thorough = settings.thorough;
    let case = |scenario: &'static Scenario, rules, reach: Reach| {
        let verdicts = Arc::clone(verdicts);
        let reach = if thorough { Reach::Everything } else { reach };
        tally::case(format!("io/{}", scenario.name), rules, "faults", move |context, tally| {
            check(context, scenario, reach, &verdicts, tally)
        })
    };
    let writes = scenario::WRITES.iter().map(|scenario| {
        let first = scenario::WRITES.iter().find(|first| first.command == scenario.command);
        let reach =
            first.filter(|first| first.name != scenario.name).map_or(Reach::Everything, Reach::Beyond);
        case(scenario, WRITING_RULES, reach)
    });
    let reads = scenario::READS.iter().map(|scenario| case(scenario, READING_RULES, Reach::Everything));
    let refusals = scenario::REFUSALS.iter().map(|scenario| case(scenario, READING_RULES, Reach::Lookups));
    writes.chain(reads).chain(refusals).collect()
}

fn check(
    context: &Context,
    scenario: &Scenario,
    reach: Reach,
    verdicts: &Verdicts,
    tally: &mut Tally,
) -> Result<()> {
    let (mut stage, clean) = record(context, scenario)?;
    if !tally.accepts(&clean) {
        return Ok(());
    }
    let mut familiar = HashSet::new();
    if let Reach::Beyond(first) = reach {
        familiar.extend(record(context, first)?.1.moments.into_iter().map(|moment| moment.site));
    }
    let sides = Sides::new(&stage, &clean);
    let standard = Standard::new(&stage, &sides);
    for (site, fault) in plan::faults(&clean, reach, &familiar) {
        let Some(run) = run_with(&mut stage, &clean, site, fault)? else { continue };
        let mut findings = standard.judge(&stage, &run, site, fault);
        if findings.is_empty() && !run.succeeded() {
            findings = verdicts.recovery(&mut stage, &sides, &run.after, false, "io.atomic")?;
        }
        let mark = match fault {
            Fault::Fail(errno) => errno.to_string(),
            Fault::Short => "a short count".into(),
        };
        let setting = format!("with {mark} from {}", quote(site));
        tally.tried(Trial { run: &run, site, mark, setting }, findings)?;
    }
    tally.chart(&clean);
    Ok(())
}

fn record<'a>(context: &'a Context, scenario: &Scenario) -> Result<(Stage<'a>, Recording)> {
    let mut stage = Stage::new(context, scenario.opening)?;
    let start = stage.start.clone();
    let clean = stage.record(&start, &scenario.call(&start), false)?;
    Ok((stage, clean))
}

fn run_with(stage: &mut Stage, clean: &Recording, site: &Site, fault: Fault) -> Result<Option<Recording>> {
    let Some(mut run) = stage.replay_to(clean, site)? else { return Ok(None) };
    run.perform(stage, Some(fault))?;
    while let Some(next) = run.next(stage)? {
        if plan::lasts(fault) && plan::same_facility(site.op, next.op) {
            run.perform(stage, Some(fault))?;
        }
    }
    run.kill(stage).map(Some)
}
