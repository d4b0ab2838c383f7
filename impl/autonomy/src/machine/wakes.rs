//! The life of a wake.

use super::conversation::Origin;
use super::draft::Draft;
use super::event::Happened;
use crate::goal::{Status, Wake};
use crate::request::Outcome;
use crate::{Code, Refusal, Time};

impl Draft<'_> {
    pub(super) fn schedule_wake(&mut self, at: Time, reason: &str) -> Result<(), Refusal> {
        self.require_readable()?;
        if at <= self.now {
            return Err(Code::WakeNotFuture
                .because(format!("{at} is not in the future; it is now {}", self.now)));
        }
        // Otherwise a chain of wakes could carry on the work for free.
        if self.turn()?.origin != Origin::Human && self.state.goal_is(Status::BudgetLimited) {
            return Err(Code::BudgetExhausted
                .because("the goal's budget is spent, so this turn may not schedule a wake"));
        }
        self.state.replace_wake(Some(Wake {
            at,
            reason: reason.to_owned(),
            created_at: self.now,
        }));
        self.emit(Happened::WakeScheduled {
            wake_at: at,
            reason,
        });
        Ok(())
    }

    pub(super) fn clear_wake(&mut self) -> Result<(), Refusal> {
        self.require_readable()?;
        if self.state.wake.is_some() {
            self.state.replace_wake(None);
            self.emit(Happened::WakeCleared);
        }
        Ok(())
    }

    pub(super) fn wake_turn_ended(&mut self, outcome: Outcome) {
        if outcome != Outcome::Failed {
            return self.state.replace_wake(None);
        }
        self.state.wake_setbacks.record(true, self.now);
        if let Some(wake) = self
            .state
            .wake
            .clone()
            .filter(|_| self.state.wake_setbacks.are_too_many())
        {
            self.emit(Happened::WakeHeld {
                reason: &wake.reason,
                attempts: self.state.wake_setbacks.count,
            });
        }
    }
}
