//! Everything that the service remembers. Times are milliseconds since 1970.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::on;

/// A result, or the code of a refusal.
pub type Answer<T = Value> = Result<T, &'static str>;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub off: bool,
    pub unreadable: bool,
    pub last_id: u64,
    pub conversations: BTreeMap<String, Conversation>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    pub goal: Option<Goal>,
    pub wake: Option<Wake>,
    pub turn: Option<Turn>,
    pub queue: Vec<Message>,
    pub events: Vec<Value>,
    pub goals_made: u64,
    /// A continuation is queued ahead of the messages.
    pub goal_queued: bool,
    #[serde(skip)]
    pub stalls: u32,
    pub retry_at: i64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Goal {
    pub objective: String,
    pub status: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token_budget: Option<u64>,
    pub tokens_used: u64,
    pub created_at: String,
    pub updated_at: String,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Wake {
    pub at: i64,
    pub reason: String,
    pub created_at: String,
    pub attempts: u32,
    pub passed: bool,
    /// The goal that it descends from, by `goals_made`.
    pub ancestor: Option<u64>,
    /// The goal rests until it has run.
    pub awaited: bool,
    #[serde(skip)]
    pub retry_at: i64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub id: u64,
    pub text: String,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub id: u64,
    pub origin: String,
    pub connection: u64,
    /// The goal that pays for it, by `goals_made`.
    pub payer: Option<u64>,
    pub uncharged: u64,
    pub steered: Vec<Message>,
    pub delivered: Vec<Message>,
    /// Its wake has been neither replaced nor cancelled.
    pub owns_wake: bool,
    /// The goal that its wakes descend from.
    pub ancestor: Option<u64>,
    pub scheduled_wake: bool,
}

impl Goal {
    pub fn left(&self) -> Option<u64> {
        self.token_budget
            .map(|budget| budget.saturating_sub(self.tokens_used))
    }

    pub fn is_spent(&self) -> bool {
        self.token_budget
            .is_some_and(|budget| self.tokens_used >= budget + u64::from(on("budget-off-by-one")))
    }
}

impl Conversation {
    pub fn is(&self, status: &str) -> bool {
        self.goal.as_ref().is_some_and(|goal| goal.status == status)
    }

    pub fn is_spent(&self) -> bool {
        self.goal.as_ref().is_some_and(Goal::is_spent)
    }

    /// Whether the wake descends from the goal, and that has a budget.
    pub fn budget_binds_wake(&self) -> bool {
        let descends = self
            .wake
            .as_ref()
            .is_some_and(|wake| wake.ancestor == Some(self.goals_made));
        descends
            && self
                .goal
                .as_ref()
                .is_some_and(|goal| goal.token_budget.is_some())
    }

    pub fn rests(&self) -> bool {
        self.wake
            .as_ref()
            .is_some_and(|wake| wake.awaited && wake.ancestor == Some(self.goals_made))
    }

    pub fn emit(&mut self, now: i64, kind: &str, mut event: Value) {
        let step = if on("repeats-seq") { 0 } else { 3 };
        let first = if on("seq-from-zero") { 0 } else { 1 };
        event["seq"] = self
            .events
            .last()
            .and_then(|last| last["seq"].as_u64())
            .map_or(first, |it| it + step)
            .into();
        event[if on("foreign-events") { "type" } else { "kind" }] = kind.into();
        event["at"] = show_time(now).into();
        event["host"] = "witness".into();
        self.events.push(event);
    }

    pub fn set_status(&mut self, now: i64, status: &str, cause: &str) {
        if let Some(goal) = &mut self.goal {
            (goal.status, goal.updated_at) = (status.to_owned(), show_time(now));
        }
        if !(cause == "stalled" && on("silent-stall")) {
            self.emit(
                now,
                "goal_status",
                json!({"status": status, "cause": cause}),
            );
        }
    }

    pub fn limit_if_spent(&mut self, now: i64) {
        let spared = self.is("budget_limited") || (self.is("complete") && !on("limits-complete"));
        if self.is_spent() && !spared {
            self.set_status(now, "budget_limited", "budget");
        }
    }

    /// The goal and the wake as the file holds them. A wake that has fired is out of sight.
    pub fn entry(&self) -> Value {
        let mut entry = json!({});
        if let Some(goal) = &self.goal {
            entry["goal"] = json!(goal);
        }
        if let Some(wake) = self.wake.as_ref().filter(|wake| wake.attempts == 0) {
            entry["wake"] = json!({"at": show_time(wake.at), "reason": wake.reason, "createdAt": wake.created_at});
        }
        entry
    }
}

impl State {
    pub fn fresh_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// What follows from any change.
    pub fn settle(&mut self) {
        for it in self.conversations.values_mut() {
            let (active, rests) = (it.is("active"), it.rests());
            match &mut it.turn {
                Some(turn) if active && !on("charges-only-from-hand-out") => {
                    _ = turn.payer.get_or_insert(it.goals_made)
                }
                None if active && !rests && !self.off && it.queue.is_empty() => {
                    it.goal_queued = true
                }
                _ => {}
            }
        }
    }
}

pub fn parse_time(text: &str) -> Option<i64> {
    text.parse::<Timestamp>()
        .ok()
        .map(Timestamp::as_millisecond)
}

pub fn show_time(millis: i64) -> String {
    format!(
        "{:.3}",
        Timestamp::from_millisecond(millis).unwrap_or_default()
    )
}

pub fn text<'a>(params: &'a Value, key: &str) -> Answer<&'a str> {
    params[key].as_str().ok_or("invalid_params")
}

pub fn trimmed(params: &Value, key: &str, limit: usize) -> Answer<String> {
    let whole = text(params, key)?;
    let fits = (1..=limit).contains(&whole.trim().chars().count()) || on("no-length-limits");
    fits.then(|| if on("no-trim") { whole } else { whole.trim() }.to_owned())
        .ok_or("invalid_params")
}

pub fn count(params: &Value, key: &str, least: u64) -> Answer<Option<u64>> {
    let given = params.get(key).map(|value| {
        value
            .as_u64()
            .filter(|count| *count >= least || on("zero-budget"))
    });
    given.map(|count| count.ok_or("invalid_params")).transpose()
}
