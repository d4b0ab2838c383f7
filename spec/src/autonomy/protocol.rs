//! Requests and replies as they travel, and what they mean.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::file::{Entry, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Socket {
    Owner,
    Agent,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub socket: Socket,
    pub method: String,
    pub params: Value,
}

/// The `result` of a JSON-RPC reply, or its `error`.
pub type Reply = Result<Value, Value>;

pub(super) enum Call {
    Owner(OwnerCall),
    Agent(AgentCall),
    /// A request that has to be refused, and the rule that says so.
    Invalid(&'static str),
}

#[derive(Deserialize)]
#[serde(
    tag = "method",
    content = "params",
    rename_all = "snake_case",
    rename_all_fields = "camelCase"
)]
pub(super) enum OwnerCall {
    SetEnabled {
        enabled: bool,
    },
    SetClock {
        now: Timestamp,
    },
    Status {
        conversation: String,
    },
    Events {
        conversation: String,
        #[serde(rename = "after")]
        _after: u64,
    },
    SetGoal {
        conversation: String,
        objective: String,
        token_budget: Option<u64>,
    },
    SetGoalStatus {
        conversation: String,
        status: Status,
    },
    SetBudget {
        conversation: String,
        token_budget: u64,
    },
    ClearGoal {
        conversation: String,
    },
    ClearWake {
        conversation: String,
    },
    Send {
        conversation: String,
        text: String,
        #[serde(default)]
        delivery: Delivery,
    },
}

#[derive(Deserialize)]
#[serde(
    tag = "method",
    content = "params",
    rename_all = "snake_case",
    rename_all_fields = "camelCase"
)]
pub(super) enum AgentCall {
    NextTurn {},
    Step {
        turn: Value,
        tokens: u64,
        accept_messages: Option<bool>,
    },
    Tool {
        turn: Value,
        name: String,
        arguments: Value,
    },
    EndTurn {
        turn: Value,
        outcome: Ending,
        tokens: Option<u64>,
    },
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Delivery {
    #[default]
    Automatic,
    Steer,
    Queue,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Ending {
    Ok,
    Idle,
    Failed,
}

impl Request {
    /// Whether it holds something that a service may refuse or ignore (`rpc.extensions`), but not obey.
    pub(super) fn is_optional(&self) -> bool {
        let has_extras = |name: &str, object: &Value| {
            let is_extra = |(key, value): (&String, &Value)| {
                value.is_null() || !keys_of(name).contains(&key.as_str())
            };
            object.as_object().into_iter().flatten().any(is_extra)
        };
        has_extras(&self.method, &self.params)
            || has_extras(
                self.params["name"].as_str().unwrap_or_default(),
                &self.params["arguments"],
            )
            || self.params["text"]
                .as_str()
                .is_some_and(|text| text.trim().is_empty())
    }

    pub(super) fn call(&self) -> Call {
        let whole = json!({"method": self.method, "params": self.params});
        match (
            self.socket,
            OwnerCall::deserialize(&whole),
            AgentCall::deserialize(&whole),
        ) {
            (Socket::Owner, Ok(call), _) => Call::Owner(call),
            (Socket::Agent, _, Ok(call)) => Call::Agent(call),
            (Socket::Agent, Ok(_), _) => Call::Invalid("rpc.authority"),
            _ => Call::Invalid(rule_against(&self.params)),
        }
    }
}

/// The parameters of a method, or the arguments of a tool.
fn keys_of(name: &str) -> &'static [&'static str] {
    match name {
        "status" | "clear_goal" | "clear_wake" => &["conversation"],
        "set_enabled" => &["enabled"],
        "set_goal" => &["conversation", "objective", "tokenBudget"],
        "set_goal_status" => &["conversation", "status"],
        "set_budget" => &["conversation", "tokenBudget"],
        "send" => &["conversation", "text", "delivery"],
        "events" => &["conversation", "after", "waitMs"],
        "set_clock" => &["now"],
        "next_turn" => &["waitMs"],
        "step" => &["turn", "tokens", "acceptMessages"],
        "tool" => &["turn", "name", "arguments"],
        "end_turn" => &["turn", "outcome", "tokens", "reply"],
        "create_goal" => &["objective", "token_budget"],
        "update_goal" => &["status"],
        "schedule_wake" => &["at", "reason"],
        _ => &[],
    }
}

/// The rule that has a service refuse these parameters or arguments, which do not fit their call.
pub(super) fn rule_against(params: &Value) -> &'static str {
    let is_mistyped = |(key, value): (&String, &Value)| match key.as_str() {
        "tokens" | "tokenBudget" | "token_budget" | "after" => !value.is_i64(),
        "enabled" | "acceptMessages" => !value.is_boolean(),
        "conversation" | "objective" | "reason" | "text" => !value.is_string(),
        _ => false,
    };
    if params.as_object().into_iter().flatten().any(is_mistyped) {
        "rpc.types"
    } else {
        "rpc.params"
    }
}

