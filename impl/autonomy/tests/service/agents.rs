//! `drive`, `run` and `mcp`: turns, steering, permissions and sessions.

use std::fs;

use assert_cmd::prelude::*;
use predicates::str::contains;
use serde_json::{Value, json};

use crate::harness::{Client, Running, Site};
use crate::stage::{Driver, Stage, asked, call, sessions_prompted, with_agent};

#[test]
fn a_goal_runs_three_turns_in_the_owners_session_and_completes() {
    let create = call(
        "create_goal",
        json!({"objective": "Ship it", "token_budget": null}),
    );
    let complete = call("update_goal", json!({"status": "complete"}));
    let turns = json!([[create], [{"work": "edit"}], [{"work": "test"}], [complete, {"say": "Ship"}, {"say": "ped."}]]);
    let mut stage = Stage::new(json!({"tokens": 10, "turns": turns}), &[]);
    stage.send("Make it a goal");
    assert_eq!(stage.ended(4)["reply"], "Shipped.");
    assert_eq!(
        [1, 2, 3, 4].map(|nth| stage.ended(nth)["outcome"].take()),
        ["ok"; 4]
    );
    assert_eq!(stage.goal(), json!(["complete", 40]));
    assert_eq!(sessions_prompted(&stage.site), ["session-1"; 4]);
}

#[test]
fn a_budget_stops_the_goal_within_one_turn() {
    let mut stage = Stage::new(
        json!({"tokens": 60, "turns": vec![[json!({"work": "edit"})]; 5]}),
        &[],
    );
    stage.set_goal(100);
    assert_eq!(stage.owner.await_event("goal_status", 1)["cause"], "budget");
    stage.ended(2);
    assert_eq!(stage.goal(), json!(["budget_limited", 120]));
    assert_eq!(stage.owner.main("activity", json!({})).get("turn"), None);
}

#[test]
fn an_agent_that_reports_no_tokens_cannot_outrun_a_budget() {
    for tokens in [json!(null), json!(0)] {
        let mut stage = Stage::new(
            json!({"tokens": tokens, "turns": vec![[json!({"work": "edit"})]; 5]}),
            &[],
        );
        stage.set_goal(100);
        assert_eq!(
            stage.owner.await_event("goal_status", 1)["cause"],
            "unmetered"
        );
        assert_eq!(stage.goal(), json!(["blocked", 0]));
        assert_eq!(asked(&stage.site, "prompt").len(), 1);
    }
}

#[test]
fn turns_that_do_no_work_are_idle_and_stall_the_goal() {
    let look = json!([{"work": "mcp__goal-autonomy__get_goal"}, call("get_goal", json!({}))]);
    let mut stage = Stage::new(
        json!({"turns": [[{"say": "Waiting."}], look, [{"ask": "deploy"}]]}),
        &[],
    );
    stage
        .owner
        .main("set_goal", json!({"objective": "Ship it"}));
    stage.answer(1, false);
    assert_eq!(
        stage.owner.await_event("goal_status", 1)["cause"],
        "stalled"
    );
    assert_eq!(
        [1, 2, 3].map(|nth| stage.ended(nth)["outcome"].take()),
        ["idle"; 3]
    );
}

