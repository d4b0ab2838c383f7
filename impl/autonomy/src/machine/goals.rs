//! The life of a goal, and its budget.

use super::conversation::{Origin, Setbacks};
use super::draft::Draft;
use super::event::{Cause, Happened};
use crate::fields::MAX_COUNT;
use crate::goal::{Goal, Status};
use crate::request::{NewGoal, Outcome};
use crate::{Code, Refusal};

impl Draft<'_> {
    fn goal(&mut self) -> Result<&mut Goal, Refusal> {
        self.require_readable()?;
        self.state
            .goal
            .as_mut()
            .ok_or_else(|| Code::NoGoal.because("this conversation has no goal"))
    }

    fn unfinished_goal(&mut self) -> Result<&mut Goal, Refusal> {
        Some(self.goal()?)
            .filter(|goal| goal.status != Status::Complete)
            .ok_or_else(|| Code::GoalComplete.because("the goal is complete; set a new one"))
    }

    fn move_goal(&mut self, status: Status, cause: Cause) {
        let Some(goal) = self
            .state
            .goal
            .as_mut()
            .filter(|goal| goal.status != status)
        else {
            return;
        };
        goal.status = status;
        goal.updated_at = self.now;
        self.state.goal_setbacks = Setbacks::default();
        self.emit(Happened::GoalStatus { status, cause });
    }

    pub(super) fn create_goal(
        &mut self,
        NewGoal {
            objective,
            token_budget,
        }: &NewGoal,
    ) -> Result<(), Refusal> {
        self.require_readable()?;
        if self.state.goal.is_some() && !self.state.goal_is(Status::Complete) {
            return Err(Code::GoalExists
                .because("an unfinished goal is in the way; the owner can clear it"));
        }
        self.state.replace_goal(Some(Goal {
            objective: objective.clone(),
            status: Status::Active,
            token_budget: *token_budget,
            tokens_used: 0,
            time_used_seconds: None,
            created_at: self.now,
            updated_at: self.now,
        }));
        self.emit(Happened::GoalSet {
            objective,
            token_budget: *token_budget,
        });
        Ok(())
    }

    pub(super) fn clear_goal(&mut self) -> Result<(), Refusal> {
        self.require_readable()?;
        if self.state.goal.is_some() {
            self.state.replace_goal(None);
            self.emit(Happened::GoalCleared);
        }
        Ok(())
    }

    pub(super) fn pause_or_resume(&mut self, status: Status) -> Result<(), Refusal> {
        let goal = self.unfinished_goal()?;
        if goal.status == Status::BudgetLimited || (status == Status::Active && goal.is_exhausted())
        {
            return Err(Code::BudgetExhausted.because("the goal's budget is spent; raise it first"));
        }
        self.move_goal(status, Cause::Owner);
        Ok(())
    }

    pub(super) fn set_budget(&mut self, token_budget: u64) -> Result<(), Refusal> {
        let now = self.now;
        let goal = self.unfinished_goal()?;
        goal.token_budget = Some(token_budget);
        goal.updated_at = now;
        let lifted = goal.status == Status::BudgetLimited && !goal.is_exhausted();
        self.emit(Happened::GoalBudget { token_budget });
        if lifted {
            self.move_goal(Status::Paused, Cause::Owner);
        }
        self.enforce_budget();
        Ok(())
    }

    /// The model calls the goal complete or blocked.
    pub(super) fn conclude_goal(&mut self, status: Status) -> Result<(), Refusal> {
        if self.goal()?.status != Status::Active {
            return Err(Code::GoalNotActive.because("the goal is not active"));
        }
        let turn = self.turn()?;
        if turn.origin == Origin::Goal && !turn.serves_goal {
            return Err(Code::GoalNotActive.because("the goal of this turn has been replaced"));
        }
        self.move_goal(status, Cause::Agent);
        Ok(())
    }

    fn served_goal(&mut self) -> Option<&mut Goal> {
        self.state
            .turn
            .as_ref()
            .filter(|turn| turn.serves_goal)
            .and(self.state.goal.as_mut())
    }

    pub(super) fn charge(&mut self, tokens: u64) {
        let now = self.now;
        if let Some(goal) = self.served_goal().filter(|_| tokens > 0) {
            goal.tokens_used = goal.tokens_used.saturating_add(tokens).min(MAX_COUNT);
            goal.updated_at = now;
            self.enforce_budget();
        }
    }

    pub(super) fn enforce_budget(&mut self) {
        if self.state.goal_is(Status::Active)
            && self.state.goal.as_ref().is_some_and(Goal::is_exhausted)
        {
            self.move_goal(Status::BudgetLimited, Cause::Budget);
        }
    }

    /// A budget cannot be kept without a count, so the goal stops.
    pub(super) fn stop_unmetered(&mut self) {
        if self
            .served_goal()
            .is_some_and(|goal| goal.status == Status::Active && goal.token_budget.is_some())
        {
            self.move_goal(Status::Blocked, Cause::Unmetered);
        }
    }

    pub(super) fn continuation_ended(&mut self, outcome: Outcome) {
        if outcome == Outcome::Ok || !self.state.goal_is(Status::Active) {
            self.state.goal_setbacks = Setbacks::default();
            return;
        }
        self.state
            .goal_setbacks
            .record(outcome == Outcome::Failed, self.now);
        if self.state.goal_setbacks.are_too_many() {
            self.move_goal(Status::Blocked, Cause::Stalled);
        }
    }
}
