//! Which errors to place at which calls.

use std::collections::HashSet;
use std::path::Path;

use crate::faults::scenario::Scenario;
use crate::faults::stage::{Moment, Recording};
use crate::tracer::{Errno, Fault, Op, Outcome, Site};

#[derive(Clone, Copy)]
pub(super) enum Reach {
    /// Every error at every call.
    Everything,
    /// Every error at the calls that this other scenario lacks, and one at the rest.
    Beyond(&'static Scenario),
    /// Only where a record is looked for or read.
    Lookups,
}

/// Whether the error says that the file system lacks a facility, so that trying again cannot help.
pub(super) fn lasts(fault: Fault) -> bool {
    matches!(fault, Fault::Fail(Errno::ENOLCK | Errno::EOPNOTSUPP | Errno::EXDEV))
}

pub(super) fn same_facility(failed: Op, next: Op) -> bool {
    failed == next || (failed, next) == (Op::Rename, Op::Link)
}

pub(super) fn is_lookup(op: Op) -> bool {
    matches!(op, Op::Stat | Op::Open | Op::Read | Op::List)
}

pub(super) fn faults<'a>(
    clean: &'a Recording,
    reach: Reach,
    familiar: &HashSet<Site>,
) -> Vec<(&'a Site, Fault)> {
    let mut faults = Vec::new();
    for moment in clean.sampled() {
        let (site, call) = (&moment.site, &moment.step.call);
        let mut possible = possible(moment, clean);
        // Once a file is open, every way of failing to read it takes the same path through a helper.
        let is_minor = call.file.is_some() && (matches!(call.op, Op::Stat | Op::Close) || site.nth > 1);
        match reach {
            Reach::Lookups if !is_lookup(call.op) || is_minor || !is_below_state_directory(&call.path) => {
                continue;
            }
            Reach::Beyond(_) if familiar.contains(site) && is_minor && call.op != Op::Flush => continue,
            Reach::Beyond(_) if familiar.contains(site) => possible.truncate(1),
            _ => {}
        }
        faults.extend(possible.into_iter().map(|fault| (site, fault)));
    }
    faults
}

fn is_below_state_directory(path: &Path) -> bool {
    path.iter().count() > 1 && !path.ends_with(".lock")
}

/// The faults that a call can meet, with the one that tells the most first.
fn possible(moment: &Moment, clean: &Recording) -> Vec<Fault> {
    use Errno as E;
    let call = &moment.step.call;
    let errors: &[Errno] = match call.op {
        // A runtime or a wrapper may look at the workspace before the helper's own code has begun.
        Op::Flush | Op::FlushAll => &[E::EIO, E::ENOSPC],
        _ if !call.path.starts_with(".use-goal") => &[],
        Op::Stat if call.file.is_some() => &[E::EIO],
        Op::Stat | Op::Open | Op::Remove => &[E::EIO, E::EACCES],
        Op::Read | Op::List | Op::Chmod => &[E::EIO],
        Op::Create | Op::Mkdir if !moment.step.changed() => &[E::EIO, E::EACCES],
        Op::Create | Op::Mkdir | Op::Link | Op::Symlink => &[E::ENOSPC, E::EIO, E::EACCES],
        Op::Write | Op::Resize => &[E::ENOSPC, E::EIO],
        Op::Rename => &[E::EXDEV, E::EIO, E::ENOSPC, E::EACCES, E::EOPNOTSUPP],
        Op::Lock => &[E::ENOLCK, E::EOPNOTSUPP],
        Op::Close if was_written(moment, clean) => &[E::EIO],
        Op::Close | Op::Unlock | Op::RecordLock => &[],
    };
    // `sync` has no way to fail.
    let errors = if call.op == Op::FlushAll && call.file.is_none() { &[] } else { errors };
    let divisible =
        call.op == Op::Write && call.length > 1 && matches!(moment.step.outcome, Outcome::Returned(2..));
    divisible.then_some(Fault::Short).into_iter().chain(errors.iter().copied().map(Fault::Fail)).collect()
}

/// Only a file with data on its way to the disk can fail to close.
fn was_written(close: &Moment, clean: &Recording) -> bool {
    let mut writes = clean.moments.iter().map(|moment| &moment.step.call).filter(|call| call.op == Op::Write);
    writes.any(|write| write.inode() == close.step.call.inode())
}
