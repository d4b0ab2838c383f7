//! Kills the service at random moments under load, and audits what it acknowledged.
//!
//! `GOAL_AUTONOMY_KILLS` sets the number of kills, and `GOAL_AUTONOMY_SEED` the requests and the moments.

use std::collections::HashMap;
use std::process::Stdio;
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant, SystemTime};

use fastrand::Rng;
use goal_autonomy::Time;
use serde_json::{Value, json};

use crate::harness::{Client, Running, Site};

const CONVERSATIONS: [&str; 4] = ["a", "b", "c", "d"];
const BUDGET: u64 = 100;

/// What the clients know.
#[derive(Default)]
struct Ledger {
    /// Since the last audit: for each acknowledged request, keys that one event of its conversation must have.
    promised: Vec<(String, Value)>,
    /// For each objective, the tokens that were acknowledged and those that were sent.
    tokens: HashMap<String, (u64, u64)>,
    events: HashMap<&'static str, Vec<Value>>,
    acknowledged: u64,
}

struct Worker<'a> {
    client: Client,
    rng: Rng,
    ledger: &'a Mutex<Ledger>,
    progress: mpsc::Sender<()>,
}

impl Worker<'_> {
    /// The reply, or `None` once the service is dead.
    fn call(&mut self, method: &str, params: Value) -> Option<Value> {
        let reply = self.client.exchange(method, params)?;
        let code = &reply["error"]["data"]["code"];
        assert!(
            code.is_null() || code == "goal_exists" || code == "budget_exhausted",
            "{method}: {reply}"
        );
        let _ = self.progress.send(());
        Some(reply)
    }

    fn promise(&self, reply: &Value, conversation: &str, event: Value) {
        if reply.get("result").is_some() {
            let mut ledger = self.ledger.lock().unwrap();
            ledger.promised.push((conversation.into(), event));
            ledger.acknowledged += 1;
        }
    }

    fn own(&mut self) -> Option<()> {
        let conversation = self.rng.choice(CONVERSATIONS)?;
        let unique = format!("{:x}", self.rng.u64(..));
        if self.rng.u8(..8) == 0 {
            let reply = self.call(
                "send",
                json!({"conversation": conversation, "text": unique}),
            )?;
            self.promise(
                &reply,
                conversation,
                json!({"kind": "message_accepted", "text": unique}),
            );
            return Some(());
        }
        let status = self.call("status", json!({"conversation": conversation}))?;
        if status["result"]["goal"]["status"] != "active" {
            self.call("clear_goal", json!({"conversation": conversation}))?;
            let reply = self.call(
                "set_goal",
                json!({"conversation": conversation, "objective": unique, "tokenBudget": BUDGET}),
            )?;
            self.promise(
                &reply,
                conversation,
                json!({"kind": "goal_set", "objective": unique}),
            );
        }
        Some(())
    }

    fn work(&mut self, later: Time) -> Option<()> {
        let reply = self.call("next_turn", json!({"waitMs": 5}))?;
        let offer = &reply["result"];
        let (Some(conversation), turn) = (offer["conversation"].as_str(), &offer["turn"]) else {
            return Some(());
        };
        self.promise(
            &reply,
            conversation,
            json!({"kind": "turn_started", "turn": turn}),
        );
        if let Some(objective) = offer["objective"].as_str() {
            let ledger = self.ledger;
            let book = |acknowledged, sent| {
                let mut ledger = ledger.lock().unwrap();
                let tokens = ledger.tokens.entry(objective.into()).or_default();
                *tokens = (tokens.0 + acknowledged, tokens.1 + sent);
                tokens.0
            };
            let (tokens, left) = (self.rng.u64(1..40), offer["tokensLeft"].as_u64().unwrap());
            assert!(
                left > 0 && left + book(0, tokens) <= BUDGET,
                "a turn past the budget: {offer}"
            );
            self.call("step", json!({"turn": turn, "tokens": tokens}))?;
            book(tokens, 0);
        }
        if self.rng.u8(..4) == 0 {
            let wake = json!({"at": later, "reason": turn});
            let reply = self.call(
                "tool",
                json!({"turn": turn, "name": "schedule_wake", "arguments": wake}),
            )?;
            self.promise(
                &reply,
                conversation,
                json!({"kind": "wake_scheduled", "reason": turn}),
            );
        }
        let reply = self.call("end_turn", json!({"turn": turn, "outcome": "ok"}))?;
        self.promise(
            &reply,
            conversation,
            json!({"kind": "turn_ended", "turn": turn, "outcome": "ok"}),
        );
        Some(())
    }
}

