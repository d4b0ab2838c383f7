//! Injects a fault into one command, so that the rest of a script meets what it leaves.

use std::io;

use fs_faults::{Errno, Fault, Injection, Op, Site};
use goal_spec::state::{Call, Content, Entry, Files, Fresh, record, step};
use rustix::process::Signal;

use crate::helper::context::Context;
use crate::run::case::CaseResult;
use crate::suites::state::Session;
use crate::suites::state::faults::single;
use crate::suites::state::scenes::LOCK;

const NO_SPACE: Fault = Fault::Fail(Errno::ENOSPC);
const BROKEN: Fault = Fault::Fail(Errno::EIO);
const TERM: Fault = Fault::Signal(Signal::TERM.as_raw());

/// Faults at the calls of a writer that keeps to the contract. The kills come first, in the calls' usual order.
pub(super) const FAULTS: [(Fault, Op, &str); 25] = [
    (Fault::Kill, Op::Lock, ".lock"),
    (Fault::Kill, Op::Mkdir, "history"),
    (Fault::Kill, Op::Create, "history/.tmp-*"),
    (Fault::Kill, Op::Write, "history/.tmp-*"),
    (Fault::Kill, Op::Rename, "history/*"),
    (Fault::Kill, Op::Create, ".tmp-*"),
    (Fault::Kill, Op::Write, ".tmp-*"),
    (Fault::Kill, Op::Rename, "*.md"),
    (Fault::Kill, Op::Remove, "*.md"),
    (Fault::Kill, Op::Create, "*.md"),
    (BROKEN, Op::Open, "current.md"),
    (BROKEN, Op::Read, "memory.md"),
    (BROKEN, Op::Read, "history/*"),
    (NO_SPACE, Op::Mkdir, "history"),
    (NO_SPACE, Op::Write, "history/.tmp-*"),
    (Fault::Short, Op::Write, "history/.tmp-*"),
    (BROKEN, Op::Flush, "history/.tmp-*"),
    (BROKEN, Op::Rename, "history/*"),
    (TERM, Op::Rename, "history/*"),
    (NO_SPACE, Op::Write, ".tmp-*"),
    (Fault::Short, Op::Write, ".tmp-*"),
    (TERM, Op::Write, ".tmp-*"),
    (BROKEN, Op::Flush, ".tmp-*"),
    (BROKEN, Op::Rename, "*.md"),
    (BROKEN, Op::Remove, "*.md"),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Faults {
    /// The helper really meets the fault, where it can be traced.
    Traced,
    /// The model makes the command's first changes in its place.
    Staged,
}

pub(super) fn injection(point: usize) -> Injection {
    let (fault, op, name) = FAULTS[point % FAULTS.len()];
    let name = format!(".use-goal/{name}");
    Injection::once(fault, Site { op, name, nth: 1 })
}

/// Stops `call` at one of its calls.
pub(super) fn interrupt(
    context: &Context,
    session: &mut Session,
    call: &Call,
    fresh: &Fresh,
    point: usize,
    faults: Faults,
    result: &mut CaseResult,
) -> io::Result<()> {
    let before = session.files().clone();
    if faults == Faults::Traced {
        match single::run(context, session, call, &injection(point)) {
            Ok(faulted) => {
                let is_kill = injection(point).fault == Fault::Kill;
                result.count(
                    if is_kill { "kills" } else { "faults" },
                    faulted.fired.into(),
                );
                if faulted.findings.is_empty() {
                    return Ok(());
                }
                result.findings.extend(faulted.findings);
            }
            // The report says so, and the script goes on from what a kill should leave.
            Err(error) if single::is_untraceable(&error) => {
                result.count("kills that could not be traced", 1);
                session.refresh()?;
            }
            Err(error) => return Err(io::Error::other(error)),
        }
    }
    session.edit(|files| files.entries = staged(&before, call, fresh, point).entries)
}

/// The files with some of the command's changes made, and the next one left in a temporary file.
fn staged(before: &Files, call: &Call, fresh: &Fresh, changes: usize) -> Files {
    let mut files = before.clone();
    let due = step(before, call, fresh)
        .outcome
        .map(|success| success.changes)
        .unwrap_or_default();
    let (made, unmade) = due.split_at(changes % (due.len() + 1));
    made.iter().for_each(|change| files.apply(change));
    if let Some(next) = unmade.first()
        && let (Some((directory, _)), Content::Record(values)) =
            (next.path.rsplit_once('/'), &next.content)
    {
        files.put(
            &format!("{directory}/.tmp-{}", fresh.id),
            Entry::file(record::encode(values)),
        );
    }
    if !due.is_empty() && !files.entries.contains_key(LOCK) {
        files.put(LOCK, Entry::file(""));
    }
    files
}
