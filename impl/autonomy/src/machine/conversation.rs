//! Everything that is known of one conversation, except its queued messages and past events.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Time;
use crate::goal::{Goal, Status, Wake};
use crate::id::{MessageId, PermissionId, TurnId};
use crate::state_file::Entry;

/// This is also a stored format: a new field needs a default, and no field may change its meaning.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Conversation {
    pub(super) goal: Option<Goal>,
    pub(super) goal_setbacks: Setbacks,
    pub(super) wake: Option<Wake>,
    pub(super) wake_setbacks: Setbacks,
    pub(super) turn: Option<Turn>,
    /// The agent's own name for its session, kept for the driver.
    pub(super) session: Option<String>,
    pub(super) last_seq: u64,
    /// The number in the last id of any kind that was issued here.
    pub(super) last_id: u64,
    /// The number in the id of the last turn. The conversation that was served longest ago goes first.
    pub(super) last_turn: u64,
}

/// A run of turns that got nowhere.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Setbacks {
    pub(super) count: u32,
    pub(super) retry_at: Option<Time>,
}

impl Setbacks {
    pub(super) fn record(&mut self, failed: bool, now: Time) {
        self.count = self.count.saturating_add(1);
        let delay = Duration::from_secs(if self.count == 1 { 10 } else { 60 });
        self.retry_at = failed.then(|| now.after(delay));
    }

    pub(super) fn are_too_many(&self) -> bool {
        self.count >= 3
    }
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
    /// Whether it has used a tool other than `get_goal`.
    #[serde(default)]
    pub(super) acted: bool,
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

    /// Puts another goal in place, which inherits neither setbacks nor the turn in flight.
    pub(super) fn replace_goal(&mut self, goal: Option<Goal>) {
        self.goal = goal;
        self.goal_setbacks = Setbacks::default();
        if let Some(turn) = &mut self.turn {
            turn.serves_goal = false;
        }
    }

    /// Puts another wake in place, which inherits neither attempts nor the turn in flight.
    pub(super) fn replace_wake(&mut self, wake: Option<Wake>) {
        self.wake = wake;
        self.wake_setbacks = Setbacks::default();
        if let Some(turn) = &mut self.turn {
            turn.serves_wake = false;
        }
    }

    /// From when a continuation may run, if at all.
    pub(super) fn goal_due(&self) -> Option<Time> {
        self.goal
            .as_ref()
            .filter(|goal| goal.status == Status::Active && !goal.is_exhausted())?;
        Some(self.goal_setbacks.retry_at.unwrap_or(Time::MIN))
    }

    /// From when a wake turn may run, if at all.
    pub(super) fn wake_due(&self) -> Option<Time> {
        let wake = self
            .wake
            .as_ref()
            .filter(|_| !self.wake_setbacks.are_too_many())?;
        Some(
            self.wake_setbacks
                .retry_at
                .unwrap_or(Time::MIN)
                .max(wake.at),
        )
    }

    /// Whether the turn in flight should go on. Only a continuation is ever told to stop.
    pub(super) fn may_proceed(&self) -> bool {
        let Some(turn) = self
            .turn
            .as_ref()
            .filter(|turn| turn.origin == Origin::Goal)
        else {
            return true;
        };
        // A goal that was just completed lets its turn finish the reply.
        let wanted = |goal: &Goal| {
            matches!(goal.status, Status::Active | Status::Complete) && !goal.is_exhausted()
        };
        turn.serves_goal && self.goal.as_ref().is_some_and(wanted)
    }

    /// Whether to cut the turn short. One that has just called its goal blocked may still say why.
    pub(super) fn should_interrupt(&self) -> bool {
        let explaining = self.goal_is(Status::Blocked)
            && self.turn.as_ref().is_some_and(|turn| turn.serves_goal);
        !self.may_proceed() && !explaining
    }
}
