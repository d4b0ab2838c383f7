//! The life of a wake.

use super::conversation::Origin;
use super::draft::Draft;
use super::event::Happened;
use crate::goal::{Goal, Status, Wake};
use crate::{Code, Refusal, Time};

impl Draft<'_> {
    pub(super) fn schedule_wake(&mut self, at: Time, reason: &str) -> Result<(), Refusal> {
        self.require_readable()?;
        if at <= self.now {
            return Err(Code::WakeNotFuture
                .because(format!("{at} is not in the future; it is now {}", self.now)));
        }
        // Otherwise a chain of wakes could carry on the work for free.
        let exhausted = self.state.goal.as_ref().is_some_and(Goal::is_exhausted);
        let spent =
            self.state.goal_is(Status::BudgetLimited) || (exhausted && self.turn()?.serves_goal);
        if spent && self.turn()?.origin != Origin::Human {
            return Err(Code::BudgetExhausted
                .because("the goal's budget is spent, so this turn may not schedule a wake"));
        }
        self.state.replace_wake(Some(Wake {
            at,
            reason: reason.to_owned(),
            created_at: self.now,
        }));
        self.turn()?.scheduled_wake = true;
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
}
