//! Clients that misbehave, wait or leave.

use std::net::Shutdown;
use std::time::{Duration, SystemTime};

use goal_autonomy::{MAX_REQUEST_BYTES, Time};
use serde_json::json;

use crate::harness::{PATIENCE_MS, PROGRAM, Running, Site, request};

#[test]
fn a_bad_line_gets_its_code_and_the_connection_lives_on() {
    let site = Site::new();
    let _service = site.serve();
    let mut owner = site.owner();
    let misspelt = request(
        "set_goal",
        json!({"conversation": "main", "objective": "x", "token_budget": 5}),
    );
    for (line, code) in [
        (&b"{"[..], "parse_error"),
        (b"\"\xff\"", "parse_error"),
        (&b"[".repeat(100_000), "parse_error"),
        (b"[]", "invalid_request"),
        (
            br#"{"jsonrpc":"2.0","id":1,"method":"status","method":"clear_goal"}"#,
            "invalid_request",
        ),
        (
            br#"{"jsonrpc":"2.0","id":1,"method":"step"}"#,
            "unknown_method",
        ),
        (
            br#"{"jsonrpc":"2.0","id":1,"method":"status","params":["main"]}"#,
            "invalid_params",
        ),
        (misspelt.trim_end().as_bytes(), "invalid_params"),
        (&b"x".repeat(3 * MAX_REQUEST_BYTES + 7), "request_too_large"),
    ] {
        owner.write([line, b"\n"].concat());
        assert_eq!(owner.read().unwrap()["error"]["data"]["code"], code);
        assert_eq!(owner.main("status", json!({})), json!({"enabled": true}));
    }
}

#[test]
fn the_size_limit_is_exact_and_needs_no_line_feed() {
    let site = Site::new();
    let _service = site.serve();
    let mut owner = site.owner();
    let line = request("status", json!({"conversation": "main"}));
    owner.write(" ".repeat(MAX_REQUEST_BYTES + 1 - line.len()) + &line);
    assert_eq!(owner.read().unwrap()["result"]["enabled"], true);
    owner.write(" ".repeat(MAX_REQUEST_BYTES + 1));
    assert_eq!(
        owner.read().unwrap()["error"]["data"]["code"],
        "request_too_large"
    );
}

#[test]
fn a_client_that_stops_reading_blocks_nobody_and_loses_nothing() {
    let site = Site::new();
    let _service = site.serve();
    let (mut owner, mut deaf) = (site.owner(), site.owner());
    owner.main("send", json!({"text": "x".repeat(500_000)}));
    deaf.write(request("events", json!({"conversation": "main", "after": 0})).repeat(12));
    deaf.write(request("set_enabled", json!({"enabled": false})));

    // Each of these takes a round of the loop, so the deaf client has had its chances.
    for _ in 0..30 {
        assert_eq!(owner.main("status", json!({}))["enabled"], true);
    }
    for _ in 0..12 {
        assert_eq!(deaf.read().unwrap()["result"]["events"][0]["seq"], 1);
    }
    assert_eq!(deaf.read().unwrap()["result"], json!({"enabled": false}));
}

#[test]
fn a_client_that_has_closed_its_writing_half_is_still_answered() {
    let site = Site::new();
    let _service = site.serve();
    let mut owner = site.owner();
    owner.write(request("set_enabled", json!({"enabled": false})));
    owner.0.get_ref().shutdown(Shutdown::Write).unwrap();
    assert_eq!(owner.read().unwrap()["result"], json!({"enabled": false}));
}

#[test]
fn a_waiter_that_has_left_gets_no_turn() {
    let site = Site::new();
    let _service = site.serve();
    let (mut owner, mut leaver) = (site.owner(), site.agent());
    leaver.write(request("next_turn", json!({"waitMs": PATIENCE_MS})));
    assert_eq!(leaver.call("next_turn", json!({})), json!(null));
    // A shutdown, because a child that another test is starting may hold a copy of the descriptor.
    leaver.0.get_ref().shutdown(Shutdown::Both).unwrap();
    owner.main("status", json!({}));
    owner.main("send", json!({"text": "hello"}));
    assert_eq!(site.agent().call("next_turn", json!({}))["text"], "hello");
}

#[test]
fn the_agents_socket_has_none_of_the_owners_methods() {
    let site = Site::new();
    let _service = site.serve();
    let contract = "status set_enabled set_goal set_goal_status set_budget clear_goal clear_wake send events set_clock";
    for method in contract.split(' ').chain([
        "activity",
        "list_conversations",
        "answer_permission",
        "stop",
        "resume",
        "clear_session",
        "set_project",
    ]) {
        assert_ne!(
            site.owner().refusal(method, json!({})),
            "unknown_method",
            "{method}"
        );
        assert_eq!(
            site.agent().refusal(method, json!({})),
            "unknown_method",
            "{method}"
        );
    }
}

#[test]
fn agents_that_use_up_their_connections_do_not_lock_the_owner_out() {
    let site = Site::new();
    let mut limited = std::process::Command::new("sh");
    limited
        .args([
            "-c",
            r#"ulimit -n 48 && exec "$0" --state-dir "$1" serve"#,
            PROGRAM,
        ])
        .arg(site.dir());
    let _service = Running::until_ready(&mut limited);
    let mut agents: Vec<_> = (0..60).map(|_| site.agent()).collect();
    // A round of the loop accepts one connection.
    for _ in 0..60 {
        agents[0].call("next_turn", json!({}));
    }
    assert_eq!(
        site.owner().main("status", json!({})),
        json!({"enabled": true})
    );
}

#[test]
fn a_wake_on_the_real_clock_ends_a_wait_and_is_not_early() {
    let site = Site::new();
    let _service = Running::until_ready(&mut site.command(&["serve"]));
    let (mut owner, mut agent) = (site.owner(), site.agent());
    owner.main("send", json!({"text": "remind me"}));
    let turn = agent.call("next_turn", json!({}))["turn"].take();
    // On a loaded machine a near time may pass before it is scheduled.
    let times = (0..)
        .map(|doublings| Time::from(SystemTime::now() + Duration::from_millis(200 << doublings)));
    let schedule = |at: &Time| {
        let params = json!({"turn": turn, "name": "schedule_wake", "arguments": {"at": at, "reason": "soon"}});
        agent.refusal("tool", params).is_null()
    };
    let at = { times }.find(schedule).unwrap();
    agent.call("end_turn", json!({"turn": turn, "outcome": "ok"}));

    assert_eq!(
        agent.call("next_turn", json!({"waitMs": (1_u64 << 53) - 1}))["reason"],
        "soon"
    );
    assert!(Time::from(SystemTime::now()) >= at);
}
