//! The life of a goal, and its budget.

use super::conversation::Origin;
use super::draft::{Draft, not_in_flight};
use super::event::{Cause, Happened};
use super::setbacks::Setbacks;
use super::summary::Tally;
use crate::fields::MAX_COUNT;
use crate::goal::{Goal, Status};
use crate::id::TurnId;
use crate::request::NewGoal;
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

    pub(super) fn move_goal(&mut self, status: Status, cause: Cause) {
        match &mut self.state.goal {
            Some(goal) if goal.status != status => {
                (goal.status, goal.updated_at) = (status, self.now)
            }
            _ => return,
        }
        self.state.goal_setbacks = Setbacks::default();
        self.state.goal_cause = Some(cause);
        self.state.goal_rests = false;
        if matches!(status, Status::Paused | Status::BudgetLimited) {
            self.dismiss_agent();
        }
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
        self.state.tally = Tally::default();
        self.state.tally.since = Some(self.now);
        self.emit(Happened::GoalSet {
            objective,
            token_budget: *token_budget,
        });
        Ok(())
    }

    pub(super) fn clear_goal(&mut self) -> Result<(), Refusal> {
        self.require_readable()?;
        if self.state.goal.is_some() {
            if let Some(turn) = &mut self.state.turn {
                turn.orphaned |= turn.serves_goal;
            }
            if !self.state.goal_is(Status::Complete) {
                self.dismiss_agent();
            }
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
        if status == Status::Active {
            // The owner wants work now, also of a goal that is active but waits.
            self.state.goal_setbacks = Setbacks::default();
            self.state.goal_rests = false;
            self.state.queue_setbacks = Setbacks::default();
            self.state.wake_setbacks.held = None;
        }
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

    /// Charges the turn in flight.
    pub(super) fn charge(&mut self, tokens: u64) -> Result<(), Refusal> {
        let turn = self.turn()?;
        add(&mut turn.tokens, tokens);
        let serves_goal = turn.serves_goal;
        self.book(tokens, serves_goal);
        Ok(())
    }

    /// Raises the charge of the turn in flight or the last one to a total, so that a repeat charges nothing twice.
    ///
    /// A call may outlast a turn that its service ended.
    pub(super) fn charge_turn(&mut self, id: TurnId, total: u64) -> Result<(), Refusal> {
        let (charged, serves_goal) = match (&mut self.state.turn, &mut self.state.ended) {
            (Some(turn), _) if turn.id == id => (&mut turn.tokens, turn.serves_goal),
            (_, Some(ended)) if ended.turn == id => (&mut ended.tokens, ended.served_goal),
            _ => return Err(not_in_flight()),
        };
        let tokens = total.saturating_sub(*charged);
        add(charged, tokens);
        self.book(tokens, serves_goal);
        Ok(())
    }

    /// Counts the tokens of a turn, also against the goal if the turn serves it.
    fn book(&mut self, tokens: u64, serves_goal: bool) {
        add(&mut self.state.tally.tokens, tokens);
        if serves_goal
            && tokens > 0
            && let Some(goal) = &mut self.state.goal
        {
            add(&mut goal.tokens_used, tokens);
            goal.updated_at = self.now;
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
}

fn add(count: &mut u64, tokens: u64) {
    *count = count.saturating_add(tokens).min(MAX_COUNT);
}
