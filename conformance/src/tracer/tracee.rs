//! The caller's end of a traced process tree.

use std::collections::HashSet;
use std::io::{self, PipeReader, Read, Write};
use std::mem::take;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use rustix::process::{Pid, Signal, kill_process};

use super::{Fault, FileCall, Outcome, platform};
use crate::helper::context::Context;
use crate::helper::interrupt;
use crate::helper::process::{Call, Exit, OUTPUT_CAP, Output};
use crate::helper::timeouts::TimeLimit;

/// How long children that outlive the command, and hold its output open, may stay silent.
const LINGER: Duration = Duration::from_secs(1);
/// A command that makes more calls than this is taken to loop for ever.
const MAX_CALLS: usize = 200_000;
/// Added to the time limit at each call, so that tracing does not make a chatty program late.
const TIME_PER_CALL: Duration = Duration::from_millis(2);

/// Why a program cannot be traced here, as a clause for a message.
#[derive(Clone, Debug)]
pub(crate) struct Untraceable(pub String);

impl fmt::Display for Untraceable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Untraceable {}

impl From<io::Error> for Untraceable {
    fn from(error: io::Error) -> Self {
        Untraceable(format!("tracing failed: {error}"))
    }
}

#[derive(Clone, Copy)]
enum Ending {
    ByItself(Exit),
    Killed,
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(super) enum Event {
    /// A call is stopped, and waits for an order.
    Before(FileCall),
    /// It has returned, and is held until the next order.
    After(Outcome),
    Exited(ExitStatus),
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
    /// No process of the tree is left.
    Gone(Result<(), Untraceable>),
}

/// What the platform's tracing thread gets.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(super) struct Link {
    pub root: PathBuf,
    pub events: Sender<Event>,
    pub orders: Receiver<Option<Fault>>,
    pub killer: Killer,
}

/// Ends a traced tree from any thread.
#[derive(Clone, Default)]
pub(crate) struct Killer(Arc<Mutex<Tasks>>);

#[derive(Default)]
pub(super) struct Tasks {
    pub alive: HashSet<i32>,
    pub doomed: bool,
}

impl Killer {
    pub(crate) fn kill(&self) {
        let mut tasks = self.tasks();
        tasks.doomed = true;
        for pid in tasks.alive.iter().copied().filter_map(Pid::from_raw) {
            // It fails only for a task that has just ended.
            let _ = kill_process(pid, Signal::KILL);
        }
    }

    pub(super) fn tasks(&self) -> MutexGuard<'_, Tasks> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(PartialEq)]
enum Position {
    Running,
    Before,
    After,
}

/// A process and all that it starts. Only one call under the watched directory is in progress at a time, and
/// dropping this kills and reaps them all.
pub(crate) struct Tracee {
    events: Receiver<Event>,
    orders: Option<Sender<Option<Fault>>>,
    killer: Killer,
    time_limit: TimeLimit,
    position: Position,
    /// Runs down only while the caller waits, so a pause costs nothing.
    time_left: Option<Duration>,
    calls: usize,
    ending: Option<Ending>,
    exit: Option<ExitStatus>,
    open_streams: usize,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
    gone: Option<Result<(), Untraceable>>,
}

impl Tracee {
    /// Starts a command that should end within the run's time limit, and collects its output. `root` is the
    /// real path of the directory to watch.
    pub(crate) fn command(
        context: &Context,
        call: &Call,
        root: &Path,
    ) -> Result<Tracee, Untraceable> {
        let (stdin, mut feed) = io::pipe()?;
        let (stdout, stdout_end) = io::pipe()?;
        let (stderr, stderr_end) = io::pipe()?;
        let (sender, events) = mpsc::channel();
        let stdio = [stdin.into(), stdout_end.into(), stderr_end.into()];
        let mut tracee = Tracee::start(context, call, root, stdio, sender.clone(), events)?;
        if !call.stdin.is_empty() {
            let input = call.stdin.clone();
            thread::Builder::new().spawn(move || feed.write_all(&input))?;
        }
        collect(stdout, sender.clone(), Event::Stdout)?;
        collect(stderr, sender, Event::Stderr)?;
        tracee.open_streams = 2;
        tracee.time_left = Some(tracee.time_limit.limit());
        Ok(tracee)
    }

    /// Starts a program with no time limit, on the given stdin, stdout and stderr.
    pub(crate) fn service(
        context: &Context,
        call: &Call,
        root: &Path,
        stdio: [OwnedFd; 3],
    ) -> Result<Tracee, Untraceable> {
        let (sender, events) = mpsc::channel();
        Tracee::start(context, call, root, stdio, sender, events)
    }

    fn start(
        context: &Context,
        call: &Call,
        root: &Path,
        stdio: [OwnedFd; 3],
        sender: Sender<Event>,
        events: Receiver<Event>,
    ) -> Result<Tracee, Untraceable> {
        let argv = context.argv(call);
        let (program, arguments) = argv
            .split_first()
            .ok_or(io::Error::from(io::ErrorKind::InvalidInput))?;
        let mut command = Command::new(program);
        command
            .args(arguments)
            .current_dir(&call.cwd)
            .envs(call.env.iter().cloned());
        let time_limit = context.admit(call)?;
        let (order, orders) = mpsc::channel();
        let killer = Killer::default();
        let link = Link {
            root: root.to_owned(),
            events: sender,
            orders,
            killer: killer.clone(),
        };
        platform::start(&command, stdio, link)?;
        Ok(Tracee {
            events,
            orders: Some(order),
            killer,
            time_limit,
            position: Position::Running,
            time_left: None,
            calls: 0,
            ending: None,
            exit: None,
            open_streams: 0,
            stdout: Vec::new(),
            stderr: Vec::new(),
            gone: None,
        })
    }

