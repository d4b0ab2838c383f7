//! Where a conversation's agent works, and when it is stopped or replaced.

use std::path::Path;

use serde_json::{Value, json};

use super::draft::{Draft, present};
use super::event::{Cause, Happened};
use super::setbacks::Setbacks;
use crate::goal::{Goal, Status};
use crate::request::Whereabouts;
use crate::{Code, Refusal};

impl Draft<'_> {
    /// The project that the driver gives this conversation if it begins now.
    pub(super) fn drivers_project(&self) -> Option<&String> {
        let driver = self.machine.driver.as_ref()?;
        // An owner who starts a driver thereby begins its conversation, in that directory.
        (driver.named || driver.conversation == self.name).then_some(&driver.project)
    }

    /// Gives a new conversation its project, or moves it to the one that the owner names.
    pub(super) fn locate(&mut self, whereabouts: &Whereabouts) -> Result<(), Refusal> {
        let state = &self.state;
        let is_new = state.last_seq == 0 && state.goal.is_none() && state.wake.is_none();
        match &whereabouts.project {
            Some(project) => return self.set_project(project),
            None if is_new && state.project.is_none() => {
                let named = self
                    .machine
                    .driver
                    .as_ref()
                    .is_some_and(|driver| driver.named);
                let project = match (self.drivers_project(), &whereabouts.from) {
                    // The driver may have been started in a directory that holds many projects.
                    (Some(drivers), Some(from))
                        if !named && Path::new(from).starts_with(drivers) =>
                    {
                        Some(from)
                    }
                    (drivers, from) => drivers.or(from.as_ref()),
                };
                self.state.project = project.cloned();
            }
            None => {}
        }
        Ok(())
    }

    pub(super) fn set_project(&mut self, project: &str) -> Result<(), Refusal> {
        if self.state.project.as_deref() != Some(project) {
            if self.state.turn.is_some() {
                return Err(Code::TurnInFlight
                    .because("a turn is running in the old project; stop it first"));
            }
            self.state.project = Some(project.to_owned());
            self.emit(Happened::ProjectSet { project });
            // A session belongs to the directory in which it began.
            self.clear_session();
            self.state.goal_setbacks.retry_at = None;
            self.state.queue_setbacks = Setbacks::default();
        }
        self.state.project_settled = true;
        Ok(())
    }

    /// Fixes the project, as a driver takes a turn.
    pub(super) fn settle_project(&mut self) {
        let Some(driver) = &self.machine.driver else {
            return;
        };
        if self.state.project.is_none() || (driver.named && !self.state.project_settled) {
            self.state.project = Some(driver.project.clone());
        }
        self.state.project_settled = true;
    }

    /// Has the driver end the agent's process, and every command that it has started.
    pub(super) fn dismiss_agent(&mut self) {
        if self.state.last_turn > 0 {
            self.state.generation += 1;
        }
    }

    pub(super) fn clear_session(&mut self) {
        self.state.agent_failures = 0;
        if self.state.session.take().is_some() {
            self.replace_agent(true, Cause::Owner);
        }
    }

    /// One failure gets a new process. If that fails too, the session is to blame.
    pub(super) fn agent_failed(&mut self) {
        self.state.agent_failures += 1;
        let new_session = self.state.agent_failures >= 2;
        if new_session {
            (self.state.session, self.state.agent_failures) = (None, 0);
        }
        self.replace_agent(new_session, Cause::Failures);
    }

    fn replace_agent(&mut self, new_session: bool, cause: Cause) {
        self.dismiss_agent();
        self.emit(Happened::AgentReplaced { new_session, cause });
    }

    /// Ends the turn in flight, and holds whatever would start another without the owner.
    pub(super) fn stop(&mut self) -> Value {
        self.interrupt();
        if self.state.goal_is(Status::Active) {
            self.move_goal(Status::Paused, Cause::Stopped);
        }
        if self.state.wake.is_some() {
            self.state.wake_setbacks.held = Some(Cause::Stopped);
        }
        if self.state.queue_setbacks.retry_at.is_some() {
            self.state.queue_setbacks.held = Some(Cause::Stopped);
        }
        present(json!({"turn": self.state.turn.as_ref().map(|turn| turn.id)}))
    }

    /// The part of a stop that has no event and leaves the state file alone.
    pub(super) fn interrupt(&mut self) {
        self.dismiss_agent();
        if let Some(turn) = &mut self.state.turn {
            turn.stopped = true;
        }
    }

    /// Undoes a stop, and tries at once whatever awaits a retry or is held.
    pub(super) fn resume(&mut self) -> Result<(), Refusal> {
        let unfinished = |goal: &Goal| goal.status != Status::Complete && !goal.is_exhausted();
        if self.state.goal.as_ref().is_some_and(unfinished) {
            self.pause_or_resume(Status::Active)?;
        }
        self.state.wake_setbacks = Setbacks::default();
        self.state.queue_setbacks = Setbacks::default();
        Ok(())
    }
}
