//! The agent's methods, and the life of a turn.

use serde_json::{Value, json};

use crate::state::{Answer, Conversation, State, Turn, count, text};
use crate::{on, owner, tools};

pub fn call(state: &mut State, connection: u64, method: &str, params: &Value, now: i64) -> Answer {
    match method {
        "next_turn" => return Ok(next_turn(state, connection, now)),
        "step" | "tool" | "end_turn" => {}
        "set_budget" if on("agent-sets-budget") => return owner::call(state, method, params, now),
        _ => return Err("unknown_method"),
    }
    let off = state.off;
    let is_named = |turn: &Turn| {
        let may_act = turn.connection == connection || !on("only-the-taker-acts");
        may_act && (params["turn"] == turn.id || on("any-turn-id"))
    };
    let it = state
        .conversations
        .values_mut()
        .find(|it| it.turn.as_ref().is_some_and(is_named))
        .ok_or("unknown_turn")?;
    match method {
        "step" => step(it, params, off, now),
        "tool" if off && on("off-refuses-tools") => Err("autonomy_off"),
        "tool" => tools::call(it, text(params, "name")?, &params["arguments"], now),
        _ => {
            let outcome =
                Some(text(params, "outcome")?).filter(|it| ["ok", "idle", "failed"].contains(it));
            let (outcome, tokens) = (
                outcome.ok_or("invalid_params")?,
                count(params, "tokens", 0)?.unwrap_or(0),
            );
            let free = outcome == "failed" && on("failure-is-free");
            charge(
                it,
                if free || on("ignores-final-tokens") {
                    0
                } else {
                    tokens
                },
                true,
                now,
            );
            end(
                it,
                json!({"outcome": outcome, "reply": params["reply"]}),
                now,
            );
            Ok(json!({}))
        }
    }
}

fn next_turn(state: &mut State, connection: u64, now: i64) -> Value {
    if on("one-turn-in-all") && state.conversations.values().any(|it| it.turn.is_some()) {
        return Value::Null;
    }
    let (id, off) = (state.last_id + 1, state.off);
    for (name, it) in state.conversations.iter_mut().rev() {
        let doubles_up = on("two-in-flight") && !it.queue.is_empty();
        if it.turn.is_some() && !doubles_up {
            continue;
        }
        let mut turn = Turn {
            id,
            connection,
            ..Turn::default()
        };
        let Some(mut work) = choose(it, &mut turn, off, now) else {
            continue;
        };
        turn.origin = work["origin"].as_str().unwrap_or_default().to_owned();
        let forgiven =
            on("wake-chain-is-free") || (it.is("complete") && on("completion-frees-wakes"));
        let in_chain = turn.owns_wake && it.budget_binds_wake() && !forgiven;
        let pays = it.is("active") || in_chain || (it.is("paused") && on("charges-paused"));
        turn.payer = pays.then_some(it.goals_made);
        it.emit(
            now,
            "turn_started",
            json!({"turn": id, "origin": turn.origin}),
        );
        it.turn = Some(turn);
        (work["turn"], work["conversation"]) = (id.into(), name.as_str().into());
        if !on("no-prompt") {
            work["prompt"] = "Go on.".into();
        }
        state.last_id = id;
        return work;
    }
    Value::Null
}

/// First come, first served: a continuation that is queued goes ahead of messages and, once, of a due wake.
fn choose(it: &mut Conversation, turn: &mut Turn, off: bool, now: i64) -> Option<Value> {
    if !off && it.is("active") && !on("no-limit-at-hand-out") {
        it.limit_if_spent(now);
    }
    let stale = it.goal_queued && it.goal.is_some() && on("no-recheck");
    let goal_ready = (it.is("active") || stale)
        && !it.rests()
        && (!off || on("off-spares-goals"))
        && now >= it.retry_at;
    let slack = if on("wakes-early") {
        1
    } else {
        -i64::from(on("wakes-late"))
    };
    let attempts = if on("wake-retries-for-ever") {
        u32::MAX
    } else {
        3
    };
    let held = it.budget_binds_wake() && it.is_spent() && !on("spent-goal-wakes");
    let wakes_run = (!off || on("off-spares-wakes")) && !held;
    let due = it
        .wake
        .as_mut()
        .filter(|it| wakes_run && it.at.max(it.retry_at) <= now + slack && it.attempts < attempts);
    let passed = due.as_ref().is_some_and(|wake| wake.passed) && !on("goal-starves-wake");
    let goal_first = it.goal_queued || it.queue.is_empty() || on("goal-before-messages");
    if let Some(goal) = it
        .goal
        .as_ref()
        .filter(|_| goal_ready && goal_first && !passed)
    {
        due.into_iter().for_each(|wake| wake.passed = true);
        it.goal_queued = false;
        turn.ancestor = Some(it.goals_made);
        let left = if on("whole-budget-as-left") {
            goal.token_budget
        } else {
            goal.left()
        };
        Some(json!({"origin": "goal", "objective": goal.objective, "tokensLeft": left}))
    } else if let Some(wake) = due {
        wake.attempts += 1;
        wake.awaited = false;
        turn.owns_wake = true;
        if !on("only-first-wake-descends") {
            turn.ancestor = wake.ancestor;
        }
        (it.stalls, it.retry_at) = (0, 0);
        Some(json!({"origin": "wake", "reason": wake.reason}))
    } else if it.queue.is_empty() || (off && on("off-stops-humans")) {
        None
    } else {
        let message = it.queue.remove(0);
        it.goal_queued = false;
        if let Some(wake) = &mut it.wake {
            wake.awaited &= on("message-leaves-goal-resting");
        }
        it.stalls *= u32::from(on("human-keeps-stalls"));
        turn.delivered.push(message.clone());
        Some(json!({"origin": "human", "text": message.text}))
    }
}

