//! Reads the parameters of each method, and the arguments of each tool.

use super::{
    Action, Call, Command, Delivery, Driver, NewGoal, Outcome, Report, Role, Tool, Whereabouts,
};
use crate::fields::{
    Astral, Checked, Fields, boolean, budget, choice, count, directory, non_empty, object, string,
    time, trimmed,
};
use crate::goal::{MAX_OBJECTIVE, MAX_REASON, Status};

type Reader<T> = fn(&mut Fields) -> Checked<T>;

pub(super) fn global(role: Role, method: &str) -> Option<Reader<Call>> {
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
        (Role::Agent, "next_turn") => |p| {
            let for_driver = p.optional("forDriver", boolean)?.unwrap_or(false);
            Ok(Call::NextTurn { for_driver })
        },
        (Role::Agent, "claim_driver") => |p| {
            Ok(Call::ClaimDriver(Driver {
                conversation: p.required("conversation", non_empty)?,
                project: p.required("project", directory)?,
                named: p.required("named", boolean)?,
                metered: p.required("metered", boolean)?,
            }))
        },
        (Role::Agent, "watch_agent") => |p| {
            Ok(Call::WatchAgent {
                conversation: p.required("conversation", non_empty)?,
                generation: p.required("generation", count)?,
            })
        },
        (Role::Agent, "charge_turn") => |p| {
            Ok(Call::ChargeTurn {
                conversation: p.required("conversation", non_empty)?,
                turn: p.required("turn", choice)?,
                total: p.required("tokens", count)?,
            })
        },
        (Role::Agent, "turn_in_flight") => |p| {
            Ok(Call::TurnInFlight {
                conversation: p.optional("conversation", non_empty)?,
            })
        },
        _ => return None,
    })
}

pub(super) fn command(method: &str) -> Option<Reader<Command>> {
    Some(match method {
        "status" => |_| Ok(Command::Status),
        "activity" => |_| Ok(Command::Activity),
        "set_goal" => |p| {
            Ok(Command::SetGoal(
                new_goal(p, "tokenBudget")?,
                whereabouts(p)?,
            ))
        },
        "set_goal_status" => |p| match p.required("status", string)?.as_str() {
            "active" => Ok(Command::SetGoalStatus(Status::Active)),
            "paused" => Ok(Command::SetGoalStatus(Status::Paused)),
            _ => Err("status: must be active or paused".into()),
        },
        "set_budget" => |p| Ok(Command::SetBudget(p.required("tokenBudget", budget)?)),
        "clear_goal" => |_| Ok(Command::ClearGoal),
        "clear_wake" => |_| Ok(Command::ClearWake),
        "stop" => |_| Ok(Command::Stop),
        "resume" => |_| Ok(Command::Resume),
        "clear_session" => |_| Ok(Command::ClearSession),
        "set_project" => |p| Ok(Command::SetProject(p.required("project", directory)?)),
        "send" => |p| {
            let delivery = p
                .optional("delivery", choice)?
                .unwrap_or(Delivery::Automatic);
            Ok(Command::Send {
                text: p.required("text", non_empty)?,
                delivery,
                whereabouts: whereabouts(p)?,
            })
        },
        _ => return None,
    })
}

pub(super) fn action(method: &str) -> Option<Reader<Action>> {
    Some(match method {
        "step" => |p| {
            let accept_messages = p.optional("acceptMessages", boolean)?.unwrap_or(true);
            Ok(Action::Step {
                tokens: p.required("tokens", count)?,
                accept_messages,
                known: p.optional("knownTokens", count)?,
            })
        },
        "tool" => |p| {
            let read = tool(&p.required("name", string)?).ok_or("name: no such tool")?;
            Fields::read(p.required("arguments", object)?.into(), read).map(Action::Tool)
        },
        "end_turn" => |p| report(p).map(Action::End),
        "confirm_turn" => |_| Ok(Action::Confirm),
        "watch_turn" => |p| {
            Ok(Action::Watch {
                after: p.optional("after", choice)?,
                known: p.optional("cause", choice)?,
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

pub(super) fn tool(name: &str) -> Option<Reader<Tool>> {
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

fn whereabouts(fields: &mut Fields) -> Checked<Whereabouts> {
    Ok(Whereabouts {
        from: fields.optional("from", directory)?,
        project: fields.optional("project", directory)?,
    })
}

fn report(p: &mut Fields) -> Checked<Report> {
    let report = Report {
        outcome: p.required("outcome", choice)?,
        tokens: p.optional("tokens", count)?.unwrap_or(0),
        reply: p.optional("reply", string)?,
        error: p.optional("error", string)?,
        failure: p.optional("failure", choice)?,
        keep_message: p.optional("keepMessage", boolean)?.unwrap_or(false),
        unmetered: p.optional("unmetered", boolean)?.unwrap_or(false),
        bypassed: p.optional("bypassed", boolean)?,
    };
    if report.outcome != Outcome::Failed && (report.failure.is_some() || report.keep_message) {
        return Err("failure and keepMessage need the outcome failed".into());
    }
    Ok(report)
}
