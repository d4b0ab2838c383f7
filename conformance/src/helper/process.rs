//! One call of the helper: what goes in, and what comes out.

use std::ffi::{OsStr, OsString};
use std::io;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub(crate) use fs_faults::{Exit, OUTPUT_CAP, Output, Sink};
use fs_faults::{Launch, Source, Trace};

use super::timeouts::TimeLimit;

/// How shells and `env` exit when they cannot find or run a program.
pub(crate) const CANNOT_START: [Exit; 2] = [Exit::Code(126), Exit::Code(127)];

#[derive(Clone, Debug, Default)]
pub(crate) struct Call {
    /// What follows the helper's own command.
    pub args: Vec<OsString>,
    pub cwd: PathBuf,
    /// Set over the caller's environment.
    pub env: Vec<(OsString, OsString)>,
    pub stdin: Vec<u8>,
    pub source: Source,
    pub stdout: Sink,
    /// Even root is held to the modes of files.
    pub unprivileged: bool,
    /// Runs the `--peer` in place of the helper.
    pub peer: bool,
    /// Runs these words in place of either.
    pub stand_in: Option<Vec<OsString>>,
    /// Words before the helper's command, such as `sh -c 'umask 0; exec "$@"' sh`.
    pub wrapper: Vec<OsString>,
    /// For a long-lived process. Its stderr goes to a file, which cannot fill up while nobody reads it.
    pub service: bool,
    /// Runs it under the tracer, with the faults that this names.
    pub trace: Option<Trace>,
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

    /// The simplest call that a helper answers.
    pub fn read(workspace: &Path) -> Self {
        let args = ["--workspace".as_ref(), workspace, "read".as_ref()];
        Self::new(workspace, args)
    }

    pub fn stdin(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.stdin = bytes.into();
        self
    }

    /// How to start the call, given its whole command line.
    pub fn launch(&self, argv: Vec<OsString>, timeout: Duration) -> Launch {
        Launch {
            argv,
            cwd: self.cwd.clone(),
            env: self.env.clone(),
            stdin: self.stdin.clone(),
            source: self.source,
            stdout: self.stdout,
            unprivileged: self.unprivileged,
            timeout,
            service: self.service,
            trace: self.trace.clone(),
        }
    }
}

/// A started helper, whose overrun of its time limit is noted for the run.
pub(crate) struct Running {
    process: fs_faults::Running,
    limit: TimeLimit,
}

impl Running {
    pub fn new(process: fs_faults::Running, limit: TimeLimit) -> Self {
        Self { process, limit }
    }

    pub fn wait(self) -> io::Result<Output> {
        Ok(noted(self.process.wait()?, &self.limit))
    }

    /// Kills whatever still runs.
    pub fn kill(self) -> fs_faults::Result<Output> {
        Ok(noted(self.process.kill()?, &self.limit))
    }
}

impl Deref for Running {
    type Target = fs_faults::Running;

    fn deref(&self) -> &Self::Target {
        &self.process
    }
}

impl DerefMut for Running {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.process
    }
}

/// Waits for several helpers at once. Outputs come in the same order.
pub(super) fn wait_all(helpers: Vec<Running>) -> io::Result<Vec<Output>> {
    let (processes, limits): (Vec<_>, Vec<_>) = helpers
        .into_iter()
        .map(|helper| (helper.process, helper.limit))
        .unzip();
    let outputs = fs_faults::wait_all(processes)?.into_iter().zip(&limits);
    Ok(outputs
        .map(|(output, limit)| noted(output, limit))
        .collect())
}

fn noted(output: Output, limit: &TimeLimit) -> Output {
    if matches!(output.exit, Exit::TimedOut(_)) {
        limit.note_timeout();
    }
    output
}
