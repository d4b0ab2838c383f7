//! Judges what a call did to the tree: the changes that were due, and all the others.

use std::path::Path;

use super::{Ending, ObservedCall, Violation};
use crate::rules::Level;
use crate::state::record::{Kind, decode, values};
use crate::state::store::{CURRENT, HISTORY, LOCK, MEMORY, archive_name};
use crate::state::{Change, Content, Entry, level};

/// What a path is to the state directory.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// The state directory, a parent of it, or `history/`.
    Directory,
    Lock,
    Temporary,
    Current,
    Memory,
    Backup,
    Archive,
    Bystander,
}

impl ObservedCall<'_> {
    pub(super) fn changes(&self, due: &[Change]) -> Vec<Violation> {
        let (before, after) = (&self.before.entries, &self.seen.after.entries);
        let created = after.keys().filter(|path| !before.contains_key(*path));
        let undue: Vec<&String> = (before.keys().chain(created))
            .filter(|path| {
                before.get(*path) != after.get(*path)
                    && due.iter().all(|change| change.path != **path)
            })
            .collect();

        let mut violations: Vec<Violation> = due
            .iter()
            .flat_map(|change| self.due_change(change, &undue))
            .collect();
        violations.extend(undue.iter().filter_map(|path| self.undue_change(path)));
        let lock = self.state_path(LOCK);
        if due.iter().any(|change| self.is_made(change)) && self.seen.after.at(&lock).is_none() {
            violations.push(Violation::new(
                "lock.kept",
                format!("there is no {LOCK} after {}", self.subject()),
            ));
        }
        violations
    }

    pub(super) fn is_made(&self, change: &Change) -> bool {
        self.before.entries.get(&change.path) != self.seen.after.entries.get(&change.path)
    }

    /// A command that dies may have made the first few of its changes, and may leave new files of its own.
    pub(super) fn changes_before_death(&self) -> Vec<Violation> {
        let due = match &self.step.outcome {
            Ok(success) => &success.changes[..],
            // Nobody knows what is due from a writer that may go ahead.
            Err(refusal) if self.is_writer() && level(refusal.rule) != Level::Must => {
                return Vec::new();
            }
            Err(_) => &[],
        };
        let made = due.iter().rposition(|change| self.is_made(change));
        let mut violations = self.changes(&due[..made.map_or(0, |last| last + 1)]);
        violations.retain(|violation| violation.level() == Level::Must);
        violations
    }

    /// For a command that should have been refused: what would be wrong even if its call were valid.
    pub(super) fn changes_never_due(&self) -> Vec<Violation> {
        if self.step.directory.is_none() {
            return Vec::new();
        }
        if !self.is_writer() {
            return self.changes(&[]);
        }
        let is_lost = |path: &&String| {
            !self.seen.after.entries.contains_key(*path) && self.role(path) != Role::Current
        };
        let lost = self.before.entries.keys().filter(is_lost);
        lost.filter_map(|path| self.undue_change(path)).collect()
    }

    fn due_change(&self, change: &Change, undue: &[&String]) -> Vec<Violation> {
        let path = &change.path;
        let found = self.seen.after.entries.get(path);
        let rule = match self.role(path) {
            Role::Archive => "retire.archive",
            Role::Backup => "migrate.backup",
            _ => self.command_rule(),
        };
        let problem = match (&change.content, found) {
            (Content::Removed, None) => return Vec::new(),
            (Content::Removed, Some(_)) => Violation::new(rule, format!("{path} is still there")),
            (Content::Bytes(bytes), Some(Entry::File { bytes: actual, .. })) => {
                if **bytes == **actual {
                    return Vec::new();
                }
                let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
                Violation::new(rule, format!("{path} holds other bytes"))
                    .with_diff(text(bytes), text(actual))
            }
            (Content::Record(record), Some(Entry::File { bytes, mode })) => {
                if found != self.before.entries.get(path) {
                    return self.written_record(path, record, bytes, *mode);
                }
                // Two retirements within one tick of a coarse clock write the same archive.
                if self.written_record(path, record, bytes, *mode).is_empty() {
                    return Vec::new();
                }
                let rule = if rule == "retire.archive" {
                    "retire.overwrites-provisional"
                } else {
                    rule
                };
                Violation::new(rule, format!("{}, but left {path} as it was", self.ended()))
            }
            _ => match undue
                .iter()
                .find(|other| other.rsplit('/').next() == path.rsplit('/').next())
            {
                Some(other) => Violation::new(
                    "cli.state-dir",
                    format!("{other} was written in place of {path}"),
                ),
                None => Violation::new(
                    if self.has_died() {
                        "crash.atomic"
                    } else {
                        rule
                    },
                    format!("{}, but left no file {path}", self.ended()),
                ),
            },
        };
        vec![problem]
    }

    fn undue_change(&self, path: &str) -> Option<Violation> {
        let (old, new) = (
            self.before.entries.get(path),
            self.seen.after.entries.get(path),
        );
        let refused = self.seen.ending != Ending::Exit(0);
        let role = self.role(path);
        let rule = match role {
            Role::Bystander if self.has_died() && old.is_none() => return None,
            _ if self.step.command.is_some() && !self.is_writer() => "files.read-only",
            Role::Directory if old.is_none() && new == Some(&Entry::Directory) => return None,
            Role::Lock if new.is_none() => "lock.kept",
            Role::Temporary if refused && old.is_none() => "files.refusal-tidy",
            Role::Lock | Role::Temporary => return None,
            Role::Bystander if self.is_own_file_elsewhere(path) => "files.elsewhere",
            Role::Directory | Role::Bystander => "files.bystanders",
            Role::Backup if refused && old.is_none() => "files.refusal-tidy",
            Role::Archive if refused && self.is_only_provisional(path, old, new) => {
                "files.refusal-tidy"
            }
            _ if self.has_died() => "crash.atomic",
            _ if refused => "files.refusal",
            Role::Current | Role::Memory => "memory.independent",
            Role::Backup | Role::Archive if old.is_none() => "files.bystanders",
            Role::Backup => "migrate.backup",
            Role::Archive => "retire.final",
        };
        let verb = match (old, new) {
            (None, _) => "created",
            (_, None) => "removed",
            _ => "changed",
        };
        let violation = Violation::new(rule, format!("{} {verb} {path}", self.subject()));
        Some(
            match (old.and_then(Entry::bytes), new.and_then(Entry::bytes)) {
                (Some(old), Some(new)) if old != new => violation.with_diff(
                    String::from_utf8_lossy(old).into(),
                    String::from_utf8_lossy(new).into(),
                ),
                _ => violation,
            },
        )
    }

    fn role(&self, path: &str) -> Role {
        let Some(directory) = &self.step.directory else {
            return Role::Bystander;
        };
        let path = format!("{}/{path}", self.before.root);
        // A symlinked `.lock` may be followed.
        if path == self.before.resolve(directory, LOCK).path {
            return Role::Lock;
        }
        if self
            .state_path(&format!("{HISTORY}/"))
            .starts_with(&format!("{path}/"))
        {
            return Role::Directory;
        }
        let Some(inside) = path.strip_prefix(&self.state_path("")) else {
            return Role::Bystander;
        };
        match inside.rsplit_once('/').unwrap_or(("", inside)) {
            ("" | HISTORY, name) if name.starts_with(".tmp-") => Role::Temporary,
            ("", LOCK) => Role::Lock,
            ("", CURRENT) => Role::Current,
            ("", MEMORY) => Role::Memory,
            (HISTORY, name) if name.starts_with("legacy-") => Role::Backup,
            (HISTORY, name) if name.ends_with(".md") && !name.starts_with('.') => Role::Archive,
            _ => Role::Bystander,
        }
    }

    /// Whether the helper itself made this file, outside both the workspace and the state directory.
    fn is_own_file_elsewhere(&self, path: &str) -> bool {
        let absolute = Path::new(&self.before.root).join(path);
        let is_outside = |directory: &Option<String>| {
            directory
                .as_ref()
                .is_some_and(|directory| !absolute.starts_with(directory))
        };
        let is_own =
            !self.before.entries.contains_key(path) || self.before.own_writes.contains(path);
        is_own && is_outside(&self.step.workspace) && is_outside(&self.step.directory)
    }

    /// Whether the current goal's archive was written where there was none, or over an earlier one.
    fn is_only_provisional(&self, path: &str, old: Option<&Entry>, new: Option<&Entry>) -> bool {
        let Some(goal) = self.stored(CURRENT) else {
            return false;
        };
        let is_its_archive = |entry: Option<&Entry>| {
            let decoded = |bytes| decode(bytes, Kind::Archive, goal["workspace"].as_str()?).ok();
            entry
                .and_then(Entry::bytes)
                .and_then(decoded)
                .is_some_and(|archive| archive["id"] == goal["id"])
        };
        path.ends_with(&format!("/{}", archive_name(&goal)))
            && (old.is_none() || is_its_archive(old) && is_its_archive(new))
    }

    /// The values that a file of the state directory held before the call.
    pub(super) fn stored(&self, name: &str) -> Option<crate::state::Json> {
        values(self.before.at(&self.state_path(name))?.bytes()?).ok()
    }

    fn state_path(&self, name: &str) -> String {
        format!(
            "{}/{name}",
            self.step.directory.as_deref().unwrap_or_default()
        )
    }
}
