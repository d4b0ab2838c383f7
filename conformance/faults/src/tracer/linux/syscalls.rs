//! The system calls on files, and the shape of each one's arguments.

use libc::c_long;

use crate::call::Op;

/// Where a call names a file. The numbers are positions of arguments.
#[derive(Clone, Copy)]
pub(super) enum Name {
    Descriptor(usize),
    Path(usize),
    /// A directory's descriptor, and a path in the next argument.
    At(usize),
}

#[derive(Clone, Copy)]
pub(super) enum Shape {
    /// Acts on a name itself, or on a descriptor.
    Plain(Op, Name),
    /// Follows a final symlink.
    Following(Op, Name),
    /// The same, unless the given argument holds `AT_SYMLINK_NOFOLLOW`.
    Stat(Name, usize),
    /// With the position of the flags.
    Open(Name, usize),
    OpenHow,
    /// From the first name to the second.
    Move(Op, Name, Name),
    LinkAt,
    /// With the position of the offset, if it takes one.
    Write(Option<usize>),
    WriteVector {
        offset: Option<usize>,
        has_flags: bool,
    },
    Copy {
        from: usize,
        to: usize,
        /// The position of a pointer to the offset in `to`.
        offset: Option<usize>,
        length: usize,
    },
    Allocate,
    Map,
    FlushMapping,
    /// Changes an owner, times or extended attributes, which matters only outside a confined directory.
    Attributes(Name),
    Flock,
    Fcntl,
    /// Only the request that clones a file's contents.
    Ioctl,
    Sync,
    SyncFs,
}

use Name::{At, Descriptor, Path};
use Shape::{Following, Move, Plain};

/// Not in `libc` for every target; the same on both processors.
const SYS_FCHMODAT2: c_long = 452;
const SYS_SENDFILE: c_long = if cfg!(target_arch = "aarch64") {
    71
} else {
    40
};

const COMMON: &[(c_long, Shape)] = &[
    (libc::SYS_openat, Shape::Open(At(0), 2)),
    (libc::SYS_openat2, Shape::OpenHow),
    (libc::SYS_close, Plain(Op::Close, Descriptor(0))),
    (libc::SYS_fstat, Plain(Op::Fstat, Descriptor(0))),
    (libc::SYS_newfstatat, Shape::Stat(At(0), 3)),
    (libc::SYS_statx, Shape::Stat(At(0), 2)),
    (libc::SYS_faccessat, Following(Op::Stat, At(0))),
    (libc::SYS_faccessat2, Shape::Stat(At(0), 3)),
    (libc::SYS_readlinkat, Plain(Op::Stat, At(0))),
    (libc::SYS_getdents64, Plain(Op::List, Descriptor(0))),
    (libc::SYS_read, Plain(Op::Read, Descriptor(0))),
    (libc::SYS_pread64, Plain(Op::Read, Descriptor(0))),
    (libc::SYS_readv, Plain(Op::Read, Descriptor(0))),
    (libc::SYS_preadv, Plain(Op::Read, Descriptor(0))),
    (libc::SYS_preadv2, Plain(Op::Read, Descriptor(0))),
    (libc::SYS_write, Shape::Write(None)),
    (libc::SYS_pwrite64, Shape::Write(Some(3))),
    (
        libc::SYS_writev,
        Shape::WriteVector {
            offset: None,
            has_flags: false,
        },
    ),
    (
        libc::SYS_pwritev,
        Shape::WriteVector {
            offset: Some(3),
            has_flags: false,
        },
    ),
    (
        libc::SYS_pwritev2,
        Shape::WriteVector {
            offset: Some(3),
            has_flags: true,
        },
    ),
    (
        SYS_SENDFILE,
        Shape::Copy {
            from: 1,
            to: 0,
            offset: None,
            length: 3,
        },
    ),
    (
        libc::SYS_copy_file_range,
        Shape::Copy {
            from: 0,
            to: 2,
            offset: Some(3),
            length: 4,
        },
    ),
    (
        libc::SYS_splice,
        Shape::Copy {
            from: 0,
            to: 2,
            offset: Some(3),
            length: 4,
        },
    ),
    (libc::SYS_ioctl, Shape::Ioctl),
    (libc::SYS_truncate, Following(Op::Resize, Path(0))),
    (libc::SYS_ftruncate, Plain(Op::Resize, Descriptor(0))),
    (libc::SYS_fallocate, Shape::Allocate),
    (libc::SYS_mmap, Shape::Map),
    (libc::SYS_msync, Shape::FlushMapping),
    (libc::SYS_fchown, Shape::Attributes(Descriptor(0))),
    (libc::SYS_fchownat, Shape::Attributes(At(0))),
    (libc::SYS_utimensat, Shape::Attributes(At(0))),
    (libc::SYS_setxattr, Shape::Attributes(Path(0))),
    (libc::SYS_lsetxattr, Shape::Attributes(Path(0))),
    (libc::SYS_fsetxattr, Shape::Attributes(Descriptor(0))),
    (libc::SYS_removexattr, Shape::Attributes(Path(0))),
    (libc::SYS_lremovexattr, Shape::Attributes(Path(0))),
    (libc::SYS_fremovexattr, Shape::Attributes(Descriptor(0))),
    (libc::SYS_fchmod, Plain(Op::Chmod, Descriptor(0))),
    (libc::SYS_fchmodat, Following(Op::Chmod, At(0))),
    (SYS_FCHMODAT2, Following(Op::Chmod, At(0))),
    (libc::SYS_fsync, Plain(Op::Flush, Descriptor(0))),
    (libc::SYS_fdatasync, Plain(Op::Flush, Descriptor(0))),
    (libc::SYS_sync, Shape::Sync),
    (libc::SYS_syncfs, Shape::SyncFs),
    (libc::SYS_mkdirat, Plain(Op::Mkdir, At(0))),
    (libc::SYS_mknodat, Plain(Op::Create, At(0))),
    (libc::SYS_symlinkat, Plain(Op::Symlink, At(1))),
    (libc::SYS_unlinkat, Plain(Op::Remove, At(0))),
    (SYS_RENAMEAT, Move(Op::Rename, At(0), At(2))),
    (libc::SYS_renameat2, Move(Op::Rename, At(0), At(2))),
    (libc::SYS_linkat, Shape::LinkAt),
    (libc::SYS_flock, Shape::Flock),
    (libc::SYS_fcntl, Shape::Fcntl),
];

