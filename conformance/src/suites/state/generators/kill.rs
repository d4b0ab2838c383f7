//! Cuts a command off part of the way, so that the rest of a script meets what a crash leaves.

use std::io;

use fs_faults::{Fault, Injection, Op, Site};
use goal_spec::state::{Call, Content, Entry, Files, Fresh, record, step};

use crate::helper::context::Context;
use crate::run::case::CaseResult;
use crate::suites::state::Session;
use crate::suites::state::faults::single;
use crate::suites::state::scenes::LOCK;

/// The calls of a writer that keeps to the contract, in their usual order.
const SITES: [(Op, &str); 10] = [
    (Op::Lock, ".lock"),
    (Op::Mkdir, "history"),
    (Op::Create, "history/.tmp-*"),
    (Op::Write, "history/.tmp-*"),
    (Op::Rename, "history/*"),
    (Op::Create, ".tmp-*"),
    (Op::Write, ".tmp-*"),
    (Op::Rename, "*.md"),
    (Op::Remove, "*.md"),
    (Op::Create, "*.md"),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kills {
    /// The helper is really killed, where it can be traced.
    Traced,
    /// The model makes the command's first changes in its place.
    Staged,
}

/// Kills the helper at the `point`th of the usual calls.
pub(super) fn injection(point: usize) -> Injection {
    let (op, name) = SITES[point % SITES.len()];
    let name = format!(".use-goal/{name}");
    Injection::once(Fault::Kill, Site { op, name, nth: 1 })
}

/// Stops `call` at one of its calls.
pub(super) fn interrupt(
    context: &Context,
    session: &mut Session,
    call: &Call,
    fresh: &Fresh,
    point: usize,
    kills: Kills,
    result: &mut CaseResult,
) -> io::Result<()> {
    let before = session.files().clone();
    if kills == Kills::Traced {
        match single::run(context, session, call, &injection(point)) {
            Ok(faulted) => {
                result.count("kills", faulted.fired.into());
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
