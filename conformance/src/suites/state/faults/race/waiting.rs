//! Sees a writer wait for a taken lock in its calls, however short the wait.

use std::fs::File;

use anyhow::Result;
use fs_faults::{Op, Outcome};
use goal_spec::state::{Command, Entry};
use rustix::fs::{FlockOperation, flock};

use crate::helper::context::Context;
use crate::run::case::Case;
use crate::run::finding::Finding;
use crate::run::replay::Act;
use crate::suites::state::faults::layout::Layout;
use crate::suites::state::faults::scenario::{StartingState, scenario};
use crate::suites::state::faults::tally::{self, Tally, Trial};
use crate::suites::state::faults::testbed::{Run, Testbed, Tracing};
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
    let scenario = scenario("", command, StartingState::Scene(Scene::fit_for(command)));
    let mut testbed = Testbed::new(context, &scenario)?;
    testbed.session.edit(|files| {
        files.put(LOCK, Entry::file(""));
        files.locked = true;
    })?;
    let path = testbed.session.sandbox().path().join(LOCK);
    let lock = File::open(&path)?;
    flock(&lock, FlockOperation::NonBlockingLockExclusive)?;

    let mut run = testbed.begin(&scenario.call(&testbed.start), &Tracing::everything(false))?;
    let deed = watch(&mut run)?;
    let run = run.kill(&mut testbed)?;
    let findings = match deed {
        Some(deed) => {
            let finding = Finding::new("lock.no-wait", format!("{} {deed}", run.name()));
            vec![run.with_evidence(finding)]
        }
        None => run.findings(),
    };
    let trial = Trial {
        run: &run,
        index: run
            .steps
            .iter()
            .rposition(|step| step.call.op == Op::Lock)
            .unwrap_or(0),
        mark: "lock taken".into(),
        setting: "with the lock taken".into(),
        acts: vec![Act::Hold(path), Act::Run(run.replayed())],
    };
    tally.tried(trial, findings)
}

/// Runs up to an attempt at the lock that amounts to waiting, and says why it does.
fn watch(run: &mut Run) -> Result<Option<&'static str>> {
    let mut attempts = 0;
    while let Some(call) = run.next()? {
        if call.op == Op::Lock && Layout::DEFAULT.is_lock(&call.path) {
            attempts += 1;
            match run.perform()?.map(|step| step.outcome) {
                Some(Outcome::Unknown) => return Ok(Some("called flock without LOCK_NB")),
                _ if attempts >= ATTEMPTS_THAT_WAIT => return Ok(Some("kept trying for it")),
                _ => {}
            }
        }
    }
    Ok(None)
}
