//! Results and events in words.

use serde_json::Value;

use crate::terminal::inert;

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

fn verdict(answer: &Value) -> String {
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

fn how_to_answer(request: &Value) -> String {
    format!(
        "answer with `allow {0}` or `deny {0}`",
        show(&request["permission"])
    )
}

pub fn result(method: &str, result: &Value) -> String {
    match method {
        "send" => format!("{} {}", show(&result["message"]), show(&result["admitted"])),
        "answer_permission" => verdict(result),
        "set_enabled" => format!("autonomy {}", switch(result)),
        _ => status(result),
    }
}

fn switch(status: &Value) -> &'static str {
    if status["enabled"] == true {
        "on"
    } else {
        "off"
    }
}

/// The result of `status`, with that of `activity` if it is under that key.
pub fn status(status: &Value) -> String {
    let activity = &status["activity"];
    let mut lines = Vec::new();
    let mut line = |label: &str, text: String| lines.push(format!("{label:<13}{text}"));
    if let Some(name) = status.get("conversation") {
        line("conversation", show(name));
    }
    line("autonomy", switch(status).into());
    if let Some(error) = status.get("error") {
        line(
            "error",
            format!("{}{}", show(error), clause(": ", activity, "damage", "")),
        );
        line(
            "",
            "repair autonomy.json and restart the service, or run `on` to set it aside and start afresh"
                .into(),
        );
    }
    match status.get("goal") {
        None => line("goal", "none".into()),
        Some(goal) => {
            line("goal", show(&goal["objective"]));
            line(
                "status",
                format!(
                    "{}{}",
                    show(&goal["status"]),
                    clause(", next try at ", activity, "goalRetryAt", "")
                ),
            );
            line(
                "tokens",
                format!(
                    "{}{}",
                    goal["tokensUsed"],
                    clause(" of ", goal, "tokenBudget", "")
                ),
            );
        }
    }
    match status.get("wake") {
        None => line("wake", "none".into()),
        Some(wake) => {
            let held = if activity["wakeHeld"] == true {
                " (held: every attempt failed)"
            } else {
                ""
            };
            let retry = clause(" (next try at ", activity, "wakeRetryAt", ")");
            line(
                "wake",
                format!(
                    "{}{held}{retry}: {}",
                    show(&wake["at"]),
                    show(&wake["reason"])
                ),
            );
        }
    }
    if let Some(turn) = activity.get("turn") {
        line(
            "running",
            format!("{} turn {}", show(&activity["origin"]), show(turn)),
        );
    }
    if let Some(count @ 1..) = activity["waitingMessages"].as_u64() {
        line("messages", format!("{count} waiting"));
    }
    for request in activity["permissions"].as_array().into_iter().flatten() {
        line(
            "asks",
            format!("({}) {}", how_to_answer(request), show(&request["action"])),
        );
    }
    lines.join("\n")
}

pub fn event(event: &Value) -> String {
    let key = |key: &str| show(&event[key]);
    let cause = match event["cause"].as_str() {
        Some("stalled") => " (three continuations in a row failed or did no work)".into(),
        Some("unmetered") => {
            " (the agent reported no token use, so the budget cannot be kept)".into()
        }
        _ => clause(" (", event, "cause", ")"),
    };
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
        "session_started" => format!("the agent began a new session, {}", key("session")),
        "permission_requested" => {
            let details = clause("\n    | ", event, "details", "");
            format!(
                "{} asks ({}): {}{details}",
                key("turn"),
                how_to_answer(event),
                key("action")
            )
        }
        "permission_answered" => format!("{}{cause}", verdict(event)),
        _ => show(event),
    };
    format!("{} #{} {words}", key("at"), key("seq"))
}
