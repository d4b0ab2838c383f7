//! The end of a turn, and what follows from it for the queue, the goal and the wake.

use super::conversation::{Origin, Turn};
use super::draft::{Draft, not_in_flight};
use super::event::{Cause, Happened};
use super::setbacks::Setbacks;
use super::summary::{LastTurn, excerpt};
use crate::Refusal;
use crate::goal::Status;
use crate::request::{Failure, Outcome, Report};

impl Draft<'_> {
    /// Fails the turn of an agent that will not end it, if one is in flight.
    pub(super) fn abandon_turn(&mut self, cause: Cause) {
        let Some(turn) = &self.state.turn else {
            return;
        };
        let report = Report {
            outcome: Outcome::Failed,
            tokens: turn.known_tokens.saturating_sub(turn.tokens),
            reply: None,
            error: None,
            failure: None,
            keep_message: turn.unconfirmed,
            unmetered: false,
            bypassed: None,
        };
        // The only refusal says that no turn is in flight.
        let _ = self.end_turn(&report, Some(cause));
    }

    pub(super) fn end_turn(
        &mut self,
        report: &Report,
        cause: Option<Cause>,
    ) -> Result<(), Refusal> {
        self.charge(report.tokens)?;
        let mut turn = self.state.turn.take().ok_or_else(not_in_flight)?;
        for permission in &turn.permissions {
            if permission.allowed.is_none() {
                self.emit(Happened::PermissionAnswered {
                    permission: permission.id,
                    allowed: false,
                    cause: Cause::TurnEnded,
                });
            }
        }
        // A message that its owner stopped must not start again by itself.
        if report.keep_message && !turn.stopped {
            turn.messages.retain(|id| Some(*id) != turn.lent);
            turn.steered.splice(..0, turn.lent);
        } else {
            self.handed_over.extend(turn.lent);
        }
        self.announce_end(
            &turn,
            report,
            turn.stopped.then_some(Cause::Stopped).or(cause),
        );
        self.note_metering(&turn, report);
        // A turn that its driver left before the agent had it says nothing of what it was for.
        let never_began = cause.is_some() && turn.unconfirmed;
        if !turn.stopped && !never_began {
            self.draw_conclusions(&turn, report);
        }
        Ok(())
    }

    fn announce_end(&mut self, turn: &Turn, report: &Report, cause: Option<Cause>) {
        self.emit(Happened::TurnEnded {
            turn: turn.id,
            outcome: report.outcome,
            messages: &turn.messages,
            reply: report.reply.as_deref(),
            error: report.error.as_deref(),
            failure: report.failure,
            cause,
        });
        for &message in &turn.steered {
            self.emit(Happened::MessageRequeued { message });
        }
        self.state.tally.count(report.outcome);
        self.state.ended = Some(LastTurn {
            turn: turn.id,
            origin: turn.origin,
            at: self.now,
            outcome: report.outcome,
            failure: report.failure,
            cause,
            error: report.error.as_deref().map(excerpt),
            reply: report.reply.as_deref().map(excerpt),
            served_goal: turn.serves_goal,
            tokens: turn.tokens,
        });
    }

    fn note_metering(&mut self, turn: &Turn, report: &Report) {
        self.state.bypassed = report.bypassed.unwrap_or(self.state.bypassed);
        if !turn.serves_goal || !self.state.has_budget() {
            return;
        }
        if report.unmetered {
            // A budget cannot be kept without a count.
            self.halt_goal(Cause::Unmetered);
        } else if report.bypassed == Some(true) && !self.state.bypass_told {
            self.state.bypass_told = true;
            self.emit(Happened::MeterBypassed);
        }
    }

    /// Blocks an active goal, and holds the wake that would carry on its work.
    fn halt_goal(&mut self, cause: Cause) {
        if self.state.goal_is(Status::Active) {
            self.move_goal(Status::Blocked, cause);
        }
        if self.state.wake_descends {
            self.state.wake_setbacks.held = Some(cause);
        }
    }

    fn draw_conclusions(&mut self, turn: &Turn, report: &Report) {
        match report.failure {
            Some(Failure::Agent) => self.agent_failed(),
            Some(Failure::SignIn) if turn.serves_goal => self.halt_goal(Cause::SignIn),
            None if report.outcome != Outcome::Failed => self.state.agent_failures = 0,
            _ => {}
        }
        match turn.origin {
            Origin::Human if turn.lent.is_some() => self.message_turn_ended(report),
            Origin::Goal if turn.serves_goal => self.continuation_ended(report),
            Origin::Wake if turn.serves_wake => self.wake_turn_ended(report),
            Origin::Wake if turn.serves_goal => self.state.goal_rests = self.waits_for_wake(report),
            _ => {}
        }
    }

    /// Whether the turn did nothing, and leaves a wake that the goal's own turns scheduled.
    fn waits_for_wake(&self, report: &Report) -> bool {
        report.outcome == Outcome::Idle
            && self.state.goal_is(Status::Active)
            && self.state.wake_descends
            && self.state.wake_due().is_some()
    }

    /// An agent that fails every turn would use up the queue in moments, so the queue slows down.
    fn message_turn_ended(&mut self, report: &Report) {
        let setbacks = &mut self.state.queue_setbacks;
        match report.failure {
            None => *setbacks = Setbacks::default(),
            Some(Failure::SignIn) => setbacks.held = Some(Cause::SignIn),
            Some(Failure::Outage) => setbacks.wait(self.now),
            Some(Failure::Start | Failure::Agent) => {
                setbacks.count = setbacks.count.saturating_add(1);
                if setbacks.are_too_many() {
                    setbacks.wait(self.now);
                }
            }
        }
    }

    fn continuation_ended(&mut self, report: &Report) {
        self.state.goal_rests = self.waits_for_wake(report);
        let active = self.state.goal_is(Status::Active);
        let setbacks = &mut self.state.goal_setbacks;
        if report.outcome == Outcome::Ok || self.state.goal_rests || !active {
            *setbacks = Setbacks::default();
        } else if report.failure.is_some_and(Failure::passes) {
            setbacks.wait(self.now);
        } else {
            setbacks.record(report.outcome == Outcome::Failed, self.now);
            if setbacks.are_too_many() {
                self.move_goal(Status::Blocked, Cause::Stalled);
            }
        }
    }

    fn wake_turn_ended(&mut self, report: &Report) {
        if report.outcome != Outcome::Failed {
            return self.state.replace_wake(None);
        }
        let setbacks = &mut self.state.wake_setbacks;
        match report.failure {
            Some(Failure::SignIn) => setbacks.held = Some(Cause::SignIn),
            Some(failure) if failure.passes() => setbacks.wait(self.now),
            _ => setbacks.record(true, self.now),
        }
        if self.state.wake_setbacks.are_too_many()
            && let Some(wake) = self.state.wake.clone()
        {
            self.emit(Happened::WakeHeld {
                reason: &wake.reason,
                attempts: self.state.wake_setbacks.count,
            });
        }
    }
}
