//! Runs a service under the tracer, and notes what the runner knew at each of its calls.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, mpsc};
use std::thread::{self, JoinHandle};

use anyhow::anyhow;
use fs_faults::{Disk, Event, Injection, Journal, Killer, Mirror, Step, Trace};
use goal_spec::autonomy::Action;

use super::memory::Memory;
use super::service::{StateDir, no_line};
use super::stop::Stop;
use crate::helper::context::Context;
use crate::helper::process::{Call, Output, Running};

const WAY_OUT: &str = "run it where tracing works, or add --skip crash --skip power --skip io";

/// What the runner knew during a phase. After a reply it is filled in once that is judged.
#[derive(Clone, Default)]
pub(super) struct Knowledge(Arc<OnceLock<(Memory, Option<Action>)>>);

impl Knowledge {
    pub fn set(&self, memory: &Memory) {
        let _ = self.0.set((memory.clone(), None));
    }

    /// The memory, and the action that was under way.
    pub fn get(&self) -> Option<&(Memory, Option<Action>)> {
        self.0.get()
    }
}

/// The time from a request to its reply, or from there to the next request.
pub(super) struct Phase {
    pub knowledge: Knowledge,
    pub steps: Range<usize>,
    /// The disk at its start.
    pub disk: Disk,
    /// Which start of the service it belongs to, from 1.
    pub life: usize,
    /// If it follows a reply: whether that was a result, and no error.
    pub acknowledges: Option<bool>,
    /// Whether the runner itself changed the files just before it.
    pub is_fresh_start: bool,
}

pub(super) struct Recording {
    pub mirror: Mirror,
    pub steps: Vec<Step>,
    pub phases: Vec<Phase>,
    /// The steps of the service that is running.
    journal: Journal,
    life: usize,
}

type Traced = (Killer, JoinHandle<fs_faults::Result<Output>>);

pub(super) struct Recorder {
    recording: Arc<Mutex<Recording>>,
    traced: Mutex<Option<Traced>>,
    /// For the life with this number.
    fault: Option<(usize, Injection)>,
}

impl Recorder {
    pub fn new(dir: &StateDir, fault: Option<(usize, Injection)>) -> anyhow::Result<Recorder> {
        let recording = Recording {
            mirror: Mirror::open(dir.path())?,
            steps: Vec::new(),
            phases: Vec::new(),
            journal: Journal::default(),
            life: 0,
        };
        Ok(Recorder {
            recording: Arc::new(recording.into()),
            traced: Mutex::default(),
            fault,
        })
    }

    /// Starts the service and waits for its line. `rule` is broken if none comes, unless the tracer is the cause.
    pub fn serve(
        &self,
        context: &Context,
        dir: &StateDir,
        clock: &str,
        rule: &str,
    ) -> Result<(), Stop> {
        let life = lock(&self.recording).begin_life()?;
        let mut trace = Trace::new(dir.path());
        if let Some((aimed_at, fault)) = &self.fault
            && *aimed_at == life
        {
            trace = trace.inject(fault.clone());
        }
        let call = Call {
            trace: Some(trace),
            ..dir.call(Some(clock))
        };
        let running = context.spawn(&call).map_err(no_tracing)?;
        let (killer, recording) = (
            running.killer().unwrap_or_default(),
            Arc::clone(&self.recording),
        );
        let (announce, announced) = mpsc::channel();
        let follower =
            thread::Builder::new().spawn(move || follow(running, &recording, &announce))?;
        *lock(&self.traced) = Some((killer, follower));
        if announced.recv().is_ok() {
            return Ok(());
        }
        match self.kill()? {
            Some(output) if starts_traced(context, clock)? => {
                Err(no_line(rule, &dir.call(Some(clock)), &output).into())
            }
            _ => Err(
                anyhow!("the service does not start under the tracer; leave out a wrapper that traces too, raise --timeout, or {WAY_OUT}")
                    .into(),
            ),
        }
    }

