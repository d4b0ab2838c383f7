//! Runs a case so that what it finds is about the helper, and not about a busy or full machine.

use std::panic::{self, AssertUnwindSafe};
use std::sync::PoisonError;

use crate::helper::context::Context;
use crate::helper::process::{CANNOT_START, Exit};
use crate::helper::{interrupt, machine, probes, timeouts};
use crate::report::MISSED_WORLDS;
use crate::run::case::{CaseResult, Checked};
use crate::run::finding::{Finding, add_new};

pub(crate) const INTERRUPTED: &str = "the run was interrupted";

/// One run of a case, with the account of its calls.
pub(crate) struct Attempt {
    pub result: CaseResult,
    pub context: Context,
}

/// Runs `check` beside other cases. If they could be the cause of its trouble, it runs again with nothing else
/// running. Of the first attempt, only what it found before a hang then counts.
pub(crate) fn run(run: &Context, aim: &str, check: impl Fn(&Context) -> CaseResult) -> Attempt {
    let beside_others = run.machine().read().unwrap_or_else(PoisonError::into_inner);
    let first = attempt(run, aim, &check);
    drop(beside_others);
    if !first.is_doubtful() {
        return first;
    }

    let _alone = run
        .machine()
        .write()
        .unwrap_or_else(PoisonError::into_inner);
    if first.context.waits.hang_is_confirmed() {
        return first;
    }
    let certain = first.found_before_the_hang();
    if run.cancelled() {
        return Attempt {
            result: CaseResult {
                findings: certain,
                ..CaseResult::not_run("the run ended before it could be repeated alone")
            },
            ..first
        };
    }
    let mut second = attempt(run, aim, &check);
    second.context.waits.confirm_hang();
    let largest = second.result.findings.iter().map(Finding::bytes).max();
    if (largest.is_some() || second.result.not_run.is_some())
        && let Some(lack) = machine::lack(run.scratch(), largest.unwrap_or_default())
    {
        second.result = CaseResult::not_run(lack);
    }
    add_new(&mut second.result.findings, certain);
    if second.result.findings.is_empty()
        && !first.result.findings.is_empty()
        && second.result.not_run.is_none()
    {
        second.result.count("cases that passed only alone", 1);
    }
    second
}

fn attempt(run: &Context, aim: &str, check: &impl Fn(&Context) -> CaseResult) -> Attempt {
    let context = run.for_case(aim);
    let mut result = panic::catch_unwind(AssertUnwindSafe(|| check(&context)))
        .unwrap_or_else(|_| CaseResult::not_run("the runner panicked; please report this bug"));
    if let Some(world) = context.missed_world.get() {
        result.checked = Checked::Findings;
        result.count(&format!("{MISSED_WORLDS} ({world})"), 1);
    }
    if interrupt::received() {
        // The signal killed the helper, so what the case saw of it means nothing.
        result = CaseResult::not_run(INTERRUPTED);
    } else if context.waits.cut_short() {
        result = CaseResult::not_run(timeouts::GAVE_UP);
    }
    Attempt { result, context }
}

impl Attempt {
    /// For any case but the trial, which explains a command that never started.
    pub fn unless_the_helper_is_gone(mut self) -> Self {
        if self.result.findings.iter().any(did_not_start)
            && let Some(why) = probes::gone(&self.context)
        {
            self.result = CaseResult::not_run(why);
        }
        self
    }

    fn is_doubtful(&self) -> bool {
        let CaseResult {
            findings, not_run, ..
        } = &self.result;
        if findings.is_empty() {
            return not_run.is_some()
                && !self.context.cancelled()
                && !self.context.waits.cut_short();
        }
        self.context.waits.hung()
            || findings.iter().any(may_come_of_load)
            || machine::is_tight(self.context.scratch())
    }

    /// A defect that shows only now and then must not be excused along with the hang.
    fn found_before_the_hang(&self) -> Vec<Finding> {
        let hang = self.context.waits.hung_at();
        if hang.is_none() || machine::is_tight(self.context.scratch()) {
            return Vec::new();
        }
        let findings = self.result.findings.iter();
        let earlier = findings.filter(|finding| finding.made < hang);
        // No kill may lose data, whatever the reason for it.
        let losses = self
            .result
            .findings
            .iter()
            .filter(|finding| finding.rule == "crash.atomic");
        earlier
            .take_while(|finding| !may_come_of_load(finding))
            .chain(losses.filter(|finding| matches!(finding.exit, Some(Exit::TimedOut(_)))))
            .cloned()
            .collect()
    }
}

fn may_come_of_load(finding: &Finding) -> bool {
    // SIGKILL is how the kernel ends a process when memory runs out.
    let killed = Exit::Signal(rustix::process::Signal::KILL.as_raw());
    finding.timed || finding.exit == Some(killed) || did_not_start(finding)
}

/// As a wrapper reports it.
fn did_not_start(finding: &Finding) -> bool {
    finding
        .exit
        .is_some_and(|exit| CANNOT_START.contains(&exit))
}
