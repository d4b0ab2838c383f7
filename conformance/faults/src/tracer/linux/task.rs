//! Looks into a stopped task through `/proc`: its memory, its descriptors, and what its paths lead to.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use crate::sys::ptrace;

/// What the kernel knows of an open descriptor.
pub(super) struct Descriptor {
    pub position: u64,
    pub flags: i32,
}

/// A shared mapping of a file.
pub(super) struct Mapping {
    pub path: PathBuf,
    pub inode: u64,
    /// Where in the file the address that was asked about lies.
    pub offset: u64,
}

pub(super) struct Task {
    tid: i32,
    directory: PathBuf,
}

impl Task {
    pub(super) fn new(tid: i32) -> Task {
        Task {
            tid,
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

    pub(super) fn descriptor(&self, descriptor: u64) -> io::Result<Descriptor> {
        let info =
            fs::read_to_string(self.directory.join(format!("fdinfo/{}", descriptor as i32)))?;
        let field = |name, radix| {
            let value = info.lines().find_map(|line| line.strip_prefix(name));
            value
                .and_then(|value| u64::from_str_radix(value.trim(), radix).ok())
                .ok_or(io::ErrorKind::InvalidData)
        };
        Ok(Descriptor {
            position: field("pos:", 10)?,
            flags: field("flags:", 8)? as i32,
        })
    }

    pub(super) fn mapping(&self, address: u64) -> io::Result<Option<Mapping>> {
        let maps = fs::read(self.directory.join("maps"))?;
        let mut lines = maps.split(|&byte| byte == b'\n');
        Ok(lines.find_map(|line| {
            let mut fields = line.splitn(6, |&byte| byte == b' ');
            let mut next = || str::from_utf8(fields.next()?).ok();
            let (span, access, offset, _, inode) = (next()?, next()?, next()?, next()?, next()?);
            let hex = |text| u64::from_str_radix(text, 16).ok();
            let (start, end) = span.split_once('-')?;
            if !(hex(start)?..hex(end)?).contains(&address) || !access.ends_with('s') {
                return None;
            }
            Some(Mapping {
                path: OsStr::from_bytes(fields.next()?.trim_ascii_start()).into(),
                inode: inode.parse().ok()?,
                offset: hex(offset)? + address - hex(start)?,
            })
        }))
    }

    pub(super) fn words(&self, address: u64, count: usize) -> io::Result<Vec<u64>> {
        let mut bytes = vec![0; count * 8];
        if ptrace::read_memory(self.tid, address, &mut bytes)? < bytes.len() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(bytes
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(u64::from_ne_bytes)
            .collect())
    }

    pub(super) fn set_word(&self, address: u64, word: u64) -> io::Result<()> {
        self.set_bytes(address, &word.to_ne_bytes())
    }

    pub(super) fn set_bytes(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        File::options()
            .write(true)
            .open(self.directory.join("mem"))?
            .write_all_at(bytes, address)
    }

    pub(super) fn path(&self, address: u64) -> io::Result<PathBuf> {
        if address == 0 {
            return Ok(PathBuf::new());
        }
        let mut bytes = [0; libc::PATH_MAX as usize];
        // The read is short where the mapping ends.
        let length = ptrace::read_memory(self.tid, address, &mut bytes)?;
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

/// As `fs::canonicalize`, in three calls where that makes one for each name on the way.
fn canonical(path: &Path) -> Option<PathBuf> {
    let file = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
    match file {
        Ok(file) => fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok(),
        Err(rustix::io::Errno::NOENT) => None,
        Err(_) => fs::canonicalize(path).ok(),
    }
}

fn real_path(path: &Path, follow: bool) -> PathBuf {
    let real = if follow || path.file_name().is_none() {
        canonical(path)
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
            match target {
                Some(target) => real_path(&path.with_file_name("").join(target), false),
                None => path,
            }
        }
        _ => path.to_owned(),
    })
}
