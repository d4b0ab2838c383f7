//! The owner's methods.

use serde_json::{Value, json};

use crate::on;
use crate::state::{Answer, Conversation, Goal, Message, State, count, show_time, text, trimmed};

pub fn call(state: &mut State, method: &str, params: &Value, now: i64) -> Answer {
    let methods = [
        "status",
        "events",
        "send",
        "set_goal",
        "set_goal_status",
        "set_budget",
        "clear_goal",
        "clear_wake",
    ];
    if method == "set_enabled" {
        let truthy = params
            .get("enabled")
            .filter(|_| on("truthy-switch"))
            .map(|_| true);
        let enabled = params["enabled"]
            .as_bool()
            .or(truthy)
            .ok_or("invalid_params")?;
        (state.off, state.unreadable) = (!enabled, false);
        if on("off-drops-wakes") {
            state
                .conversations
                .values_mut()
                .for_each(|it| it.wake = None);
        }
        return Ok(json!({"enabled": enabled}));
    } else if !methods.contains(&method) || (method == "set_budget" && on("no-set-budget")) {
        return Err("unknown_method");
    }
    let name = text(params, "conversation")?;
    let id = if method == "send" {
        state.fresh_id()
    } else {
        0
    };
    let it = state.conversations.entry(name.to_owned()).or_default();
    match method {
        "events" => return events(it, params),
        "send" => return send(it, id, params, now),
        "set_goal" => create_goal(it, params, "tokenBudget", now)?,
        "set_goal_status" => set_goal_status(it, text(params, "status")?, now)?,
        "set_budget" => set_budget(
            it,
            count(params, "tokenBudget", 1)?.ok_or("invalid_params")?,
            now,
        )?,
        "clear_goal" if on("clear-waits") && it.turn.is_some() && !it.queue.is_empty() => {}
        "clear_goal" => clear_goal(it, now)?,
        "clear_wake"
            if on("clear-spares-due-wake")
                && it.wake.as_ref().is_some_and(|wake| wake.at <= now) => {}
        "clear_wake" => clear_wake(it, now)?,
        _ => {}
    }
    let entry = it.entry();
    let error = (state.unreadable && !on("hides-the-error")).then_some("state_unreadable");
    Ok(
        json!({"enabled": !state.off, "error": error, "goal": entry["goal"], "wake": entry["wake"], "queued": it.queue.len()}),
    )
}

fn events(it: &Conversation, params: &Value) -> Answer {
    let after = count(params, "after", 0)?.ok_or("invalid_params")?;
    if on("endless-events") {
        return Ok(json!({"events": [{"seq": after + 1}]}));
    }
    if on("slow-pages") {
        std::thread::sleep(std::time::Duration::from_millis(250));
    }
    let from = after + u64::from(!on("after-is-inclusive"));
    let page = it
        .events
        .iter()
        .filter(|event| after == 0 || event["seq"].as_u64() >= Some(from))
        .take(if on("slow-pages") { 1 } else { 5 });
    Ok(json!({"events": Vec::from_iter(page)}))
}

fn send(it: &mut Conversation, id: u64, params: &Value, now: i64) -> Answer {
    let message = Message {
        id,
        text: text(params, "text")?.to_owned(),
    };
    let delivery = params
        .get("delivery")
        .map_or(Ok("automatic"), |_| text(params, "delivery"))?;
    let origin = it.turn.as_ref().map(|turn| turn.origin.as_str());
    let steers = match delivery {
        "automatic" if on("automatic-steers-humans") => origin.is_some(),
        "automatic" => {
            origin == Some("goal") || (origin == Some("wake") && !on("automatic-skips-wakes"))
        }
        "steer" => origin.is_some(),
        "queue" => origin == Some("goal") && on("queue-steers"),
        _ => return Err("invalid_params"),
    };
    let claims = steers || (delivery != "queue" && it.goal_queued && on("steers-into-queued-goal"));
    let admitted = if claims { "steered" } else { "queued" };
    it.emit(
        now,
        "message_accepted",
        json!({"message": id, "text": message.text, "admitted": admitted}),
    );
    match it.turn.as_mut().filter(|_| steers) {
        Some(turn) => turn.steered.push(message),
        None if on("last-in-first-out") => it.queue.insert(0, message),
        None => it.queue.push(message),
    }
    Ok(json!({"message": id, "admitted": admitted}))
}

pub fn create_goal(
    it: &mut Conversation,
    params: &Value,
    budget_key: &str,
    now: i64,
) -> Answer<()> {
    let (objective, token_budget) = (
        trimmed(params, "objective", 16_384)?,
        count(params, budget_key, 1)?,
    );
    let replaceable = it.is("complete") || (it.is("blocked") && on("replaces-blocked"));
    if let Some(goal) = it.goal.as_mut().filter(|_| !replaceable) {
        if on("refusal-rewords") {
            goal.objective = objective;
        }
        return Err("goal_exists");
    }
    let tokens_used = it
        .goal
        .as_ref()
        .filter(|_| on("inherits-tokens"))
        .map_or(0, |goal| goal.tokens_used);
    it.emit(
        now,
        "goal_set",
        json!({"objective": objective, "tokenBudget": token_budget}),
    );
    let (created_at, updated_at) = (show_time(now), show_time(now));
    it.goal = Some(Goal {
        objective,
        status: "active".into(),
        token_budget,
        tokens_used,
        created_at,
        updated_at,
    });
    it.goals_made += u64::from(!on("charges-successor"));
    if !on("successor-inherits-failures") {
        (it.stalls, it.retry_at) = (0, 0);
    }
    Ok(())
}

fn set_goal_status(it: &mut Conversation, wanted: &str, now: i64) -> Answer<()> {
    match (it.goal.as_ref().ok_or("no_goal")?.status.as_str(), wanted) {
        (_, other) if other != "active" && other != "paused" => return Err("invalid_params"),
        ("complete", "paused") if on("pauses-complete") => {}
        ("complete", _) => return Err("goal_complete"),
        ("paused", "active") if on("resumes-paused-and-spent") => {}
        (_, "active") if it.is_spent() && !on("resumes-spent") => return Err("budget_exhausted"),
        ("active", "active") | ("paused" | "blocked", "paused") => return Err("no_change"),
        _ => {}
    }
    it.set_status(now, wanted, "owner");
    Ok(())
}

fn set_budget(it: &mut Conversation, budget: u64, now: i64) -> Answer<()> {
    let goal = it.goal.as_mut().ok_or("no_goal")?;
    if budget <= goal.tokens_used {
        return Err("budget_exhausted");
    }
    goal.token_budget = Some(budget);
    if on("raise-forgets-tokens") {
        goal.tokens_used = 0;
    }
    it.emit(now, "goal_budget", json!({"tokenBudget": budget}));
    if it.is("budget_limited") && on("raise-resumes") {
        it.set_status(now, "active", "owner");
    }
    Ok(())
}

fn clear_goal(it: &mut Conversation, now: i64) -> Answer<()> {
    it.goal.take().ok_or("no_goal")?;
    if on("clear-takes-the-wake") {
        it.wake = None;
    }
    it.emit(now, "goal_cleared", json!({}));
    Ok(())
}

pub fn clear_wake(it: &mut Conversation, now: i64) -> Answer<()> {
    it.wake.take().ok_or("no_wake")?;
    it.emit(now, "wake_cleared", json!({}));
    Ok(())
}
