//! How a program ended, and what it printed.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use crate::call::Op;

/// The most that a program may print on either stream.
pub const OUTPUT_CAP: usize = 64 << 20;

#[derive(Clone, Debug)]
pub struct Output {
    pub exit: Exit,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// How many of the launch's faults met their call. One that did not proves nothing.
    pub faults_fired: usize,
    /// The kinds of the first calls at which it stopped, in order.
    pub ops: Vec<Op>,
    /// The paths outside its directory that the program tried to change, if it was confined or they were listed.
    pub denied: Vec<PathBuf>,
}

/// With nothing printed.
impl From<Exit> for Output {
    fn from(exit: Exit) -> Output {
        Output {
            exit,
            stdout: Vec::new(),
            stderr: Vec::new(),
            faults_fired: 0,
            ops: Vec::new(),
            denied: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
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

/// Reads on from "the program".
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
