//! An agent's process, with everything that it starts.

use std::process::Stdio;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

use super::Options;
use crate::terminal::warn;

/// Dropping it kills the whole process group, since `npx` and the like put the real agent further down.
pub struct Process {
    child: Child,
    group: Pid,
}

impl Process {
    pub fn spawn(options: &Options) -> Result<(Self, ChildStdin, ChildStdout)> {
        let (program, arguments) = options.agent.split_first().context("no agent was named")?;
        let mut child = Command::new(program)
            .args(arguments)
            .current_dir(&options.cwd)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start the agent {}", program.display()))?;
        let group = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let parts = group
            .zip(child.stdin.take())
            .zip(child.stdout.take())
            .zip(child.stderr.take());
        let (((group, input), output), errors) =
            parts.context("the agent has no standard streams")?;
        tokio::spawn(relay(errors));
        Ok((Self { child, group }, input, output))
    }

    pub async fn exited(&mut self) {
        // If the wait fails there is no child left to wait for.
        let _ = self.child.wait().await;
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // The group may be gone already.
        let _ = kill_process_group(self.group, Signal::KILL);
    }
}

/// Shows the agent's diagnostics as text.
async fn relay(errors: ChildStderr) {
    let mut errors = BufReader::new(errors);
    let mut line = Vec::new();
    while let Ok(1..) = (&mut errors).take(4096).read_until(b'\n', &mut line).await {
        warn(format_args!("agent: {}", String::from_utf8_lossy(&line)));
        line.clear();
    }
}
