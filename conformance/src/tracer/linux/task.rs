//! Looks into a stopped task through `/proc`: its memory, its descriptors, and what its paths lead to.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

pub(super) struct Task {
    directory: PathBuf,
}

impl Task {
    pub(super) fn new(tid: i32) -> Task {
        Task {
            directory: PathBuf::from(format!("/proc/{tid}")),
        }
    }

    /// A link to what the descriptor has open.
    pub(super) fn handle(&self, descriptor: u64) -> PathBuf {
        match descriptor as i32 {
            libc::AT_FDCWD => self.directory.join("cwd"),
            descriptor => self.directory.join(format!("fd/{descriptor}")),
        }
    }

    pub(super) fn open_flags(&self, descriptor: u64) -> io::Result<i32> {
        let info =
            fs::read_to_string(self.directory.join(format!("fdinfo/{}", descriptor as i32)))?;
        let flags = info.lines().find_map(|line| line.strip_prefix("flags:"));
        flags
            .and_then(|octal| i32::from_str_radix(octal.trim(), 8).ok())
            .ok_or(io::ErrorKind::InvalidData.into())
    }

    pub(super) fn words(&self, address: u64, count: usize) -> io::Result<Vec<u64>> {
        let mut bytes = vec![0; count * 8];
        File::open(self.directory.join("mem"))?.read_exact_at(&mut bytes, address)?;
        Ok(bytes
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(u64::from_ne_bytes)
            .collect())
    }

    pub(super) fn set_word(&self, address: u64, word: u64) -> io::Result<()> {
        File::options()
            .write(true)
            .open(self.directory.join("mem"))?
            .write_all_at(&word.to_ne_bytes(), address)
    }

    pub(super) fn path(&self, address: u64) -> io::Result<PathBuf> {
        if address == 0 {
            return Ok(PathBuf::new());
        }
        let mut bytes = [0; libc::PATH_MAX as usize];
        // The read is short where the mapping ends.
        let length = File::open(self.directory.join("mem"))?.read_at(&mut bytes, address)?;
        let text = bytes[..length]
            .split(|&byte| byte == 0)
            .next()
            .unwrap_or_default();
        Ok(OsStr::from_bytes(text).into())
    }

    /// The real path that the task means by `path`, as far as it exists.
    pub(super) fn resolve(&self, base: u64, path: &Path, follow: bool) -> PathBuf {
        let own_names = [
            ("/proc/self", ""),
            ("/proc/thread-self", ""),
            ("/dev/fd", "fd"),
        ];
        let own = own_names.iter().find_map(|(prefix, place)| {
            path.strip_prefix(prefix)
                .ok()
                .map(|rest| self.directory.join(place).join(rest))
        });
        real_path(&own.unwrap_or_else(|| self.handle(base).join(path)), follow)
    }
}

fn real_path(path: &Path, follow: bool) -> PathBuf {
    let real = if follow || path.file_name().is_none() {
        fs::canonicalize(path).ok()
    } else {
        None
    };
    real.unwrap_or_else(|| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => {
            let path = real_path(parent, true).join(name);
            // A link that leads nowhere, or a handle to a file that has no name.
            let target = if follow {
                fs::read_link(&path).ok()
            } else {
                None
            };
            target.map_or(path.clone(), |target| path.with_file_name("").join(target))
        }
        _ => path.to_owned(),
    })
}
