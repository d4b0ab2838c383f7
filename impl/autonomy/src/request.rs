//! The methods of both sockets, with their parameters checked.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::fields::{
    Astral, Checked, Fields, boolean, budget, choice, count, non_empty, object, quoted, string,
    time, trimmed,
};
use crate::goal::{MAX_OBJECTIVE, MAX_REASON, Status};
use crate::id::MessageId;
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
    NextTurn,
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
    SetGoal(NewGoal),
    SetGoalStatus(Status),
    SetBudget(u64),
    ClearGoal,
    ClearWake,
    Send { text: String, delivery: Delivery },
}

/// What the agent does within a turn.
#[derive(Clone, Debug)]
pub(crate) enum Action {
    Step {
        tokens: u64,
        accept_messages: bool,
    },
    Tool(Tool),
    End(Report),
    Watch {
        after: Option<MessageId>,
    },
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

/// How a turn ended.
#[derive(Clone, Debug)]
pub(crate) struct Report {
    pub(crate) outcome: Outcome,
    pub(crate) tokens: u64,
    pub(crate) reply: Option<String>,
    pub(crate) error: Option<String>,
    /// The turn spent tokens that nobody counted.
    pub(crate) unmetered: bool,
}

type Reader<T> = fn(&mut Fields) -> Checked<T>;

impl Request {
    /// Checks a call. An unknown parameter is refused, so that a misspelt budget never means no budget.
    pub fn new(role: Role, method: &str, params: Value) -> Result<Self, Refusal> {
        let invalid = |problem| Code::InvalidParams.because(format!("{method}: {problem}"));
        let call = |read: &dyn Fn(&mut Fields) -> Checked<Call>| {
            Fields::read(params.clone(), |params| {
                let waits = matches!(
                    method,
                    "events" | "next_turn" | "watch_turn" | "await_permission"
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
        matches!(self.call, Call::NextTurn)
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

fn global(role: Role, method: &str) -> Option<Reader<Call>> {
    Some(match (role, method) {
        (Role::Owner, "set_enabled") => |p| Ok(Call::SetEnabled(p.required("enabled", boolean)?)),
        (Role::Owner, "set_clock") => |p| Ok(Call::SetClock(p.required("now", time)?)),
        (Role::Owner, "events") => |p| {
            let conversation = p.required("conversation", non_empty)?;
            Ok(Call::Events {
                conversation,
                after: p.required("after", count)?,
            })
        },
        (Role::Owner, "list_conversations") => |_| Ok(Call::ListConversations),
        (Role::Owner, "answer_permission") => |p| {
            let permission = p.required("permission", string)?;
            Ok(Call::AnswerPermission {
                permission,
                allow: p.required("allow", boolean)?,
            })
        },
        (Role::Agent, "next_turn") => |_| Ok(Call::NextTurn),
        (Role::Agent, "turn_in_flight") => |p| {
            Ok(Call::TurnInFlight {
                conversation: p.optional("conversation", non_empty)?,
            })
        },
        _ => return None,
    })
}

fn command(method: &str) -> Option<Reader<Command>> {
    Some(match method {
        "status" => |_| Ok(Command::Status),
        "activity" => |_| Ok(Command::Activity),
        "set_goal" => |p| new_goal(p, "tokenBudget").map(Command::SetGoal),
        "set_goal_status" => |p| match p.required("status", string)?.as_str() {
            "active" => Ok(Command::SetGoalStatus(Status::Active)),
            "paused" => Ok(Command::SetGoalStatus(Status::Paused)),
            _ => Err("status: must be active or paused".into()),
        },
        "set_budget" => |p| Ok(Command::SetBudget(p.required("tokenBudget", budget)?)),
        "clear_goal" => |_| Ok(Command::ClearGoal),
        "clear_wake" => |_| Ok(Command::ClearWake),
        "send" => |p| {
            let delivery = p
                .optional("delivery", choice)?
                .unwrap_or(Delivery::Automatic);
            Ok(Command::Send {
                text: p.required("text", non_empty)?,
                delivery,
            })
        },
        _ => return None,
    })
}

fn action(method: &str) -> Option<Reader<Action>> {
    Some(match method {
        "step" => |p| {
            let accept_messages = p.optional("acceptMessages", boolean)?.unwrap_or(true);
            Ok(Action::Step {
                tokens: p.required("tokens", count)?,
                accept_messages,
            })
        },
        "tool" => |p| {
            let read = tool(&p.required("name", string)?).ok_or("name: no such tool")?;
            Fields::read(p.required("arguments", object)?.into(), read).map(Action::Tool)
        },
        "end_turn" => |p| {
            Ok(Action::End(Report {
                outcome: p.required("outcome", choice)?,
                tokens: p.optional("tokens", count)?.unwrap_or(0),
                reply: p.optional("reply", string)?,
                error: p.optional("error", string)?,
                unmetered: p.optional("unmetered", boolean)?.unwrap_or(false),
            }))
        },
        "watch_turn" => |p| {
            Ok(Action::Watch {
                after: p.optional("after", choice)?,
            })
        },
        "take_message" => |p| Ok(Action::TakeMessage(p.required("message", choice)?)),
        "get_session" => |_| Ok(Action::GetSession),
        "set_session" => |p| {
            Ok(Action::SetSession(
                p.required("session", trimmed(1024, Astral::Once))?,
            ))
        },
        "ask_permission" => |p| {
            let action = p.required("action", trimmed(1024, Astral::Once))?;
            Ok(Action::AskPermission {
                action,
                details: p.optional("details", string)?,
            })
        },
        "await_permission" => |p| Ok(Action::AwaitPermission(p.required("permission", string)?)),
        _ => return None,
    })
}

fn tool(name: &str) -> Option<Reader<Tool>> {
    Some(match name {
        "create_goal" => |a| new_goal(a, "token_budget").map(Tool::CreateGoal),
        "get_goal" => |_| Ok(Tool::GetGoal),
        "update_goal" => |a| match a.required("status", string)?.as_str() {
            "complete" => Ok(Tool::UpdateGoal(Status::Complete)),
            "blocked" => Ok(Tool::UpdateGoal(Status::Blocked)),
            _ => Err("status: must be complete or blocked".into()),
        },
        "schedule_wake" => |a| {
            let reason = a.required("reason", trimmed(MAX_REASON, Astral::Twice))?;
            Ok(Tool::ScheduleWake {
                at: a.required("at", time)?,
                reason,
            })
        },
        "cancel_wake" => |_| Ok(Tool::CancelWake),
        _ => return None,
    })
}

fn new_goal(fields: &mut Fields, budget_key: &str) -> Checked<NewGoal> {
    Ok(NewGoal {
        objective: fields.required("objective", trimmed(MAX_OBJECTIVE, Astral::Twice))?,
        token_budget: fields.optional(budget_key, budget)?,
    })
}
