//! A started program, and when it counts as over.

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::process::{Pid, Signal};

use super::group::Group;
use super::interrupt;
use super::linger::Linger;
use super::output::{Exit, Output};
use super::pipes::Streams;
use crate::call::{Errno, FileCall, Op, Outcome};
use crate::error::{Error, Result};
use crate::fault::{Fault, Plan};
use crate::launch::Launch;
use crate::sys::{guardian::Entry, spawn};
use crate::tracer::{Report, Tracer};

/// How often to look for an exit where no descriptor reports it.
const TICK: Duration = Duration::from_millis(2);
/// How many time limits a program may get back, so that one which crowds the cores itself still ends.
const MOST_REFUNDS: u32 = 20;
const MOST_OPS: usize = 200;
const MOST_DENIED: usize = 10_000;

/// Where a traced program stands.
pub(super) enum Position {
    Running,
    /// Stopped before a call, which the launch may have a fault for.
    Before(FileCall, Option<Fault>),
    /// Stopped as the call returns in this task.
    After(Outcome, i32),
}

/// Dropping it kills all of the program's processes, and waits until they are gone.
pub struct Running {
    pub(super) group: Group,
    pub(super) exit_notice: Option<OwnedFd>,
    pub(super) streams: Streams,
    pub(super) tracer: Option<Tracer>,
    pub(super) position: Position,
    /// Whether the caller has been told of the call before which the program stands.
    pub(super) is_offered: bool,
    /// What the latest call met.
    pub(super) fault: Option<Fault>,
    /// Whether it has come up against a lock since it last wrote.
    pub(super) has_met_lock: bool,
    /// The kind of the latest call.
    op: Op,
    pub(super) plan: Plan,
    pub(super) calls: usize,
    pub(super) is_service: bool,
    pub(super) has_announced: bool,
    pub(super) has_told_of_survivors: bool,
    pub(super) timeout: Duration,
    pub(super) time_left: Duration,
    /// The time that it has got back, for having waited for a core.
    refunded: Duration,
    linger: Arc<Linger>,
    /// Once the first process has exited: whether it did so with 0.
    succeeded: Option<bool>,
    /// Since then, how long nothing has been heard of its children.
    silence: Duration,
    /// How the first process ended, once it is reaped.
    status: Option<Exit>,
    /// What the tracer said last, once no traced process is left.
    traced: Option<Result<()>>,
    denied: Vec<PathBuf>,
    ops: Vec<Op>,
    /// Set when it is all over.
    pub(super) exit: Option<Exit>,
}

impl Running {
    pub(super) fn start(launch: &Launch, linger: Arc<Linger>) -> Result<Running> {
        interrupt::check()?;
        let entry = Entry::reserve().map_err(Error::machine("start a process"))?;
        let (streams, stdio) =
            Streams::open(launch).map_err(Error::machine("open a program's streams"))?;
        let (tracer, tracing) = launch
            .trace
            .as_ref()
            .map(Tracer::start)
            .transpose()?
            .unzip();
        let pid = spawn::spawn(launch, stdio, tracing.as_ref(), &entry)?;
        let leader = Pid::from_raw(pid).ok_or(rustix::io::Errno::SRCH);
        let group = Group::new(leader.map_err(Error::machine("start a process"))?, entry);
        Ok(Running {
            exit_notice: if tracer.is_none() {
                group.exit_notice()
            } else {
                None
            },
            group,
            streams,
            tracer,
            position: Position::Running,
            plan: Plan::new(launch.trace.as_ref().map_or(&[], |trace| &trace.faults)),
            calls: 0,
            has_met_lock: false,
            op: Op::Open,
            is_offered: false,
            fault: None,
            is_service: launch.service,
            has_announced: false,
            has_told_of_survivors: false,
            timeout: launch.timeout,
            time_left: launch.timeout,
            refunded: Duration::ZERO,
            linger,
            succeeded: None,
            silence: Duration::ZERO,
            status: None,
            traced: None,
            denied: Vec::new(),
            ops: Vec::new(),
            exit: None,
        })
    }

    /// Signals the whole group, and any that its members have founded.
    pub fn signal(&self, signal: Signal) {
        self.group.signal(signal);
    }

    /// Whether the first process has exited. It does not wait.
    pub fn has_exited(&mut self) -> Result<bool> {
        self.advance()?;
        Ok(self.succeeded.is_some() || self.exit.is_some())
    }

    /// Whether a wait has seen the program to its end.
    pub fn has_ended(&self) -> bool {
        self.exit.is_some()
    }

    /// Kills whatever still runs, where it stands. If that cuts the program short, its exit is SIGKILL.
    pub fn kill(mut self) -> Result<Output> {
        let exit = self.end(None)?;
        interrupt::check()?;
        self.traced.take().transpose()?;
        let printed = self.streams.take_output();
        let (stdout, stderr) = printed.map_err(Error::machine("read a program's output"))?;
        Ok(Output {
            exit,
            stdout,
            stderr,
            faults_fired: self.plan.fired(),
            ops: std::mem::take(&mut self.ops),
            denied: std::mem::take(&mut self.denied),
        })
    }

    /// Takes in what has happened, and ends the program if it is over or has overrun a limit.
    pub(super) fn advance(&mut self) -> Result<()> {
        self.take_in()?;
        self.end_if_over()
    }

