//! Which errors to place at which calls.

use fs_faults::{Errno, Fault, Op, Outcome, Site};

use crate::suites::state::faults::stage::{Moment, Recording};

#[derive(Clone, Copy)]
pub(super) enum Reach {
    /// Every error at every call.
    Everything,
    /// Only where a record is looked for or read.
    Lookups,
}

/// Whether the error says that the file system lacks a facility, so that trying again cannot help.
pub(super) fn lasts(fault: Fault) -> bool {
    matches!(
        fault,
        Fault::Fail(Errno::ENOLCK | Errno::EOPNOTSUPP | Errno::EXDEV)
    )
}

/// How long an error goes on.
#[derive(Clone, Copy)]
pub(super) enum Spell {
    /// For one call, unless it is of the kind that [`lasts`], or a short write, whose continuation is short too.
    Passing,
    /// For the same call on the same file, until only a helper that never gives up is still trying.
    Stubborn,
}

const STUBBORN_REPEATS: usize = 16;

impl Spell {
    pub(super) fn strikes_again(self, fault: Fault, first: &Site, next: &Site) -> bool {
        match self {
            _ if lasts(fault) => {
                first.op == next.op || (first.op, next.op) == (Op::Rename, Op::Link)
            }
            Spell::Passing if fault != Fault::Short => false,
            _ => is_repeat(first, next) && next.nth < first.nth + STUBBORN_REPEATS,
        }
    }
}

fn is_repeat(first: &Site, next: &Site) -> bool {
    (first.op, &first.name) == (next.op, &next.name) && next.nth > first.nth
}

/// Whether a run may owe its success to making the failed call again, which would hide how it treats the error.
pub(super) fn got_by_on_repeating(
    clean: &Recording,
    run: &Recording,
    site: &Site,
    fault: Fault,
) -> bool {
    let repeats = |run: &Recording| {
        run.moments
            .iter()
            .filter(|moment| is_repeat(site, &moment.site))
            .count()
    };
    let expected = if site.nth == 1 { 0 } else { repeats(clean) };
    run.succeeded() && fault != Fault::Short && !lasts(fault) && repeats(run) > expected
}

pub(super) fn is_lookup(op: Op) -> bool {
    op.is_lookup()
}

pub(super) fn faults(clean: &Recording, reach: Reach) -> Vec<(&Site, Fault)> {
    let in_reach =
        |moment: &&Moment| matches!(reach, Reach::Everything) || looks_for_record(moment);
    let moments = clean.sampled().filter(in_reach);
    moments
        .flat_map(|moment| {
            possible(moment, clean)
                .into_iter()
                .map(|fault| (&moment.site, fault))
        })
        .collect()
}

/// Of the calls on an open file, the first read stands for all.
fn looks_for_record(Moment { site, step, .. }: &Moment) -> bool {
    let call = &step.call;
    let is_first = call.file.is_none() || (call.op != Op::Fstat && site.nth == 1);
    is_lookup(call.op) && is_first && call.path.iter().count() > 1 && !call.path.ends_with(".lock")
}

/// The faults that a call can meet.
fn possible(moment: &Moment, clean: &Recording) -> Vec<Fault> {
    use Errno as E;
    let call = &moment.step.call;
    let errors: &[Errno] = match call.op {
        // `sync` has no way to fail.
        Op::FlushAll if call.file.is_none() => &[],
        Op::Flush | Op::FlushAll => &[E::EIO, E::ENOSPC],
        Op::Open if opens_to_flush(moment, clean) => &[E::EIO, E::EACCES],
        // A runtime or a wrapper may look at the workspace before the helper's own code has begun.
        _ if !call.path.starts_with(".use-goal") => &[],
        Op::Fstat => &[E::EIO],
        Op::Stat | Op::Open | Op::Remove => &[E::EIO, E::EACCES],
        Op::Read | Op::List | Op::Chmod => &[E::EIO],
        Op::Create | Op::Mkdir if !moment.step.changed() => &[E::EIO, E::EACCES],
        Op::Create | Op::Mkdir | Op::Link | Op::Symlink => &[E::ENOSPC, E::EIO, E::EACCES],
        Op::Write | Op::Resize => &[E::ENOSPC, E::EIO],
        Op::Rename => &[E::EXDEV, E::EIO, E::ENOSPC, E::EACCES, E::EOPNOTSUPP],
        Op::Lock => &[E::ENOLCK, E::EOPNOTSUPP],
        Op::Close if was_written(moment, clean) => &[E::EIO],
        Op::Close | Op::Unlock | Op::RecordLock | Op::Map | Op::Store => &[],
    };
    let divisible = call.op == Op::Write && matches!(moment.step.outcome, Outcome::Returned(2..));
    divisible
        .then_some(Fault::Short)
        .into_iter()
        .chain(errors.iter().copied().map(Fault::Fail))
        .collect()
}

/// Whether this is the last opening of a path before it is flushed.
fn opens_to_flush(open: &Moment, clean: &Recording) -> bool {
    let later = clean
        .moments
        .iter()
        .skip_while(|moment| moment.site != open.site)
        .skip(1);
    let mut calls = later
        .map(|moment| &moment.step.call)
        .filter(|call| call.path == open.step.call.path);
    calls
        .find(|call| matches!(call.op, Op::Open | Op::Flush))
        .is_some_and(|call| call.op == Op::Flush)
}

/// Only a file with data on its way to the disk can fail to close.
fn was_written(close: &Moment, clean: &Recording) -> bool {
    let mut writes = clean
        .moments
        .iter()
        .map(|moment| &moment.step.call)
        .filter(|call| call.op == Op::Write);
    writes.any(|write| write.inode() == close.step.call.inode())
}
