//! What a kernel may legally do to a traced program, although it seldom does.

use serde::{Deserialize, Serialize};

/// None of these is a fault: a sound program gives its usual answer. Those on files apply under the watched
/// directory only.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Whims {
    pub clock: Option<Clock>,
    /// What `getpid` answers, as in containers, where every run has the same id. No process should have it.
    pub process_id: Option<i32>,
    /// Reads of files and of stdin give fewer bytes than there are.
    pub short_reads: bool,
    /// Writes to stdout and stderr take fewer bytes than they are offered.
    pub short_output: bool,
    /// Every other read of a file or of stdin fails with EINTR.
    pub interrupted_reads: bool,
    pub listing: Option<Listing>,
    /// An exclusive `flock` fails with EBADF unless the file is open for writing, as on NFS.
    pub locks_need_writing: bool,
    /// Flushing a directory fails with EINVAL, as in some shared folders.
    pub no_directory_flush: bool,
}

/// The time of day. The monotonic clocks are left alone, or timers would never fire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clock {
    /// The first reading, in nanoseconds since 1970.
    pub start: i64,
    /// What each reading adds, up to a second in all. With 0 the clock stands still.
    pub step: i64,
}

/// How directories are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Listing {
    Ascending,
    Descending,
    /// Each call gives as few entries as it can.
    OneByOne,
    /// Every entry's type is `DT_UNKNOWN`.
    Untyped,
}
