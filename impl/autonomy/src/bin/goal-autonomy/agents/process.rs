//! An agent's process under its keeper, as the driver holds it.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Setup, keeper, random_hex};
use crate::processes::{BADGE_VARIABLE, Badge};
use crate::terminal::warn;

/// A keeper that takes longer than this has been stopped.
const KEEPER_TIMEOUT: Duration = Duration::from_secs(3);
const LAST_LINES: usize = 8;

/// Dropping it ends the agent and everything that the agent has started.
pub struct Process {
    order: DropGuard,
    gone: CancellationToken,
    last_lines: watch::Receiver<VecDeque<String>>,
}

impl Process {
    pub fn spawn(
        setup: &Setup,
        project: &Path,
        environment: &[(String, String)],
    ) -> Result<(Self, ChildStdin, ChildStdout)> {
        ensure!(
            project.is_dir(),
            "the project {} is not a directory; name another with `goal-autonomy project set`",
            project.display()
        );
        let badge = Badge(Badge::of_service(&setup.dir)?.0 + &random_hex()?);
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let (errors, lifeline) = UnixStream::from_std(ours)?.into_split();
        let mut keeper = Command::new(&setup.program)
            // `pkill -f goal-autonomy` must leave the keeper to clean up, so that name is not among its words.
            .arg0("agent-keeper")
            .args(["--state-dir=.", "keep", "--"])
            .args(&setup.command)
            .envs(environment.iter().cloned())
            .env(BADGE_VARIABLE, &badge.0)
            .env("PWD", project)
            .current_dir(project)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(OwnedFd::from(theirs))
            .spawn()
            .with_context(|| format!("cannot run {}", setup.program.display()))?;
        let pipes = keeper.stdin.take().zip(keeper.stdout.take());
        let (input, output) = pipes.context("the agent has no standard streams")?;

        let (order, gone) = (CancellationToken::new(), CancellationToken::new());
        let (lines, last_lines) = watch::channel(VecDeque::new());
        let (ordered, when_gone) = (order.clone(), gone.clone().drop_guard());
        setup.tasks.spawn(async move {
            tokio::join!(
                supervise(keeper, lifeline, ordered, badge),
                relay(errors, lines)
            );
            drop(when_gone);
        });
        let order = order.drop_guard();
        Ok((
            Self {
                order,
                gone,
                last_lines,
            },
            input,
            output,
        ))
    }

    /// Cancelling this ends the process.
    pub fn switch(&self) -> &CancellationToken {
        self.order.token()
    }

    /// Resolves once none of the agent's processes is left.
    pub fn gone(&self) -> impl Future<Output = ()> + use<> {
        self.gone.clone().cancelled_owned()
    }

    pub async fn end(&self) {
        self.switch().cancel();
        self.gone().await;
    }

    /// The end of what the agent has written to its standard error.
    pub fn last_words(&self) -> String {
        let lines = String::from_iter(self.last_lines.borrow().iter().cloned());
        lines.trim().to_owned()
    }
}

async fn supervise(
    mut keeper: Child,
    lifeline: OwnedWriteHalf,
    ordered: CancellationToken,
    badge: Badge,
) {
    ordered.run_until_cancelled(keeper.wait()).await;
    drop(lifeline);
    let status = timeout(KEEPER_TIMEOUT, keeper.wait()).await;
    if matches!(status, Ok(Ok(status)) if status.success()) {
        return;
    }
    // The keeper has not done its work, so its processes are found by their badge.
    let _ = keeper.start_kill();
    for _ in 0..100 {
        if !keeper::signal_below(|pid| badge.is_worn_by(pid), &[Signal::KILL]) {
            break;
        }
        sleep(Duration::from_millis(10)).await;
    }
}

/// Shows the agent's diagnostics as text.
async fn relay(errors: OwnedReadHalf, last_lines: watch::Sender<VecDeque<String>>) {
    let mut errors = BufReader::new(errors);
    let mut line = Vec::new();
    while let Ok(1..) = (&mut errors).take(4096).read_until(b'\n', &mut line).await {
        let text = String::from_utf8_lossy(&std::mem::take(&mut line)).into_owned();
        warn(format_args!("agent: {text}"));
        last_lines.send_modify(|lines| {
            lines.push_back(text);
            lines.drain(..lines.len().saturating_sub(LAST_LINES));
        });
    }
}
