//! The real disk, clock and random numbers.

mod flush;
mod owner;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{Dir, FileType, FlockOperation, Mode, OFlags, Stat};
use rustix::io::{Errno, retry_on_intr};

use crate::error::Irregular;
use crate::host::{Disk, EntryKind, Environment};
use crate::store::HISTORY;
use owner::Owner;

/// The operating system, as a [`Disk`] and as an [`Environment`].
#[derive(Clone, Copy, Debug)]
pub struct Os;

/// Repeats a call that was interrupted. On a network or FUSE mount any call can be.
pub(crate) fn retrying<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match call() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

/// Opens a file without following a symlink or waiting on a FIFO.
fn open(path: &Path, access: OFlags) -> io::Result<File> {
    let flags = access
        .union(OFlags::NOFOLLOW)
        .union(OFlags::NONBLOCK)
        .union(OFlags::CLOEXEC);
    match retry_on_intr(|| rustix::fs::open(path, flags, Mode::from_raw_mode(0o600))) {
        Ok(file) => Ok(file.into()),
        Err(Errno::LOOP) => Err(io::Error::other(Irregular)),
        Err(errno) => Err(errno.into()),
    }
}

fn open_regular(path: &Path, access: OFlags) -> io::Result<(File, Stat)> {
    let file = open(path, access)?;
    let status = retry_on_intr(|| rustix::fs::fstat(&file))?;
    if !FileType::from_raw_mode(status.st_mode).is_file() {
        return Err(io::Error::other(Irregular));
    }
    Ok((file, status))
}

/// Creates one directory, unless it is there.
fn create_directory(path: &Path, parent: &Path) -> io::Result<()> {
    let owner_in = if path.ends_with(HISTORY) {
        Owner::within
    } else {
        Owner::above_state
    };
    match retrying(|| fs::create_dir(path)) {
        Ok(()) => match owner_in(parent)? {
            Some(owner) => owner.receive(&open(path, OFlags::DIRECTORY)?),
            None => Ok(()),
        },
        Err(error) if error.kind() == ErrorKind::NotFound => Err(error),
        // Whatever the error, a directory that is there is all that was wanted.
        Err(error) => match retrying(|| fs::metadata(path)) {
            Ok(status) if status.is_dir() => Ok(()),
            _ => Err(error),
        },
    }
}

impl Disk for Os {
    type Lock = File;

    fn kind(&self, path: &Path) -> io::Result<EntryKind> {
        Ok(if retrying(|| fs::symlink_metadata(path))?.is_dir() {
            EntryKind::Directory
        } else {
            EntryKind::Other
        })
    }

    fn read(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>> {
        let (mut file, status) = open_regular(path, OFlags::RDONLY)?;
        let size = status.st_size.try_into().unwrap_or(usize::MAX);
        if size > limit {
            return Err(ErrorKind::FileTooLarge.into());
        }
        // Writers replace files and never extend them, so the size holds.
        let mut bytes = vec![0; size];
        file.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn list(&self, directory: &Path, visit: &mut dyn FnMut(&OsStr)) -> io::Result<()> {
        // Not `fs::read_dir`, which panics if closing the directory fails.
        for entry in Dir::new(File::open(directory)?)? {
            visit(OsStr::from_bytes(entry?.file_name().to_bytes()));
        }
        Ok(())
    }

    fn create_directories(&self, path: &Path) -> io::Result<()> {
        let Some(parent) = path.parent() else {
            return Ok(());
        };
        match create_directory(path, parent) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.create_directories(parent)?;
                create_directory(path, parent)
            }
            result => result,
        }
    }

    fn lock(&self, path: &Path) -> io::Result<File> {
        // NFS locks only a file that is open for writing. A local disk also locks one that is read-only.
        let (file, status) = match open_regular(path, OFlags::RDWR.union(OFlags::CREATE)) {
            Err(denied) if denied.kind() == ErrorKind::PermissionDenied => {
                open_regular(path, OFlags::RDONLY).map_err(|_| denied)?
            }
            opened => opened?,
        };
        // A file with content or a second name is not one that root made as a lock.
        if (status.st_uid, status.st_size, status.st_nlink) == (0, 0, 1)
            && let Some(owner) = Owner::within(path.parent().unwrap_or(path))?
        {
            owner.receive(&file)?;
        }
        retry_on_intr(|| rustix::fs::flock(&file, FlockOperation::NonBlockingLockExclusive))?;
        Ok(file)
    }

    fn write_temporary(&self, directory: &Path, bytes: &[u8]) -> io::Result<PathBuf> {
        let owner = Owner::within(directory)?;
        let mut file = tempfile::Builder::new()
            .prefix(".tmp-")
            .tempfile_in(directory)?;
        if let Some(owner) = owner {
            owner.receive(file.as_file())?;
        }
        file.write_all(bytes)?;
        flush::file(file.as_file())?;
        Ok(file.into_temp_path().keep()?)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        retrying(|| fs::rename(from, to))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        retrying(|| fs::remove_file(path))
    }

    fn flush(&self, path: &Path) -> io::Result<()> {
        flush::file_or_directory(&File::open(path)?)
    }
}

impl Environment for Os {
    fn now(&self) -> SystemTime {
        SystemTime::now()
    }

    fn random(&self) -> io::Result<[u8; 16]> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map_err(io::Error::other)?;
        Ok(bytes)
    }
}
