//! Takes the lock, and puts a change on disk in an order that survives a kill or a power loss anywhere.
//!
//! Every check is made, and every byte prepared, before the first file is touched. Then one rename or
//! removal in the state directory makes the change, after all that it depends on has been flushed.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::history::archive_name;
use super::{CURRENT, MEMORY, Store};
use crate::error::{Action, Cause};
use crate::host::{Disk, Environment};
use crate::limits;
use crate::record::{self, Archive, Goal, Memory, Record};

/// The one step that makes a command count.
pub(super) enum Change {
    Write { name: &'static str, bytes: Vec<u8> },
    RemoveGoal,
}

impl Change {
    pub(super) fn goal(goal: &Goal) -> Result<Self, Cause> {
        Ok(Self::Write {
            name: CURRENT,
            bytes: encode_within(goal, limits::STORED_BYTES - limits::ARCHIVE_GROWTH)?,
        })
    }

    pub(super) fn memory(memory: &Memory) -> Result<Self, Cause> {
        Ok(Self::Write {
            name: MEMORY,
            bytes: encode_within(memory, limits::STORED_BYTES)?,
        })
    }
}

/// A file that must be safe in `history/` before `current.md` goes.
pub(super) enum Keepsake {
    Write { path: PathBuf, bytes: Vec<u8> },
    AlreadyThere(PathBuf),
}

fn encode_within(record: &impl Record, limit: usize) -> Result<Vec<u8>, Cause> {
    let text = record::encode(record);
    if text.len() > limit {
        Err(Cause::RecordTooLarge)
    } else {
        Ok(text.into_bytes())
    }
}

impl<D: Disk, E: Environment> Store<D, E> {
    pub(super) fn lock(&self) -> Result<D::Lock, Cause> {
        self.disk
            .create_directories(&self.directory)
            .map_err(Action::Create.on(&self.directory))?;
        let path = self.directory.join(".lock");
        self.disk.lock(&path).map_err(Action::Lock.on(&path))
    }

    /// Refuses unless the goal's archive is absent or provisional, and so may be overwritten.
    fn check_archive_name(&self, goal: &Goal) -> Result<(), Cause> {
        let name = archive_name(&goal.id);
        self.has_directory(&self.history)?;
        match self.archive(&name)? {
            Some(archive) if archive.is_ahead_of(goal) => Err(Cause::ArchiveAhead {
                path: self.history.join(name),
                archived: archive.goal.revision.as_str().into(),
                current: goal.revision.as_str().into(),
                inspect: Box::new(self.inspect_command()),
            }),
            _ => Ok(()),
        }
    }

    /// Checkpoints would overtake an archive that is ahead, which would then pass for a provisional one.
    pub(super) fn check_no_archive_ahead(&self, goal: &Goal) -> Result<(), Cause> {
        match self.check_archive_name(goal) {
            Err(cause)
                if matches!(cause, Cause::ArchiveAhead { .. }) || cause.is_disk_failure() =>
            {
                Err(cause)
            }
            // Whatever else has that name is never overwritten, and a checkpoint does not need it.
            _ => Ok(()),
        }
    }

    pub(super) fn plan_archive(&self, archive: &Archive) -> Result<Keepsake, Cause> {
        let name = archive_name(&archive.goal.id);
        self.check_archive_name(&archive.goal)?;
        Ok(Keepsake::Write {
            path: self.history.join(name),
            bytes: encode_within(archive, limits::STORED_BYTES)?,
        })
    }

    pub(super) fn plan_backup(&self, sha256: &str, bytes: Vec<u8>) -> Result<Keepsake, Cause> {
        let path = self.history.join(format!("legacy-{sha256}.md"));
        self.has_directory(&self.history)?;
        match self.read(&path)? {
            None => Ok(Keepsake::Write { path, bytes }),
            Some(existing) if existing == bytes => Ok(Keepsake::AlreadyThere(path)),
            Some(_) => Err(Cause::BackupDiffers(path)),
        }
    }

    pub(super) fn commit(
        &self,
        _held: &D::Lock,
        keepsake: Option<Keepsake>,
        change: Change,
    ) -> Result<(), Cause> {
        if keepsake.is_some() {
            self.disk
                .create_directories(&self.history)
                .map_err(Action::Create.on(&self.history))?;
        }
        self.settle()?;
        if let Some(keepsake) = keepsake {
            match keepsake {
                Keepsake::Write { path, bytes } => self.write(&self.history, &path, &bytes)?,
                Keepsake::AlreadyThere(path) => self.flush(&path)?,
            }
            self.flush(&self.history)?;
        }
        match change {
            Change::Write { name, bytes } => {
                self.write(&self.directory, &self.directory.join(name), &bytes)?
            }
            Change::RemoveGoal => {
                let path = self.directory.join(CURRENT);
                self.disk.remove(&path).map_err(Action::Remove.on(&path))?;
            }
        }
        self.disk
            .flush(&self.directory)
            .map_err(Action::Confirm.on(&self.directory))
    }

    /// Flushes the state directory and each parent in which a writer may have made a directory. That a
    /// directory or a record is there proves nothing: its maker may have been killed before flushing it.
    pub(super) fn settle(&self) -> Result<(), Cause> {
        use ErrorKind::{PermissionDenied, ReadOnlyFilesystem};
        let workspace = Path::new(&self.workspace);
        self.flush(&self.directory)?;
        let unproven = self
            .directory
            .ancestors()
            .take_while(|directory| !workspace.starts_with(directory));
        for parent in unproven.filter_map(Path::parent) {
            match self.disk.flush(parent) {
                // Outside the workspace a parent may be another user's, or on a read-only volume.
                Err(error)
                    if !parent.starts_with(workspace)
                        && matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem) => {}
                result => result.map_err(Action::Flush.on(parent))?,
            }
        }
        Ok(())
    }

    fn write(&self, directory: &Path, path: &Path, bytes: &[u8]) -> Result<(), Cause> {
        let temporary = self
            .disk
            .write_temporary(directory, bytes)
            .map_err(Action::Write.on(path))?;
        self.disk.rename(&temporary, path).map_err(|error| {
            // A leftover is harmless, so the first error is the one to report.
            let _ = self.disk.remove(&temporary);
            Action::Write.on(path)(error)
        })
    }

    fn flush(&self, path: &Path) -> Result<(), Cause> {
        self.disk.flush(path).map_err(Action::Flush.on(path))
    }
}
