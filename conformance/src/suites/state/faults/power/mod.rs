//! Judges the disks that a power cut could leave after each call of one recorded run.

mod carried;
mod cuts;

use std::sync::Arc;

use anyhow::Result;
use fs_faults::Disk;
use goal_spec::state::{Command, Files, answers};

use super::atomicity::Atomicity;
use super::recording::Recording;
use super::recovery::Verdicts;
use super::scenario::{self, Scenario, scenario};
use super::tally::{self, Tally};
use super::testbed::{Testbed, Tracing};
use super::write_rules;
use crate::helper::context::Context;
use crate::run::case::{Case, Settings};
use crate::suites::state::scenes;
use cuts::{COUNTER, Cuts};

const RULES: &[&str] = &[
    "power.ordered",
    "power.directories",
    "power.durable",
    "write.flushed",
];

pub(super) fn cases(settings: &Settings, verdicts: &Arc<Verdicts>) -> Vec<Case> {
    let limit = cuts::limit(settings);
    let case = |scenario: &'static Scenario| {
        let verdicts = Arc::clone(verdicts);
        tally::case(
            format!("power/{}", scenario.name),
            RULES,
            COUNTER,
            move |context, tally| check(context, scenario, limit, &verdicts, tally),
        )
    };
    let scenarios = [
        scenario::WRITES,
        scenario::LARGE_WRITES,
        scenario::WRITES_ELSEWHERE,
    ];
    let mut cases: Vec<Case> = scenarios.into_iter().flatten().map(case).collect();
    let id = "power/start-nested-state-dir".into();
    cases.push(tally::case(
        id,
        &["power.durable"],
        COUNTER,
        move |context, tally| nested(context, limit, tally),
    ));
    cases.extend(carried::cases(limit));
    cases
}

fn check(
    context: &Context,
    scenario: &Scenario,
    limit: usize,
    verdicts: &Verdicts,
    tally: &mut Tally,
) -> Result<()> {
    let (mut testbed, clean) = Testbed::rehearse(context, scenario, &Tracing::everything(false))?;
    let atomicity = Atomicity::of(&testbed.normalizer, &clean, tally)?;
    let cuts = Cuts {
        run: &clean,
        unflushed: &Recording::cache_after(&[]),
        earlier: "",
        limit,
    };
    cuts.judge(&mut testbed, &atomicity, Some(verdicts), tally)?;
    tally.add(write_rules::findings(&clean, &["write.flushed"]));
    tally.chart(&clean);
    Ok(())
}

/// Every directory on the way to a new state directory must be safe too.
fn nested(context: &Context, limit: usize, tally: &mut Tally) -> Result<()> {
    let mut testbed = Testbed::new(context, &scenario("", Command::Start, scenario::EMPTY))?;
    let mut call = scenes::call(&testbed.start, Command::Start, "nested");
    let options = ["--state-dir", "one/two/.use-goal"];
    call.args.splice(..0, options.map(String::from));
    let clean = testbed
        .begin(&call, &Tracing::everything(false))?
        .finish(&mut testbed)?;
    tally.add(clean.findings());
    anyhow::ensure!(
        clean.succeeded(),
        "no fault was injected, since `start` fails without one; mend that first"
    );

    let workspace = testbed.workspace().display().to_string();
    let read = |state: &Files| {
        answers(
            state,
            &[&["--workspace", &workspace], &options[..]].concat(),
        )
    };
    let after = read(&clean.after);
    let cuts = Cuts {
        run: &clean,
        unflushed: &Recording::cache_after(&[]),
        earlier: "",
        limit,
    };
    cuts.judge_after_exit(
        &testbed,
        |disk: &Disk| read(&testbed.files_on(disk)) == after,
        tally,
    )
}