    /// From here on, a fault may leave the state before or after `action`.
    pub fn begin(&self, memory: &Memory, action: &Action) {
        let knowledge = Knowledge(Arc::new((memory.clone(), Some(action.clone())).into()));
        lock(&self.recording).begin_phase(knowledge, None);
    }

    /// From here on, a fault must leave the state after it.
    pub fn acknowledge(&self, succeeded: bool) -> Knowledge {
        let knowledge = Knowledge::default();
        lock(&self.recording).begin_phase(knowledge.clone(), Some(succeeded));
        knowledge
    }

    /// Whether the fault has met its call.
    pub fn has_struck(&self) -> bool {
        let recording = lock(&self.recording);
        let mut steps = recording.steps.iter().chain(recording.journal.steps());
        steps.any(|step| step.fault.is_some())
    }

    pub fn kill(&self) -> anyhow::Result<Option<Output>> {
        let Some((killer, follower)) = lock(&self.traced).take() else {
            return Ok(None);
        };
        killer.kill();
        let followed = follower.join().map_err(|_| anyhow!("the tracer failed"))?;
        let output = followed.map_err(no_tracing)?;
        lock(&self.recording).end_life().map_err(no_tracing)?;
        Ok(Some(output))
    }

    pub fn finish(self) -> anyhow::Result<Recording> {
        self.kill()?;
        let mut shared = lock(&self.recording);
        shared.end_phase();
        Ok(Recording {
            mirror: shared.mirror.clone(),
            steps: std::mem::take(&mut shared.steps),
            phases: std::mem::take(&mut shared.phases),
            journal: Journal::default(),
            life: shared.life,
        })
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        let _ = self.kill();
    }
}

/// Whether the service starts under the tracer in an empty directory.
fn starts_traced(context: &Context, clock: &str) -> anyhow::Result<bool> {
    let dir = StateDir::new(context)?;
    let mut running = context.spawn(&Call {
        trace: Some(Trace::new(dir.path())),
        ..dir.call(Some(clock))
    })?;
    loop {
        match running.next_event()? {
            Event::Call(_) => _ = running.perform(None)?,
            Event::Announced => return Ok(true),
            Event::Outlived => {}
            Event::Ended => return Ok(false),
        }
    }
}

fn follow(
    mut running: Running,
    recording: &Mutex<Recording>,
    announce: &mpsc::Sender<()>,
) -> fs_faults::Result<Output> {
    loop {
        match running.next_event()? {
            Event::Call(call) => {
                // Held through the call, so that a phase begins only between calls.
                let Recording {
                    journal, mirror, ..
                } = &mut *lock(recording);
                journal.perform(mirror, &mut running, call)?;
            }
            Event::Announced => _ = announce.send(()),
            Event::Outlived => {}
            Event::Ended => return running.kill(),
        }
    }
}

impl Recording {
    fn end_phase(&mut self) -> usize {
        // A failure shows again at the next call, or at the end of the life.
        let _ = self.journal.note_stores(&mut self.mirror, false);
        let position = self.steps.len() + self.journal.steps().len();
        if let Some(last) = self.phases.last_mut() {
            last.steps.end = position;
        }
        position
    }

    fn begin_phase(&mut self, knowledge: Knowledge, acknowledges: Option<bool>) {
        let position = self.end_phase();
        self.phases.push(Phase {
            knowledge,
            steps: position..position,
            disk: self.mirror.disk().clone(),
            life: self.life,
            acknowledges,
            is_fresh_start: false,
        });
    }

    fn begin_life(&mut self) -> fs_faults::Result<usize> {
        self.life += 1;
        self.mirror.scan()?;
        if let Some(phase) = self.phases.last_mut() {
            let disk = self.mirror.disk().clone();
            phase.is_fresh_start = !disk.changes_since(&phase.disk).is_empty();
            (phase.disk, phase.life) = (disk, self.life);
        }
        Ok(self.life)
    }

    fn end_life(&mut self) -> fs_faults::Result<()> {
        let journal = std::mem::take(&mut self.journal);
        self.steps.extend(journal.finish(&mut self.mirror)?);
        self.mirror.verify()
    }
}

fn no_tracing(cause: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("{cause}; {WAY_OUT}")
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