    pub(crate) fn killer(&self) -> Killer {
        self.killer.clone()
    }

    /// Runs on, and stops before the next call. `None` means that the tree has ended.
    pub(crate) fn next_call(&mut self) -> Option<FileCall> {
        if self.position == Position::Before {
            self.perform(None);
        }
        if self.position == Position::After {
            self.order(None);
        }
        loop {
            if let Event::Before(call) = self.wait()? {
                self.position = Position::Before;
                return Some(call);
            }
        }
    }

    /// Makes the stopped call, and stops again as it returns.
    pub(crate) fn perform(&mut self, fault: Option<Fault>) -> Outcome {
        if self.position != Position::Before {
            return Outcome::Unknown;
        }
        self.calls += 1;
        if let Some(time_left) = &mut self.time_left {
            *time_left = if self.calls > MAX_CALLS {
                Duration::ZERO
            } else {
                time_left.saturating_add(TIME_PER_CALL)
            };
        }
        self.order(fault);
        let Some(Event::After(outcome)) = self.wait() else {
            return Outcome::Unknown;
        };
        self.position = Position::After;
        outcome
    }

    /// Kills whatever still runs, where it stands, and waits until it is gone. There is an output only if
    /// the command had ended without being killed by the caller.
    pub(crate) fn end(mut self) -> Result<Option<Output>, Untraceable> {
        self.reap();
        self.gone.take().transpose()?;
        let Some(Ending::ByItself(exit)) = self.ending else {
            return Ok(None);
        };
        if matches!(exit, Exit::TimedOut(_)) {
            self.time_limit.note_timeout();
        }
        // The pipes close with the last process, unless it has passed them on.
        while self.open_streams > 0
            && let Ok(event) = self.events.recv_timeout(self.time_limit.limit())
        {
            self.note(event);
        }
        Ok(Some(Output {
            exit,
            stdout: take(&mut self.stdout),
            stderr: take(&mut self.stderr),
        }))
    }

    fn order(&mut self, fault: Option<Fault>) {
        self.position = Position::Running;
        if let Some(orders) = &self.orders {
            // If the tracing thread has ended, its last event says why.
            let _ = orders.send(fault);
        }
    }

    /// The next `Before` or `After`, if there is one to come.
    fn wait(&mut self) -> Option<Event> {
        while self.ending.is_none() {
            let began = Instant::now();
            let received = match self.time_left {
                Some(Duration::ZERO) => Err(RecvTimeoutError::Timeout),
                _ if self.exit.is_some() => self.events.recv_timeout(LINGER),
                time_left => self.events.recv_timeout(time_left.unwrap_or(Duration::MAX)),
            };
            self.time_left = self
                .time_left
                .map(|time_left| time_left.saturating_sub(began.elapsed()));
            match received {
                Ok(stop @ (Event::Before(_) | Event::After(_))) => return Some(stop),
                Ok(event) => self.note(event),
                Err(RecvTimeoutError::Timeout) => {
                    let late = Exit::TimedOut(self.time_limit.limit());
                    self.ending = Some(Ending::ByItself(self.exit.map_or(late, Exit::from)));
                }
                Err(RecvTimeoutError::Disconnected) => self.ending = Some(Ending::Killed),
            }
        }
        self.reap();
        None
    }

    fn note(&mut self, event: Event) {
        match event {
            Event::Before(_) | Event::After(_) => {}
            Event::Exited(status) => self.exit = Some(status),
            Event::Stdout(bytes) => {
                (self.stdout, self.open_streams) = (bytes, self.open_streams - 1)
            }
            Event::Stderr(bytes) => {
                (self.stderr, self.open_streams) = (bytes, self.open_streams - 1)
            }
            Event::Gone(result) => self.gone = Some(result),
        }
        let flooded = self.stdout.len().max(self.stderr.len()) > OUTPUT_CAP;
        // As with any command, it is over once it has exited and nobody can add to its output.
        let ending = match self.exit {
            _ if flooded => Some(Ending::ByItself(Exit::Flooded)),
            Some(_) if self.killer.tasks().doomed || interrupt::received() => Some(Ending::Killed),
            Some(status) if self.open_streams == 0 => Some(Ending::ByItself(status.into())),
            _ => None,
        };
        self.ending = self.ending.or(ending);
    }

    fn reap(&mut self) {
        self.ending.get_or_insert(Ending::Killed);
        self.position = Position::Running;
        self.killer.kill();
        if self.orders.take().is_some() {
            while self.gone.is_none() {
                let Ok(event) = self.events.recv() else {
                    return;
                };
                self.note(event);
            }
        }
    }
}

impl Drop for Tracee {
    fn drop(&mut self) {
        self.reap();
    }
}

fn collect(
    stream: PipeReader,
    events: Sender<Event>,
    event: fn(Vec<u8>) -> Event,
) -> io::Result<()> {
    let reader = move || {
        let mut bytes = Vec::new();
        // What came before an error is all the output there is.
        let _ = (&stream)
            .take(OUTPUT_CAP as u64 + 1)
            .read_to_end(&mut bytes);
        let _ = events.send(event(bytes));
    };
    thread::Builder::new().spawn(reader).map(drop)
}