impl Ledger {
    fn audit(&mut self, site: &Site) {
        let mut owner = site.owner();
        for conversation in CONVERSATIONS {
            let events = self.events.entry(conversation).or_default();
            let fresh = owner.events(conversation, events.len());
            for (_, promised) in self
                .promised
                .iter()
                .filter(|(name, _)| name == conversation)
            {
                let matches = |event: &&Value| {
                    promised
                        .as_object()
                        .unwrap()
                        .iter()
                        .all(|(key, value)| event[key] == *value)
                };
                assert_eq!(
                    fresh.iter().filter(matches).count(),
                    1,
                    "{promised} in {fresh:#?}"
                );
            }
            events.extend(fresh);

            // The goal and the wake come from autonomy.json and the events from the database. They must agree.
            let status = owner.call("status", json!({"conversation": conversation}));
            let last = |kinds: &[&str]| {
                events
                    .iter()
                    .rfind(|event| kinds.iter().any(|kind| event["kind"] == *kind))
            };
            let (goal, null) = (&status["goal"], &Value::Null);
            assert_eq!(status["enabled"], true, "{status}");
            assert_eq!(
                goal["objective"],
                last(&["goal_set", "goal_cleared"]).unwrap_or(null)["objective"]
            );
            if let Some(objective) = goal["objective"].as_str() {
                let moved = last(&["goal_set", "goal_status"]).unwrap();
                assert_eq!(goal["status"], moved["status"].as_str().unwrap_or("active"));
                let (acknowledged, sent) = self.tokens.get(objective).copied().unwrap_or_default();
                assert!(
                    (acknowledged..=sent).contains(&goal["tokensUsed"].as_u64().unwrap()),
                    "{status}"
                );
            }
            match (status.get("wake"), last(&["wake_scheduled"])) {
                (Some(wake), scheduled) => assert_eq!(wake["reason"], scheduled.unwrap()["reason"]),
                (None, Some(scheduled)) => {
                    let since = events
                        .iter()
                        .skip(scheduled["seq"].as_u64().unwrap().try_into().unwrap());
                    assert!(
                        { since }.any(|event| event["origin"] == "wake"),
                        "lost: {scheduled}"
                    );
                }
                (None, None) => {}
            }
        }
        self.promised.clear();
    }

    /// Runs what is still queued. Then every message has had exactly one turn, and no event has changed.
    fn settle(&self, site: &Site) {
        let (mut owner, mut agent) = (site.owner(), site.agent());
        owner.call("set_enabled", json!({"enabled": false}));
        while let Some(turn) = agent.call("next_turn", json!({})).get("turn") {
            agent.call("end_turn", json!({"turn": turn, "outcome": "ok"}));
        }
        for conversation in CONVERSATIONS {
            let events = owner.events(conversation, 0);
            assert!(events.starts_with(&self.events[conversation]));
            let of = |kind: &'static str| events.iter().filter(move |event| event["kind"] == kind);
            let mut accepted: Vec<_> = of("message_accepted")
                .map(|event| event["message"].as_str())
                .collect();
            let shared = of("turn_ended").flat_map(|event| event["messages"].as_array().unwrap());
            let mut answered: Vec<_> = shared.map(Value::as_str).collect();
            accepted.sort_unstable();
            answered.sort_unstable();
            assert_eq!(accepted, answered);
        }
    }
}

/// Puts the kill somewhere inside a request. Nothing depends on how long this takes.
fn jitter(micros: u64) {
    let start = Instant::now();
    while start.elapsed() < Duration::from_micros(micros) {
        std::thread::yield_now();
    }
}

pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

#[test]
fn random_kills_lose_nothing_and_overrun_no_budget() {
    let kills = setting("GOAL_AUTONOMY_KILLS", 50);
    let mut rng = Rng::with_seed(setting("GOAL_AUTONOMY_SEED", 1));
    let (site, ledger) = (Site::new(), Mutex::new(Ledger::default()));
    // An hour passes between rounds, so that wakes and retries fall due.
    let hour = |round: u64| Time::from(SystemTime::UNIX_EPOCH + Duration::from_secs(3600 * round));
    let mut mid_replacement = 0;
    for round in 0..kills {
        let now = hour(round).to_string();
        if round % 5 == 0 {
            let _starting = Running(
                site.command(&["serve", "--manual-clock", &now])
                    .stdout(Stdio::null())
                    .spawn()
                    .unwrap(),
            );
            jitter(rng.u64(..15_000));
        }
        let service = site.serve_at(&now);
        ledger.lock().unwrap().audit(&site);
        std::thread::scope(|scope| {
            let (progress, replies) = mpsc::channel();
            for is_owner in [true, false, false, false] {
                let client = if is_owner { site.owner() } else { site.agent() };
                let mut worker = Worker {
                    client,
                    rng: rng.fork(),
                    ledger: &ledger,
                    progress: progress.clone(),
                };
                scope.spawn(move || {
                    while if is_owner {
                        worker.own()
                    } else {
                        worker.work(hour(round + 1))
                    }
                    .is_some()
                    {}
                });
            }
            drop(progress);
            replies.iter().take(rng.usize(1..80)).for_each(drop);
            jitter(rng.u64(..2000));
            drop(service);
        });
        mid_replacement += u64::from(site.dir().join("autonomy.json.next").exists());
    }
    let _service = site.serve_at(&hour(kills).to_string());
    let mut ledger = ledger.into_inner().unwrap();
    ledger.audit(&site);
    ledger.settle(&site);
    let limited = ledger
        .events
        .values()
        .flatten()
        .filter(|event| event["status"] == "budget_limited")
        .count();
    println!(
        "{kills} kills under load, {mid_replacement} of them while autonomy.json was being replaced; \
         {} acknowledged changes audited; {limited} goals reached their budget",
        ledger.acknowledged
    );
}
