//! Runs the state machine against the clock and the disk: decide, store, apply, and only then answer.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use goal_autonomy::{Change, Code, HostRequest, Machine, Refusal, Request};
use serde_json::{Value, json};

use super::clock::Clock;
use super::database::Database;
use super::state_file::{Staged, StateFileStore};
use crate::terminal::warn;

/// The outer error is fatal: the request was committed but not completed, which the next start will do.
pub type Handled<T> = Result<Result<T, Refusal>>;

pub struct Host {
    pub machine: Machine,
    pub clock: Clock,
    database: Database,
    file: StateFileStore,
}

impl Host {
    pub fn open(path: &Path, dir: File, clock: Clock) -> Result<Self> {
        let database_path = path.join("autonomy.db");
        let unusable = || format!("cannot use {}", database_path.display());
        let database = Database::open(&database_path).with_context(unusable)?;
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
            clock,
            database,
            file,
        };
        host.commit(host.machine.recover(host.clock.now()))??;
        Ok(host)
    }

    pub fn would_wait(&mut self, request: &Request) -> bool {
        self.machine.would_wait(request, self.clock.now())
    }

    pub fn handle(&mut self, request: &Request) -> Handled<Value> {
        Ok(match request.for_host() {
            Some(HostRequest::SetClock(now)) => self.clock.set(now).map(|()| json!({"now": now})),
            Some(HostRequest::Events {
                conversation,
                after,
            }) => match self.database.events(conversation, after) {
                Ok(events) => Ok(Value::from_iter([("events", events)])),
                Err(error) => {
                    Err(Code::StorageFailed.because(format!("cannot read events: {error:#}")))
                }
            },
            None => match self.machine.decide(request, self.clock.now()) {
                Ok((result, change)) => self.commit(change)?.map(|()| result),
                Err(refusal) => Err(refusal),
            },
        })
    }

    pub fn abandon(&mut self, turn: &str) -> Handled<()> {
        self.commit(self.machine.abandon(turn, self.clock.now()))
    }

    fn commit(&mut self, change: Change) -> Handled<()> {
        if change.is_empty() {
            return Ok(Ok(()));
        }
        match self.store(&change) {
            Ok(Some(staged)) => self
                .file
                .publish(staged)
                .context("cannot put the new autonomy.json in place")?,
            Ok(None) => {}
            Err(error) => {
                self.file.discard_staged();
                return Ok(Err(
                    Code::StorageFailed.because(format!("nothing was changed: {error:#}"))
                ));
            }
        }
        self.machine.apply(change);
        Ok(Ok(()))
    }

    fn store(&mut self, change: &Change) -> Result<Option<Staged>> {
        let text = self.machine.state_file_after(change);
        let staged = text
            .map(|text| self.file.stage(&text))
            .transpose()
            .context("cannot write autonomy.json")?;
        let replacement = staged.as_ref().map(|staged| &staged.replacement);
        self.database
            .commit(change, replacement)
            .context("cannot write autonomy.db")?;
        Ok(staged)
    }
}
