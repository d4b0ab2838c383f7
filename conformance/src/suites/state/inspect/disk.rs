//! Reads the files of a state directory, and replaces one so that a crash anywhere loses nothing.

use std::fs::{self, File, FileType, Metadata, Permissions, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, bail};
use goal_spec::state::legacy;

use super::{CURRENT, MEMORY};

pub(super) const LOCK: &str = ".lock";
/// No helper looks into this directory.
pub(super) const ORIGINALS: &str = "originals";

/// The most that the reference helper reads.
const LARGEST_FILE: u64 = 128 << 20;

pub(super) fn entries(directory: &Path) -> io::Result<Vec<(PathBuf, FileType)>> {
    let listed = fs::read_dir(directory)?
        .map(|entry| entry.and_then(|entry| Ok((entry.file_name().into(), entry.file_type()?))));
    let mut entries: Vec<(PathBuf, FileType)> = listed.collect::<io::Result<_>>()?;
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(entries)
}

/// Neither follows a symlink nor waits on a FIFO.
fn options() -> fs::OpenOptions {
    let mut options = File::options();
    options
        .read(true)
        .mode(0o600)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    options
}

pub(super) fn read(path: &Path) -> io::Result<Vec<u8>> {
    let file = options().open(path)?;
    check_size(file.metadata()?.len())?;
    let mut bytes = Vec::new();
    file.take(LARGEST_FILE).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn check_size(size: u64) -> io::Result<()> {
    if size > LARGEST_FILE {
        let message = format!("it is over the limit of {} MiB", LARGEST_FILE >> 20);
        return Err(io::Error::new(ErrorKind::FileTooLarge, message));
    }
    Ok(())
}

/// A state directory whose writers' lock this process holds.
pub(super) struct Locked<'a> {
    directory: &'a Path,
    _lock: File,
}

impl<'a> Locked<'a> {
    pub(super) fn take(directory: &'a Path) -> anyhow::Result<Locked<'a>> {
        let path = directory.join(LOCK);
        let open = || match options().write(true).create_new(true).open(&path) {
            Ok(new) => give(&new, &owner_of_state(directory)?).map(|()| new),
            // NFS locks only a file that is open for writing. A local disk also locks one that is read-only.
            Err(error) if error.kind() == ErrorKind::AlreadyExists => options()
                .write(true)
                .open(&path)
                .or_else(|_| options().open(&path)),
            Err(error) => Err(error),
        };
        let cannot_lock = || format!("cannot lock {}; nothing was changed", path.display());
        let lock = open().with_context(cannot_lock)?;
        match lock.try_lock() {
            Ok(()) => Ok(Locked {
                directory,
                _lock: lock,
            }),
            Err(TryLockError::WouldBlock) => {
                bail!(
                    "a writer holds {}; nothing was changed, so retry in a moment",
                    path.display()
                )
            }
            Err(TryLockError::Error(error)) => Err(error).with_context(cannot_lock),
        }
    }

    /// Puts `new` in the place of `old`, once that is safe among the originals. Gives the original's path.
    pub(super) fn replace(&self, name: &Path, old: &[u8], new: &[u8]) -> io::Result<String> {
        check_size(new.len() as u64)?;
        let path = self.directory.join(name);
        let like = fs::symlink_metadata(&path)?;
        // No formatter knows this ending, and the hash keeps each version of a file apart.
        let original = format!(
            "{ORIGINALS}/{}.{:.16}.original",
            name.file_name().unwrap_or_default().to_string_lossy(),
            legacy::sha256(old)
        );
        self.prepare_originals(&like)?;
        write(&self.directory.join(&original), old, &like)?;
        // Editors, Git and sync clients take no lock.
        if read(&path)? != old {
            return Err(io::Error::other("another program has just changed it"));
        }
        write(&path, new, &like)?;
        Ok(original)
    }

    fn prepare_originals(&self, like: &Metadata) -> io::Result<()> {
        let originals = self.directory.join(ORIGINALS);
        match fs::create_dir(&originals) {
            Ok(()) => give(
                &options().open(&originals)?,
                &owner_of_state(self.directory)?,
            )?,
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            Err(_) if fs::symlink_metadata(&originals)?.is_dir() => {}
            Err(_) => {
                return Err(io::Error::other(format!(
                    "`{ORIGINALS}` is a symlink or not a directory"
                )));
            }
        }
        // A directory that is there may be from a run that was killed before it flushed.
        flush_directory(self.directory)?;
        // Without this, Git would convert the originals' line ends too.
        let attributes = originals.join(".gitattributes");
        if !attributes.try_exists()? {
            write(&attributes, b"* -text\n", like)?;
        }
        Ok(())
    }
}

/// Writes a whole file with the owner and mode of another, and makes it safe from a power cut.
fn write(path: &Path, bytes: &[u8], like: &Metadata) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    let mut temporary = tempfile::Builder::new()
        .prefix(".tmp-")
        .tempfile_in(directory)?;
    temporary.write_all(bytes)?;
    let file = temporary.as_file();
    give(file, like)?;
    unless_unavailable(file.set_permissions(Permissions::from_mode(like.mode() & 0o777)))?;
    flush(file)?;
    temporary.persist(path)?;
    flush_directory(directory)
}

/// In a directory of root's that others may write, the records tell whose state it is.
fn owner_of_state(directory: &Path) -> io::Result<Metadata> {
    let records = [CURRENT, MEMORY].map(|name| fs::symlink_metadata(directory.join(name)));
    let users = records
        .into_iter()
        .flatten()
        .find(|record| record.uid() != 0);
    users.map_or_else(|| fs::metadata(directory), Ok)
}

/// What root mends for a user stays the user's.
fn give(file: &File, like: &Metadata) -> io::Result<()> {
    unless_unavailable(fchown(file, Some(like.uid()), Some(like.gid())))
}

fn flush(file: &File) -> io::Result<()> {
    match file.sync_all() {
        // On macOS that was `F_FULLFSYNC`, which SMB and other mounts lack.
        Err(error) if cfg!(target_vendor = "apple") && is_unsupported(&error) => {
            Ok(rustix::fs::fsync(file)?)
        }
        result => result,
    }
}

fn flush_directory(directory: &Path) -> io::Result<()> {
    match flush(&File::open(directory)?) {
        Err(error) if is_unsupported(&error) => Ok(()),
        result => result,
    }
}

/// Some mounts fix every file's owner and mode, and only root may give a file away.
fn unless_unavailable(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if is_unsupported(&error) || error.kind() == ErrorKind::PermissionDenied => {
            Ok(())
        }
        result => result,
    }
}

fn is_unsupported(error: &io::Error) -> bool {
    let lacking = [
        libc::EINVAL,
        libc::ENOTSUP,
        libc::EOPNOTSUPP,
        libc::ENOSYS,
        libc::ENOTTY,
    ];
    error
        .raw_os_error()
        .is_some_and(|errno| lacking.contains(&errno))
}
