//! Fails each call of a command in turn, and shortens each write.

mod plan;
mod verdict;

use std::sync::Arc;

use anyhow::Result;
use fs_faults::{Fault, Site};

use super::atomicity::Sides;
use super::recovery::Verdicts;
use super::scenario::{self, Scenario};
use super::stage::{Recording, Stage};
use super::tally::{self, Tally, Trial};
use super::timeline::quote;
use crate::helper::context::Context;
use crate::run::case::{Case, Settings};
use plan::{Reach, Spell};
use verdict::Standard;
pub(super) use verdict::form_of_failure;

const READING_RULES: &[&str] = &["io.read-error", "output.refusal"];
const READER_RULES: &[&str] = &["io.read-error", "output.refusal", "files.read-only"];
const WRITING_RULES: &[&str] = &[
    "io.atomic",
    "io.honest",
    "io.no-fallback",
    "io.flush",
    "io.directory-flush",
    "io.short-write",
    "io.read-error",
    "output.refusal",
    "power.durable",
    "write.atomic",
];

pub(super) fn cases(settings: &Settings, verdicts: &Arc<Verdicts>) -> Vec<Case> {
    let thorough = settings.thorough;
    let case = |scenario: &'static Scenario, rules, reach: Reach| {
        let verdicts = Arc::clone(verdicts);
        let reach = if thorough { Reach::Everything } else { reach };
        tally::case(
            format!("io/{}", scenario.name),
            rules,
            "faults",
            move |context, tally| check(context, scenario, reach, &verdicts, tally),
        )
    };
    let writes = scenario::WRITES
        .iter()
        .map(|scenario| case(scenario, WRITING_RULES, Reach::Everything));
    let reads = scenario::READS
        .iter()
        .map(|scenario| case(scenario, READER_RULES, Reach::Everything));
    let refusals = scenario::REFUSALS
        .iter()
        .map(|scenario| case(scenario, READING_RULES, Reach::Lookups));
    writes.chain(reads).chain(refusals).collect()
}

fn check(
    context: &Context,
    scenario: &Scenario,
    reach: Reach,
    verdicts: &Verdicts,
    tally: &mut Tally,
) -> Result<()> {
    let (mut stage, clean) = Stage::rehearse(context, scenario, false)?;
    if !tally.accepts(&clean) {
        return Ok(());
    }
    tally.add(super::write_rules::findings(&clean, &["files.read-only"]));
    let sides = Sides::new(&stage, &clean);
    let standard = Standard::new(&stage, &sides);
    for (site, fault) in plan::faults(&clean, reach) {
        for spell in [Spell::Passing, Spell::Stubborn] {
            let Some(run) = run_with(&mut stage, &clean, site, fault, spell)? else {
                break;
            };
            let mut findings = standard.judge(&stage, &run, site, fault);
            if findings.is_empty() && !run.succeeded() {
                findings = verdicts.recovery(&mut stage, &sides, &run.after, false, "io.atomic")?;
            }
            let is_settled =
                !findings.is_empty() || !plan::got_by_on_repeating(&clean, &run, site, fault);
            let mark = match (fault, spell) {
                (Fault::Short, _) => "a short count".into(),
                (_, Spell::Passing) => fault.to_string(),
                (_, Spell::Stubborn) => format!("{fault} again and again"),
            };
            let setting = format!("with {mark} from {}", quote(site));
            tally.tried(
                Trial {
                    run: &run,
                    site,
                    mark,
                    setting,
                },
                findings,
            )?;
            if is_settled {
                break;
            }
        }
    }
    tally.chart(&clean);
    Ok(())
}

fn run_with(
    stage: &mut Stage,
    clean: &Recording,
    site: &Site,
    fault: Fault,
    spell: Spell,
) -> Result<Option<Recording>> {
    let Some(mut run) = stage.replay_to(clean, site)? else {
        return Ok(None);
    };
    run.perform(stage, Some(fault))?;
    while let Some(next) = run.next(stage)? {
        if spell.strikes_again(fault, site, &next) {
            run.perform(stage, Some(fault))?;
        }
    }
    run.kill(stage).map(Some)
}
