//! The methods of both sockets, with their parameters checked.

mod methods;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::methods::{action, command, global, tool};
use crate::fields::{Checked, Fields, count, non_empty, quoted, string};
use crate::goal::Status;
use crate::id::{MessageId, TurnId};
use crate::machine::Cause;
use crate::{Code, Refusal, Time};

/// Whose authority a request carries. The socket decides it, never the request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Owner,
    Agent,
}

/// A well-formed request that its sender is entitled to make.
#[derive(Clone, Debug)]
pub struct Request {
    pub(crate) call: Call,
    wait: Duration,
}

/// A request that the host answers, because the clock and past events are in its keeping.
#[derive(Clone, Copy, Debug)]
pub enum HostRequest<'a> {
    Events { conversation: &'a str, after: u64 },
    SetClock(Time),
}

#[derive(Clone, Debug)]
pub(crate) enum Call {
    Owner {
        conversation: String,
        command: Command,
    },
    Events {
        conversation: String,
        after: u64,
    },
    SetEnabled(bool),
    SetClock(Time),
    ListConversations,
    AnswerPermission {
        permission: String,
        allow: bool,
    },
    NextTurn {
        for_driver: bool,
    },
    ClaimDriver(Driver),
    WatchAgent {
        conversation: String,
        generation: u64,
    },
    ChargeTurn {
        conversation: String,
        turn: TurnId,
        total: u64,
    },
    TurnInFlight {
        conversation: Option<String>,
    },
    Agent {
        turn: String,
        action: Action,
    },
}

/// What the owner asks of one conversation.
#[derive(Clone, Debug)]
pub(crate) enum Command {
    Status,
    Activity,
    SetGoal(NewGoal, Whereabouts),
    SetGoalStatus(Status),
    SetBudget(u64),
    ClearGoal,
    ClearWake,
    Send {
        text: String,
        delivery: Delivery,
        whereabouts: Whereabouts,
    },
    Stop,
    Resume,
    ClearSession,
    SetProject(String),
}

/// Where the owner is, and the project that they name.
#[derive(Clone, Debug)]
pub(crate) struct Whereabouts {
    pub(crate) from: Option<String>,
    pub(crate) project: Option<String>,
}

/// What a driver says of itself.
#[derive(Clone, Debug)]
pub(crate) struct Driver {
    /// The conversation for which it was started.
    pub(crate) conversation: String,
    pub(crate) project: String,
    /// Whether the owner named that directory, rather than just being in it.
    pub(crate) named: bool,
    pub(crate) metered: bool,
}

/// What the agent does within a turn.
#[derive(Clone, Debug)]
pub(crate) enum Action {
    Step {
        tokens: u64,
        accept_messages: bool,
        /// All that the turn is known to have used, its calls under way included.
        known: Option<u64>,
    },
    Tool(Tool),
    End(Report),
    Watch {
        after: Option<MessageId>,
        /// The cause of an interruption that the watcher knows of already.
        known: Option<Cause>,
    },
    Confirm,
    TakeMessage(MessageId),
    GetSession,
    SetSession(String),
    AskPermission {
        action: String,
        details: Option<String>,
    },
    AwaitPermission(String),
}

#[derive(Clone, Debug)]
pub(crate) enum Tool {
    CreateGoal(NewGoal),
    GetGoal,
    UpdateGoal(Status),
    ScheduleWake { at: Time, reason: String },
    CancelWake,
}

#[derive(Clone, Debug)]
pub(crate) struct NewGoal {
    pub(crate) objective: String,
    pub(crate) token_budget: Option<u64>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Delivery {
    Automatic,
    Steer,
    Queue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    Ok,
    Idle,
    Failed,
}

/// What made a turn fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Failure {
    /// The agent crashed, hung or answered with an error.
    Agent,
    /// The agent could not be started, or could not open a session.
    Start,
    /// The provider is down or overloaded.
    Outage,
    SignIn,
}

