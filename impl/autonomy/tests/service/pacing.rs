//! What the service makes of stops, outages and clocks, beyond the contract.

use serde_json::{Value, json};

use crate::harness::{Client, START, Site};

const LATER: &str = "2026-08-25T11:00:00.000Z";

fn take(agent: &mut Client) -> Value {
    agent.call("next_turn", json!({}))["turn"].clone()
}

fn schedule(agent: &mut Client, turn: &Value, at: &str) {
    let arguments = json!({"at": at, "reason": "again"});
    agent.call(
        "tool",
        json!({"turn": turn, "name": "schedule_wake", "arguments": arguments}),
    );
}

#[test]
fn an_outage_never_blocks_a_goal_and_its_delay_grows_to_a_quarter_of_an_hour() {
    let site = Site::new();
    let _service = site.serve();
    let (mut owner, mut agent) = (site.owner(), site.agent());
    owner.main("set_goal", json!({"objective": "x"}));
    let seconds = |time: &Value| {
        time.as_str()
            .unwrap()
            .parse::<goal_autonomy::Time>()
            .unwrap()
            .since_epoch()
            .as_secs()
    };
    let mut now = json!(START);
    for delay in [10, 20, 40, 80, 160, 320, 640, 900, 900] {
        let turn = take(&mut agent);
        agent.call(
            "end_turn",
            json!({"turn": turn, "outcome": "failed", "failure": "outage"}),
        );
        let due = owner.main("activity", json!({}))["goalRetryAt"].take();
        assert_eq!(seconds(&due) - seconds(&now), delay);
        now = owner.call("set_clock", json!({"now": due}))["now"].take();
    }
}

#[test]
fn a_clock_that_is_put_back_parks_neither_a_retry_nor_a_rest() {
    for outcome in ["failed", "idle"] {
        let site = Site::new();
        let _service = site.serve_at("2027-08-25T10:00:00Z");
        let (mut owner, mut agent) = (site.owner(), site.agent());
        owner.main("set_goal", json!({"objective": "x"}));
        let turn = take(&mut agent);
        schedule(&mut agent, &turn, "2027-08-25T11:00:00Z");
        agent.call("end_turn", json!({"turn": turn, "outcome": outcome}));
        assert_eq!(take(&mut agent), json!(null));
        owner.call("set_clock", json!({"now": START}));
        owner.call("set_clock", json!({"now": "2026-08-25T10:00:10Z"}));
        assert_eq!(
            agent.call("next_turn", json!({}))["origin"],
            "goal",
            "{outcome}"
        );
    }
}

#[test]
fn resuming_an_active_goal_tries_at_once() {
    let site = Site::new();
    let _service = site.serve();
    let (mut owner, mut agent) = (site.owner(), site.agent());
    owner.main("set_goal", json!({"objective": "x"}));
    for outcome in ["failed", "idle", "ok"] {
        let turn = take(&mut agent);
        schedule(&mut agent, &turn, LATER);
        agent.call("end_turn", json!({"turn": turn, "outcome": outcome}));
        owner.main("set_goal_status", json!({"status": "active"}));
    }
}

#[test]
fn a_wake_from_the_turn_that_made_the_goal_descends_from_it() {
    let site = Site::new();
    let _service = site.serve();
    let (mut owner, mut agent) = (site.owner(), site.agent());
    owner.main("send", json!({"text": "Spend at most 10"}));
    let turn = take(&mut agent);
    schedule(&mut agent, &turn, LATER);
    for (name, arguments) in [
        ("create_goal", json!({"objective": "x", "token_budget": 10})),
        ("update_goal", json!({"status": "blocked"})),
    ] {
        agent.call(
            "tool",
            json!({"turn": turn, "name": name, "arguments": arguments}),
        );
    }
    agent.call(
        "end_turn",
        json!({"turn": turn, "outcome": "ok", "tokens": 10}),
    );
    owner.call("set_clock", json!({"now": LATER}));
    assert_eq!(take(&mut agent), json!(null));
    assert_eq!(owner.await_event("wake_paused", 1)["cause"], "budget");
    owner.main("set_budget", json!({"tokenBudget": 20}));
    assert_eq!(agent.call("next_turn", json!({}))["origin"], "wake");
}

#[test]
fn the_service_ends_a_stopped_turn_whose_agent_does_not() {
    let site = Site::new();
    let _service = site.serve();
    let (mut owner, mut agent) = (site.owner(), site.agent());
    owner.main("send", json!({"text": "go"}));
    let turn = take(&mut agent);
    assert_eq!(owner.main("stop", json!({})), json!({"turn": turn}));
    let arguments = json!({"objective": "Carry on"});
    assert!(
        agent
            .refusal(
                "tool",
                json!({"turn": turn, "name": "create_goal", "arguments": arguments})
            )
            .is_string()
    );
    assert_eq!(owner.await_event("turn_ended", 1)["cause"], "stopped");
    assert_eq!(take(&mut agent), json!(null));
}