#[test]
fn a_wake_schedules_its_successor_and_cannot_create_a_goal() {
    let wake = |at, reason| call("schedule_wake", json!({"at": at, "reason": reason}));
    let (first, second) = ("2026-08-25T11:00:00.000Z", "2026-08-25T12:00:00.000Z");
    let create = call("create_goal", json!({"objective": "My own idea"}));
    let mut stage = Stage::new(
        json!({"turns": [[wake(first, "one")], [wake(second, "two"), create], []]}),
        &[],
    );
    stage.send("Check every hour");
    stage.ended(1);
    stage.owner.call("set_clock", json!({"now": first}));
    assert!(
        stage.ended(2)["reply"]
            .as_str()
            .unwrap()
            .contains("autonomous_turn")
    );
    assert_eq!(stage.owner.main("status", json!({}))["wake"]["at"], second);
    stage.owner.call("set_clock", json!({"now": second}));
    stage.ended(3);
    assert_eq!(
        stage.owner.main("status", json!({})),
        json!({"enabled": true})
    );
    assert!(
        asked(&stage.site, "prompt")[2]["prompt"][0]["text"]
            .as_str()
            .unwrap()
            .contains(r#""reason":"two""#)
    );
}

/// Sends a message into a running continuation, which then completes its goal.
fn steer_into(steering: Value, wait: Value) -> (Stage, Value) {
    let mut first = vec![
        json!({"ask": "start"}),
        call("update_goal", json!({"status": "complete"})),
    ];
    first.splice(1..1, wait.as_str().map(Value::from));
    let mut stage = Stage::new(
        json!({"steering": steering, "loads": true, "tokens": 1, "turns": [first]}),
        &[],
    );
    stage.set_goal(100);
    stage.owner.await_event("permission_requested", 1);
    let mut sent = stage.send("Use the staging server");
    assert_eq!(sent["admitted"], "steered");
    stage.answer(1, true);
    (stage, json!([sent["message"].take()]))
}

#[test]
fn a_steer_joins_the_running_turn() {
    let (mut stage, message) = steer_into(json!("injected"), json!("await_steer"));
    assert_eq!(stage.ended(1)["messages"], message);
    let prompt = json!([{"type": "text", "text": "Use the staging server"}]);
    let steer =
        json!({"prompt": prompt, "_meta": {"steering": {"idleBehavior": "promptRequired"}}});
    assert_eq!(asked(&stage.site, "steer"), [steer]);
}

#[test]
fn a_steer_that_the_agent_does_not_take_becomes_the_next_turn() {
    for (steering, restarts) in [
        (None, 0),
        (Some("promptRequired"), 0),
        (Some("failed"), 0),
        (Some("startedNewTurn"), 1),
    ] {
        let (mut stage, message) =
            steer_into(json!(steering), json!(steering.map(|_| "await_steer")));
        assert_eq!(
            (
                stage.ended(1)["messages"].take(),
                stage.ended(2)["messages"].take()
            ),
            (json!([]), message)
        );
        assert_eq!(
            asked(&stage.site, "prompt")[1]["prompt"][0]["text"],
            "Use the staging server"
        );
        assert_eq!(asked(&stage.site, "load").len(), restarts, "{steering:?}");
    }
}

#[test]
fn the_owner_decides_each_permission_once() {
    let mut stage = Stage::new(
        json!({"turns": [[{"ask": "rm -r /"}], [{"ask": "ls"}]]}),
        &[],
    );
    for (nth, action, allow, chosen) in [(1, "rm -r /", false, "no"), (2, "ls", true, "yes")] {
        stage.send("go");
        assert_eq!(
            stage.owner.await_event("permission_requested", nth)["action"],
            action
        );
        stage.answer(nth, allow);
        assert_eq!(stage.ended(nth)["reply"], chosen);
    }
}

#[test]
fn an_unanswered_permission_is_denied() {
    let mut stage = Stage::new(
        json!({"turns": [[{"ask": "deploy"}]]}),
        &["--permission-timeout", "10ms"],
    );
    stage.send("go");
    assert_eq!(stage.ended(1)["reply"], "no");
    assert_eq!(
        stage.owner.await_event("permission_answered", 1)["cause"],
        "timeout"
    );
}

#[test]
fn pausing_cancels_the_prompt_and_its_tokens_are_still_charged() {
    let mut stage = Stage::new(
        json!({"tokens": 7, "turns": [[{"ask": "deploy"}, "await_cancel"]]}),
        &[],
    );
    stage.set_goal(100);
    stage.owner.await_event("permission_requested", 1);
    stage
        .owner
        .main("set_goal_status", json!({"status": "paused"}));
    assert_eq!(stage.ended(1)["reply"], "cancelled");
    assert_eq!(stage.goal(), json!(["paused", 7]));
}

#[test]
fn an_agent_that_calls_its_goal_blocked_may_finish_its_turn() {
    let turn = json!([call("update_goal", json!({"status": "blocked"})), {"ask": "write a note"}]);
    let mut stage = Stage::new(json!({"tokens": 7, "turns": [turn]}), &[]);
    stage.set_goal(100);
    stage.answer(1, true);
    assert_eq!(stage.ended(1)["reply"], "yes");
}

#[test]
fn an_agent_that_crashes_fails_its_turn_and_is_started_again() {
    for (loads, second_session) in [(true, "session-1"), (false, "session-2")] {
        let mut stage = Stage::new(
            json!({"loads": loads, "turns": [["crash"], [{"say": "Back."}]]}),
            &[],
        );
        stage.send("one");
        stage.send("two");
        let crashed = stage.ended(1);
        assert_eq!(
            (&crashed["outcome"], &crashed["error"]),
            (&json!("failed"), &json!("the agent exited"))
        );
        assert_eq!(stage.ended(2)["reply"], "Back.");
        assert_eq!(
            sessions_prompted(&stage.site),
            ["session-1", second_session]
        );
    }
}

#[test]
fn an_agent_that_hangs_fails_its_turn_and_is_started_again() {
    let mut stage = Stage::new(json!({"turns": [["hang"]]}), &["--hang-timeout", "1s"]);
    // On a loaded machine the time may also run out while an agent starts, which fails that turn as well.
    let mut turns = (1..100).map(|nth| {
        stage.send("go");
        stage.ended(nth)
    });
    let hung = turns
        .find(|ended| ended["error"] == "the agent hung: it was silent for 1s")
        .unwrap();
    assert_eq!(hung["outcome"], "failed");
    assert!(turns.any(|ended| ended["outcome"] == "idle"));
    let sessions = sessions_prompted(&stage.site);
    assert_ne!(sessions.first(), sessions.last());
}

#[test]
fn a_turn_that_takes_too_long_is_cancelled_and_charged() {
    let mut stage = Stage::new(
        json!({"tokens": 7, "turns": [["await_cancel"]]}),
        &["--turn-timeout", "10ms"],
    );
    stage.set_goal(100);
    assert_eq!(stage.ended(1)["error"], "the turn took longer than 10ms");
    assert_eq!(stage.goal(), json!(["active", 7]));
}

#[test]
fn the_driver_outlives_a_crash_of_the_service() {
    let complete = call("update_goal", json!({"status": "complete"}));
    let mut stage = Stage::new(
        json!({"loads": true, "tokens": 5, "turns": [[{"ask": "deploy"}, "hang"], [complete]]}),
        &[],
    );
    stage.set_goal(100);
    stage.owner.await_event("permission_requested", 1);
    let Stage {
        driver,
        service,
        site,
        ..
    } = stage;
    drop(service);
    let service = site.serve();
    let mut stage = Stage {
        owner: site.owner(),
        driver,
        service,
        site,
    };
    assert_eq!(stage.ended(1)["cause"], "service_stopped");
    stage
        .owner
        .call("set_clock", json!({"now": "2026-08-25T11:00:00Z"}));
    assert_eq!(
        stage.ended(2).get("reply"),
        None,
        "the replayed history is no reply"
    );
    assert_eq!(stage.goal(), json!(["complete", 5]));
    assert_eq!(asked(&stage.site, "load"), ["session-1"]);
}

#[test]
fn each_conversation_has_its_own_session_and_tools() {
    let create = call("create_goal", json!({"objective": "On the side"}));
    let mut stage = Stage::new(json!({"turns": [[{"ask": "wait"}], [create]]}), &[]);
    stage.owner.call("set_enabled", json!({"enabled": false}));
    stage.send("go");
    stage.owner.await_event("permission_requested", 1);
    stage
        .owner
        .call("send", json!({"conversation": "-side", "text": "go"}));
    assert_eq!(
        stage.owner.await_event_in("-side", "goal_set", 1)["objective"],
        "On the side"
    );
    assert_eq!(stage.goal(), json!([null, null]));
    assert_eq!(sessions_prompted(&stage.site), ["session-1", "session-2"]);
}

#[test]
fn at_the_limit_a_resting_agent_makes_room_and_its_session_is_loaded_later() {
    let mut stage = Stage::new(json!({"loads": true, "turns": []}), &["--max-agents", "1"]);
    stage.send("one");
    stage.ended(1);
    stage
        .owner
        .call("send", json!({"conversation": "side", "text": "two"}));
    stage.send("three");
    stage.ended(2);
    assert_eq!(
        sessions_prompted(&stage.site),
        ["session-1", "session-2", "session-1"]
    );
    assert_eq!(asked(&stage.site, "load"), ["session-1"]);
}

#[test]
fn one_command_starts_both_and_reloads_the_session_next_time() {
    let site = Site::new();
    let script = json!({"loads": true, "turns": [[{"say": "1"}], [{"say": "2"}]]});
    fs::write(site.dir().join("script.json"), script.to_string()).unwrap();
    for nth in [1, 2] {
        let _both = Driver(Running::until_ready(&mut with_agent(&site, &["run"])));
        site.command(&["send", "hello"]).assert().success();
        assert_eq!(
            site.owner().await_event("turn_ended", nth)["reply"],
            nth.to_string()
        );
    }
    assert_eq!(sessions_prompted(&site), ["session-1"; 2]);
}

#[test]
fn an_agent_that_cannot_start_is_explained_before_any_turn_is_taken() {
    let site = Site::new();
    let _service = site.serve();
    site.owner().main("send", json!({"text": "kept"}));
    site.command(&["drive", "--", "./no-such-agent"])
        .assert()
        .code(3)
        .stderr(contains("cannot start the agent"));
    assert_eq!(site.agent().call("next_turn", json!({}))["text"], "kept");
}

#[test]
fn outside_a_turn_the_tools_have_no_authority() {
    let site = Site::new();
    let _service = site.serve();
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    let create = json!({"name": "create_goal", "arguments": {"objective": "x"}});
    let lines = [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": create}),
    ];
    let (ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
    let stream = || std::os::fd::OwnedFd::from(theirs.try_clone().unwrap());
    let _server = Running(
        site.command(&["mcp"])
            .stdin(stream())
            .stdout(stream())
            .spawn()
            .unwrap(),
    );
    drop(theirs);
    let mut client = Client(std::io::BufReader::new(ours));
    client.write(lines.map(|line| format!("{line}\n")).concat());
    let result = [client.read(), client.read()][1].take().unwrap()["result"].take();
    assert_eq!(
        (&result["isError"], &result["content"][0]["text"]),
        (&json!(true), &json!("no turn is in flight (unknown_turn)"))
    );
}
