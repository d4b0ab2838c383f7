//! What an owner who has been away wants to know.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::conversation::Origin;
use super::draft::{Draft, present};
use super::event::Cause;
use crate::Time;
use crate::id::TurnId;
use crate::request::{Failure, Outcome};

const EXCERPT_CHARS: usize = 300;

/// What has happened since the goal was set, or else since the first turn. This is also a stored format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Tally {
    pub(super) since: Option<Time>,
    ok: u64,
    idle: u64,
    failed: u64,
    /// Those of every turn, whether or not a goal was charged.
    pub(super) tokens: u64,
    pub(super) unanswered_permissions: u64,
}

impl Tally {
    pub(super) fn count(&mut self, outcome: Outcome) {
        *match outcome {
            Outcome::Ok => &mut self.ok,
            Outcome::Idle => &mut self.idle,
            Outcome::Failed => &mut self.failed,
        } += 1;
    }
}

/// The turn that ended last. This is also a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct LastTurn {
    pub(super) turn: TurnId,
    pub(super) origin: Origin,
    pub(super) at: Time,
    pub(super) outcome: Outcome,
    pub(super) failure: Option<Failure>,
    pub(super) cause: Option<Cause>,
    pub(super) error: Option<String>,
    pub(super) reply: Option<String>,
    pub(super) served_goal: bool,
    #[serde(default)]
    pub(super) tokens: u64,
}

/// The start of a text, on one line.
pub(super) fn excerpt(text: &str) -> String {
    let line = Vec::from_iter(text.split_whitespace()).join(" ");
    match line.char_indices().nth(EXCERPT_CHARS) {
        Some((end, _)) => format!("{}…", line.split_at(end).0),
        None => line,
    }
}

impl Draft<'_> {
    pub(super) fn activity(&self) -> Value {
        let (state, turn) = (&self.state, self.state.turn.as_ref());
        let open = turn
            .iter()
            .flat_map(|turn| &turn.permissions)
            .filter(|request| request.allowed.is_none())
            .map(|open| json!({"permission": open.id, "action": open.action}));
        let queued = (self.machine.queues.get(self.name)).map_or(0, |queue| queue.len());
        let lent = usize::from(turn.is_some_and(|turn| turn.lent.is_some()));
        let (hold, driver) = (state.wake_hold(), self.machine.driver.as_ref());
        present(json!({
            "project": state.project.as_ref().or(self.drivers_project()),
            "driver": driver.is_some(),
            "bypassesMeter": state.bypassed || driver.is_some_and(|driver| !driver.metered),
            "turn": turn.map(|turn| turn.id),
            "origin": turn.map(|turn| turn.origin),
            "permissions": Value::from_iter(open),
            "waitingMessages": queued.saturating_sub(lent),
            "messagesRetryAt": state.queue_setbacks.retry_at,
            "messagesHeldBy": state.queue_setbacks.held,
            "goalCause": state.goal_cause,
            "goalRests": state.is_resting(),
            "goalRetryAt": state.goal_setbacks.retry_at,
            "wakeRetryAt": if hold.is_none() { state.wake_setbacks.retry_at } else { None },
            "wakeHeld": hold.is_some(),
            "wakeHeldBy": hold,
            "tally": state.tally.since.map(|_| &state.tally),
            "lastTurn": present(json!(state.ended)),
            "lastSeq": state.last_seq,
            "damage": self.machine.damage.as_ref().map(ToString::to_string),
        }))
    }
}
