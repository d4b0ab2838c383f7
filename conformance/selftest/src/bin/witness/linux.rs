//! Habits that need a system call of Linux's own. Each returns `None` unless it is on.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, MemfdFlags, Mode, OFlags, RenameFlags};
use vm_memory::{FileOffset, MmapRegion, VolatileMemory};

use crate::disk::parent;
use crate::switches::habit;

/// Creates a file without a name, and then links it in.
pub fn create(path: &Path) -> Option<io::Result<File>> {
    habit("unnamed-temporary").then(|| {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = rustix::fs::open(parent(path), flags, Mode::from_raw_mode(0o600))?;
        let link = format!("/proc/self/fd/{}", file.as_raw_fd());
        rustix::fs::linkat(CWD, link, CWD, path, AtFlags::SYMLINK_FOLLOW)?;
        Ok(file.into())
    })
}

pub fn write(file: &File, bytes: &[u8]) -> Option<io::Result<usize>> {
    habit("sendfile").then(|| {
        let mut source = File::from(rustix::fs::memfd_create("record", MemfdFlags::CLOEXEC)?);
        source.write_all(bytes)?;
        Ok(rustix::fs::sendfile(
            file,
            source,
            Some(&mut 0),
            bytes.len(),
        )?)
    })
}

/// Fills the file through a shared mapping.
pub fn store(file: &File, bytes: &[u8]) -> Option<io::Result<()>> {
    habit("maps-file").then(|| {
        file.set_len(bytes.len() as u64)?;
        let whole = FileOffset::new(file.try_clone()?, 0);
        let mapping = MmapRegion::<()>::from_file(whole, bytes.len()).map_err(io::Error::other)?;
        mapping.as_volatile_slice().copy_from(bytes);
        Ok(())
    })
}

pub fn flush(file: &File) -> Option<io::Result<()>> {
    habit("syncfs").then(|| Ok(rustix::fs::syncfs(file)?))
}

pub fn rename(from: &Path, to: &Path) -> Option<io::Result<()>> {
    habit("exchanges").then(|| {
        if !to.try_exists()? {
            return Ok(rustix::fs::renameat_with(
                CWD,
                from,
                CWD,
                to,
                RenameFlags::NOREPLACE,
            )?);
        }
        rustix::fs::renameat_with(CWD, from, CWD, to, RenameFlags::EXCHANGE)?;
        fs::remove_file(from)
    })
}
