//! Lists the archives as they were at one moment, without a lock.
//!
//! Archives are only ever added, and only that of the current goal can still change. So a reader lists
//! `history/`, reads the current goal, and lists again. Each name of the first listing existed when the goal
//! was read, and the second listing misses none that did. If the two agree, their names, less the current
//! goal's, are the history of that moment, and those files are final. If not, a writer has added an archive.

use std::ffi::OsStr;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use jiff::civil::DateTime;

use super::Store;
use crate::error::{Action, Cause};
use crate::host::{Disk, Environment};
use crate::json::Encode;
use crate::record::{Archive, GoalId};

pub(super) fn archive_name(id: &GoalId) -> PathBuf {
    format!("{}.md", id.as_str()).into()
}

fn is_archive(name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    name.ends_with(b".md") && !name.starts_with(b"legacy-") && !name.starts_with(b".")
}

fn rank(archive: &Archive) -> (DateTime, GoalId) {
    (archive.archived.instant(), archive.goal.id.clone())
}

fn newer(newest: Option<Archive>, archive: Archive) -> Option<Archive> {
    newest.into_iter().chain([archive]).max_by_key(rank)
}

impl<D: Disk, E: Environment> Store<D, E> {
    pub(super) fn history_json(&self) -> Result<String, Cause> {
        let (mut archives, mut spelled) = (Vec::new(), String::new());
        for name in self.settled_names()? {
            let (archive, start) = (self.listed_archive(&name)?, spelled.len());
            archive.encode(&mut spelled);
            archives.push((rank(&archive), start..spelled.len()));
        }
        archives.sort_unstable_by(|(first, _), (second, _)| second.cmp(first));
        let archives: Vec<_> = archives
            .into_iter()
            .map(|(_, range)| &spelled[range])
            .collect();
        let mut json = archives.join(", ");
        json.insert(0, '[');
        Ok(json + "]")
    }

    /// Keeps nothing for each archive, unless a writer gets in the way.
    pub(super) fn previous(&self) -> Result<Option<Archive>, Cause> {
        let mut newest = None;
        let settled = self.scan(|name| {
            newest = newer(newest.take(), self.listed_archive(name)?);
            Ok(())
        })?;
        if settled {
            return Ok(newest);
        }
        // Reading inside the scan again could lose to busy writers for ever; listing alone is quick.
        self.settled_names()?.iter().try_fold(None, |newest, name| {
            Ok(newer(newest, self.listed_archive(name)?))
        })
    }

    fn settled_names(&self) -> Result<Vec<PathBuf>, Cause> {
        loop {
            let mut names = Vec::new();
            let collect = |name: &Path| {
                names.push(name.to_owned());
                Ok(())
            };
            if self.scan(collect)? {
                return Ok(names);
            }
        }
    }

    /// Visits each archive but the provisional one, and tells whether they were the history of one moment.
    fn scan(&self, mut visit: impl FnMut(&Path) -> Result<(), Cause>) -> Result<bool, Cause> {
        let before = self.list(|_| Ok(()))?;
        let provisional = self
            .current()?
            .map(|goal| archive_name(&goal.id))
            .unwrap_or_default();
        let after = self.list(|name| {
            if name == provisional.as_os_str() {
                Ok(())
            } else {
                visit(name.as_ref())
            }
        })?;
        Ok(before == after)
    }

    /// Visits the names of the archives, and gives a digest of them that does not depend on their order.
    fn list(&self, mut visit: impl FnMut(&OsStr) -> Result<(), Cause>) -> Result<u64, Cause> {
        let mut digest = 0_u64;
        let mut outcome = Ok(());
        if self.has_directory(&self.history)? {
            let mut each = |name: &OsStr| {
                if outcome.is_ok() && is_archive(name) {
                    digest = digest
                        .wrapping_add(BuildHasherDefault::<DefaultHasher>::new().hash_one(name));
                    outcome = visit(name);
                }
            };
            self.disk
                .list(&self.history, &mut each)
                .map_err(Action::Read.on(&self.history))?;
        }
        outcome.map(|()| digest)
    }

    fn listed_archive(&self, name: &Path) -> Result<Archive, Cause> {
        self.archive(name)?
            .ok_or_else(|| Action::Read.on(&self.history.join(name))(ErrorKind::NotFound.into()))
    }
}
