//! Keeps what root writes in a user's directory the user's, since nobody else can read a private record.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use super::flush::is_unsupported;
use super::retrying;
use crate::store::{CURRENT, HISTORY, MEMORY};

const ROOT: u32 = 0;

/// The user, other than root, for whom root is writing.
#[derive(Clone, Copy)]
pub(super) struct Owner {
    user: u32,
    group: u32,
}

impl Owner {
    /// Who should own the state directory, or a parent of it, that is new in `parent`. No file there has a say,
    /// since anyone can put one in a directory such as `/tmp`.
    pub(super) fn above_state(parent: &Path) -> io::Result<Option<Self>> {
        Ok(status_if_root(parent)?.as_ref().and_then(Self::of))
    }

    /// Who should own a new entry of the state directory or of `history/`, or `None` if its creator should.
    pub(super) fn within(directory: &Path) -> io::Result<Option<Self>> {
        let Some(status) = status_if_root(directory)? else {
            return Ok(None);
        };
        // Where others may write too, the records tell best whose state this is.
        if status.mode() & 0o022 != 0 {
            let state = match directory.parent() {
                Some(parent) if directory.ends_with(HISTORY) => parent,
                _ => directory,
            };
            for name in [CURRENT, MEMORY, ".lock"] {
                match retrying(|| fs::symlink_metadata(state.join(name))) {
                    Ok(file) if file.uid() != ROOT => return Ok(Self::of(&file)),
                    Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                    _ => {}
                }
            }
        }
        Ok(Self::of(&status))
    }

    fn of(status: &Metadata) -> Option<Self> {
        (status.uid() != ROOT).then(|| Self {
            user: status.uid(),
            group: status.gid(),
        })
    }

    /// Takes an open file, because the user could put a link to any file of root's in the place of a path.
    pub(super) fn receive(self, file: &File) -> io::Result<()> {
        match retrying(|| fchown(file, Some(self.user), Some(self.group))) {
            // Some mounts fix every file's owner, and a container may withhold the right to change it.
            Err(error) if is_unsupported(&error) || error.kind() == ErrorKind::PermissionDenied => {
                Ok(())
            }
            result => result,
        }
    }
}

fn status_if_root(directory: &Path) -> io::Result<Option<Metadata>> {
    if !rustix::process::geteuid().is_root() {
        return Ok(None);
    }
    retrying(|| fs::metadata(directory)).map(Some)
}
