//! Reading a state directory: what is there, what is damaged, and what is history.

use std::cmp::Reverse;

use super::allowed_refusal::{AllowedRefusal, STORED_BYTES, open_point};
use super::record::{Kind, decode};
use super::values::instant;
use super::{Change, Command, Content, Entry, Files, Json, Refusal, refuse, require};

pub(super) const CURRENT: &str = "current.md";
pub(super) const MEMORY: &str = "memory.md";
pub(super) const HISTORY: &str = "history";
pub(super) const LOCK: &str = ".lock";

/// How `archived` times are compared. Text order breaks only `history.instants`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TimeOrder {
    Instants,
    Text,
}

pub(super) struct Store<'a> {
    pub files: &'a Files,
    pub workspace: String,
    /// The state directory's absolute path.
    pub directory: String,
    pub order: TimeOrder,
    pub allowed: &'a mut AllowedRefusal,
}

impl<'a> Store<'a> {
    pub fn current(&mut self) -> Result<Option<Json>, Refusal> {
        self.load(CURRENT, Kind::Current)
    }

    pub fn memory(&mut self) -> Result<Option<Json>, Refusal> {
        self.load(MEMORY, Kind::Memory)
    }

    pub fn archive(&mut self, name: &str) -> Result<Option<Json>, Refusal> {
        let archive = self.load(&format!("{HISTORY}/{name}"), Kind::Archive)?;
        let misnamed = archive
            .as_ref()
            .is_some_and(|goal| archive_name(goal) != name);
        require(
            !misnamed,
            "history.named",
            &format!("{HISTORY}/{name} is not named after its id"),
        )?;
        Ok(archive)
    }

    pub fn history(&mut self) -> Result<Vec<Json>, Refusal> {
        let provisional = self.current()?.map(|goal| archive_name(&goal));
        self.require_directory(HISTORY)?;
        let mut goals = Vec::new();
        for name in self.archive_names() {
            if provisional.as_deref() != Some(name) {
                goals.extend(self.archive(name)?);
            } else if self.archive(name).is_err() {
                self.allowed.refusal_under("open.damaged-provisional");
            }
        }
        goals.sort_by_cached_key(|goal| {
            let archived = goal["archived"].as_str();
            let time = match self.order {
                TimeOrder::Instants => archived.and_then(instant),
                TimeOrder::Text => archived.map(str::to_owned),
            };
            Reverse((time, archive_name(goal)))
        });
        Ok(goals)
    }

    /// Notes what a helper might stumble over, whether or not the command needs it, and gives the names of
    /// the damaged files.
    pub fn survey(&mut self, command: Command) -> Vec<&'a str> {
        let inside = self.files.children(&self.directory);
        let archives = self.files.children(&self.path(HISTORY));
        let odd = |(name, entry): &(&str, &Entry)| match *name {
            HISTORY => **entry != Entry::Directory,
            CURRENT | MEMORY | LOCK => entry.bytes().is_none(),
            _ => false,
        };
        let hidden = |name: &str| {
            name.starts_with('.') && (!name.starts_with(".tmp-") || name.ends_with(".md"))
        };
        if inside.iter().any(odd)
            || archives
                .iter()
                .any(|(name, entry)| hidden(name) || entry.bytes().is_none())
        {
            // `files.symlink` and `files.irregular` do not say which commands refuse, so all may.
            self.allowed.refusal_under("open.hidden-files");
        }
        // To `migrate` a legacy document is no damage, but the file that it needs.
        let mut damaged = Vec::new();
        if command != Command::Migrate && self.current().is_err() {
            damaged.push(CURRENT);
        }
        if self.memory().is_err() {
            damaged.push(MEMORY);
        }
        for name in self.archive_names() {
            if self.archive(name).is_err() {
                damaged.push(name);
            }
        }
        if !damaged.is_empty() {
            self.allowed.refusal_under("damage.contained");
        }
        damaged
    }

    /// The bytes of a file in the state directory, or `None` if it is absent.
    pub fn bytes(&self, name: &str) -> Result<Option<&'a [u8]>, Refusal> {
        match self.files.at(&self.path(name)) {
            None => Ok(None),
            Some(Entry::File { bytes, .. }) => Ok(Some(bytes)),
            Some(Entry::Symlink(_)) => refuse("files.symlink", format!("{name} is a symlink")),
            Some(_) => refuse("files.irregular", format!("{name} is no regular file")),
        }
    }

    /// Requires that a name in the state directory, or `""` for itself, is a directory or absent.
    pub fn require_directory(&self, name: &str) -> Result<(), Refusal> {
        let path = self.path(name);
        let path = path.trim_end_matches('/');
        match self.files.at(path) {
            None | Some(Entry::Directory) => Ok(()),
            Some(Entry::Symlink(_)) => refuse("files.symlink", format!("{path} is a symlink")),
            Some(_) => refuse("files.irregular", format!("{path} is no directory")),
        }
    }

    pub fn change(&self, name: &str, content: Content) -> Change {
        Change {
            path: self.key(name),
            content,
        }
    }

    fn archive_names(&self) -> Vec<&'a str> {
        let names = self
            .files
            .children(&self.path(HISTORY))
            .into_iter()
            .map(|(name, _)| name);
        names
            .filter(|name| {
                name.ends_with(".md") && !name.starts_with('.') && !name.starts_with("legacy-")
            })
            .collect()
    }

    fn load(&mut self, name: &str, kind: Kind) -> Result<Option<Json>, Refusal> {
        let Some(bytes) = self.bytes(name)? else {
            return Ok(None);
        };
        let record = decode(bytes, kind, &self.workspace).map_err(|refusal| Refusal {
            reason: format!("{name}: {}", refusal.reason),
            ..refusal
        })?;
        if let Some(point) =
            open_point(&record).or((bytes.len() > STORED_BYTES).then_some("open.limits"))
        {
            let own = self.files.own_writes.contains(&self.key(name));
            self.allowed
                .refusal_under(if own { "write.reads-back" } else { point });
        }
        Ok(Some(record))
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.directory)
    }

    fn key(&self, name: &str) -> String {
        let path = self.path(name);
        self.files.relative(&path).unwrap_or(&path).to_owned()
    }
}

pub(super) fn archive_name(goal: &Json) -> String {
    format!("{}.md", goal["id"].as_str().unwrap_or_default())
}
