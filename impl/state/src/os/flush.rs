//! Flushes as far as the file system can.

use std::fs::File;
use std::io;

use rustix::io::{Errno, retry_on_intr};

/// Whether an error says that the file system lacks a facility, and not that something went wrong.
pub(super) fn is_unsupported(error: &io::Error) -> bool {
    // Two of these are one number on Linux, so they cannot be patterns.
    let lacking = [
        Errno::INVAL,
        Errno::NOTSUP,
        Errno::OPNOTSUPP,
        Errno::NOSYS,
        Errno::NOTTY,
    ];
    Errno::from_io_error(error).is_some_and(|errno| lacking.contains(&errno))
}

pub(super) fn file(file: &File) -> io::Result<()> {
    // On macOS `sync_all` is `F_FULLFSYNC`, which SMB and other mounts lack. Elsewhere it is `fsync` already.
    if cfg!(target_vendor = "apple") {
        or_if_unsupported(file.sync_all(), || {
            Ok(retry_on_intr(|| rustix::fs::fsync(file))?)
        })
    } else {
        file.sync_all()
    }
}

/// A shared folder of a virtual machine, for one, has no way to flush a directory.
pub(super) fn file_or_directory(opened: &File) -> io::Result<()> {
    match file(opened) {
        Err(error) if is_unsupported(&error) && opened.metadata()?.is_dir() => Ok(()),
        result => result,
    }
}

/// After a real error a second flush would prove nothing, since the kernel may have dropped the data.
fn or_if_unsupported(
    first: io::Result<()>,
    weaker: impl FnOnce() -> io::Result<()>,
) -> io::Result<()> {
    match first {
        Err(error) if is_unsupported(&error) => weaker(),
        result => result,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_missing_facility_leads_to_the_weaker_flush() {
        for errno in [Errno::NOTSUP, Errno::NOTTY, Errno::INVAL] {
            assert!(or_if_unsupported(Err(errno.into()), || Ok(())).is_ok());
            assert!(or_if_unsupported(Err(errno.into()), || Err(Errno::IO.into())).is_err());
        }
        for errno in [Errno::IO, Errno::NOSPC, Errno::DQUOT, Errno::ROFS] {
            assert!(or_if_unsupported(Err(errno.into()), || Ok(())).is_err());
        }
    }

    /// Linux answers EINVAL to a flush of anything in `/proc`.
    #[cfg(target_os = "linux")]
    #[test]
    fn a_directory_may_lack_a_flush_but_a_file_may_not() {
        let directory = File::open("/proc/self/").unwrap();
        assert!(is_unsupported(&directory.sync_all().unwrap_err()));
        assert!(file_or_directory(&directory).is_ok());
        assert!(file_or_directory(&File::open("/proc/self/status").unwrap()).is_err());
    }
}
