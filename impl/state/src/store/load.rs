//! Reads files of the state directory. Only "no such file" counts as absence.

use std::io::{self, ErrorKind};
use std::path::Path;

use super::{CURRENT, Store};
use crate::error::{Action, Cause, Flaw, InspectCommand, LikelyCause, Problem};
use crate::host::{Disk, EntryKind, Environment};
use crate::limits;
use crate::record::{self, Archive, Goal, Legacy, Record};

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

impl<D: Disk, E: Environment> Store<D, E> {
    /// Whether the directory exists. Anything else under its name is refused.
    pub(super) fn has_directory(&self, path: &Path) -> Result<bool, Cause> {
        match if_present(self.disk.kind(path)).map_err(Action::Read.on(path))? {
            Some(EntryKind::Directory) => Ok(true),
            Some(EntryKind::Other) => Err(Cause::NotADirectory(path.to_owned())),
            None => Ok(false),
        }
    }

    pub(super) fn read(&self, path: &Path) -> Result<Option<Vec<u8>>, Cause> {
        if_present(self.disk.read(path, limits::STORED_BYTES)).map_err(Action::Read.on(path))
    }

    pub(super) fn load<R: Record>(&self, path: &Path) -> Result<Option<R>, Cause> {
        let Some(bytes) = self.read(path)? else {
            return Ok(None);
        };
        record::decode(&bytes, &self.workspace)
            .map(Some)
            .map_err(|flaw| self.damaged(path, &bytes, flaw))
    }

    pub(super) fn current(&self) -> Result<Option<Goal>, Cause> {
        let path = self.directory.join(CURRENT);
        let Some(bytes) = self.read(&path)? else {
            return Ok(None);
        };
        record::decode(&bytes, &self.workspace)
            .map(Some)
            .map_err(|flaw| match Legacy::parse(&bytes) {
                Ok(legacy) => Cause::NeedsMigration {
                    path,
                    sha256: record::sha256(&bytes),
                    status: legacy.status,
                },
                Err(_) => self.damaged(&path, &bytes, flaw),
            })
    }

    /// Loads `history/<name>`, which must be named after its goal.
    pub(super) fn archive(&self, name: &Path) -> Result<Option<Archive>, Cause> {
        let path = self.history.join(name);
        match self.load::<Archive>(&path)? {
            Some(archive) if name.file_stem() != Some(archive.goal.id.as_str().as_ref()) => {
                Err(self.damaged(&path, &[], Problem::Misnamed(archive.goal.id).into()))
            }
            archive => Ok(archive),
        }
    }

    fn damaged(&self, path: &Path, bytes: &[u8], flaw: Flaw) -> Cause {
        Cause::Damaged {
            path: path.to_owned(),
            likely: LikelyCause::of(bytes, &flaw),
            flaw,
            inspect: self.inspect_command(),
        }
    }

    pub(super) fn inspect_command(&self) -> InspectCommand {
        InspectCommand {
            directory: self.directory.clone(),
            workspace: self.workspace.clone().into(),
        }
    }
}
