//! Results and events in words.

use serde_json::Value;

use crate::terminal::inert;

pub const BYPASSED: &str = "the agent's calls bypass the meter, so the budget is checked only between turns, \
    against the agent's own figures, and one turn can overshoot it without limit";

/// A value as it reads in a sentence.
fn show(value: &Value) -> String {
    match value {
        Value::String(text) => inert(text),
        other => inert(&other.to_string()),
    }
}

/// The value of `key` between two texts, or nothing if it is absent.
fn clause(before: &str, object: &Value, key: &str, after: &str) -> String {
    object
        .get(key)
        .map(|value| format!("{before}{}{after}", show(value)))
        .unwrap_or_default()
}

pub fn verdict(answer: &Value) -> String {
    format!(
        "{} {}",
        show(&answer["permission"]),
        if answer["allowed"] == true {
            "allowed"
        } else {
            "denied"
        }
    )
}

pub fn how_to_answer(permission: &str) -> String {
    format!("answer with `allow {0}` or `deny {0}`", inert(permission))
}

pub fn admission(result: &Value) -> String {
    format!("{} {}", show(&result["message"]), show(&result["admitted"]))
}

pub fn switch(result: &Value) -> String {
    let state = if result["enabled"] == true {
        "on"
    } else {
        "off"
    };
    format!("autonomy {state}")
}

/// What the service means by a `cause`.
pub fn cause(cause: &str) -> String {
    inert(match cause {
        "stopped" => "stopped by the owner",
        "stalled" => "three continuations in a row failed or did no work",
        "unmetered" => "the agent reported no token use, so the budget cannot be kept",
        "sign_in" => "the agent's sign-in failed",
        other => other,
    })
}

pub fn event(event: &Value) -> String {
    let key = |key: &str| show(&event[key]);
    let cause = event["cause"]
        .as_str()
        .map(|name| format!(" ({})", cause(name)))
        .unwrap_or_default();
    let words = match event["kind"].as_str().unwrap_or_default() {
        "message_accepted" => format!("{} {}: {}", key("message"), key("admitted"), key("text")),
        "message_delivered" => format!("{} handed to {}", key("message"), key("turn")),
        "message_requeued" => format!("{} now waits for a turn of its own", key("message")),
        "turn_started" => format!("{} started ({})", key("turn"), key("origin")),
        "turn_ended" => {
            let (error, reply) = (
                clause(" (", event, "error", ")"),
                clause(": ", event, "reply", ""),
            );
            format!(
                "{} ended {}{cause}{error}{reply}",
                key("turn"),
                key("outcome")
            )
        }
        "goal_set" => {
            format!(
                "goal set{}: {}",
                clause(" with ", event, "tokenBudget", " tokens"),
                key("objective")
            )
        }
        "goal_status" => format!("goal {}{cause}", key("status")),
        "goal_budget" => format!("budget set to {} tokens", key("tokenBudget")),
        "goal_cleared" => "goal cleared".into(),
        "wake_scheduled" => format!("wake scheduled for {}: {}", key("wakeAt"), key("reason")),
        "wake_cleared" => "wake cleared".into(),
        "wake_held" => format!(
            "wake held after {} failed attempts: {}",
            key("attempts"),
            key("reason")
        ),
        "wake_paused" => format!("wake held{cause}: {}", key("reason")),
        "wake_resumed" => "wake no longer held".into(),
        "project_set" => format!("project set to {}", key("project")),
        "agent_replaced" if event["newSession"] == true => {
            format!("the agent gets a new session{cause}")
        }
        "agent_replaced" => format!("the agent gets a new process{cause}"),
        "meter_bypassed" => BYPASSED.into(),
        "session_started" => format!("the agent began a new session, {}", key("session")),
        "permission_requested" => {
            let details = clause("\n    | ", event, "details", "");
            format!(
                "{} asks ({}): {}{details}",
                key("turn"),
                how_to_answer(&key("permission")),
                key("action")
            )
        }
        "permission_answered" => format!("{}{cause}", verdict(event)),
        _ => show(event),
    };
    format!("{} #{} {words}", key("at"), key("seq"))
}
