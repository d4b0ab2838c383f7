//! Why a program could not be run or followed. None of these says anything about how well it behaves.

use std::env::consts::{ARCH, OS};
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use crate::site::Site;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The command names no program that can be executed.
    #[error("cannot start {}: {cause}{}", program.display(), way_out(cause))]
    CannotStart { program: OsString, cause: io::Error },
    /// The machine lacks descriptors, processes, memory or space, or has failed in another way.
    #[error("cannot {action}: {cause}")]
    Machine {
        action: &'static str,
        cause: io::Error,
    },
    #[error(transparent)]
    Untraceable(#[from] Untraceable),
    /// SIGINT, SIGTERM or SIGHUP has arrived.
    #[error("the run was interrupted")]
    Interrupted,
}

/// Why a program cannot be traced here. Each message is a clause about the program.
#[derive(Debug, thiserror::Error)]
pub enum Untraceable {
    #[error("tracing needs Linux on x86_64 or aarch64, and this is {OS} on {ARCH}")]
    Unsupported,
    #[error(
        "ptrace is not allowed here ({0}): a container may need `--cap-add SYS_PTRACE`, and a process that \
         is being traced cannot trace"
    )]
    Forbidden(io::Error),
    #[error("it could not be started under a seccomp filter: {0}")]
    NoFilter(io::Error),
    #[error("the kernel does not describe its calls ({0}); tracing needs Linux 5.3 or later")]
    OldKernel(io::Error),
    #[error("it hides its calls from a tracer that is not root (it is not dumpable)")]
    NotDumpable,
    #[error(
        "it makes system calls of another ABI, as a 32-bit program does, and those cannot be decoded; \
         build it for {ARCH}"
    )]
    ForeignAbi,
    #[error(
        "{0:?} changed without a call that the tracer can see, as it would if a server wrote it"
    )]
    UnseenChange(PathBuf),
    #[error("its files and their changes pass the tracer's limit of {0} MiB")]
    TooLarge(u64),
    #[error("it made the call `{0}` once, but not when it was run again")]
    Unrepeatable(Site),
    #[error("it answered without a file call of its own, as a client of a server would")]
    NoCalls,
    #[error("it works alone but fails under a tracer, as `strace` and `sudo` do ({0})")]
    Disturbed(String),
}

impl Error {
    /// For `map_err`: a failure of the machine during `action`, such as "make a pipe".
    pub(crate) fn machine<E: Into<io::Error>>(action: &'static str) -> impl Fn(E) -> Error {
        move |cause| Error::Machine {
            action,
            cause: cause.into(),
        }
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> io::Error {
        match &error {
            Error::CannotStart { cause, .. } | Error::Machine { cause, .. } => {
                io::Error::new(cause.kind(), error)
            }
            _ => io::Error::other(error),
        }
    }
}

/// Whether the machine has run out of something.
pub(crate) fn is_shortage(error: &io::Error) -> bool {
    use libc::{EAGAIN, EDQUOT, EMFILE, ENFILE, ENOMEM, ENOSPC};
    matches!(
        error.raw_os_error(),
        Some(EAGAIN | EDQUOT | EMFILE | ENFILE | ENOMEM | ENOSPC)
    )
}

fn way_out(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::NotFound => "; check the path or PATH, and a script's #! line",
        io::ErrorKind::PermissionDenied => "; make it executable, or put its interpreter before it",
        _ => "",
    }
}
