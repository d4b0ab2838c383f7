//! Gets at files whose modes shut their owner out.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

pub(super) const READ: u32 = 0o400;
pub(super) const LIST: u32 = 0o500;
pub(super) const WRITE: u32 = 0o200;
pub(super) const ALL: u32 = 0o700;

/// Lends the owner the `needed` rights on `path` while `work` runs.
pub(super) fn with_access<T>(
    path: &Path,
    needed: u32,
    work: impl FnOnce() -> io::Result<T>,
) -> io::Result<T> {
    let mode = fs::metadata(path)?.permissions().mode() & 0o7777;
    if mode & needed == needed {
        return work();
    }
    set_mode(path, mode | needed)?;
    let result = work();
    set_mode(path, mode).and(result)
}

pub(super) fn open(path: &Path) -> io::Result<File> {
    File::open(path).or_else(|_| with_access(path, READ, || File::open(path)))
}

pub(super) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// Removes whatever has this name, and follows no symlink.
pub(super) fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Ok(metadata) if metadata.is_dir() => {
            set_mode(path, ALL)?;
            for entry in fs::read_dir(path)? {
                remove(&entry?.path())?;
            }
            fs::remove_dir(path)
        }
        _ => fs::remove_file(path),
    }
}
