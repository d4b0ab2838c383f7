//! A file-system call, the same whichever of the equivalent system calls made it.

use std::fmt;
use std::path::PathBuf;

use super::Inode;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Op {
    /// Any look at a name or a file's attributes.
    Stat,
    Open,
    /// An open that may create the file or empty it.
    Create,
    Read,
    List,
    Write,
    /// A change of length by `truncate` or `fallocate`.
    Resize,
    /// A change of mode.
    Chmod,
    Flush,
    /// `sync` or `syncfs`.
    FlushAll,
    Close,
    Mkdir,
    Rename,
    Link,
    Symlink,
    Remove,
    Lock,
    Unlock,
    /// An `fcntl` record lock, taken or dropped.
    RecordLock,
}

impl Op {
    pub(crate) fn may_change(self) -> bool {
        use Op::*;
        matches!(
            self,
            Create | Write | Resize | Mkdir | Rename | Link | Symlink | Remove
        )
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Op::Stat => "stat",
            Op::Open => "open",
            Op::Create => "create",
            Op::Read => "read",
            Op::List => "list",
            Op::Write => "write",
            Op::Resize => "resize",
            Op::Chmod => "chmod",
            Op::Flush => "flush",
            Op::FlushAll => "sync",
            Op::Close => "close",
            Op::Mkdir => "mkdir",
            Op::Rename => "rename",
            Op::Link => "link",
            Op::Symlink => "symlink",
            Op::Remove => "remove",
            Op::Lock => "flock",
            Op::Unlock => "unlock",
            Op::RecordLock => "fcntl",
        })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct FileCall {
    pub op: Op,
    /// What the call acts on, with symlinks resolved: relative to the watched directory, or absolute if it
    /// lies outside.
    pub path: PathBuf,
    /// The name that a rename or link starts from, in the same form.
    pub source: Option<PathBuf>,
    /// The open file, for a call that names one by descriptor.
    pub file: Option<OpenFile>,
    /// How many bytes a write offers.
    pub length: u64,
    /// Whether a write is flushed before it returns, as under `O_SYNC`.
    pub synchronous: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct OpenFile {
    pub inode: Inode,
    pub is_directory: bool,
    /// Leads to the file, even to one without a name, while the call is stopped.
    pub handle: PathBuf,
}

impl FileCall {
    pub(crate) fn inode(&self) -> Option<Inode> {
        self.file.as_ref().map(|file| file.inode)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Fault {
    /// The call fails and does nothing; but a `close` still closes, as it does in the kernel.
    Fail(Errno),
    /// A write takes only half of its bytes.
    Short,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Returned(u64),
    Failed(Errno),
    /// The call waits for a lock, or its thread ended first.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Errno(pub i32);

macro_rules! errnos {
    ($($name:ident)*) => {
        impl Errno {
            $(pub(crate) const $name: Errno = Errno(libc::$name);)*
        }

        impl fmt::Display for Errno {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match *self {
                    $(Errno::$name => f.write_str(stringify!($name)),)*
                    Errno(other) => write!(f, "error {other}"),
                }
            }
        }
    };
}

errnos!(EACCES EAGAIN EEXIST EINVAL EIO EISDIR ELOOP ENOENT ENOLCK ENOSPC ENOTDIR EOPNOTSUPP EPERM EXDEV);