fn charge(it: &mut Conversation, tokens: u64, at_end: bool, now: i64) {
    let active = it.is("active");
    let (Some(turn), Some(goal)) = (&mut it.turn, &mut it.goal) else {
        return;
    };
    let exempt = (turn.origin == "human" && on("humans-are-free"))
        || (!active && on("charges-only-while-active"));
    if turn.payer != Some(it.goals_made) || exempt {
        return;
    }
    turn.uncharged += tokens;
    if at_end || !on("charges-at-the-end") {
        goal.tokens_used += std::mem::take(&mut turn.uncharged);
    }
    if !on("limits-late") && !on("no-limit-at-hand-out") {
        it.limit_if_spent(now);
    }
}

fn step(it: &mut Conversation, params: &Value, off: bool, now: i64) -> Answer {
    let accepts = params
        .get("acceptMessages")
        .map_or(Some(true), Value::as_bool)
        .ok_or("invalid_params")?;
    charge(
        it,
        count(params, "tokens", 0)?.ok_or("invalid_params")?,
        false,
        now,
    );
    let (spent, complete) = (it.is_spent(), it.is("complete"));
    let turn = it.turn.as_mut().ok_or("unknown_turn")?;
    let stoppable = turn.origin != "human" || on("stops-humans");
    let finished = complete && turn.origin == "goal";
    let stops = (stoppable && spent && !on("step-never-stops"))
        || finished
        || (off && on("off-stops-the-turn"));
    let messages = if accepts || on("ignores-accept") {
        std::mem::take(&mut turn.steered)
    } else {
        Vec::new()
    };
    if on("steers-twice") {
        turn.steered.clone_from(&messages);
    }
    turn.delivered.extend(messages.clone());
    let id = turn.id;
    for message in &messages {
        it.emit(
            now,
            "message_delivered",
            json!({"message": message.id, "turn": id}),
        );
        (it.stalls, it.retry_at) = (0, 0);
    }
    Ok(json!({"proceed": !stops, "messages": messages}))
}

pub fn abandon(it: &mut Conversation, cause: &str, now: i64) {
    end(it, json!({"outcome": "failed", "cause": cause}), now);
}

/// `ending` is the `turn_ended` event, so far as the caller knows it.
fn end(it: &mut Conversation, mut ending: Value, now: i64) {
    let Some(turn) = it.turn.take() else { return };
    let (failed, ok, abandoned) = (
        ending["outcome"] == "failed",
        ending["outcome"] == "ok",
        ending["cause"].is_string(),
    );
    let stopped = ending["cause"] == "service_stopped";
    ending["turn"] = turn.id.into();
    ending["messages"] = turn.delivered.iter().map(|message| message.id).collect();
    if !(stopped && on("silent-after-kill")) {
        it.emit(now, "turn_ended", ending);
    }
    for message in turn
        .steered
        .iter()
        .rev()
        .filter(|_| !on("drops-missed-steer"))
    {
        it.emit(now, "message_requeued", json!({"message": message.id}));
        it.queue.insert(0, message.clone());
    }
    if stopped && on("reruns-after-kill") {
        it.queue.splice(..0, turn.delivered);
    }
    if turn.owns_wake {
        end_attempt(it, failed, now);
    } else if turn.origin == "human" && failed && on("failed-turn-takes-the-wake") {
        it.wake = None;
    }
    if turn.origin != "goal" || turn.payer != Some(it.goals_made) || abandoned {
        return;
    }
    if let Some(wake) = &mut it.wake
        && turn.scheduled_wake
        && !failed
        && (!ok || on("rests-after-work"))
        && !on("never-rests")
    {
        wake.awaited = true;
        if !on("rest-counts-as-stall") {
            return;
        }
    }
    it.stalls = if ok && !on("progress-keeps-stalls") {
        0
    } else {
        it.stalls + u32::from(!ok)
    };
    if (failed && !on("goal-retries-at-once")) || (!ok && on("idle-is-delayed")) {
        it.retry_at = now + delay(it.stalls, on("goal-delay-shrinks"));
    }
    if ok && on("continues-once") {
        it.retry_at = i64::MAX;
    }
    let patience = if on("stalls-after-two") { 2 } else { 3 };
    if !ok && it.stalls >= patience && it.is("active") && !on("never-stalls") {
        it.set_status(now, "blocked", "stalled");
    }
}

fn end_attempt(it: &mut Conversation, failed: bool, now: i64) {
    let Some(wake) = &mut it.wake else { return };
    if !failed && on("wake-stays") {
        wake.attempts = 0;
    } else if !failed || on("failed-wake-vanishes") {
        it.wake = None;
    } else if wake.attempts == 3 && !on("silent-hold") {
        let held = json!({"reason": wake.reason, "attempts": 3});
        wake.retry_at = now + delay(3, false);
        it.emit(now, "wake_held", held);
    } else if !on("wake-retries-at-once") {
        wake.retry_at = now + delay(wake.attempts, on("wake-delay-shrinks"));
    }
}

fn delay(failures: u32, shrinks: bool) -> i64 {
    match () {
        _ if shrinks => 60_000 / i64::from(failures.max(1)),
        _ if on("delays-too-long") => 3_600_001,
        _ if on("longest-delays") => 3_600_000,
        _ => 1000,
    }
}
