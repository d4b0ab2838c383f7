//! Runs the state machine against the clock and the disk: decide, store, apply, and only then answer.

use std::collections::VecDeque;
use std::fs::File;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use goal_autonomy::{Change, Code, HostRequest, Machine, Refusal, Request, Time};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::clock::Clock;
use super::database::{Database, Failed};
use super::state_file::StateFileStore;
use crate::terminal::warn;

/// A timer misses a machine's sleep and a clock that is set, and nothing tells when a disk has room again.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// The outer error is fatal: only the next start can tell, or finish, what became of the request.
pub type Handled<T> = Result<Result<T, Refusal>>;

/// A change that cannot be refused, and so waits until it can be stored.
enum Owed {
    Abandon(String),
    Stop(Request),
    CorrectClock,
}

pub struct Host {
    pub machine: Machine,
    /// Tells those who wait to look again.
    pub changed: watch::Sender<()>,
    clock: Clock,
    last_reading: Time,
    owed: VecDeque<Owed>,
    database: Database,
    file: StateFileStore,
}

impl Host {
    pub fn open(path: &Path, dir: File, clock: Clock) -> Result<Self> {
        let database_path = path.join("autonomy.db");
        let unusable = || format!("cannot use {}", database_path.display());
        let mut database = Database::open(&database_path).with_context(unusable)?;
        // A kill may have left a commit unflushed, which clients are about to see. A full disk can still be read.
        let _ = database.commit_nothing();
        let (file, state) =
            StateFileStore::open(path, dir, database.replacement().with_context(unusable)?)
                .context("cannot finish the last write of autonomy.json")?;
        if let Err(damage) = &state {
            warn(format_args!(
                "autonomy is off, because autonomy.json is unreadable: {damage}"
            ));
        }
        let machine = Machine::restore(state, database.records().with_context(unusable)?)
            .with_context(unusable)?;
        let mut host = Self {
            machine,
            changed: watch::Sender::new(()),
            last_reading: clock.now(),
            clock,
            owed: VecDeque::new(),
            database,
            file,
        };
        host.commit(host.machine.recover(host.clock.now()))??;
        Ok(host)
    }

    /// Ends the turns in flight, and leaves the database as one file. The next start does whatever fails here.
    pub fn close(&mut self) -> Result<()> {
        self.catch_up()?;
        let _ = self.commit(self.machine.recover(self.clock.now()))?;
        self.database
            .checkpoint()
            .context("autonomy.db-wal still holds data, so keep it with autonomy.db")
    }

    pub fn would_wait(&mut self, request: &Request) -> bool {
        self.machine.would_wait(request, self.clock.now())
    }

    /// How long nothing can happen unless a client acts.
    pub fn idle_time(&self) -> Option<Duration> {
        let until_due = (self.machine.next_due()).and_then(|due| self.clock.until(due));
        match until_due {
            // A turn is due, and nobody waits for one.
            Some(Duration::ZERO) => Some(LOOK_EVERY),
            Some(time) => Some(time.min(LOOK_EVERY)),
            None if self.owed.is_empty() => None,
            None => Some(LOOK_EVERY),
        }
    }

    pub fn handle(&mut self, request: &Request) -> Handled<Value> {
        self.catch_up()?;
        Ok(match request.for_host() {
            Some(HostRequest::SetClock(now)) => {
                let set = self.clock.set(now);
                self.catch_up()?;
                self.changed.send_replace(());
                set.map(|()| json!({"now": now}))
            }
            Some(HostRequest::Events {
                conversation,
                after,
            }) => match self.database.events(conversation, after) {
                Ok(events) => Ok(Value::from_iter([("events", events)])),
                Err(error) => {
                    Err(Code::StorageFailed.because(format!("cannot read events: {error:#}")))
                }
            },
            None if request.takes_turn() && !self.owed.is_empty() => {
                Err(Code::StorageFailed.because("an earlier change is not yet stored"))
            }
            None => match self.machine.decide(request, self.clock.now()) {
                Ok((result, change)) => self.carry_out(request, result, change)?,
                Err(refusal) => Err(refusal),
            },
        })
    }

    fn carry_out(
        &mut self,
        request: &Request,
        mut result: Value,
        change: Change,
    ) -> Handled<Value> {
        let stored = self.commit(change)?;
        // The owner can stop an agent that has filled the disk.
        if let (Err(_), Some(conversation)) = (&stored, request.stops()) {
            self.machine.interrupt(conversation, self.clock.now());
            self.owed.push_back(Owed::Stop(request.clone()));
            self.changed.send_replace(());
            result["stored"] = false.into();
            return Ok(Ok(result));
        }
        Ok(stored.map(|()| result))
    }

    pub fn abandon(&mut self, turn: String) -> Result<()> {
        if self.machine.is_in_flight(&turn) {
            self.owed.push_back(Owed::Abandon(turn));
            self.changed.send_replace(());
        }
        self.catch_up()
    }

    /// Notices a clock that has gone back, and stores what is owed, as far as the disk allows.
    pub fn catch_up(&mut self) -> Result<()> {
        let now = self.clock.now();
        if now < std::mem::replace(&mut self.last_reading, now) {
            self.owed.push_back(Owed::CorrectClock);
        }
        while let Some(owed) = self.owed.front() {
            let change = match owed {
                Owed::Abandon(turn) => self.machine.abandon(turn, now),
                Owed::Stop(request) => self.machine.decide(request, now)?.1,
                Owed::CorrectClock => self.machine.correct_clock(now),
            };
            if self.commit(change)?.is_err() {
                break;
            }
            self.owed.pop_front();
        }
        Ok(())
    }

    fn commit(&mut self, change: Change) -> Handled<()> {
        if !change.is_empty() {
            if let Err(refusal) = self.store(&change)? {
                return Ok(Err(refusal));
            }
            self.changed.send_replace(());
        }
        self.machine.apply(change);
        Ok(Ok(()))
    }

    fn store(&mut self, change: &Change) -> Handled<()> {
        let refuse = |file: &StateFileStore, why: String| {
            file.discard_staged();
            Ok(Err(
                Code::StorageFailed.because(format!("nothing was changed: {why}"))
            ))
        };
        let text = self.machine.state_file_after(change);
        let staged = match text.map(|text| self.file.stage(&text)).transpose() {
            Ok(staged) => staged,
            Err(error) => {
                return refuse(&self.file, format!("cannot write autonomy.json: {error}"));
            }
        };
        let replacement = staged.as_ref().map(|staged| &staged.replacement);
        match self.database.commit(change, replacement) {
            Ok(()) => {}
            Err(Failed::Undone(error)) => {
                return refuse(&self.file, format!("cannot write autonomy.db: {error}"));
            }
            Err(Failed::NotFlushed(error)) => {
                return Ok(Err(Code::StorageUncertain.because(format!(
                    "cannot flush autonomy.db: {error}. Nothing was changed, but a power cut before the next \
                     change could make this request take effect"
                ))));
            }
            Err(Failed::InDoubt(error)) => {
                return Err(error).context("cannot write autonomy.db, nor take the change back");
            }
        }
        if let Some(staged) = staged {
            self.file
                .publish(staged)
                .context("cannot put the new autonomy.json in place")?;
        }
        Ok(Ok(()))
    }
}
