//! Runs a service under the tracer, and keeps what a kill at each of its file calls would leave.
//!
//! A kill loses nothing that has reached the kernel, so the directory as it stands while the service is stopped
//! before a call is what a kill there leaves. Reading the files also sees stores through `mmap`.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, mpsc};
use std::thread::{self, JoinHandle};

use anyhow::anyhow;
use fs_faults::{Event, Killer, Trace};
use goal_spec::autonomy::Action;

use super::memory::Memory;
use super::service::StateDir;
use super::stop::Stop;
use crate::helper::context::Context;
use crate::helper::process::Call;
use crate::helper::sandbox::{self, Tree};

/// The most bytes of directory copies to hold for one story.
const MEMORY_LIMIT: usize = 256 << 20;

/// What the runner knew when the service was in some state. After a reply it is filled in once that is judged.
#[derive(Clone, Default)]
pub(super) struct Moment(Arc<OnceLock<(Memory, Option<Action>)>>);

impl Moment {
    pub fn knowing(&self, memory: &Memory) {
        let _ = self.0.set((memory.clone(), None));
    }

    /// The memory, and the action that was under way.
    pub fn knowledge(&self) -> Option<&(Memory, Option<Action>)> {
        self.0.get()
    }
}

pub(super) struct CrashState {
    pub files: Tree,
    pub moment: Moment,
    /// Such as "before rename autonomy.json".
    pub place: String,
}

#[derive(Default)]
pub(super) struct Recording {
    /// Each differs from the one before.
    pub states: Vec<CrashState>,
    pub calls: u64,
    pub overflowed: bool,
    bytes: usize,
    moment: Moment,
}

type Traced = (Killer, JoinHandle<fs_faults::Result<()>>);

pub(super) struct Recorder {
    root: std::path::PathBuf,
    recording: Arc<Mutex<Recording>>,
    traced: Mutex<Option<Traced>>,
}

impl Recorder {
    pub fn new(dir: &StateDir) -> Recorder {
        Recorder {
            root: dir.path().to_owned(),
            recording: Arc::default(),
            traced: Mutex::default(),
        }
    }

    /// Starts the service and waits for its line.
    pub fn serve(&self, context: &Context, dir: &StateDir, clock: &str) -> Result<(), Stop> {
        let call = Call {
            trace: Some(Trace::everything(&self.root)),
            ..dir.call(Some(clock))
        };
        let mut running = context.spawn(&call).map_err(no_tracing)?;
        let killer = running.killer().unwrap_or_default();
        let (root, recording) = (self.root.clone(), Arc::clone(&self.recording));
        let (announce, announced) = mpsc::channel();
        let follow = move || {
            loop {
                match running.next_event()? {
                    Event::Call(call) => {
                        // Held through the call, so that the player too copies the directory only between calls.
                        let mut recording = lock(&recording);
                        recording.calls += 1;
                        recording.copy(
                            &root,
                            format!("before {} {}", call.op, call.path.display()),
                            false,
                        );
                        running.perform(None)?;
                    }
                    Event::Announced => _ = announce.send(()),
                    Event::Outlived => {}
                    Event::Ended => return running.kill().map(drop),
                }
            }
        };
        *lock(&self.traced) = Some((killer, thread::Builder::new().spawn(follow)?));
        if announced.recv().is_ok() {
            return Ok(());
        }
        self.kill()?;
        Err(anyhow!(
            "the service does not start under the tracer; raise --timeout, or --skip crash"
        )
        .into())
    }

    /// From here on, a kill may leave the state before or after `action`.
    pub fn begin(&self, memory: &Memory, action: &Action) {
        lock(&self.recording).moment =
            Moment(Arc::new((memory.clone(), Some(action.clone())).into()));
    }

    /// From here on, a kill must leave the state after it.
    pub fn acknowledge(&self) -> Moment {
        let mut recording = lock(&self.recording);
        recording.moment = Moment::default();
        recording.copy(&self.root, "just after the reply".into(), true);
        recording.moment.clone()
    }

    pub fn kill(&self) -> anyhow::Result<()> {
        let Some((killer, follower)) = lock(&self.traced).take() else {
            return Ok(());
        };
        killer.kill();
        follower
            .join()
            .map_err(|_| anyhow!("the tracer failed"))?
            .map_err(no_tracing)
    }

    pub fn finish(self) -> anyhow::Result<Recording> {
        self.kill()?;
        Ok(std::mem::take(&mut lock(&self.recording)))
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        let _ = self.kill();
    }
}

impl Recording {
    /// With `stricter`, a state that is already known is kept for this moment in place of the earlier one.
    fn copy(&mut self, root: &std::path::Path, place: String, stricter: bool) {
        // It fails only if a name vanishes meanwhile, by a call that the tracer does not stop.
        let Ok(files) = sandbox::snapshot(root) else {
            return;
        };
        let contents =
            |tree: &'_ Tree| Vec::from_iter(tree.iter().map(|(path, it)| (path.clone(), it.mode)));
        let same = |last: &&mut CrashState| {
            contents(&last.files) == contents(&files)
                && last
                    .files
                    .values()
                    .zip(files.values())
                    .all(|(old, new)| old.content == new.content)
        };
        match self.states.last_mut().filter(same) {
            Some(last) if stricter => (last.moment, last.place) = (self.moment.clone(), place),
            Some(_) => {}
            None if self.bytes > MEMORY_LIMIT => self.overflowed = true,
            None => {
                let size = |entry: &sandbox::Entry| match &entry.content {
                    sandbox::Content::File(bytes) => bytes.len(),
                    _ => 0,
                };
                self.bytes += files.values().map(size).sum::<usize>();
                self.states.push(CrashState {
                    files,
                    moment: self.moment.clone(),
                    place,
                });
            }
        }
    }
}

fn no_tracing(cause: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("{cause}; run it where tracing works, or leave it out with --skip crash")
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
