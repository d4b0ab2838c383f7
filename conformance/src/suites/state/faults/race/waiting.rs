//! Sees a writer wait for a taken lock in its calls, however short the wait.

use std::fs::File;

use anyhow::Result;
use fs_faults::{Op, Outcome, Site};
use goal_spec::state::{Command, Entry};
use rustix::fs::{FlockOperation, flock};

use crate::helper::context::Context;
use crate::run::case::Case;
use crate::run::finding::Finding;
use crate::suites::state::faults::scenario::{Opening, scenario};
use crate::suites::state::faults::stage::{Run, Stage};
use crate::suites::state::faults::tally::{self, Tally, Trial};
use crate::suites::state::scenes::{LOCK, Scene};

/// A second attempt may be a way to learn why the first one failed. A third is a loop.
const ATTEMPTS_THAT_WAIT: usize = 3;

pub(super) fn cases() -> impl Iterator<Item = Case> {
    Command::WRITERS.into_iter().map(|command| {
        let id = format!("race/{}-vs-held-lock", command.name());
        tally::case(id, &["lock.no-wait"], "schedules", move |context, tally| {
            check(context, command, tally)
        })
    })
}

fn check(context: &Context, command: Command, tally: &mut Tally) -> Result<()> {
    let scenario = scenario("", command, Opening::Scene(Scene::fit_for(command)));
    let mut stage = Stage::new(context, scenario.opening)?;
    stage
        .session
        .edit(|files| files.put(LOCK, Entry::file("")))?;
    let lock = File::open(stage.session.sandbox().path().join(LOCK))?;
    flock(&lock, FlockOperation::NonBlockingLockExclusive)?;

    let mut run = stage.begin(&scenario.call(&stage.start), false)?;
    let last_attempt = watch(&stage, &mut run)?;
    let run = run.kill(&mut stage)?;
    // A writer that never asks for the lock breaks another rule, in other cases.
    let Some((site, deed)) = last_attempt else {
        return Ok(());
    };
    let finding = deed.map(|deed| {
        run.with_evidence(Finding::new(
            "lock.no-wait",
            format!("{} {deed}", run.name()),
        ))
    });
    let trial = Trial {
        run: &run,
        site: &site,
        mark: "lock taken".into(),
        setting: "with the lock taken".into(),
    };
    tally.tried(trial, finding.into_iter().collect())
}

/// The last attempt at the lock and, if it amounts to waiting, why.
fn watch(stage: &Stage, run: &mut Run) -> Result<Option<(Site, Option<&'static str>)>> {
    let mut last_attempt = None;
    while let Some(site) = run.next(stage)? {
        if site.op == Op::Lock && site.name.ends_with("/.lock") {
            let deed = match run.perform(stage, None)?.map(|moment| moment.step.outcome) {
                Some(Outcome::Unknown) => Some("called flock without LOCK_NB"),
                _ if site.nth >= ATTEMPTS_THAT_WAIT => Some("kept trying for it"),
                _ => None,
            };
            last_attempt = Some((site, deed));
            if deed.is_some() {
                break;
            }
        }
    }
    Ok(last_attempt)
}
