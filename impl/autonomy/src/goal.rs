//! A goal and a wake, as the state file and the protocol show them.

use serde::{Deserialize, Serialize};
use serde_json::Number;

use crate::Time;

pub(crate) const MAX_OBJECTIVE: usize = 16_384;
pub(crate) const MAX_REASON: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Status {
    Active,
    Paused,
    Blocked,
    BudgetLimited,
    Complete,
    /// Written by later versions of Clankie, like the next one. Kept, and never run.
    Proposed,
    UsageLimited,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Goal {
    pub(crate) objective: String,
    pub(crate) status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) token_budget: Option<u64>,
    pub(crate) tokens_used: u64,
    /// Written by later versions of Clankie. Kept as it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) time_used_seconds: Option<Number>,
    pub(crate) created_at: Time,
    pub(crate) updated_at: Time,
}

impl Goal {
    pub(crate) fn tokens_left(&self) -> Option<u64> {
        self.token_budget
            .map(|budget| budget.saturating_sub(self.tokens_used))
    }

    pub(crate) fn is_exhausted(&self) -> bool {
        self.tokens_left() == Some(0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Wake {
    pub(crate) at: Time,
    pub(crate) reason: String,
    pub(crate) created_at: Time,
}
