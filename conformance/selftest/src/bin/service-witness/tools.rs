//! The model's tools.

use serde_json::{Value, json};

use crate::state::{Answer, Conversation, Wake, parse_time, show_time, text, trimmed};
use crate::{on, owner};

pub fn call(it: &mut Conversation, name: &str, arguments: &Value, now: i64) -> Answer {
    let turn = it.turn.clone().unwrap_or_default();
    let lent_authority = on("steer-lends-authority") && !turn.delivered.is_empty();
    let may_create = turn.origin == "human"
        || lent_authority
        || (turn.origin == "wake" && on("wake-creates-goals"));
    match name {
        "create_goal" if !may_create => return Err("autonomous_turn"),
        "create_goal" => owner::create_goal(it, arguments, "token_budget", now)?,
        "update_goal" => update_goal(it, arguments, now)?,
        "schedule_wake" => schedule_wake(it, arguments, now)?,
        "cancel_wake" => owner::clear_wake(it, now)?,
        "get_goal" => {}
        _ => return Err("unknown_tool"),
    }
    let mut result = it.entry();
    result["tokensLeft"] = json!(it.goal.as_ref().and_then(|goal| goal.left()));
    Ok(if on("bare-tool-results") {
        result["goal"].take()
    } else {
        result
    })
}

fn update_goal(it: &mut Conversation, arguments: &Value, now: i64) -> Answer<()> {
    let status = text(arguments, "status")?;
    if !(["complete", "blocked"].contains(&status) || (status == "paused" && on("model-pauses"))) {
        return Err("invalid_params");
    }
    if !(it.is("active") || (it.is("budget_limited") && on("model-completes-limited"))) {
        return Err("goal_not_active");
    }
    if let Some(goal) = it.goal.as_mut().filter(|_| on("model-rebudgets")) {
        goal.token_budget = arguments["token_budget"].as_u64().or(goal.token_budget);
    }
    it.set_status(now, status, "agent");
    Ok(())
}

fn schedule_wake(it: &mut Conversation, arguments: &Value, now: i64) -> Answer<()> {
    let given = text(arguments, "at")?;
    let as_utc = given
        .get(..19)
        .filter(|_| on("ignores-offset") && !given.ends_with('Z'));
    let at = as_utc.map_or_else(
        || parse_time(given),
        |local| parse_time(&format!("{local}Z")),
    );
    let (at, reason) = (
        at.ok_or("invalid_params")?,
        trimmed(arguments, "reason", 512)?,
    );
    if at + i64::from(on("schedules-for-now")) <= now {
        return Err("wake_not_future");
    }
    it.emit(
        now,
        "wake_scheduled",
        json!({"wakeAt": show_time(at), "reason": reason}),
    );
    it.wake = Some(Wake {
        at,
        reason,
        created_at: show_time(now),
        ancestor: it.turn.as_ref().and_then(|turn| turn.ancestor),
        ..Wake::default()
    });
    if let Some(turn) = &mut it.turn {
        turn.owns_wake &= on("turn-takes-its-successor");
        turn.scheduled_wake = true;
    }
    Ok(())
}
