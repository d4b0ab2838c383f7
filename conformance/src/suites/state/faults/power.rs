//! Builds, from one recorded run, the disks that a power cut could leave after each call.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use fs_faults::{Cache, Disk, Ordering, Remains};
use goal_spec::state::{Command, Files, answers};

use super::atomicity::{Side, Sides};
use super::normalize::matters;
use super::recovery::Verdicts;
use super::scenario::{self, Scenario};
use super::stage::{Recording, Stage};
use super::tally::{self, Tally, Trial};
use super::timeline::quote;
use super::write_rules;
use crate::helper::context::Context;
use crate::run::case::Case;
use crate::run::finding::Finding;
use crate::suites::state::scenes;

const RULES: &[&str] = &[
    "power.ordered",
    "power.directories",
    "power.durable",
    "write.flushed",
];

pub(super) fn cases(verdicts: &Arc<Verdicts>) -> Vec<Case> {
    let case = |scenario: &'static Scenario| {
        let verdicts = Arc::clone(verdicts);
        tally::case(
            format!("power/{}", scenario.name),
            RULES,
            "disk states",
            move |context, tally| check(context, scenario, &verdicts, tally),
        )
    };
    let nested = tally::case(
        "power/start-nested-state-dir".into(),
        &["power.durable"],
        "disk states",
        nested,
    );
    scenario::WRITES
        .iter()
        .chain(scenario::LARGE_WRITES)
        .map(case)
        .chain([nested])
        .collect()
}

fn check(
    context: &Context,
    scenario: &Scenario,
    verdicts: &Verdicts,
    tally: &mut Tally,
) -> Result<()> {
    let (mut stage, clean) = Stage::rehearse(context, scenario, false)?;
    let Some(first) = clean.moments.first().filter(|_| tally.accepts(&clean)) else {
        return Ok(());
    };
    let sides = Sides::new(&stage, &clean);
    let sampled: HashSet<_> = clean.sampled().map(|moment| &moment.site).collect();
    let mut cache = Cache::new(first.step.before.clone());
    let mut shapes = HashSet::new();

    // The stricter file system goes first, so that a state which both can leave counts against the MUST.
    for (ordering, rule) in [
        (Ordering::InOrder, "power.ordered"),
        (Ordering::OnceFlushed, "power.directories"),
    ] {
        cache = Cache::new(first.step.before.clone());
        for moment in &clean.moments {
            cache.apply(&moment.step);
            // A flush only takes states away.
            if !moment.step.changed() || !sampled.contains(&moment.site) {
                continue;
            }
            for remains in cache.remains(ordering, matters) {
                let state = stage.files_of(&remains.disk);
                if !shapes.insert(stage.masks.shape(&state)) {
                    continue;
                }
                let findings = match sides.side_of(&stage, &state) {
                    Err(loss) => vec![loss.finding(rule, &state)],
                    Ok(_) => verdicts.recovery(&mut stage, &sides, &state, false, rule)?,
                };
                let setting = format!(
                    "with the power cut after {}{}",
                    quote(&moment.site),
                    losses(&remains)
                );
                tally.tried(
                    Trial {
                        run: &clean,
                        site: &moment.site,
                        mark: "power cut after".into(),
                        setting,
                    },
                    findings,
                )?;
            }
        }
    }

    let is_done = |disk: &Disk| {
        sides
            .side_of(&stage, &stage.files_of(disk))
            .is_ok_and(|side| side == Side::After)
    };
    check_durable(&clean, &cache, is_done, tally)?;
    tally.add(write_rules::findings(&clean, &["write.flushed"]));
    tally.chart(&clean);
    Ok(())
}

/// Every directory on the way to a new state directory must be safe too.
fn nested(context: &Context, tally: &mut Tally) -> Result<()> {
    let mut stage = Stage::new(context, scenario::EMPTY)?;
    let start = stage.start.clone();
    let mut call = scenes::call(&start, Command::Start, "nested");
    let options = ["--state-dir", "one/two/.use-goal"];
    call.args.splice(..0, options.map(String::from));
    let clean = stage.record(&start, &call, false)?;
    let Some(cache) = write_rules::replay(&clean, |_, _| {}).filter(|_| tally.accepts(&clean))
    else {
        return Ok(());
    };
    let workspace = format!("{}/{}", start.root, scenes::WORKSPACE);
    let read = |state: &Files| {
        answers(
            state,
            &[&["--workspace", &workspace], &options[..]].concat(),
        )
    };
    let after = read(&clean.after);
    check_durable(
        &clean,
        &cache,
        |disk| read(&stage.files_of(disk)) == after,
        tally,
    )
}

/// `cache` holds what was unflushed when the command exited.
fn check_durable(
    clean: &Recording,
    cache: &Cache,
    is_done: impl Fn(&Disk) -> bool,
    tally: &mut Tally,
) -> Result<()> {
    let Some(last) = clean.moments.last() else {
        return Ok(());
    };
    for remains in cache.remains(Ordering::OnceFlushed, matters) {
        let lost = || {
            Finding::new(
                "power.durable",
                "the change that it reported as done is lost",
            )
        };
        let findings = if is_done(&remains.disk) {
            Vec::new()
        } else {
            vec![clean.with_evidence(lost())]
        };
        let setting = format!(
            "with the power cut after {} exited 0{}",
            clean.name(),
            losses(&remains)
        );
        tally.tried(
            Trial {
                run: clean,
                site: &last.site,
                mark: "power cut after exit".into(),
                setting,
            },
            findings,
        )?;
    }
    Ok(())
}

fn losses(remains: &Remains) -> String {
    if remains.losses.is_empty() {
        String::new()
    } else {
        format!(" ({})", remains.losses.join("; "))
    }
}
