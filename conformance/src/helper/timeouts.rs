//! Keeps account of hangs, so that a helper that hangs does not cost the whole time limit in every case.
//!
//! No call ever gets less than `--timeout`. Once a hang has failed the run, calls like it are no longer
//! started, and their cases count as not run.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

/// A command that hangs in cases on this many rules is taken to hang in all.
const RULES_PER_COMMAND: usize = 3;

pub(crate) const GAVE_UP: &str = "the helper hangs, so the runner stopped waiting for it; fix the hang, or select these cases with --only";

/// For each command, the rules that were aimed at by the cases in which it hung.
type Hangs = BTreeMap<OsString, BTreeSet<String>>;

/// Shared by the cases of a run.
#[derive(Debug, Default)]
pub(crate) struct Timeouts {
    /// Seen with nothing else running.
    confirmed: Mutex<Hangs>,
    given_up: Mutex<Hangs>,
}

/// What the calls of one case met.
#[derive(Debug, Default)]
pub(crate) struct Waits {
    timeouts: Arc<Timeouts>,
    /// The rule that the case is aimed at.
    aim: String,
    /// The first command that hung, and when that was seen.
    hung: OnceLock<(OsString, Instant)>,
    cut_short: AtomicBool,
}

impl Waits {
    /// A fresh account in the same run.
    pub fn for_case(&self, aim: &str) -> Arc<Self> {
        Arc::new(Self {
            timeouts: Arc::clone(&self.timeouts),
            aim: aim.to_owned(),
            ..Self::default()
        })
    }

    pub fn hung(&self) -> bool {
        self.hung.get().is_some()
    }

    pub fn hung_at(&self) -> Option<Instant> {
        self.hung.get().map(|(_, time)| *time)
    }

    pub fn cut_short(&self) -> bool {
        self.cut_short.load(Relaxed)
    }

    pub fn allow(self: &Arc<Self>, args: &[OsString], timeout: Duration) -> io::Result<TimeLimit> {
        let command = command_in(args);
        if let Some(aims) = lock(&self.timeouts.given_up).get(&command)
            && (aims.contains(&self.aim) || aims.len() >= RULES_PER_COMMAND)
        {
            self.cut_short.store(true, Relaxed);
            return Err(io::Error::other(GAVE_UP));
        }
        Ok(TimeLimit {
            limit: timeout,
            command,
            waits: Arc::clone(self),
        })
    }

    /// Whether the same command has hung before, alone, in a case on the same rule.
    pub fn hang_is_confirmed(&self) -> bool {
        let confirmed = lock(&self.timeouts.confirmed);
        let aims = self
            .hung
            .get()
            .and_then(|(command, _)| confirmed.get(command));
        aims.is_some_and(|aims| aims.contains(&self.aim))
    }

    /// The case ran with nothing beside it, so any hang in it is the helper's own.
    pub fn confirm_hang(&self) {
        self.add_hang_to(&self.timeouts.confirmed);
    }

    /// The case has failed the run, so more hangs like its own could not change the verdict.
    pub fn give_up_on_hang(&self) {
        self.add_hang_to(&self.timeouts.given_up);
    }

    fn add_hang_to(&self, hangs: &Mutex<Hangs>) {
        if let Some((command, _)) = self.hung.get() {
            lock(hangs)
                .entry(command.clone())
                .or_default()
                .insert(self.aim.clone());
        }
    }
}

/// The time that one call may take.
#[derive(Debug)]
pub(crate) struct TimeLimit {
    limit: Duration,
    command: OsString,
    waits: Arc<Waits>,
}

impl TimeLimit {
    pub fn limit(&self) -> Duration {
        self.limit
    }

    pub fn note_timeout(&self) {
        self.waits
            .hung
            .get_or_init(|| (self.command.clone(), Instant::now()));
    }
}

fn lock(hangs: &Mutex<Hangs>) -> MutexGuard<'_, Hangs> {
    hangs.lock().unwrap_or_else(PoisonError::into_inner)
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
