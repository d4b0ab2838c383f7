//! The judge on hand-made observations. The suite's witnesses try it on running services.

use serde_json::{Value, json};

use super::*;

const NOW: &str = "2026-08-25T10:00:00.000Z";

fn goal(status: &str, used: u64) -> Value {
    json!({"objective": "Ship", "status": status, "tokenBudget": 100, "tokensUsed": used,
           "createdAt": NOW, "updatedAt": NOW})
}

fn showing(goal: Value) -> Snapshot {
    let file = json!({"schemaVersion": 1, "enabled": true, "conversations": {"a": {"goal": goal}}});
    let statuses = [("a".to_owned(), json!({"enabled": true, "goal": goal}))].into();
    Snapshot {
        statuses,
        file: Some(file.to_string().into_bytes()),
    }
}

fn agent(method: &str, params: Value) -> Action {
    Action::Request(Request {
        socket: Socket::Agent,
        method: method.to_owned(),
        params,
    })
}

fn start(file: Option<Vec<u8>>) -> Action {
    Action::Start {
        now: NOW.parse().unwrap(),
        file,
    }
}

fn continuation(left: u64) -> Reply {
    Ok(
        json!({"turn": 7, "conversation": "a", "origin": "goal", "prompt": "", "objective": "Ship", "tokensLeft": left}),
    )
}

/// A judge whose service has a continuation in flight, with the id 7.
fn in_flight() -> Judge {
    let (mut judge, fresh) = (Judge::default(), showing(goal("active", 0)));
    judge
        .observe(&start(fresh.file.clone()), None, &fresh)
        .unwrap();
    judge
        .observe(
            &agent("next_turn", json!({})),
            Some(&continuation(100)),
            &fresh,
        )
        .unwrap();
    judge
}

fn broken(verdict: Result<(), Violation>) -> Option<&'static str> {
    verdict.err().map(|violation| violation.rule)
}

#[test]
fn a_step_is_judged_by_its_answer_and_its_charge() {
    let step = agent("step", json!({"turn": 7, "tokens": 100}));
    for (proceed, status, used, rule) in [
        (false, "budget_limited", 100, None),
        (false, "active", 100, None),
        (true, "budget_limited", 100, Some("budget.step-stops")),
        (true, "active", 0, Some("budget.whole-turn")),
        (false, "budget_limited", 200, Some("budget.charge")),
    ] {
        let reply = Ok(json!({"proceed": proceed, "messages": []}));
        assert_eq!(
            broken(in_flight().observe(&step, Some(&reply), &showing(goal(status, used)))),
            rule
        );
    }
}

#[test]
fn the_budget_binds_by_the_next_hand_out() {
    let end = agent(
        "end_turn",
        json!({"turn": 7, "outcome": "ok", "tokens": 100}),
    );
    for (reply, status, rule) in [
        (Ok(Value::Null), "budget_limited", None),
        (Ok(Value::Null), "active", Some("budget.hard")),
        (continuation(0), "active", Some("budget.hard")),
    ] {
        let mut judge = in_flight();
        judge
            .observe(&end, Some(&Ok(json!({}))), &showing(goal("active", 100)))
            .unwrap();
        let verdict = judge.observe(
            &agent("next_turn", json!({})),
            Some(&reply),
            &showing(goal(status, 100)),
        );
        assert_eq!(broken(verdict), rule);
    }
}

#[test]
fn an_interrupted_request_has_all_of_its_effect_or_none() {
    for (used, rule) in [(0, None), (40, None), (80, Some("store.durable"))] {
        let mut judge = in_flight();
        judge.interrupt(&agent("step", json!({"turn": 7, "tokens": 40})));
        assert_eq!(
            broken(judge.observe(&start(None), None, &showing(goal("active", used)))),
            rule
        );
    }
}

#[test]
fn every_rule_that_the_model_names_is_in_the_contract() {
    let sources = [
        include_str!("file.rs"),
        include_str!("journal.rs"),
        include_str!("judge.rs"),
        include_str!("owner.rs"),
        include_str!("protocol.rs"),
        include_str!("queue.rs"),
        include_str!("observed.rs"),
        include_str!("state.rs"),
        include_str!("tools.rs"),
        include_str!("turns.rs"),
    ];
    let is_id = |word: &&str| {
        word.split_once('.')
            .is_some_and(|(area, name)| !area.is_empty() && !name.is_empty())
            && word
                .bytes()
                .all(|byte| byte.is_ascii_lowercase() || b".-".contains(&byte))
    };
    let named: Vec<_> = sources
        .iter()
        .flat_map(|source| source.split('"'))
        .filter(is_id)
        .collect();
    assert!(named.len() > 50);
    for id in named {
        assert!(crate::rules::find(id).is_some(), "{id}");
    }
}
