//! Sends a writer a signal that it can catch, after each of its calls.

use std::sync::Arc;

use anyhow::Result;
use fs_faults::{Fault, Injection, Op};
use goal_spec::state::Command;

use super::atomicity::Atomicity;
use super::crash::findings_of_loss;
use super::io::ErrorJudge;
use super::recording::Recording;
use super::recovery::{Interrupted, Verdicts};
use super::scenario::{self, Scenario};
use super::tally::{self, Tally, Trial};
use super::testbed::{Testbed, Tracing};
use super::timeline::{describe, quote};
use crate::helper::context::Context;
use crate::helper::process::Exit;
use crate::run::case::{Case, Settings};
use crate::run::finding::Finding;
use crate::run::replay::Act;

const RULES: &[&str] = &[
    "crash.atomic",
    "crash.signal",
    "crash.recovers",
    "lock.kept",
];
const SIGNALS: [i32; 3] = [libc::SIGTERM, libc::SIGINT, libc::SIGHUP];

pub(super) fn cases(settings: &Settings, verdicts: &Arc<Verdicts>) -> Vec<Case> {
    let thorough = settings.thorough;
    let case = |scenario: &'static Scenario| {
        let verdicts = Arc::clone(verdicts);
        tally::case(
            format!("crash/{}-signalled", scenario.name),
            RULES,
            "signals",
            move |context, tally| check(context, scenario, thorough, &verdicts, tally),
        )
    };
    scenario::EACH_WRITER.iter().map(case).collect()
}

fn check(
    context: &Context,
    scenario: &Scenario,
    thorough: bool,
    verdicts: &Verdicts,
    tally: &mut Tally,
) -> Result<()> {
    let tracing = if thorough {
        Tracing::everything(false)
    } else {
        Tracing::default()
    };
    let (mut testbed, clean) = Testbed::rehearse(context, scenario, &tracing)?;
    let atomicity = Atomicity::of(&testbed.normalizer, &clean, tally)?;
    let judge = ErrorJudge::new(&testbed, &atomicity, &clean);
    let interrupted = Interrupted {
        atomicity: &atomicity,
        retry: &clean.call,
        peer: false,
    };
    let calls = clean
        .sampled()
        .filter(|call| call.site.op != Op::Store && !call.step.call.late);
    for (turn, call) in calls.enumerate() {
        // `new` takes every step that any writer takes, so it meets each signal at each. The others take turns.
        let every = thorough || scenario.command == Command::New;
        for &signal in if every {
            &SIGNALS[..]
        } else {
            &SIGNALS[turn % SIGNALS.len()..][..1]
        } {
            let fault = Fault::Signal(signal);
            let signal = [Injection::once(fault, call.site.clone())];
            let Some(run) = testbed.inject(&clean, &signal, &atomicity, tally)? else {
                continue;
            };
            let mut findings = match atomicity.side_of(&testbed.normalizer, &run.after) {
                Err(loss) => {
                    findings_of_loss(&loss, |rule| loss.finding_in(&testbed, rule, &run.after))
                }
                Ok(_) => Vec::from_iter(of_answer(&atomicity, &run)),
            };
            findings.extend(judge.of_means(&testbed, &run, fault));
            if findings.is_empty() {
                findings = verdicts.recovery(
                    &mut testbed,
                    &interrupted,
                    &run.after,
                    "crash.recovers",
                    tally,
                )?;
            }
            let trial = Trial {
                run: &run,
                index: run.struck().map_or(0, |struck| struck.index),
                mark: describe(fault),
                setting: format!(
                    "with {fault} sent to {} after {}",
                    run.name(),
                    quote(call.site)
                ),
                acts: vec![Act::Run(run.replayed())],
            };
            tally.tried(trial, findings)?;
        }
    }
    tally.chart(&clean);
    Ok(())
}

/// A command that got a signal may end in any way, but for a false claim of success and for not ending.
pub(super) fn of_answer(atomicity: &Atomicity, run: &Recording) -> Option<Finding> {
    let problem = match run.output.exit {
        Exit::Code(0) => format!(
            "exited 0, but {}",
            atomicity.new_findings(run).first()?.message
        ),
        Exit::Code(_) | Exit::Signal(_) => return None,
        overrun => overrun.to_string(),
    };
    Some(run.with_evidence(Finding::new("crash.signal", format!("it {problem}"))))
}
