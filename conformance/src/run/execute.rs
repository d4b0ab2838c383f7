//! Runs the trial, and then the selected cases in parallel.

use std::num::NonZeroUsize;
use std::panic::{self, AssertUnwindSafe};
use std::time::{Duration, Instant};

use anyhow::Context as _;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rayon::iter::{ParallelBridge, ParallelIterator};

use crate::helper::context::Context;
use crate::helper::timeouts;
use crate::report::{CaseReport, Outcome};
use crate::run::STACK_SIZE;
use crate::run::case::{Case, CaseResult};
use crate::run::grade::Grader;

const STOPPED: &str = "--fail-fast stopped the run";
/// Keeps the cores busy while other cases wait for a flush.
const SPARE_JOBS: usize = 2;
pub(crate) struct Executor<'a> {
    pub context: &'a Context,
    pub grader: &'a Grader,
    pub jobs: Option<NonZeroUsize>,
    pub fail_fast: bool,
    /// Waits out every hang, even once the run has failed.
    pub patient: bool,
}

impl Executor<'_> {
    /// Reports come in the order of `cases`. A trial that is not among them is reported only if it finds fault.
    pub fn run(&self, trial: &Case, cases: &[&Case]) -> anyhow::Result<Vec<CaseReport>> {
        let rest: Vec<&Case> = cases
            .iter()
            .copied()
            .filter(|case| case.id != trial.id)
            .collect();
        let tried = self.run_case(trial);
        self.context
            .timeouts()
            .set_usual_call(Duration::from_secs_f64(tried.seconds));
        let skip_all = |why: &str| rest.iter().map(|case| case.not_run(why)).collect();
        let mut reports = match tried.outcome {
            Outcome::Pass | Outcome::Warn => self.run_all(&rest)?,
            Outcome::NotRun => skip_all(&tried.message),
            Outcome::Fail | Outcome::Known => {
                skip_all(&format!("nothing can be judged until {} passes", trial.id))
            }
        };
        if rest.len() < cases.len() || tried.outcome == Outcome::Fail {
            reports.insert(0, tried);
        }
        Ok(reports)
    }

    fn run_all(&self, cases: &[&Case]) -> anyhow::Result<Vec<CaseReport>> {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let jobs = self.jobs.map_or(cores + SPARE_JOBS, NonZeroUsize::get);
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(jobs)
            .stack_size(STACK_SIZE)
            .build();
        let pool = pool.context("cannot start the workers; try fewer --jobs")?;
        // The bar draws itself only on a terminal.
        let progress = ProgressBar::new(cases.len() as u64)
            .with_style(ProgressStyle::with_template(
                "{bar:30} {pos}/{len} {prefix:.red}{wide_msg}",
            )?)
            .with_finish(ProgressFinish::AndClear);
        let run = |(index, case): (usize, &&Case)| {
            progress.set_message(case.id.clone());
            let report = self.run_case(case);
            if report.outcome == Outcome::Fail {
                progress.set_prefix("failing ");
            }
            progress.inc(1);
            (index, report)
        };
        // A bridge hands the cases out one at a time and in order, so no worker is left with all the slow ones.
        let mut reports: Vec<_> =
            pool.install(|| cases.iter().enumerate().par_bridge().map(run).collect());
        reports.sort_by_key(|(index, _)| *index);
        Ok(reports.into_iter().map(|(_, report)| report).collect())
    }

    fn run_case(&self, case: &Case) -> CaseReport {
        if self.context.cancelled() {
            return case.not_run(STOPPED);
        }
        let (context, started) = (self.context.for_case(), Instant::now());
        let mut result = panic::catch_unwind(AssertUnwindSafe(|| case.run(&context)))
            .unwrap_or_else(|_| CaseResult::not_run("the runner panicked; please report this bug"));
        if context.waits.cut_short() {
            result = CaseResult::not_run(timeouts::GAVE_UP);
        } else if context.cancelled() {
            result.not_run = Some(STOPPED.to_owned());
        }

        let report = self.grader.grade(case, result, &context);
        if report.outcome == Outcome::Fail && self.fail_fast {
            context.cancel();
        }
        if report.outcome == Outcome::Fail && context.waits.hung() && !self.patient {
            context.timeouts().note_failed_hang();
        }
        CaseReport {
            seconds: started.elapsed().as_millis() as f64 / 1000.0,
            ..report
        }
    }
}
