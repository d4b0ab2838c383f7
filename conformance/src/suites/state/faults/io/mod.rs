//! Fails each call of a command in turn, and shortens each write.

mod plan;
mod scope;
mod verdict;

use std::sync::Arc;

use anyhow::Result;
use fs_faults::{Errno, Fault, Injection, Op};

use super::atomicity::Atomicity;
use super::recording::Recording;
use super::recovery::{Interrupted, Verdicts};
use super::scenario::{Scenario, StartingState};
use super::tally::{self, Tally, Trial};
use super::testbed::{Testbed, Tracing};
use super::timeline::{describe, quote};
use super::write_rules;
use crate::helper::context::Context;
use crate::run::case::{Case, Settings};
use crate::run::replay::Act;
pub(super) use plan::first_error;
use plan::{Errors, Plan};
pub(super) use verdict::{ErrorJudge, form_of_failure, of_answer, of_outcome};

/// How many of the calls that follow an error fail in their turn, unless the run is thorough.
const SECOND_ERRORS: usize = 3;

pub(super) fn cases(settings: &Settings, verdicts: &Arc<Verdicts>) -> Vec<Case> {
    let thorough = settings.thorough;
    let case = |scope::Scope {
                    name,
                    scenario,
                    rules,
                    plan,
                }| {
        let verdicts = Arc::clone(verdicts);
        tally::case(
            format!("io/{name}"),
            rules,
            "faults",
            move |context, tally| check(context, &scenario, plan, thorough, &verdicts, tally),
        )
    };
    scope::all(thorough).into_iter().map(case).collect()
}

struct Injector<'a> {
    testbed: Testbed<'a>,
    clean: &'a Recording,
    judge: ErrorJudge<'a>,
    interrupted: Interrupted<'a>,
    verdicts: &'a Verdicts,
}

fn check(
    context: &Context,
    scenario: &Scenario,
    plan: Plan,
    thorough: bool,
    verdicts: &Verdicts,
    tally: &mut Tally,
) -> Result<()> {
    let tracing = match (plan.errors, scenario.start) {
        (Errors::Twice, _) => Tracing::default(),
        // Stopping at each call on each archive would cost more than all of the case's faults.
        (_, StartingState::ManyArchives) if !thorough => Tracing {
            passive: vec![Op::List],
            ..Tracing::default()
        },
        _ => Tracing::everything(false),
    };
    let (testbed, clean) = Testbed::rehearse(context, scenario, &tracing)?;
    let atomicity = Atomicity::of(&testbed.normalizer, &clean, tally)?;
    tally.add(write_rules::findings(&clean, &["files.read-only"]));
    let mut injector = Injector {
        judge: ErrorJudge::new(&testbed, &atomicity, &clean),
        interrupted: Interrupted {
            atomicity: &atomicity,
            retry: &clean.call,
            peer: false,
        },
        testbed,
        clean: &clean,
        verdicts,
    };
    for first in plan.injections(&clean) {
        let Some(run) = injector.try_faults(std::slice::from_ref(&first), tally)? else {
            continue;
        };
        if plan.errors == Errors::Twice {
            let limit = if thorough { usize::MAX } else { SECOND_ERRORS };
            for second in second_errors(&run).into_iter().take(limit) {
                injector.try_faults(&[first.clone(), second], tally)?;
            }
        } else if first.fault != Fault::Fail(Errno::EINTR)
            && plan::got_by_on_repeating(&clean, &run, &first)
        {
            injector.try_faults(
                &[Injection {
                    repeat: plan::STUBBORN,
                    ..first
                }],
                tally,
            )?;
        }
    }
    tally.chart(&clean);
    Ok(())
}

/// An error for each change or flush of the clean-up or the retry that followed the run's first error.
fn second_errors(run: &Recording) -> Vec<Injection> {
    let struck = run.struck().map_or(usize::MAX, |struck| struck.index);
    let mut injections = Vec::new();
    for call in run.sampled() {
        if call.index > struck
            && !matches!(call.site.op, Op::Unlock | Op::Close)
            && let Some(fault) = first_error(run, call)
        {
            injections.push(Injection::once(fault, call.site.clone()));
        }
    }
    injections
}

impl Injector<'_> {
    /// Gives the run, if the faults met their calls and every rule held.
    fn try_faults(&mut self, faults: &[Injection], tally: &mut Tally) -> Result<Option<Recording>> {
        let run = (self.testbed).inject(self.clean, faults, self.interrupted.atomicity, tally)?;
        let (Some(run), Some(last)) = (run, faults.last()) else {
            return Ok(None);
        };
        let mut findings = self.judge.judge(&self.testbed, &run, last);
        if findings.is_empty() && !run.succeeded() {
            findings = self.verdicts.recovery(
                &mut self.testbed,
                &self.interrupted,
                &run.after,
                "io.atomic",
                tally,
            )?;
        }
        let mark = |it: &Injection| match (it.fault, it.repeat) {
            (Fault::Fail(errno), plan::STUBBORN) => format!("{errno} again and again"),
            (fault, _) => describe(fault),
        };
        let each: Vec<_> = faults
            .iter()
            .map(|it| format!("{} from {}", mark(it), quote(&it.at)))
            .collect();
        let held = findings.is_empty();
        let trial = Trial {
            run: &run,
            index: run.struck().map_or(0, |struck| struck.index),
            mark: mark(&faults[0]),
            setting: format!("with {}", each.join(", and then ")),
            acts: vec![Act::Run(run.replayed())],
        };
        tally.tried(trial, findings)?;
        Ok(held.then_some(run))
    }
}