/// A reply, less everything that is Open.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Answer {
    Refused,
    Done,
    Enabled(bool),
    Clock(Timestamp),
    Admitted(Admitted),
    NoTurn,
    Turn {
        conversation: String,
        work: Work,
    },
    Step {
        proceed: bool,
        messages: Vec<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Admitted {
    Steered,
    Queued,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    tag = "origin",
    rename_all = "snake_case",
    rename_all_fields = "camelCase"
)]
pub(super) enum Work {
    Human {
        text: String,
    },
    Goal {
        objective: String,
        tokens_left: Option<u64>,
    },
    Wake {
        reason: String,
    },
}

/// The result of `status`.
#[derive(Debug, PartialEq, Deserialize)]
pub(super) struct View {
    pub enabled: bool,
    pub error: Option<String>,
    #[serde(flatten)]
    pub entry: Entry,
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Answer::Refused => write!(f, "a refusal"),
            Answer::Done => write!(f, "a result"),
            Answer::Enabled(enabled) => write!(f, "enabled: {enabled}"),
            Answer::Clock(now) => write!(f, "now: {now}"),
            Answer::Admitted(admitted) => write!(f, "admitted: {}", json!(admitted)),
            Answer::NoTurn => write!(f, "no turn"),
            Answer::Turn { conversation, work } => {
                write!(f, "the turn {} in {conversation:?}", json!(work))
            }
            Answer::Step { proceed, messages } => {
                write!(f, "proceed: {proceed} with the messages {messages:?}")
            }
        }
    }
}

impl Answer {
    /// Reads the result of `method`, or says how it departs from the shape in the table.
    pub fn read(method: &str, result: &Value) -> Result<Answer, String> {
        fn key<'a, T: Deserialize<'a>>(object: &'a Value, name: &str) -> Result<T, String> {
            let value = object.get(name).filter(|value| !value.is_null());
            T::deserialize(value.ok_or(format!("{name} is missing"))?)
                .map_err(|error| format!("{name}: {error}"))
        }
        Ok(match method {
            "set_enabled" => Answer::Enabled(key(result, "enabled")?),
            "set_clock" => Answer::Clock(key(result, "now")?),
            "send" => key::<Value>(result, "message")
                .and(key(result, "admitted"))
                .map(Answer::Admitted)?,
            "events" => key::<Vec<Value>>(result, "events").map(|_| Answer::Done)?,
            "next_turn" if result.is_null() => Answer::NoTurn,
            "next_turn" => {
                key::<Value>(result, "turn")?;
                key::<String>(result, "prompt")?;
                let work = Work::deserialize(result).map_err(|error| error.to_string())?;
                Answer::Turn {
                    conversation: key(result, "conversation")?,
                    work,
                }
            }
            "step" => {
                let messages: Vec<Value> = key(result, "messages")?;
                let messages = messages
                    .iter()
                    .map(|message| key(message, "text"))
                    .collect::<Result<_, _>>()?;
                Answer::Step {
                    proceed: key(result, "proceed")?,
                    messages,
                }
            }
            _ => Answer::Done,
        })
    }
}
