//! What the model's tools do.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::file::{MAX_REASON, Status, Wake, trimmed};
use super::outcome::Outcome;
use super::owner::{cancel_wake, create_goal};
use super::protocol::rule_against;
use super::state::{Alarm, Conversation, Origin, Stake, Turn};

type Outcomes = Vec<Outcome<Conversation>>;

#[derive(Deserialize)]
#[serde(tag = "name", content = "arguments", rename_all = "snake_case")]
enum Tool {
    CreateGoal {
        objective: String,
        token_budget: Option<u64>,
    },
    GetGoal {},
    UpdateGoal {
        status: Status,
    },
    ScheduleWake {
        at: Timestamp,
        reason: String,
    },
    CancelWake {},
}

pub(super) fn outcomes(
    it: &Conversation,
    turn: &Turn,
    name: &str,
    arguments: &Value,
    now: Timestamp,
) -> Outcomes {
    match Tool::deserialize(json!({"name": name, "arguments": arguments})) {
        Err(_) => vec![Outcome::refused(rule_against(arguments), it)],
        Ok(Tool::CreateGoal { .. }) if turn.origin != Origin::Human => {
            vec![Outcome::refused("goal.owner-activates", it)]
        }
        Ok(Tool::CreateGoal {
            objective,
            token_budget,
        }) => vec![create_goal(it, &objective, token_budget)],
        Ok(Tool::GetGoal {}) if it.goal.is_none() => Outcome::no_change("turn.identity", it),
        Ok(Tool::GetGoal {}) => vec![Outcome::done("turn.identity", it.clone())],
        Ok(Tool::UpdateGoal { status }) => update_goal(it, turn, status),
        Ok(Tool::ScheduleWake { at, reason }) => schedule_wake(it, turn, at, &reason, now),
        Ok(Tool::CancelWake {}) => cancel_wake(it),
    }
}

fn update_goal(it: &Conversation, turn: &Turn, wanted: Status) -> Outcomes {
    let rule = "goal.model-limits";
    let (changed, refused) = (
        Outcome::done(rule, it.with_status(wanted)),
        Outcome::refused(rule, it),
    );
    match it.status() {
        _ if !matches!(wanted, Status::Complete | Status::Blocked) => vec![refused],
        Some(Status::Active) if turn.stake == Stake::Outlived || it.is_exhausted() => {
            vec![changed, refused]
        }
        Some(Status::Active) => vec![changed],
        Some(status) if status == wanted => Outcome::no_change(rule, it),
        _ => vec![refused],
    }
}

fn schedule_wake(
    it: &Conversation,
    turn: &Turn,
    at: Timestamp,
    reason: &str,
    now: Timestamp,
) -> Outcomes {
    let rule = "wake.schedule";
    let Some(reason) = trimmed(reason, MAX_REASON) else {
        return vec![Outcome::refused("rpc.params", it)];
    };
    if at <= now {
        return vec![Outcome::refused(rule, it)];
    }
    let alarm = Alarm::new(Wake { at, reason });
    let mut outcomes = vec![Outcome::done(
        rule,
        it.with(|next| {
            next.alarm = Some(alarm);
            next.turn
                .iter_mut()
                .for_each(|turn| turn.scheduled_wake = true);
        }),
    )];
    let spent = it.is_exhausted() || it.status() == Some(Status::BudgetLimited);
    outcomes.extend((spent && turn.origin != Origin::Human).then(|| Outcome::refused(rule, it)));
    outcomes
}
