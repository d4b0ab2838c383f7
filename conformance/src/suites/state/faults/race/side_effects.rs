//! Judges the changes in a race that no answer would give away.

use std::path::Path;

use goal_spec::state::{Content, Entry, Files, Fresh, step};

use super::flaws::Flaws;
use super::schedule::Race;
use crate::run::finding::Finding;
use crate::suites::state::faults::layout::Layout;
use crate::suites::state::faults::normalize::is_temporary;
use crate::suites::state::scenes::{LOCK, WORKSPACE};

/// The files that no reader shows come out the same in every serial order.
pub(super) fn of_writers(race: &Race, flaws: &Flaws) -> Vec<Finding> {
    let (start, end) = (&race.paused.before, &race.end);
    let runs = || race.rivals.iter().chain([&race.paused]);
    let mut broken = Vec::new();

    let successes = runs().filter(|run| run.succeeded());
    let due = successes.flat_map(|run| step(start, &run.call, &Fresh::at(run.began)).outcome);
    for change in due.flat_map(|success| success.changes) {
        if let Content::Bytes(backup) = &change.content
            && bytes(end, &change.path) != Some(Some(backup))
        {
            let problem = format!("`migrate` exited 0, but {} is not whole", change.path);
            broken.push(("migrate.backup", problem));
        }
    }
    if runs().any(|run| bytes(&run.before, LOCK).is_some()) && bytes(end, LOCK).is_none() {
        broken.push(("lock.kept", format!("{LOCK} is gone")));
    }
    // A command that dies may leave files of its own.
    let has_killed = runs().any(|run| run.was_killed());
    let is_bystander = |path: &&str| {
        let may_be_new = has_killed || end.entries.get(*path) == Some(&Entry::Directory);
        let inside = Path::new(path).strip_prefix(WORKSPACE);
        !(may_be_new && bytes(start, path).is_none())
            && inside.is_ok_and(|inside| !Layout::DEFAULT.is_record(inside))
    };
    if let Some(path) = changed(start, end).find(is_bystander) {
        broken.push(("files.bystanders", format!("{path} is not as it was")));
    }
    findings(race, flaws, broken)
}

/// What changes after the rivals have ended is the paused reader's doing.
pub(super) fn of_reader(race: &Race, flaws: &Flaws) -> Vec<Finding> {
    let last = race.rivals.last().filter(|_| !race.overlapped);
    let path = last.and_then(|last| changed(&last.after, &race.end).next());
    let problem = path.map(|path| format!("{} changed {path}", race.paused.name()));
    findings(race, flaws, problem.map(|it| ("files.read-only", it)))
}

fn findings(
    race: &Race,
    flaws: &Flaws,
    broken: impl IntoIterator<Item = (&'static str, String)>,
) -> Vec<Finding> {
    broken
        .into_iter()
        .filter(|(rule, _)| !flaws.has(rule))
        .map(|(rule, problem)| race.paused.with_evidence(Finding::new(rule, problem)))
        .collect()
}

/// The paths in the workspace that differ, but for those that a writer may use as it likes.
fn changed<'a>(old: &'a Files, new: &'a Files) -> impl Iterator<Item = &'a str> {
    let paths = old.entries.keys().chain(new.entries.keys());
    paths.map(String::as_str).filter(|path| {
        Path::new(path).starts_with(WORKSPACE)
            && *path != LOCK
            && !path.split('/').any(is_temporary)
            && bytes(old, path) != bytes(new, path)
    })
}

/// `Some(None)` for an entry that is no regular file.
fn bytes<'a>(files: &'a Files, path: &str) -> Option<Option<&'a [u8]>> {
    files.entries.get(path).map(Entry::bytes)
}
