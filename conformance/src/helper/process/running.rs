//! A started helper, watched with `poll(2)` until it ends or overruns a limit.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};

use super::pipes::{Drain, Feed};
use super::{Call, Exit, Output, Sink};
use crate::helper::interrupt::{self, LiveGroup};
use crate::helper::timeouts::TimeLimit;

/// How long a child that outlives the helper, and holds its pipes, may stay silent. It may be relaying the
/// answer, as `tee` does, so it gets longer while nothing has arrived.
const LINGER: Duration = Duration::from_millis(10);
const LINGER_FOR_ANSWER: Duration = Duration::from_secs(1);
/// How often to look for an exit where no descriptor reports it.
const TICK: Duration = Duration::from_millis(2);
const LOG_TAIL: u64 = 1 << 16;

/// Dropping it ends its whole process group.
pub(crate) struct Running {
    child: Child,
    group: Option<LiveGroup>,
    exit_notice: Option<OwnedFd>,
    stdin: Feed,
    stdout: Drain,
    stderr: Drain,
    log: Option<File>,
    time_limit: TimeLimit,
    /// Once the helper has exited: when it, or a child of it, was last heard from.
    silent_since: Option<Instant>,
    exit: Option<Exit>,
}

impl Running {
    pub fn spawn(argv: &[OsString], call: &Call, time_limit: TimeLimit) -> io::Result<Self> {
        let (program, args) = argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let log = call.service.then(tempfile::tempfile).transpose()?;
        let stdout = match call.stdout {
            Sink::Captured => Stdio::piped(),
            Sink::Full => File::options().write(true).open("/dev/full")?.into(),
            Sink::Closed => closed_sink()?,
        };
        // No `pre_exec`: it would cost std's `posix_spawn` path, and a fork of the runner for every call.
        let child = Command::new(program)
            .args(args)
            .current_dir(&call.cwd)
            .envs(call.env.iter().cloned())
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(stdout)
            .stderr(
                log.as_ref()
                    .map(File::try_clone)
                    .transpose()?
                    .map_or_else(Stdio::piped, Stdio::from),
            )
            .spawn()?;
        let mut running = Self {
            group: Some(LiveGroup::register(child.id())),
            exit_notice: exit_notice(&child),
            child,
            stdin: Feed::default(),
            stdout: Drain::default(),
            stderr: Drain::default(),
            log,
            time_limit,
            silent_since: None,
            exit: None,
        };
        running.stdin = Feed::new(running.child.stdin.take(), &call.stdin)?;
        running.stdout = Drain::new(running.child.stdout.take())?;
        running.stderr = Drain::new(running.child.stderr.take())?;
        Ok(running)
    }

    /// The time limit counts from now.
    pub fn wait(mut self) -> io::Result<Output> {
        watch(std::slice::from_mut(&mut self), |_| false)?;
        self.into_output()
    }

    /// Waits for a whole line on stdout. If this is false the process has ended, and [`Self::wait`] says how.
    pub fn wait_for_line(&mut self) -> io::Result<bool> {
        let has_line = |running: &Self| running.stdout.bytes.contains(&b'\n');
        watch(std::slice::from_mut(self), has_line)?;
        Ok(has_line(self))
    }

    /// Whether the helper itself has exited. It does not wait.
    pub fn has_exited(&self) -> io::Result<bool> {
        // Left unreaped, the leader keeps its group's id from being reused.
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        Ok(
            self.exit.is_some()
                || rustix::process::waitid(WaitId::Pid(self.pid()), peek)?.is_some(),
        )
    }

    /// Signals the whole group.
    pub fn signal(&self, signal: Signal) {
        if self.group.is_some() {
            let _ = rustix::process::kill_process_group(self.pid(), signal);
        }
    }

    fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    /// Moves what can be moved, and gives the time at which to look again, unless the call is over.
    fn advance(&mut self, started: Instant) -> io::Result<Option<Instant>> {
        if self.exit.is_some() {
            return Ok(None);
        }
        // Asked first, so that all that the helper wrote before it exited is read below.
        let exited = self.silent_since.is_some() || self.has_exited()?;
        self.stdin.advance();
        let heard = self.stdout.advance() | self.stderr.advance();
        let now = Instant::now();
        if exited && (heard || self.silent_since.is_none()) {
            self.silent_since = Some(now);
        }
        let deadline = started + self.time_limit.limit();
        let until = self
            .silent_since
            .map_or(deadline, |since| deadline.min(since + self.linger()));

        if self.stdout.flooded() || self.stderr.flooded() {
            self.end(Some(Exit::Flooded))?;
        } else if now < until {
            return Ok(Some(if self.exit_notice.is_some() {
                until
            } else {
                until.min(now + TICK)
            }));
        } else if exited {
            self.end(None)?;
        } else {
            self.time_limit.note_timeout();
            self.end(Some(Exit::TimedOut(self.time_limit.limit())))?;
        }
        Ok(None)
    }

    fn linger(&self) -> Duration {
        if !self.stdout.is_open() && !self.stderr.is_open() {
            Duration::ZERO
        } else if self.stdout.bytes.is_empty() && self.stderr.bytes.is_empty() && self.log.is_none()
        {
            LINGER_FOR_ANSWER
        } else {
            LINGER
        }
    }

    fn interests(&self) -> impl Iterator<Item = PollFd<'_>> {
        let exit = self
            .exit_notice
            .as_ref()
            .filter(|_| self.silent_since.is_none());
        let exit = exit.map(|notice| PollFd::new(notice, PollFlags::IN));
        [
            self.stdin.interest(),
            self.stdout.interest(),
            self.stderr.interest(),
            exit,
        ]
        .into_iter()
        .flatten()
    }

    fn end(&mut self, overrun: Option<Exit>) -> io::Result<Exit> {
        if let Some(group) = self.group.take() {
            group.kill();
        }
        let status = self.child.wait()?;
        Ok(*self.exit.get_or_insert(overrun.unwrap_or(status.into())))
    }

    fn into_output(mut self) -> io::Result<Output> {
        let exit = self.end(None)?;
        let mut stderr = std::mem::take(&mut self.stderr.bytes);
        if let Some(log) = &mut self.log {
            log.seek(SeekFrom::Start(
                log.metadata()?.len().saturating_sub(LOG_TAIL),
            ))?;
            log.take(LOG_TAIL).read_to_end(&mut stderr)?;
        }
        Ok(Output {
            exit,
            stdout: std::mem::take(&mut self.stdout.bytes),
            stderr,
        })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.end(None);
    }
}

/// Waits for several helpers at once, so that none stalls on a full pipe. Outputs come in the same order.
pub(crate) fn wait_all(mut helpers: Vec<Running>) -> io::Result<Vec<Output>> {
    watch(&mut helpers, |_| false)?;
    helpers.into_iter().map(Running::into_output).collect()
}

fn watch(helpers: &mut [Running], seen_enough: impl Fn(&Running) -> bool) -> io::Result<()> {
    let started = Instant::now();
    loop {
        let mut wakes = Vec::new();
        for helper in helpers.iter_mut() {
            wakes.extend(helper.advance(started)?);
        }
        if interrupt::received() {
            return Err(io::Error::other("the run was interrupted"));
        }
        let Some(wake) = wakes
            .into_iter()
            .min()
            .filter(|_| !helpers.iter().all(&seen_enough))
        else {
            return Ok(());
        };
        let live = helpers.iter().filter(|helper| helper.exit.is_none());
        let mut interests: Vec<_> = live.flat_map(Running::interests).collect();
        let timeout = Timespec::try_from(wake.saturating_duration_since(Instant::now())).ok();
        match rustix::event::poll(&mut interests, timeout.as_ref()) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
}

/// A socket that was shut down refuses writes at once. A pipe would take them for as long as a fork on
/// another thread held a copy of its reading end.
fn closed_sink() -> io::Result<Stdio> {
    let (sink, _) = std::os::unix::net::UnixStream::pair()?;
    let _ = sink.shutdown(std::net::Shutdown::Write);
    Ok(OwnedFd::from(sink).into())
}

#[cfg(target_os = "linux")]
fn exit_notice(child: &Child) -> Option<OwnedFd> {
    rustix::process::pidfd_open(Pid::from_child(child), rustix::process::PidfdFlags::empty()).ok()
}

#[cfg(not(target_os = "linux"))]
fn exit_notice(_: &Child) -> Option<OwnedFd> {
    None
}
