//! A file-system call, the same whichever of the equivalent system calls made it.

use std::fmt;
use std::fs::Metadata;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

macro_rules! ops {
    ($($(#[$doc:meta])* $op:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Op {
            $($(#[$doc])* #[serde(rename = $name)] $op,)*
        }

        impl Op {
            pub(crate) const NAMES: &[(Op, &str)] = &[$((Op::$op, $name),)*];
        }
    };
}

ops! {
    /// Any look at a name.
    Stat = "stat",
    /// A look at an open file's attributes.
    Fstat = "fstat",
    Open = "open",
    /// An open that may create the file or empty it.
    Create = "create",
    Read = "read",
    List = "list",
    Write = "write",
    /// A change of length by `truncate` or `fallocate`.
    Resize = "resize",
    /// A shared mapping, through which the file may change with no further call.
    Map = "map",
    /// Not a call, but what was stored through a mapping since the last one.
    Store = "store",
    /// A change of mode.
    Chmod = "chmod",
    /// `fsync`, `fdatasync`, or `msync` with `MS_SYNC`.
    Flush = "flush",
    /// `sync` or `syncfs`.
    FlushAll = "sync",
    Close = "close",
    Mkdir = "mkdir",
    Rename = "rename",
    Link = "link",
    Symlink = "symlink",
    Remove = "remove",
    Lock = "flock",
    Unlock = "unlock",
    /// An `fcntl` record lock or OFD lock, taken or dropped.
    RecordLock = "fcntl",
}

impl Op {
    /// The calls that neither change nor flush nor lock anything.
    pub const PASSIVE: [Op; 6] = [Op::Stat, Op::Fstat, Op::Open, Op::Read, Op::List, Op::Close];

    pub fn may_change(self) -> bool {
        use Op::*;
        matches!(
            self,
            Create | Write | Resize | Store | Chmod | Mkdir | Rename | Link | Symlink | Remove
        )
    }

    /// Whether the call only finds out what is there.
    pub fn is_lookup(self) -> bool {
        self != Op::Close && Op::PASSIVE.contains(&self)
    }

    pub fn is_flush(self) -> bool {
        matches!(self, Op::Flush | Op::FlushAll)
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Op::NAMES[*self as usize].1)
    }
}

#[derive(Clone, Debug)]
pub struct FileCall {
    pub op: Op,
    /// What the call acts on, with symlinks resolved: relative to the watched directory, or absolute if it
    /// lies outside.
    pub path: PathBuf,
    /// The name that a rename or link starts from, in the same form.
    pub source: Option<PathBuf>,
    /// The open file, for a call that names one by descriptor or through a mapping.
    pub file: Option<OpenFile>,
    /// The bytes of the file that a write offers, a hole covers, or `msync` flushes.
    pub range: Option<Range<u64>>,
    /// Whether a write is flushed before it returns, as under `O_SYNC`.
    pub synchronous: bool,
    /// Whether it comes from a process that has outlived the command.
    pub late: bool,
}

impl FileCall {
    pub(crate) fn new(op: Op, path: PathBuf) -> FileCall {
        FileCall {
            op,
            path,
            source: None,
            file: None,
            range: None,
            synchronous: false,
            late: false,
        }
    }

    /// Such as `rename a -> b`.
    pub fn describe(&self, spell: impl Fn(&Path) -> String) -> String {
        match &self.source {
            Some(source) => format!("{} {} -> {}", self.op, spell(source), spell(&self.path)),
            None => format!("{} {}", self.op, spell(&self.path)),
        }
    }

    pub(crate) fn inode(&self) -> Option<Inode> {
        self.file.as_ref().map(|file| file.inode)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Inode(pub(crate) u64);

impl Inode {
    pub(crate) fn of(metadata: &Metadata) -> Inode {
        Inode(metadata.ino())
    }
}

#[derive(Clone, Debug)]
pub struct OpenFile {
    pub(crate) inode: Inode,
    pub is_directory: bool,
    /// Leads to the file while the call is stopped. For a descriptor, it does so even if the file has no name.
    pub(crate) handle: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Returned(u64),
    Failed(Errno),
    /// The call may wait for a lock, or its thread ended first.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Errno(pub i32);

macro_rules! errnos {
    ($($name:ident)*) => {
        impl Errno {
            $(pub const $name: Errno = Errno(libc::$name);)*
            pub(crate) const NAMES: &[(Errno, &str)] = &[$((Errno::$name, stringify!($name)),)*];
        }
    };
}

errnos!(
    EACCES EAGAIN EBADF EBUSY EDQUOT EEXIST EFBIG EINTR EINVAL EIO EISDIR ELOOP EMFILE EMLINK ENAMETOOLONG
    ENFILE ENODEV ENOENT ENOLCK ENOMEM ENOSPC ENOSYS ENOTDIR ENOTEMPTY EOPNOTSUPP EOVERFLOW EPERM EROFS
    ESTALE EXDEV
);

impl fmt::Display for Errno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Errno::NAMES.iter().find(|(errno, _)| errno == self) {
            Some((_, name)) => f.write_str(name),
            None => write!(f, "error {}", self.0),
        }
    }
}
