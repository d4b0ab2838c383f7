//! Runs the trial, and then the selected cases in parallel.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use anyhow::Context as _;
use fs_faults::interrupt;

use crate::helper::context::Context;
use crate::helper::machine;
use crate::helper::process::{CANNOT_START, Exit};
use crate::report::{CaseReport, Outcome};
use crate::run::STACK_SIZE;
use crate::run::case::{Case, CaseResult};
use crate::run::confirm::{self, Attempt, INTERRUPTED};
use crate::run::grade::Grader;
use crate::run::progress::Progress;
use crate::text::{shell, visible};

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
    /// Reports come in the order of `cases`. A trial that is not among them is reported only if it fails.
    pub fn run(&self, trial: &Case, cases: &[&Case]) -> anyhow::Result<Vec<CaseReport>> {
        let rest: Vec<&Case> = cases
            .iter()
            .copied()
            .filter(|case| case.id != trial.id)
            .collect();
        let tried = self.run_trial(trial);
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

    /// A command that never gets as far as the helper says nothing about it.
    pub fn run_trial(&self, trial: &Case) -> CaseReport {
        let started = Instant::now();
        let mut attempt = confirm::run(self.context, trial.aim(), |context| trial.run(context));
        if let Some(why) = self.why_unstarted(trial, &attempt.result) {
            attempt.result = CaseResult::not_run(why);
        }
        self.report(trial, attempt, started)
    }

    fn why_unstarted(&self, trial: &Case, result: &CaseResult) -> Option<String> {
        let finding = result.findings.first()?;
        let complaint = visible::clip(finding.stderr.lines().next_back()?, 200);
        let exit = finding
            .exit
            .filter(|exit| matches!(exit, Exit::Code(1..)))?;

        let cwd = std::env::current_dir().ok()?;
        let mut here = self.context.for_case(trial.aim());
        here.forced_cwd = Some(cwd.clone());
        let again = trial.run(&here);
        if again.findings.is_empty() && again.not_run.is_none() {
            let cwd = shell::quote(cwd);
            return Some(format!(
                "the command works as typed in {cwd}, but the suite has to start it in other directories, with the \
                 words that name files made absolute, and there it says: {complaint}; run the suite from elsewhere, \
                 name the program by its path, or tell it where to look, as `env PYTHONPATH={cwd}` or \
                 `--manifest-path` does"
            ));
        }
        // A trial sets up nothing that its own user may not use.
        if finding.stderr.to_lowercase().contains("permission denied")
            && !CANNOT_START.contains(&exit)
        {
            return Some(format!(
                "the command lacks rights: {complaint}; run the suite as the same user as the helper"
            ));
        }
        // An interpreter exits as it likes when its script is missing.
        let is_missing = |word: &str| {
            word.contains(['.', '/']) && finding.stderr.contains(word) && !Path::new(word).exists()
        };
        let mut words = self
            .context
            .helper()
            .iter()
            .filter_map(|word| word.to_str());
        if CANNOT_START.contains(&exit) || words.any(is_missing) {
            return Some(format!(
                "the command {exit} before the helper began: {complaint}; check the path"
            ));
        }
        None
    }

    fn run_all(&self, cases: &[&Case]) -> anyhow::Result<Vec<CaseReport>> {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let jobs = machine::workers(self.jobs.map_or(cores + SPARE_JOBS, NonZeroUsize::get))?;
        let progress = Progress::new(cases.len())?;
        let reports: Vec<OnceLock<CaseReport>> = cases.iter().map(|_| OnceLock::new()).collect();
        let next = AtomicUsize::new(0);
        let work = || {
            loop {
                let index = next.fetch_add(1, Relaxed);
                let Some((case, slot)) = cases.get(index).zip(reports.get(index)) else {
                    break;
                };
                progress.started(&case.id);
                progress.finished(slot.get_or_init(|| self.run_case(case)));
            }
        };
        std::thread::scope(|scope| {
            let start = || {
                std::thread::Builder::new()
                    .stack_size(STACK_SIZE)
                    .spawn_scoped(scope, work)
            };
            start().context("cannot start a worker")?;
            // Fewer workers than were asked for only take longer.
            for _ in 1..jobs.min(cases.len()) {
                let _ = start();
            }
            anyhow::Ok(())
        })?;
        Ok(reports
            .into_iter()
            .filter_map(OnceLock::into_inner)
            .collect())
    }

    fn run_case(&self, case: &Case) -> CaseReport {
        if self.context.cancelled() {
            return case.not_run(why_cancelled());
        }
        let started = Instant::now();
        let mut context = self.context.for_case(case.aim());
        if self.fail_fast {
            let is_decisive = |rule: &&String| self.grader.outcome(case, rule) == Outcome::Fail;
            context.decisive_rules = case.rules.iter().filter(is_decisive).cloned().collect();
        }
        let attempt = confirm::run(&context, case.aim(), |context| case.run(context));
        self.report(case, attempt.unless_the_helper_is_gone(), started)
    }

    fn report(
        &self,
        case: &Case,
        Attempt {
            mut result,
            context,
        }: Attempt,
        started: Instant,
    ) -> CaseReport {
        if context.cancelled() {
            result.not_run = Some(why_cancelled().to_owned());
        }
        let report = self.grader.grade(case, result, &context);
        if report.outcome == Outcome::Fail && self.fail_fast {
            context.cancel();
        }
        if report.outcome == Outcome::Fail && !self.patient {
            context.waits.give_up_on_hang();
        }
        CaseReport {
            seconds: started.elapsed().as_millis() as f64 / 1000.0,
            ..report
        }
    }
}

fn why_cancelled() -> &'static str {
    if interrupt::received() {
        INTERRUPTED
    } else {
        STOPPED
    }
}
