//! Executes commands on one state directory: load, decide, then commit.

mod commit;
mod history;
mod load;

use std::path::{Path, PathBuf};

use crate::command::{Command, ExpectedRevision};
use crate::error::{Cause, Error};
use crate::host::{Disk, Environment};
use crate::json::{self, Decode, to_json};
use crate::limits;
use crate::record::{self, Archive, Goal, GoalId, Legacy, Memory, Reason, Time};
use crate::transition::{self, Birth};
use commit::Change;

pub(crate) const CURRENT: &str = "current.md";
pub(crate) const MEMORY: &str = "memory.md";
pub(crate) const HISTORY: &str = "history";

/// One state directory of one workspace.
#[derive(Debug)]
pub struct Store<D, E> {
    disk: D,
    environment: E,
    workspace: String,
    directory: PathBuf,
    history: PathBuf,
}

impl<D: Disk, E: Environment> Store<D, E> {
    /// `workspace` is a real, absolute path; `state_dir` is absolute or relative to it. Nothing is opened yet.
    pub fn new(disk: D, environment: E, workspace: &str, state_dir: &Path) -> Self {
        // Without a final `/` or `/.`, through which a symlink would pass for its target.
        let directory: PathBuf = Path::new(workspace).join(state_dir).components().collect();
        Self {
            disk,
            environment,
            workspace: workspace.to_owned(),
            history: directory.join(HISTORY),
            directory,
        }
    }

    /// Gives the command's answer as JSON on one line. A change is safe on disk by the time this returns.
    pub fn execute(&self, command: Command) -> Result<String, Error> {
        // Readers and writers alike go no further through a symlink.
        self.has_directory(&self.directory)?;
        Ok(match command {
            Command::Read => to_json(&self.current()?),
            Command::Memory => to_json(&self.load::<Memory>(&self.directory.join(MEMORY))?),
            Command::History => self.history_json()?,
            Command::Previous => to_json(&self.previous()?),
            Command::Start { input } => self.start(input)?,
            Command::New {
                input,
                goal_id,
                revision,
            } => self.replace(input, goal_id, revision)?,
            Command::Checkpoint {
                input,
                goal_id,
                revision,
            } => self.checkpoint(input, goal_id, revision)?,
            Command::Clear { goal_id, revision } => self.clear(goal_id, revision)?,
            Command::Remember {
                input,
                goal_id,
                revision,
            } => self.remember(input, goal_id, revision)?,
            Command::Migrate { input, sha256 } => self.migrate(input, sha256)?,
        })
    }

    fn start(&self, input: &[u8]) -> Result<String, Cause> {
        let edits = parse(input)?;
        let lock = self.lock()?;
        if let Some(goal) = self.current()? {
            return Err(Cause::goal_exists(&goal));
        }
        let previous = self.previous()?.map(|archive| archive.goal.id);
        let goal = transition::start(edits, previous, self.birth()?)?;
        self.commit(&lock, None, Change::goal(&goal)?)?;
        Ok(to_json(&goal))
    }

    fn replace(
        &self,
        input: &[u8],
        goal_id: Option<&str>,
        revision: Option<&ExpectedRevision>,
    ) -> Result<String, Cause> {
        if goal_id.is_none() && revision.is_none() {
            return self.start(input);
        }
        let edits = parse(input)?;
        let lock = self.lock()?;
        let old = self.current()?.ok_or(Cause::NoGoal)?;
        let (goal_id, revision) = goal_id
            .zip(revision)
            .ok_or_else(|| Cause::goal_exists(&old))?;
        transition::check_seen(&old, goal_id, revision)?;
        let birth = self.birth()?;
        let archive = Archive {
            goal: old,
            archived: birth.now.clone(),
            reason: Reason::Replaced,
        };
        let goal = transition::start(edits, Some(archive.goal.id.clone()), birth)?;
        self.commit(
            &lock,
            Some(self.plan_archive(&archive)?),
            Change::goal(&goal)?,
        )?;
        Ok(to_json(&goal))
    }

    fn checkpoint(
        &self,
        input: &[u8],
        goal_id: &str,
        revision: &ExpectedRevision,
    ) -> Result<String, Cause> {
        let edits = parse(input)?;
        let lock = self.lock()?;
        let goal = self.current()?.ok_or(Cause::NoGoal)?;
        transition::check_seen(&goal, goal_id, revision)?;
        self.check_no_archive_ahead(&goal)?;
        let goal = transition::checkpoint(goal, edits, self.now()?)?;
        self.commit(&lock, None, Change::goal(&goal)?)?;
        Ok(to_json(&goal))
    }

    fn clear(&self, goal_id: &str, revision: &ExpectedRevision) -> Result<String, Cause> {
        let lock = self.lock()?;
        let Some(goal) = self.current()? else {
            // This may be the retry of a `clear` that was killed before its last flush.
            self.settle()?;
            return Ok(to_json(&None::<Goal>));
        };
        transition::check_seen(&goal, goal_id, revision)?;
        let archive = Archive {
            goal,
            archived: self.now()?,
            reason: Reason::Cleared,
        };
        self.commit(
            &lock,
            Some(self.plan_archive(&archive)?),
            Change::RemoveGoal,
        )?;
        Ok(to_json(&archive.goal))
    }

    fn remember(
        &self,
        input: &[u8],
        goal_id: &str,
        revision: &ExpectedRevision,
    ) -> Result<String, Cause> {
        let notes = parse(input)?;
        let lock = self.lock()?;
        let goal = self.current()?.ok_or(Cause::NoGoal)?;
        transition::check_id(&goal, goal_id)?;
        let memory = self.load(&self.directory.join(MEMORY))?;
        let memory = transition::remember(memory, revision, notes, goal, self.now()?)?;
        self.commit(&lock, None, Change::memory(&memory)?)?;
        Ok(to_json(&memory))
    }

    fn migrate(&self, input: &[u8], expected: &str) -> Result<String, Cause> {
        let edits = parse(input)?;
        let lock = self.lock()?;
        let path = self.directory.join(CURRENT);
        let bytes = self.read(&path)?.ok_or(Cause::NothingToMigrate)?;
        let legacy = Legacy::parse(&bytes).map_err(|flaw| Cause::NotLegacy { path, flaw })?;
        let sha256 = record::sha256(&bytes);
        if !sha256.eq_ignore_ascii_case(expected) {
            return Err(Cause::OtherSha256 {
                given: expected.into(),
                actual: sha256,
            });
        }
        let goal = transition::migrate(&legacy, &sha256, edits, self.birth()?)?;
        self.commit(
            &lock,
            Some(self.plan_backup(&sha256, bytes)?),
            Change::goal(&goal)?,
        )?;
        Ok(to_json(&goal))
    }

    fn now(&self) -> Result<Time, Cause> {
        Time::from_clock(self.environment.now()).ok_or(Cause::Clock)
    }

    fn birth(&self) -> Result<Birth, Cause> {
        let id = GoalId::from_random(self.environment.random().map_err(Cause::Random)?);
        // A goal whose archive could not be named could never be retired.
        let archive = self.history.join(history::archive_name(&id));
        if archive.as_os_str().len() >= limits::PATH_BYTES {
            return Err(Cause::PathTooLong(self.directory.clone()));
        }
        Ok(Birth {
            id,
            now: self.now()?,
            workspace: self.workspace.clone(),
        })
    }
}

fn parse<T: Decode>(input: &[u8]) -> Result<T, Cause> {
    json::parse_input(input)
        .and_then(|document| T::decode(document.root()))
        .map_err(Cause::Input)
}
