//! Everything that is known of one conversation, except its queued messages and past events.

use serde::{Deserialize, Serialize};

use super::event::Cause;
use super::setbacks::Setbacks;
use super::summary::{LastTurn, Tally};
use crate::Time;
use crate::goal::{Goal, Status, Wake};
use crate::id::{MessageId, PermissionId, TurnId};
use crate::state_file::Entry;

/// This is also a stored format: a new field needs a default, and no field may change its meaning.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Conversation {
    pub(super) goal: Option<Goal>,
    pub(super) goal_setbacks: Setbacks,
    /// Why the goal has its status.
    pub(super) goal_cause: Option<Cause>,
    /// The goal waits for the wake.
    pub(super) goal_rests: bool,
    pub(super) wake: Option<Wake>,
    pub(super) wake_setbacks: Setbacks,
    /// The wake was scheduled by a turn that was charged to the present goal.
    pub(super) wake_descends: bool,
    pub(super) queue_setbacks: Setbacks,
    pub(super) turn: Option<Turn>,

    /// The directory in which the agent works.
    pub(super) project: Option<String>,
    /// The owner named the project, or a turn has run in it.
    pub(super) project_settled: bool,
    /// The agent's own name for its session, kept for the driver.
    pub(super) session: Option<String>,
    /// The turns in a row that failed through the agent's own fault, in this session.
    pub(super) agent_failures: u32,
    /// Rises whenever the agent's process must go, with every command that it has started.
    pub(super) generation: u64,
    /// The last turn that spent tokens did so past the meter.
    pub(super) bypassed: bool,
    /// The owner has been told so, for the present goal.
    pub(super) bypass_told: bool,

    pub(super) tally: Tally,
    pub(super) ended: Option<LastTurn>,
    pub(super) last_seq: u64,
    /// The number in the last id of any kind that was issued here.
    pub(super) last_id: u64,
    /// The number in the id of the last turn. The conversation that was served longest ago goes first.
    pub(super) last_turn: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Origin {
    Human,
    Goal,
    Wake,
}

/// A turn in flight.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Turn {
    pub(super) id: TurnId,
    pub(super) origin: Origin,
    /// Whether its tokens are charged to the present goal.
    pub(super) serves_goal: bool,
    /// Whether it was started by the present wake.
    pub(super) serves_wake: bool,
    /// Messages that were steered into it and are not yet handed over.
    pub(super) steered: Vec<MessageId>,
    /// Messages that share its outcome.
    pub(super) messages: Vec<MessageId>,
    pub(super) permissions: Vec<Permission>,
    /// Whether it has created or ended a goal.
    #[serde(default)]
    pub(super) acted: bool,
    #[serde(default)]
    pub(super) scheduled_wake: bool,
    /// The message that a driver took it for, which stays in the queue until the turn ends.
    pub(super) lent: Option<MessageId>,
    /// A driver took it, and has not yet seen the agent read the prompt.
    #[serde(default)]
    pub(super) unconfirmed: bool,
    /// The owner has stopped it.
    #[serde(default)]
    pub(super) stopped: bool,
    /// The goal that it served was cleared.
    #[serde(default)]
    pub(super) orphaned: bool,
    /// The tokens that it has been charged.
    #[serde(default)]
    pub(super) tokens: u64,
    /// Those and what its calls under way have used so far, which is charged if its driver is lost.
    #[serde(default)]
    pub(super) known_tokens: u64,
}

/// A request for permission whose answer the agent has not yet collected.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Permission {
    pub(super) id: PermissionId,
    pub(super) action: String,
    pub(super) allowed: Option<bool>,
}

impl Conversation {
    pub(super) fn entry(&self) -> Entry {
        Entry {
            goal: self.goal.clone(),
            wake: self.wake.clone(),
        }
    }

    pub(super) fn goal_is(&self, status: Status) -> bool {
        self.goal.as_ref().is_some_and(|goal| goal.status == status)
    }

    pub(super) fn has_budget(&self) -> bool {
        self.goal
            .as_ref()
            .is_some_and(|goal| goal.token_budget.is_some())
    }

    /// Puts another goal in place, which inherits neither setbacks, nor the wake, nor a turn.
    pub(super) fn replace_goal(&mut self, goal: Option<Goal>) {
        self.goal = goal;
        self.goal_setbacks = Setbacks::default();
        self.goal_cause = None;
        self.goal_rests = false;
        self.wake_descends = false;
        self.bypass_told = false;
        if let Some(turn) = &mut self.turn {
            turn.serves_goal = false;
        }
        if let Some(ended) = &mut self.ended {
            ended.served_goal = false;
        }
    }

    /// Puts another wake in place, which inherits neither attempts nor the turn in flight.
    pub(super) fn replace_wake(&mut self, wake: Option<Wake>) {
        self.wake = wake;
        self.wake_setbacks = Setbacks::default();
        self.wake_descends = false;
        self.goal_rests = false;
        if let Some(turn) = &mut self.turn {
            turn.serves_wake = false;
            turn.scheduled_wake = false;
        }
    }

    /// Whether the goal waits for a wake that will come.
    pub(super) fn is_resting(&self) -> bool {
        self.goal_rests && self.wake_due().is_some()
    }

    /// From when a continuation may run, if at all.
    pub(super) fn goal_due(&self) -> Option<Time> {
        let goal = self.goal.as_ref()?;
        if goal.status != Status::Active || goal.is_exhausted() || self.is_resting() {
            return None;
        }
        self.goal_setbacks.due()
    }

    /// From when a wake turn may run, if at all.
    pub(super) fn wake_due(&self) -> Option<Time> {
        if self.wake_hold().is_some() {
            return None;
        }
        Some(self.wake_setbacks.due()?.max(self.wake.as_ref()?.at))
    }

    /// Why the wake will not fire until the owner acts.
    pub(super) fn wake_hold(&self) -> Option<Cause> {
        self.wake.as_ref()?;
        if self.wake_setbacks.are_too_many() {
            return Some(Cause::Failures);
        }
        let with_goal = self.wake_descends && self.has_budget();
        match self.goal_stop() {
            Some(cause) if with_goal => Some(cause),
            _ => self.wake_setbacks.held,
        }
    }

    /// Why no work may be done for the goal. The statuses that a model can give it are no such cause.
    fn goal_stop(&self) -> Option<Cause> {
        let goal = self.goal.as_ref()?;
        if goal.is_exhausted() || goal.status == Status::BudgetLimited {
            Some(Cause::Budget)
        } else if goal.status == Status::Paused {
            Some(Cause::Owner)
        } else {
            None
        }
    }

    /// Why the turn in flight must end. Nothing but the owner's `stop` ends a human turn.
    pub(super) fn interruption(&self) -> Option<Cause> {
        let turn = self.turn.as_ref()?;
        match turn.origin {
            _ if turn.stopped => Some(Cause::Stopped),
            Origin::Human => None,
            _ if turn.orphaned => Some(Cause::Owner),
            _ if turn.serves_goal => self.goal_stop(),
            Origin::Goal => Some(Cause::Owner),
            Origin::Wake => None,
        }
    }
}
