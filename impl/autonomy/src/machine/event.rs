//! The kinds of event, with their keys.

use serde::{Deserialize, Serialize};

use super::conversation::Origin;
use crate::Time;
use crate::goal::Status;
use crate::id::{MessageId, PermissionId, TurnId};
use crate::request::{Failure, Outcome};

#[derive(Serialize)]
#[serde(
    tag = "kind",
    rename_all = "snake_case",
    rename_all_fields = "camelCase"
)]
pub(super) enum Happened<'a> {
    MessageAccepted {
        message: MessageId,
        text: &'a str,
        admitted: &'static str,
    },
    MessageDelivered {
        message: MessageId,
        turn: TurnId,
    },
    MessageRequeued {
        message: MessageId,
    },
    TurnStarted {
        turn: TurnId,
        origin: Origin,
    },
    TurnEnded {
        turn: TurnId,
        outcome: Outcome,
        messages: &'a [MessageId],
        #[serde(skip_serializing_if = "Option::is_none")]
        reply: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        failure: Option<Failure>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cause: Option<Cause>,
    },
    GoalSet {
        objective: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        token_budget: Option<u64>,
    },
    GoalStatus {
        status: Status,
        cause: Cause,
    },
    GoalBudget {
        token_budget: u64,
    },
    GoalCleared,
    WakeScheduled {
        wake_at: Time,
        reason: &'a str,
    },
    WakeCleared,
    WakeHeld {
        reason: &'a str,
        attempts: u32,
    },
    WakePaused {
        reason: &'a str,
        cause: Cause,
    },
    WakeResumed,
    ProjectSet {
        project: &'a str,
    },
    AgentReplaced {
        new_session: bool,
        cause: Cause,
    },
    MeterBypassed,
    SessionStarted {
        session: &'a str,
    },
    PermissionRequested {
        permission: PermissionId,
        turn: TurnId,
        action: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        details: Option<&'a str>,
    },
    PermissionAnswered {
        permission: PermissionId,
        allowed: bool,
        cause: Cause,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Cause {
    Owner,
    /// The owner's `stop`.
    Stopped,
    Failures,
    SignIn,
    Agent,
    Budget,
    Stalled,
    Unmetered,
    Disconnected,
    ServiceStopped,
    Timeout,
    TurnEnded,
}

#[derive(Serialize)]
pub(super) struct Stamped<'a> {
    pub(super) seq: u64,
    pub(super) at: Time,
    #[serde(flatten)]
    pub(super) happened: Happened<'a>,
}