    pub(super) fn take_in(&mut self) -> Result<()> {
        if self.exit.is_some() {
            return Ok(());
        }
        let had_answer = self.has_answer();
        // Asked first, so that all that the program wrote before it exited is read below.
        if self.tracer.is_none() && self.succeeded.is_none() {
            self.succeeded = self
                .group
                .peek()
                .map_err(Error::machine("wait for a process"))?;
        }
        let mut heard = false;
        while let Some(report) = self.tracer.as_mut().and_then(Tracer::next_report) {
            heard |= matches!(report, Report::Before(_));
            self.note(report);
        }
        if heard | self.streams.advance() {
            if had_answer {
                self.linger.note_more_after(self.silence);
            }
            self.silence = Duration::ZERO;
        }
        Ok(())
    }

    /// Whether traced children are still there, although they have been waited for long enough.
    pub(super) fn is_outlived(&self) -> bool {
        let is_alone = self
            .tracer
            .as_ref()
            .is_none_or(|tracer| tracer.killer.has_killed())
            || self.traced.is_some();
        let is_waiting = self.exit.is_none() && matches!(self.position, Position::Running);
        is_waiting && !is_alone && self.succeeded.is_some() && self.patience().is_zero()
    }

    pub(super) fn end_if_over(&mut self) -> Result<()> {
        if self.exit.is_some() {
            return Ok(());
        }
        let is_held = !matches!(self.position, Position::Running);
        if self.streams.are_flooded() {
            self.end(Some(Exit::Flooded))?;
        } else if self.succeeded.is_none() && self.time_left.is_zero() {
            self.end(Some(Exit::TimedOut(self.timeout)))?;
        } else if self.succeeded.is_some()
            && self.patience().is_zero()
            && (!is_held || self.time_left.is_zero())
        {
            self.linger.note_end_after(self.silence);
            self.end(None)?;
        }
        Ok(())
    }

    fn note(&mut self, report: Report) {
        match report {
            Report::Before(call) => {
                if self.ops.len() < MOST_OPS {
                    self.ops.push(call.op);
                }
                self.op = call.op;
                let planned = self.plan.next(&call);
                self.position = Position::Before(call, planned);
            }
            Report::After(outcome, tid) => {
                self.has_met_lock = match (self.op, outcome) {
                    (Op::Lock | Op::RecordLock, Outcome::Unknown | Outcome::Failed(_))
                    | (_, Outcome::Failed(Errno::EEXIST)) => true,
                    (op, _) => self.has_met_lock && op != Op::Write,
                };
                self.position = Position::After(outcome, tid);
            }
            Report::Denied(path) if self.denied.len() < MOST_DENIED => self.denied.push(path),
            Report::Denied(_) => {}
            Report::Exited(status) => {
                (self.succeeded, self.status) = (Some(status.success()), Some(status.into()));
            }
            Report::Gone(result) => self.traced = Some(result),
        }
    }

    /// Whether the program has exited, and printed where such an exit is explained.
    fn has_answer(&self) -> bool {
        match self.succeeded {
            None => false,
            Some(_) if self.is_service => true,
            Some(true) => !self.streams.stdout.bytes.is_empty(),
            Some(false) => !self.streams.stderr.bytes.is_empty(),
        }
    }

    /// How much longer to wait if nothing happens.
    pub(super) fn patience(&self) -> Duration {
        if self.succeeded.is_none() {
            let is_told = self.exit_notice.is_some() || self.tracer.is_some();
            return if is_told {
                self.time_left
            } else {
                self.time_left.min(TICK)
            };
        }
        let has_children = match &self.tracer {
            Some(tracer) => self.traced.is_none() && !tracer.killer.has_killed(),
            None => self.streams.are_open(),
        };
        if !has_children {
            return Duration::ZERO;
        }
        let limit = self
            .linger
            .limit(self.has_answer() || !self.streams.are_open());
        limit.saturating_sub(self.silence).min(self.time_left)
    }

    /// The caller has waited this long for the program.
    pub(super) fn charge(&mut self, time: Duration) {
        let had_time = !self.time_left.is_zero();
        self.time_left = self.time_left.saturating_sub(time);
        if had_time && self.time_left.is_zero() && self.exit.is_none() && self.succeeded.is_none() {
            // A busy machine is no hang.
            let most = self.timeout.saturating_mul(MOST_REFUNDS);
            let due = self.group.time_without_a_core().min(most);
            self.time_left = due.saturating_sub(self.refunded);
            self.refunded += self.time_left;
        }
        if self.succeeded.is_some() {
            self.silence += time;
        }
    }

    pub(super) fn interests(&self) -> Vec<PollFd<'_>> {
        let mut interests: Vec<_> = self.streams.interests().collect();
        interests.extend(self.tracer.as_ref().map(Tracer::interest));
        if let (Some(notice), None) = (&self.exit_notice, self.succeeded) {
            interests.push(PollFd::new(notice, PollFlags::IN));
        }
        interests
    }

    /// Kills what is left, and waits until it is gone.
    pub(super) fn end(&mut self, overrun: Option<Exit>) -> Result<Exit> {
        if let Some(exit) = self.exit {
            return Ok(exit);
        }
        let killed = Exit::Signal(libc::SIGKILL);
        self.exit = Some(killed);
        if let Some(tracer) = &mut self.tracer {
            self.group.forget();
            for report in tracer.kill() {
                if !matches!(report, Report::Before(_)) {
                    self.note(report);
                }
            }
        } else {
            self.status = Some(
                self.group
                    .end()
                    .map_err(Error::machine("end a process"))?
                    .into(),
            );
        }
        self.position = Position::Running;
        Ok(*self.exit.insert(overrun.or(self.status).unwrap_or(killed)))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.end(None);
    }
}