impl Failure {
    /// Whether waiting may mend it.
    pub(crate) fn passes(self) -> bool {
        matches!(self, Self::Start | Self::Outage)
    }
}

/// How a turn ended.
#[derive(Clone, Debug)]
pub(crate) struct Report {
    pub(crate) outcome: Outcome,
    pub(crate) tokens: u64,
    pub(crate) reply: Option<String>,
    pub(crate) error: Option<String>,
    pub(crate) failure: Option<Failure>,
    /// Nothing came of the turn's message, so it stays in the queue.
    pub(crate) keep_message: bool,
    /// The turn spent tokens that nobody counted.
    pub(crate) unmetered: bool,
    /// Whether its tokens were known only afterwards, if it spent any.
    pub(crate) bypassed: Option<bool>,
}

impl Request {
    /// Checks a call. An unknown parameter is refused, so that a misspelt budget never means no budget.
    pub fn new(role: Role, method: &str, params: Value) -> Result<Self, Refusal> {
        let invalid = |problem| Code::InvalidParams.because(format!("{method}: {problem}"));
        let call = |read: &dyn Fn(&mut Fields) -> Checked<Call>| {
            Fields::read(params.clone(), |params| {
                let waits = matches!(
                    method,
                    "events" | "next_turn" | "watch_turn" | "watch_agent" | "await_permission"
                );
                let wait = if waits {
                    params.optional("waitMs", count)?
                } else {
                    None
                };
                Ok(Self {
                    call: read(params)?,
                    wait: Duration::from_millis(wait.unwrap_or(0)),
                })
            })
            .map_err(invalid)
        };
        if let Some(read) = global(role, method) {
            call(&read)
        } else if let (Role::Owner, Some(read)) = (role, command(method)) {
            call(&|p| {
                Ok(Call::Owner {
                    conversation: p.required("conversation", non_empty)?,
                    command: read(p)?,
                })
            })
        } else if let (Role::Agent, Some(read)) = (role, action(method)) {
            if let ("tool", Some(name)) = (method, params["name"].as_str())
                && tool(name).is_none()
            {
                return Err(Code::UnknownTool.because(format!("there is no tool {}", quoted(name))));
            }
            call(&|p| {
                Ok(Call::Agent {
                    turn: p.required("turn", string)?,
                    action: read(p)?,
                })
            })
        } else {
            Err(Code::UnknownMethod
                .because(format!("this socket has no method {}", quoted(method))))
        }
    }

    /// How long the sender will wait while [`Machine::would_wait`](crate::Machine::would_wait) holds.
    pub fn wait(&self) -> Duration {
        self.wait
    }

    /// Whether the request may hand a turn to its sender.
    pub fn takes_turn(&self) -> bool {
        matches!(self.call, Call::NextTurn { .. })
    }

    /// Whether its sender asks to be the service's one driver.
    pub fn claims_driver(&self) -> bool {
        matches!(self.call, Call::ClaimDriver(_))
    }

    /// Whether it is one of the two requests that a model's tools need.
    pub fn is_for_tools(&self) -> bool {
        matches!(
            self.call,
            Call::TurnInFlight { .. }
                | Call::Agent {
                    action: Action::Tool(_),
                    ..
                }
        )
    }

    /// The conversation, if the request is the owner's `stop`.
    pub fn stops(&self) -> Option<&str> {
        match &self.call {
            Call::Owner {
                conversation,
                command: Command::Stop,
            } => Some(conversation),
            _ => None,
        }
    }

    /// The request, if it is one for the host and not for the machine.
    pub fn for_host(&self) -> Option<HostRequest<'_>> {
        match &self.call {
            Call::Events {
                conversation,
                after,
            } => Some(HostRequest::Events {
                conversation,
                after: *after,
            }),
            Call::SetClock(now) => Some(HostRequest::SetClock(*now)),
            _ => None,
        }
    }
}
