//! Which errors to place at which calls.

use fs_faults::{Errno, Fault, Injection, Likelihood, Op, Repeat, Site, possible_faults};

use crate::suites::state::faults::recording::{RecordedCall, Recording};

/// Only a helper that never gives up is still trying after this many errors.
pub(super) const STUBBORN: Repeat = Repeat::Times(16);

#[derive(Clone, Copy)]
pub(super) struct Plan {
    /// The calls that fail.
    pub calls: Filter,
    pub errors: Errors,
}

pub(super) type Filter = fn(&Recording, RecordedCall) -> bool;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Errors {
    Usual,
    /// A short write, and the first of the usual errors.
    Few,
    /// All others that the call's manual page allows.
    Rare,
    /// The first of the usual errors, and then another in each call that it leads to.
    Twice,
}

impl Plan {
    pub fn injections(self, clean: &Recording) -> Vec<Injection> {
        let mut injections = Vec::new();
        for call in clean
            .sampled()
            .filter(|&call| is_the_helpers(clean, call) && (self.calls)(clean, call))
        {
            let likelihood = if self.errors == Errors::Rare {
                Likelihood::Rare
            } else {
                Likelihood::Usual
            };
            let mut faults = possible_faults(&clean.steps, call.index, likelihood);
            match self.errors {
                Errors::Few => faults.truncate(if faults.contains(&Fault::Short) { 2 } else { 1 }),
                Errors::Twice => faults = Vec::from_iter(first_error(clean, call)),
                Errors::Usual | Errors::Rare => {}
            }
            injections.extend(faults.into_iter().map(|fault| injection(fault, call.site)));
        }
        injections
    }
}

/// The likeliest error of a call that passes.
pub(in crate::suites::state::faults) fn first_error(
    run: &Recording,
    call: RecordedCall,
) -> Option<Fault> {
    let faults = possible_faults(&run.steps, call.index, Likelihood::Usual);
    faults
        .into_iter()
        .find(|&fault| fault != Fault::Short && !lasts(fault))
}

/// An error strikes once, unless it is of the kind that lasts. The continuation of a short write is short too.
fn injection(fault: Fault, site: &Site) -> Injection {
    let repeat = match fault {
        _ if lasts(fault) => Repeat::Always,
        Fault::Short => STUBBORN,
        _ => Repeat::Times(1),
    };
    Injection {
        fault,
        at: site.clone(),
        repeat,
    }
}

/// Whether the error says that the file system lacks a facility, so that trying again cannot help.
pub(super) fn lasts(fault: Fault) -> bool {
    matches!(
        fault,
        Fault::Fail(Errno::ENOLCK | Errno::EOPNOTSUPP | Errno::EXDEV | Errno::ENOSYS)
    )
}

/// Whether a run may owe its success to making the failed call again, which would hide how it treats the error.
pub(super) fn got_by_on_repeating(
    clean: &Recording,
    run: &Recording,
    injection: &Injection,
) -> bool {
    let site = &injection.at;
    let repeats = |run: &Recording| {
        let series = run.steps.iter().filter(|step| site.fits(&step.call));
        series.skip(site.nth).count()
    };
    let expected = if site.nth == 1 { 0 } else { repeats(clean) };
    run.succeeded() && injection.repeat == Repeat::Times(1) && repeats(run) > expected
}

pub(super) fn any(_: &Recording, _: RecordedCall) -> bool {
    true
}

/// Where a record is looked for or read. Of the calls on an open file, the first read stands for all.
pub(super) fn looks_for_record(
    clean: &Recording,
    RecordedCall { site, step, .. }: RecordedCall,
) -> bool {
    let call = &step.call;
    let is_first = call.file.is_none() || (call.op != Op::Fstat && site.nth == 1);
    call.op.is_lookup()
        && is_first
        && clean.layout.is_inside(&call.path)
        && !clean.layout.is_lock(&call.path)
}

/// A runtime or a wrapper may look at the workspace before the helper's own code has begun.
fn is_the_helpers(clean: &Recording, call: RecordedCall) -> bool {
    let op = call.site.op;
    !call.step.call.late
        && (clean.layout.holds(&call.step.call.path)
            || op.is_flush()
            || op == Op::Open && opens_to_flush(clean, call))
}

/// Whether this is the last opening of a path before it is flushed.
fn opens_to_flush(clean: &Recording, open: RecordedCall) -> bool {
    let later = clean.steps[open.index + 1..].iter().map(|step| &step.call);
    let mut calls = later.filter(|call| call.path == open.step.call.path);
    calls
        .find(|call| matches!(call.op, Op::Open | Op::Flush))
        .is_some_and(|call| call.op == Op::Flush)
}