const SYS_RENAMEAT: c_long = if cfg!(target_arch = "aarch64") {
    38
} else {
    264
};

#[cfg(target_arch = "x86_64")]
const OLDER: &[(c_long, Shape)] = &[
    (libc::SYS_open, Shape::Open(Path(0), 1)),
    (libc::SYS_creat, Following(Op::Create, Path(0))),
    (libc::SYS_stat, Following(Op::Stat, Path(0))),
    (libc::SYS_lstat, Plain(Op::Stat, Path(0))),
    (libc::SYS_access, Following(Op::Stat, Path(0))),
    (libc::SYS_readlink, Plain(Op::Stat, Path(0))),
    (libc::SYS_getdents, Plain(Op::List, Descriptor(0))),
    (libc::SYS_chmod, Following(Op::Chmod, Path(0))),
    (libc::SYS_chown, Shape::Attributes(Path(0))),
    (libc::SYS_lchown, Shape::Attributes(Path(0))),
    (libc::SYS_utime, Shape::Attributes(Path(0))),
    (libc::SYS_utimes, Shape::Attributes(Path(0))),
    (libc::SYS_futimesat, Shape::Attributes(At(0))),
    (libc::SYS_mkdir, Plain(Op::Mkdir, Path(0))),
    (libc::SYS_mknod, Plain(Op::Create, Path(0))),
    (libc::SYS_symlink, Plain(Op::Symlink, Path(1))),
    (libc::SYS_unlink, Plain(Op::Remove, Path(0))),
    (libc::SYS_rmdir, Plain(Op::Remove, Path(0))),
    (libc::SYS_rename, Move(Op::Rename, Path(0), Path(1))),
    (libc::SYS_link, Move(Op::Link, Path(0), Path(1))),
];
#[cfg(target_arch = "aarch64")]
const OLDER: &[(c_long, Shape)] = &[];

pub(super) fn all() -> impl Iterator<Item = (c_long, Shape)> {
    COMMON.iter().chain(OLDER).copied()
}

pub(super) fn shape(number: u64) -> Option<Shape> {
    let found = all().find(|&(known, _)| known as u64 == number);
    found.map(|(_, shape)| shape)
}
