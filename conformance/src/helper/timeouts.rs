//! Keeps a helper that hangs from costing the whole time limit in every case.
//!
//! Once hangs have failed the run, no further case can change the verdict. From then on calls get a short
//! limit, and a command that keeps overrunning it is no longer started. A short limit proves nothing, so a
//! case that meets it counts as not run.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

const HANGS_WAITED_OUT: u32 = 2;
const OVERRUNS_PER_COMMAND: u32 = 4;
const SHORTEST_LIMIT: Duration = Duration::from_millis(500);
/// The short limit, in trial calls.
const SLACK: u32 = 20;

pub(crate) const GAVE_UP: &str = "the helper hangs, so the runner stopped waiting for it; fix the hang, or select these cases with --only";

/// Shared by the cases of a run.
#[derive(Debug, Default)]
pub(crate) struct Timeouts {
    usual_call: OnceLock<Duration>,
    failed_hangs: AtomicU32,
    overruns: Mutex<BTreeMap<OsString, u32>>,
}

impl Timeouts {
    pub fn set_usual_call(&self, duration: Duration) {
        let _ = self.usual_call.set(duration);
    }

    /// A case in which the helper hung has failed the run.
    pub fn note_failed_hang(&self) {
        self.failed_hangs.fetch_add(1, Relaxed);
    }

    fn short_limit(&self) -> Option<Duration> {
        let usual = self
            .usual_call
            .get()
            .filter(|_| self.failed_hangs.load(Relaxed) >= HANGS_WAITED_OUT)?;
        Some(Duration::from_millis((*usual * SLACK).as_millis() as u64).max(SHORTEST_LIMIT))
    }

    fn add_overruns(&self, command: &OsString, more: u32) -> u32 {
        let mut overruns = self.overruns.lock().unwrap_or_else(PoisonError::into_inner);
        let count = overruns.entry(command.clone()).or_default();
        *count += more;
        *count
    }
}

/// What the calls of one case met.
#[derive(Debug, Default)]
pub(crate) struct Waits {
    timeouts: Arc<Timeouts>,
    hung: AtomicBool,
    cut_short: AtomicBool,
}

impl Waits {
    pub fn new(timeouts: &Arc<Timeouts>) -> Arc<Self> {
        Arc::new(Self {
            timeouts: Arc::clone(timeouts),
            ..Self::default()
        })
    }

    pub fn hung(&self) -> bool {
        self.hung.load(Relaxed)
    }

    pub fn cut_short(&self) -> bool {
        self.cut_short.load(Relaxed)
    }

    pub fn allow(self: &Arc<Self>, args: &[OsString], timeout: Duration) -> io::Result<TimeLimit> {
        let Some(short) = self.timeouts.short_limit() else {
            return Ok(TimeLimit {
                limit: timeout,
                shortened: None,
                waits: Arc::clone(self),
            });
        };
        let command = command_in(args);
        if self.timeouts.add_overruns(&command, 0) >= OVERRUNS_PER_COMMAND {
            self.cut_short.store(true, Relaxed);
            return Err(io::Error::other(GAVE_UP));
        }
        Ok(TimeLimit {
            limit: short.min(timeout),
            shortened: Some(command),
            waits: Arc::clone(self),
        })
    }
}

/// The time that one call may take.
#[derive(Debug)]
pub(crate) struct TimeLimit {
    limit: Duration,
    /// The command, if the limit is the short one.
    shortened: Option<OsString>,
    waits: Arc<Waits>,
}

impl TimeLimit {
    pub fn limit(&self) -> Duration {
        self.limit
    }

    pub fn note_timeout(&self) {
        match &self.shortened {
            Some(command) => {
                self.waits.timeouts.add_overruns(command, 1);
                self.waits.cut_short.store(true, Relaxed);
            }
            None => self.waits.hung.store(true, Relaxed),
        }
    }
}

/// The first word that is neither an option nor an option's value.
fn command_in(args: &[OsString]) -> OsString {
    let mut words = args.iter();
    while let Some(word) = words.next() {
        match word.as_encoded_bytes() {
            [b'-', option @ ..] if option.contains(&b'=') => {}
            [b'-', ..] => _ = words.next(),
            _ => return word.clone(),
        }
    }
    OsString::new()
}
