//! How to start a program, as plain data that is the same with and without tracing.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::call::Op;
use crate::fault::Injection;
use crate::whims::Whims;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Launch {
    /// The program and its arguments.
    pub argv: Vec<OsString>,
    pub cwd: PathBuf,
    /// Set over the caller's environment.
    pub env: Vec<(OsString, OsString)>,
    pub stdin: Vec<u8>,
    pub source: Source,
    pub stdout: Sink,
    /// Even root is held to the modes of files. Only Linux can do that.
    pub unprivileged: bool,
    /// It runs down only while the caller waits for the program, and is not suspended. On Linux, the time that
    /// the program spends waiting for a core does not count either.
    pub timeout: Duration,
    /// For a long-lived process. Each wait gets the whole time limit, and stderr goes to a file, which cannot
    /// fill up while nobody reads it.
    pub service: bool,
    pub trace: Option<Trace>,
}

impl Launch {
    /// An untraced command with no input, and ten seconds to run.
    pub fn new(
        argv: impl IntoIterator<Item = impl Into<OsString>>,
        cwd: impl Into<PathBuf>,
    ) -> Self {
        Launch {
            argv: argv.into_iter().map(Into::into).collect(),
            cwd: cwd.into(),
            env: Vec::new(),
            stdin: Vec::new(),
            source: Source::default(),
            stdout: Sink::default(),
            unprivileged: false,
            timeout: Duration::from_secs(10),
            service: false,
            trace: None,
        }
    }
}

/// Where stdin comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    #[default]
    Pipe,
    /// A pipe that gets a piece at a time, the first after this long.
    Pieces(Duration),
    /// The same, and a read fails with EAGAIN while it is empty.
    NonBlocking(Duration),
    /// A pipe that is never closed.
    Endless,
    File,
    Socket,
    Terminal,
}

/// Where stdout goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sink {
    #[default]
    Captured,
    /// `/dev/full`, which only Linux has.
    Full,
    /// A stream on which every write fails with EPIPE.
    Closed,
    /// It is captured, but a write fails with EAGAIN while it is full.
    NonBlocking,
    /// It is captured through a socket.
    Socket,
    /// It is captured through a terminal, and so is stderr.
    Terminal,
}

/// Which calls of a program stop, and the faults that they meet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace {
    /// The real path of the directory to watch.
    pub root: PathBuf,
    /// Changes, flushes and locks always stop. Of [`Op::PASSIVE`], only these do, and those that a fault names:
    /// an interpreter makes a thousand such calls as it starts.
    pub passive: Vec<Op>,
    pub faults: Vec<Injection>,
    /// Changes outside `root` fail with EROFS.
    pub confined: bool,
    /// Changes outside `root` are listed in the output.
    pub lists_outside: bool,
    pub whims: Whims,
    /// The program can be handed over to a debugger. That rules out a seccomp filter, so every call stops.
    pub detachable: bool,
}

impl Trace {
    /// Stops at changes, flushes and locks.
    pub fn new(root: impl Into<PathBuf>) -> Trace {
        Trace {
            root: root.into(),
            ..Trace::default()
        }
    }

    /// Stops at every file call.
    pub fn everything(root: impl Into<PathBuf>) -> Trace {
        Trace {
            passive: Op::PASSIVE.to_vec(),
            ..Trace::new(root)
        }
    }

    pub fn inject(mut self, fault: Injection) -> Trace {
        self.faults.push(fault);
        self
    }

    pub(crate) fn stops_at(&self, op: Op) -> bool {
        !Op::PASSIVE.contains(&op)
            || self.passive.contains(&op)
            || self.faults.iter().any(|fault| fault.at.op == op)
    }
}
