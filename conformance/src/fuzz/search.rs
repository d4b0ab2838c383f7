//! Runs generated cases on several threads, with the outcome that one thread would have.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Context as _;
use indicatif::ProgressBar;

use super::schedule::{self, Draw, Schedule};
use super::triage::{Announce, Triage};
use super::{Target, Theme, draw, generate};
use crate::helper::context::Context;
use crate::run::case::CaseResult;
use crate::run::{STACK_SIZE, confirm};
use crate::text::visible::counted;

/// Past this, more findings are no help to anyone.
const MOST_FINDINGS: usize = 20;

/// The search ends at the first limit that it reaches. Cases under way are finished, and their findings shrunk.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub time: Option<Duration>,
    pub cases: Option<u64>,
    pub jobs: usize,
}

pub(crate) struct Searched {
    /// How many cases were run.
    pub cases: u64,
    pub counters: BTreeMap<String, u64>,
    /// Why the search ended before its limits.
    pub cut_short: Option<String>,
}

#[derive(Default)]
struct Tally {
    started: u64,
    running: BTreeSet<u64>,
    finished: u64,
    findings: usize,
    counters: BTreeMap<String, u64>,
    cut_short: Option<String>,
}

struct Search<'a, T: Target> {
    target: &'a T,
    context: &'a Context,
    limits: Limits,
    began: Instant,
    progress: &'a ProgressBar,
    tally: Mutex<Tally>,
    schedule: Mutex<Schedule>,
    case_finished: Condvar,
    triage: Mutex<Triage<'a, T>>,
}

pub(crate) fn search<T: Target>(
    target: &T,
    context: &Context,
    themes: Vec<Theme>,
    limits: Limits,
    progress: &ProgressBar,
    announce: Announce<T>,
) -> anyhow::Result<Searched> {
    let search = Search {
        target,
        context,
        limits,
        began: Instant::now(),
        progress,
        tally: Mutex::default(),
        schedule: Mutex::new(Schedule::new(themes)),
        case_finished: Condvar::new(),
        triage: Mutex::new(Triage::new(target, announce)),
    };
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(limits.jobs)
        .stack_size(STACK_SIZE)
        .build();
    pool.context("cannot start the workers; try fewer --jobs")?
        .broadcast(|_| search.work());
    let Tally {
        finished,
        mut counters,
        cut_short,
        ..
    } = std::mem::take(&mut *lock(&search.tally));
    let behaviours = lock(&search.schedule).behaviours();
    if behaviours > 0 {
        counters.insert("behaviours".into(), behaviours as u64);
    }
    Ok(Searched {
        cases: finished,
        counters,
        cut_short,
    })
}

impl<T: Target> Search<'_, T> {
    fn work(&self) {
        while let Some((number, drawn)) = self.next_case() {
            // Other workers may be waiting for this case, so it has to finish even then.
            let outcome = panic::catch_unwind(AssertUnwindSafe(|| self.try_case(number, &drawn)))
                .unwrap_or_else(|_| {
                    Err(anyhow::anyhow!(
                        "the runner panicked in case {number}; please report this bug"
                    ))
                });
            let mut tally = lock(&self.tally);
            tally.running.remove(&number);
            match outcome {
                Ok(()) => tally.finished += 1,
                Err(error) => _ = tally.cut_short.get_or_insert(format!("{error:#}")),
            }
            self.show(&tally, "");
            self.case_finished.notify_all();
        }
    }

    fn next_case(&self) -> Option<(u64, Draw)> {
        let is_too_far_ahead = |tally: &mut Tally| {
            tally
                .running
                .first()
                .is_some_and(|&first| first + schedule::LAG <= tally.started + 1)
        };
        let tally = self
            .case_finished
            .wait_while(lock(&self.tally), is_too_far_ahead);
        let mut tally = tally.unwrap_or_else(PoisonError::into_inner);
        // However short the time, one case runs: a search that tried nothing must not pass.
        let time_is_up = tally.started > 0
            && self
                .limits
                .time
                .is_some_and(|time| self.began.elapsed() >= time);
        if time_is_up || self.limits.cases == Some(tally.started) || tally.cut_short.is_some() {
            return None;
        }
        tally.started += 1;
        let number = tally.started;
        let drawn = lock(&self.schedule).draw(number)?;
        tally.running.insert(number);
        Some((number, drawn))
    }

    fn try_case(&self, number: u64, drawn: &Draw) -> anyhow::Result<()> {
        let seed = self.context.seed();
        let mut input = generate(self.target, seed, drawn.number)?;
        if !drawn.is_first_of_its_theme {
            input = draw(self.target.harden(input), [seed, drawn.number, 1, 0])?;
        }
        let check = |context: &Context| {
            let result = self.target.run(context, &input);
            result.unwrap_or_else(|error| CaseResult::not_run(format!("{error:#}")))
        };
        let result = confirm::run(self.context, "", check)
            .unless_the_helper_is_gone()
            .result;
        anyhow::ensure!(!self.context.cancelled(), "the search was interrupted");
        lock(&self.schedule).ended(number, result.behaviours);
        let mut tally = lock(&self.tally);
        for (counter, amount) in result.counters {
            *tally.counters.entry(counter).or_default() += amount;
        }
        if !result.findings.is_empty() {
            // Failures are examined in the order of their cases, so that timing cannot change what is found.
            let turn = self
                .case_finished
                .wait_while(tally, |tally| tally.running.first() != Some(&number));
            let tally = turn.unwrap_or_else(PoisonError::into_inner);
            anyhow::ensure!(
                tally.findings < MOST_FINDINGS,
                "it stops at {MOST_FINDINGS} findings; fix these first"
            );
            self.show(&tally, &format!("; examining case {number}"));
            drop(tally);

            let mut triage = lock(&self.triage);
            triage.examine(self.context, number, input, result.findings)?;
            lock(&self.tally).findings = triage.found.len();
        }
        result
            .not_run
            .map_or(Ok(()), |cause| Err(anyhow::anyhow!(cause)))
    }

    fn show(&self, tally: &Tally, activity: &str) {
        let cases = counted(tally.finished as usize, "case");
        let calls = counted(self.context.invocations() as usize, "call");
        self.progress.set_message(format!(
            "{cases}, {calls}, {}{activity}",
            counted(tally.findings, "finding")
        ));
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests;
