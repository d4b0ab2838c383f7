//! The system calls that stop, the shape of each one's arguments, and the filter that stops them.

use libc::{c_long, sock_filter};

use super::arch;
use crate::tracer::Op;

/// Where a call names a file. The numbers are positions of arguments.
#[derive(Clone, Copy)]
pub(super) enum Name {
    Descriptor(usize),
    #[cfg_attr(target_arch = "aarch64", allow(dead_code))]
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
    Write,
    WriteVector {
        has_flags: bool,
    },
    Copy {
        from: usize,
        to: usize,
        length: usize,
    },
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
    (libc::SYS_fstat, Plain(Op::Stat, Descriptor(0))),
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
    (libc::SYS_write, Shape::Write),
    (libc::SYS_pwrite64, Shape::Write),
    (libc::SYS_writev, Shape::WriteVector { has_flags: false }),
    (libc::SYS_pwritev, Shape::WriteVector { has_flags: false }),
    (libc::SYS_pwritev2, Shape::WriteVector { has_flags: true }),
    (
        SYS_SENDFILE,
        Shape::Copy {
            from: 1,
            to: 0,
            length: 3,
        },
    ),
    (
        libc::SYS_copy_file_range,
        Shape::Copy {
            from: 0,
            to: 2,
            length: 4,
        },
    ),
    (
        libc::SYS_splice,
        Shape::Copy {
            from: 0,
            to: 2,
            length: 4,
        },
    ),
    (libc::SYS_ioctl, Shape::Ioctl),
    (libc::SYS_truncate, Following(Op::Resize, Path(0))),
    (libc::SYS_ftruncate, Plain(Op::Resize, Descriptor(0))),
    (libc::SYS_fallocate, Plain(Op::Resize, Descriptor(0))),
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

pub(super) fn shape(number: u64) -> Option<Shape> {
    COMMON
        .iter()
        .chain(OLDER)
        .find(|&&(known, _)| known as u64 == number)
        .map(|&(_, shape)| shape)
}

/// The seccomp program. A runtime that finds no io_uring falls back to calls that can be seen.
pub(super) fn filter() -> Vec<sock_filter> {
    let instruction = |code: u32, jt, jf, k| sock_filter {
        code: code as u16,
        jt,
        jf,
        k,
    };
    let load = |offset: usize| {
        instruction(
            libc::BPF_LD | libc::BPF_W | libc::BPF_ABS,
            0,
            0,
            offset as u32,
        )
    };
    let compare = |value, skip_if_equal, skip_if_not| {
        instruction(
            libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K,
            skip_if_equal,
            skip_if_not,
            value,
        )
    };
    let answer = |action| instruction(libc::BPF_RET | libc::BPF_K, 0, 0, action);

    let mut program = vec![
        load(std::mem::offset_of!(libc::seccomp_data, arch)),
        compare(arch::AUDIT_ARCH, 1, 0),
        answer(libc::SECCOMP_RET_ALLOW),
        load(std::mem::offset_of!(libc::seccomp_data, nr)),
        compare(libc::SYS_io_uring_setup as u32, 0, 1),
        answer(libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
    ];
    for &(number, _) in COMMON.iter().chain(OLDER) {
        program.extend([
            compare(number as u32, 0, 1),
            answer(libc::SECCOMP_RET_TRACE),
        ]);
    }
    program.push(answer(libc::SECCOMP_RET_ALLOW));
    program
}
