//! The real disk, clock and random numbers.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{Dir, FileType, FlockOperation, Mode, OFlags};
use rustix::io::Errno;

use crate::error::Irregular;
use crate::host::{Disk, EntryKind, Environment};

/// The operating system, as a [`Disk`] and as an [`Environment`].
#[derive(Clone, Copy, Debug)]
pub struct Os;

/// Opens a regular file and gives its size, without following a symlink or waiting on a FIFO.
fn open_regular(path: &Path, access: OFlags) -> io::Result<(File, usize)> {
    let flags = access
        .union(OFlags::NOFOLLOW)
        .union(OFlags::NONBLOCK)
        .union(OFlags::CLOEXEC);
    let file =
        rustix::fs::open(path, flags, Mode::from_raw_mode(0o600)).map_err(|errno| match errno {
            Errno::LOOP => io::Error::other(Irregular),
            errno => errno.into(),
        })?;
    let status = rustix::fs::fstat(&file)?;
    if !FileType::from_raw_mode(status.st_mode).is_file() {
        return Err(io::Error::other(Irregular));
    }
    Ok((file.into(), status.st_size.try_into().unwrap_or(usize::MAX)))
}

impl Disk for Os {
    type Lock = File;

    fn kind(&self, path: &Path) -> io::Result<EntryKind> {
        Ok(if fs::symlink_metadata(path)?.is_dir() {
            EntryKind::Directory
        } else {
            EntryKind::Other
        })
    }

    fn read(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>> {
        let (mut file, size) = open_regular(path, OFlags::RDONLY)?;
        if size > limit {
            return Err(io::ErrorKind::FileTooLarge.into());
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
        fs::create_dir_all(path)
    }

    fn lock(&self, path: &Path) -> io::Result<File> {
        let (file, _) = open_regular(path, OFlags::RDWR.union(OFlags::CREATE))?;
        rustix::fs::flock(&file, FlockOperation::NonBlockingLockExclusive)?;
        Ok(file)
    }

    fn write_temporary(&self, directory: &Path, bytes: &[u8]) -> io::Result<PathBuf> {
        let mut file = tempfile::Builder::new()
            .prefix(".tmp-")
            .tempfile_in(directory)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        Ok(file.into_temp_path().keep()?)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn flush(&self, path: &Path) -> io::Result<()> {
        File::open(path)?.sync_all()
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
