//! Runs generated cases on several threads, with the outcome that one thread would have.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Context as _;
use indicatif::ProgressBar;

use super::triage::{Announce, Triage};
use super::{Target, generate};
use crate::helper::context::Context;
use crate::run::case::CaseResult;
use crate::run::{STACK_SIZE, confirm};
use crate::text::visible::counted;

/// Past this, more faults are no help to anyone.
const MOST_FAULTS: usize = 20;

/// The search ends at the first limit that it reaches. Cases under way are finished, and their faults shrunk.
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
    faults: usize,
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
    case_finished: Condvar,
    faults: Mutex<Triage<'a, T>>,
}

pub(crate) fn search<T: Target>(
    target: &T,
    context: &Context,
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
        case_finished: Condvar::new(),
        faults: Mutex::new(Triage::new(target, announce)),
    };
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(limits.jobs)
        .stack_size(STACK_SIZE)
        .build();
    pool.context("cannot start the workers; try fewer --jobs")?
        .broadcast(|_| search.work());
    let Tally {
        finished,
        counters,
        cut_short,
        ..
    } = std::mem::take(&mut *lock(&search.tally));
    Ok(Searched {
        cases: finished,
        counters,
        cut_short,
    })
}

impl<T: Target> Search<'_, T> {
    fn work(&self) {
        while let Some(number) = self.next_case() {
            // Other workers may be waiting for this case, so it has to finish even then.
            let outcome = panic::catch_unwind(AssertUnwindSafe(|| self.try_case(number)))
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

    fn next_case(&self) -> Option<u64> {
        let mut tally = lock(&self.tally);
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
        tally.running.insert(number);
        Some(number)
    }

    fn try_case(&self, number: u64) -> anyhow::Result<()> {
        let input = generate(self.target, self.context.seed(), number)?;
        let check = |context: &Context| {
            let result = self.target.run(context, &input);
            result.unwrap_or_else(|error| CaseResult::not_run(format!("{error:#}")))
        };
        let result = confirm::run(self.context, "", check).result;
        anyhow::ensure!(!self.context.cancelled(), "the search was interrupted");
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
                tally.faults < MOST_FAULTS,
                "it stops at {MOST_FAULTS} faults; fix these first"
            );
            self.show(&tally, &format!("; examining case {number}"));
            drop(tally);

            let mut faults = lock(&self.faults);
            faults.examine(self.context, number, input, result.findings)?;
            lock(&self.tally).faults = faults.found.len();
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
            counted(tally.faults, "fault")
        ));
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests;
