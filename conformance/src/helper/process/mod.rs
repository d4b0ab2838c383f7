//! One call of the helper: what goes in, and what comes out.

mod pipes;
mod running;

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

pub(crate) use running::{Running, wait_all};

/// The most that a call may print on either stream. The longest legal answers are about 40 MiB.
pub(crate) const OUTPUT_CAP: usize = 64 << 20;

#[derive(Clone, Debug, Default)]
pub(crate) struct Call {
    /// What follows the helper's own command.
    pub args: Vec<OsString>,
    pub cwd: PathBuf,
    /// Set over the caller's environment.
    pub env: Vec<(OsString, OsString)>,
    pub stdin: Vec<u8>,
    pub stdout: Sink,
    /// Runs the `--peer` in place of the helper.
    pub peer: bool,
    /// Words before the helper's command, such as `sh -c 'umask 0; exec "$@"' sh`.
    pub wrapper: Vec<OsString>,
    /// For a long-lived process. Its stderr goes to a file, which cannot fill up while nobody reads it.
    pub service: bool,
}

impl Call {
    pub fn new(cwd: impl Into<PathBuf>, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        let args = args
            .into_iter()
            .map(|arg| arg.as_ref().to_owned())
            .collect();
        Self {
            args,
            cwd: cwd.into(),
            ..Self::default()
        }
    }

    pub fn stdin(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.stdin = bytes.into();
        self
    }
}

/// Where stdout goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Sink {
    #[default]
    Captured,
    /// `/dev/full`, which only Linux has.
    Full,
    /// A stream on which every write fails with EPIPE.
    Closed,
}

#[derive(Clone, Debug)]
pub(crate) struct Output {
    pub exit: Exit,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Code(i32),
    Signal(i32),
    TimedOut(Duration),
    /// It printed more than [`OUTPUT_CAP`].
    Flooded,
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        status.code().map_or_else(
            || Self::Signal(status.signal().unwrap_or_default()),
            Self::Code,
        )
    }
}

/// Reads on from "the helper".
impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Code(code) => write!(f, "exited {code}"),
            Self::Signal(number) => match signal_hook::low_level::signal_name(number) {
                Some(name) => write!(f, "died of {name}"),
                None => write!(f, "died of signal {number}"),
            },
            Self::TimedOut(limit) => write!(
                f,
                "did not end within {}",
                humantime::format_duration(limit)
            ),
            Self::Flooded => write!(f, "printed more than {} MiB", OUTPUT_CAP >> 20),
        }
    }
}
