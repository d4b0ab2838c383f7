//! Cuts a command off part of the way, so that the rest of a script meets what a crash leaves.

use std::collections::BTreeSet;
use std::io;

use fs_faults::Trace;
use goal_spec::state::{Call, Content, Entry, Files, Fresh, Json, answers, record, step};

use super::play::stored;
use crate::helper::context::Context;
use crate::helper::process;
use crate::run::case::CaseResult;
use crate::run::finding::Finding;
use crate::suites::state::scenes::{CURRENT, LOCK, WORKSPACE};
use crate::suites::state::{Session, process_call, tree_of};

pub(super) const RULE: &str = "crash.atomic";
/// The keys whose values a command takes from the clock.
const TIMES: [&str; 5] = ["started", "updated", "finished", "archived", "recorded"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kills {
    /// The helper is really killed, where it can be traced.
    Traced,
    /// The model makes the command's first changes in its place.
    Staged,
}

/// Stops `call` once it has changed the disk this many times.
pub(super) fn interrupt(
    context: &Context,
    session: &mut Session,
    call: &Call,
    fresh: &Fresh,
    changes: usize,
    kills: Kills,
    result: &mut CaseResult,
) -> io::Result<()> {
    let before = session.files().clone();
    let started = process_call(session.sandbox().path(), call);
    let traced = kills == Kills::Traced && kill_after(context, session, &started, changes).is_ok();
    session.refresh()?;
    if traced {
        result.count("kills", 1);
        if is_whole(&before, call, session.files()) {
            return Ok(());
        }
        let message = format!(
            "killed after {changes} changes to the disk, the command left a state that reads neither as before \
             it nor as after it"
        );
        let finding = Finding::new(RULE, message).call(&started);
        result
            .findings
            .push(finding.files(session.sandbox().path(), tree_of(&before)));
    }
    session.edit(|files| files.entries = staged(&before, call, fresh, changes).entries)
}

fn kill_after(
    context: &Context,
    session: &Session,
    call: &process::Call,
    changes: usize,
) -> io::Result<()> {
    let mut running = context.spawn(&process::Call {
        trace: Some(Trace::new(session.sandbox().path())),
        ..call.clone()
    })?;
    let mut made = 0;
    while let Some(call) = running.next_call()? {
        if call.op.may_change() && made == changes {
            break;
        }
        made += usize::from(call.op.may_change());
    }
    running.kill()?;
    Ok(())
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

/// Whether `left` reads as the files before the call, or as the one after it. The group `crash` is the close
/// check of this; here times and the order of history are left aside.
fn is_whole(before: &Files, call: &Call, left: &Files) -> bool {
    let mut fresh = Fresh::at(std::time::SystemTime::now());
    if let Some(Json::String(id)) = stored(left, CURRENT, "id") {
        fresh.id = id;
    }
    let due = step(before, call, &fresh);
    let may_go_ahead = |rule| {
        goal_spec::rules::find(rule).is_some_and(|rule| rule.level != goal_spec::rules::Level::Must)
    };
    if due
        .outcome
        .as_ref()
        .is_err_and(|refusal| may_go_ahead(refusal.rule))
    {
        return true;
    }
    let reading = |files: &Files| {
        let [goal, memory, history, _] = answers(files, &["--workspace", WORKSPACE]);
        let archives = history.map(|goals| {
            goals
                .items()
                .iter()
                .map(|goal| goal["id"].to_string())
                .collect()
        });
        (
            goal.map(timeless),
            memory.map(timeless),
            archives as Option<BTreeSet<String>>,
        )
    };
    [reading(before), reading(&due.next(before))].contains(&reading(left))
}

fn timeless(value: Json) -> Json {
    match value {
        Json::Array(items) => Json::Array(items.into_iter().map(timeless).collect()),
        Json::Object(members) => {
            let kept = members
                .into_iter()
                .filter(|(key, _)| !TIMES.contains(&key.as_str()));
            Json::Object(kept.map(|(key, member)| (key, timeless(member))).collect())
        }
        other => other,
    }
}
