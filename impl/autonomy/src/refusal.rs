//! Why a request was refused.

use std::fmt;

use serde::Serialize;

/// The stable reason for a refusal. It serialises as the string in `error.data.code`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Code {
    ParseError,
    InvalidRequest,
    RequestTooLarge,
    UnknownMethod,
    InvalidParams,
    UnknownTool,
    UnknownTurn,
    UnknownPermission,
    NoGoal,
    GoalExists,
    GoalNotActive,
    GoalComplete,
    BudgetExhausted,
    AutonomousTurn,
    WakeNotFuture,
    StateUnreadable,
    StorageFailed,
    /// No refusal: the change is not in effect, but a power cut could bring it back.
    StorageUncertain,
    NotOwner,
    DriverExists,
    TurnInFlight,
    TurnStopped,
}

impl Code {
    /// The number in JSON-RPC's `error.code`.
    pub(crate) fn number(self) -> i32 {
        match self {
            Self::ParseError => -32700,
            Self::InvalidRequest | Self::RequestTooLarge => -32600,
            Self::UnknownMethod => -32601,
            Self::InvalidParams => -32602,
            _ => -32000,
        }
    }

    /// A refusal with this code and a message for people.
    pub fn because(self, message: impl Into<String>) -> Refusal {
        Refusal {
            code: self,
            message: message.into(),
        }
    }
}

/// A refused request. It changed nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusal {
    pub code: Code,
    pub message: String,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}
