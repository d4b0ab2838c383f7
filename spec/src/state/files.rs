//! The files that a helper can see, as a plain value.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Json, record};

/// As many symlinks as Linux follows in one path.
const MOST_LINKS: usize = 40;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Entry {
    File {
        bytes: Arc<[u8]>,
        mode: u32,
    },
    Directory,
    Symlink(String),
    /// A FIFO, a socket or a device.
    Special,
}

impl Entry {
    /// A file with the mode that records have.
    pub fn file(bytes: impl AsRef<[u8]>) -> Entry {
        Entry::File {
            bytes: bytes.as_ref().into(),
            mode: 0o600,
        }
    }

    pub fn bytes(&self) -> Option<&[u8]> {
        if let Entry::File { bytes, .. } = self {
            Some(bytes)
        } else {
            None
        }
    }
}

/// One change that a command makes. The path is relative to the sandbox's root.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub path: String,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    Record(Json),
    Bytes(Vec<u8>),
    Removed,
}

/// A directory tree that holds the workspace, the state directory and any input files.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Files {
    /// The tree's real, absolute path.
    pub root: String,
    /// Every entry below the root, directories too, by relative path.
    pub entries: BTreeMap<String, Entry>,
    /// Whether another process holds the writers' lock.
    pub locked: bool,
    /// The files that the helper under test wrote itself, which its limits cannot excuse it from reading.
    pub own_writes: BTreeSet<String>,
}

impl Files {
    pub fn new(root: impl Into<String>) -> Files {
        Files {
            root: root.into(),
            ..Files::default()
        }
    }

    /// Adds or replaces an entry, with any missing directories above it.
    pub fn put(&mut self, path: &str, entry: Entry) {
        for parent in path
            .match_indices('/')
            .filter_map(|(end, _)| path.get(..end))
        {
            self.entries
                .entry(parent.to_owned())
                .or_insert(Entry::Directory);
        }
        self.entries.insert(path.to_owned(), entry);
    }

    pub fn apply(&mut self, change: &Change) {
        match &change.content {
            Content::Record(values) => self.put(&change.path, Entry::file(record::encode(values))),
            Content::Bytes(bytes) => self.put(&change.path, Entry::file(bytes)),
            Content::Removed => drop(self.entries.remove(&change.path)),
        }
    }

    /// The key in `entries` of an absolute path below the root.
    pub(super) fn relative<'p>(&self, path: &'p str) -> Option<&'p str> {
        path.strip_prefix(&self.root)?.strip_prefix('/')
    }

    /// What is at an absolute path, following no symlink.
    pub(super) fn at(&self, path: &str) -> Option<&Entry> {
        let holds_root = self
            .root
            .strip_prefix(path)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        if holds_root {
            Some(&Entry::Directory)
        } else {
            self.entries.get(self.relative(path)?)
        }
    }

    /// The names and entries directly inside an absolute path.
    pub(super) fn children(&self, directory: &str) -> Vec<(&str, &Entry)> {
        let Some(prefix) = self.relative(directory).map(|path| format!("{path}/")) else {
            return Vec::new();
        };
        let below = self.entries.range(prefix.clone()..);
        let below = below.map_while(|(path, entry)| Some((path.strip_prefix(&prefix)?, entry)));
        below.filter(|(name, _)| !name.contains('/')).collect()
    }

    /// Follows `path` from the absolute directory `from`. Missing parts are kept as they are named.
    pub(super) fn resolve(&self, from: &str, path: &str) -> Resolved {
        let start = if path.starts_with('/') { "" } else { from };
        let mut found = Resolved {
            path: start.to_owned(),
            links: 0,
            blocked: false,
        };
        let mut rest: Vec<&str> = path.rsplit('/').collect();
        while let Some(name) = rest.pop() {
            found.blocked |= self
                .at(&found.path)
                .is_some_and(|entry| *entry != Entry::Directory);
            match name {
                "" | "." => {}
                ".." => found.path.truncate(found.path.rfind('/').unwrap_or(0)),
                _ => {
                    let next = format!("{}/{name}", found.path);
                    match self.at(&next) {
                        Some(Entry::Symlink(target)) if found.links < MOST_LINKS => {
                            found.links += 1;
                            rest.extend(target.rsplit('/'));
                            if target.starts_with('/') {
                                found.path.clear();
                            }
                        }
                        _ => found.path = next,
                    }
                }
            }
        }
        found
    }
}

pub(super) struct Resolved {
    pub path: String,
    /// How many symlinks were followed.
    pub links: usize,
    /// Whether the way led through something that is no directory.
    pub blocked: bool,
}
