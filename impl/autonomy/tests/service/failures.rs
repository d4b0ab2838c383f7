//! Agents that are broken, odd or get nowhere.

use assert_cmd::prelude::*;
use predicates::str::contains;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Running, Site};
use crate::stage::{
    Driver, Stage, asked, call, drive, scripted, sessions_prompted, wake, with_agent,
};

const LATER: &str = "2026-08-25T11:00:00.000Z";

fn prompts(site: &Site) -> Vec<Value> {
    let mut prompts = asked(site, "prompt");
    prompts
        .iter_mut()
        .map(|it| it["prompt"][0]["text"].take())
        .collect()
}

#[test]
fn a_command_that_is_no_agent_ends_the_run_with_its_cause_and_takes_no_message() {
    let site = Site::new();
    let service = site.serve();
    site.owner().main("send", json!({"text": "kept"}));
    drop(service);
    for (command, cause) in [
        (&["--", "no-such-agent"][..], "No such file"),
        (&["--", "sh", "agnet.sh"], "agnet.sh"),
        (&["--", "true"], "exited without a word"),
        (
            &["--hang-timeout", "100ms", "--", "sleep", "100"],
            "does it speak",
        ),
    ] {
        let run = site.command(&[&["run"], command].concat()).assert().code(3);
        let said = String::from_utf8_lossy(&run.get_output().stderr).into_owned();
        let (_, last) = said.split_once("cannot start the agent").unwrap();
        assert!(last.contains(cause), "{said}");
    }
    let _service = site.serve();
    assert_eq!(site.owner().events("main", 0).len(), 1);
}

#[test]
fn a_message_stays_queued_until_an_agent_has_read_it() {
    for opening in [json!(["crash"]), json!([{"error": -32603}])] {
        let mut stage = Stage::new(json!({"openings": [opening], "turns": []}), &[]);
        let message = stage.send("one")["message"].take();
        assert_eq!(stage.ended(1)["messages"], json!([]));
        assert_eq!(stage.ended(2)["messages"], json!([message]));
        assert_eq!(prompts(&stage.site), ["one"]);
    }
}

#[test]
fn a_prompt_that_is_left_in_the_pipe_was_not_received() {
    let site = scripted(&json!({"turns": []}));
    let _service = site.serve();
    let answer = r#"read -r line; id=$(echo "$line" | sed 's/.*"id":\([^,}]*\).*/\1/')
        echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":{\"protocolVersion\":1,\"sessionId\":\"s\"}}""#;
    // It reads one byte of the prompt, so that this has surely been written.
    let agent = format!("{answer}; {answer}; dd bs=1 count=1 > /dev/null");
    let _driver = Driver(Running(
        site.command(&["drive", "--", "sh", "-c", &agent])
            .spawn()
            .unwrap(),
    ));
    site.owner().main("send", json!({"text": "kept"}));
    assert_eq!(
        site.owner().await_event("turn_ended", 3)["error"],
        "the agent exited"
    );
    assert_eq!(
        site.owner().main("activity", json!({}))["waitingMessages"],
        1
    );
}

#[test]
fn a_kill_keeps_the_message_that_an_agent_had_not_yet_read() {
    for signal in [Signal::TERM, Signal::KILL] {
        let site = scripted(&json!({"openings": [["hang"]], "turns": []}));
        let mut run = Driver(Running::until_ready(&mut with_agent(&site, &["run"])));
        let message = site.owner().main("send", json!({"text": "one"}))["message"].take();
        site.owner().await_event("turn_started", 1);
        run.0.signal(signal);
        std::fs::write(site.dir().join("script.json"), r#"{"turns": []}"#).unwrap();
        let _run = Driver(Running::until_ready(&mut with_agent(&site, &["run"])));
        assert_eq!(
            site.owner().await_event("turn_ended", 1)["cause"],
            "service_stopped"
        );
        assert_eq!(
            site.owner().await_event("turn_ended", 2)["messages"],
            json!([message])
        );
    }
}

#[test]
fn an_adapter_whose_agent_has_died_does_not_take_the_message() {
    let mut stage = Stage::new(json!({"loads": true, "turns": [[{"error": -32002}]]}), &[]);
    stage.send("one");
    assert_eq!(stage.ended(2)["outcome"], "idle");
    assert_eq!(prompts(&stage.site), ["one", "one"]);
}

#[test]
fn failures_get_a_new_process_then_a_new_session_and_then_slow_the_queue() {
    let mut stage = Stage::new(
        json!({"resumes": true, "turns": [], "otherwise": [{"error": -32603}]}),
        &[],
    );
    stage.driver.0.signal(Signal::TERM);
    (0..10).for_each(|_| drop(stage.send("go")));
    stage.driver = drive(&stage.site, &[]);
    stage.ended(3);
    assert_eq!(
        sessions_prompted(&stage.site),
        ["session-1", "session-1", "session-2"]
    );
    assert_eq!(asked(&stage.site, "resume"), ["session-1"]);
    let replaced =
        [1, 2].map(|nth| stage.owner.await_event("agent_replaced", nth)["newSession"].take());
    assert_eq!(replaced, [false, true]);
    let activity = stage.activity();
    assert_eq!(activity["waitingMessages"], 7);
    assert_eq!(activity["messagesRetryAt"], "2026-08-25T10:00:10.000Z");
}

#[test]
fn the_owner_can_ask_for_a_new_session() {
    let mut stage = Stage::new(json!({"loads": true, "turns": []}), &[]);
    stage.send("one");
    stage.ended(1);
    stage.site.command(&["session", "clear"]).assert().success();
    stage.send("two");
    stage.ended(2);
    assert_eq!(sessions_prompted(&stage.site), ["session-1", "session-2"]);
}

#[test]
fn a_second_driver_is_told_that_there_is_one() {
    let mut stage = Stage::new(json!({"turns": []}), &[]);
    stage.send("one");
    stage.ended(1);
    for command in ["drive", "run"] {
        with_agent(&stage.site, &[command])
            .assert()
            .failure()
            .stderr(contains("has a driver already"));
    }
}

#[test]
fn calls_that_fail_or_only_look_up_tools_are_no_work() {
    let refused = call("update_goal", json!({"status": "nonsense"}));
    let turns = json!([
        [{"work": "make"}, {"tool": ["make", "failed"]}],
        [{"tool": ["ToolSearch", "completed"]}],
        [{"tool": ["mcp__goal-autonomy__update_goal", "completed"]}, refused, call("cancel_wake", json!({}))],
    ]);
    let mut stage = Stage::new(
        json!({"tokens": 1, "turns": turns, "otherwise": [{"work": "x"}]}),
        &[],
    );
    stage.set_goal(100);
    assert_eq!(
        stage.owner.await_event("goal_status", 1)["cause"],
        "stalled"
    );
    assert_eq!(stage.goal(), json!(["blocked", 3]));
}

#[test]
fn a_goal_that_only_schedules_a_wake_rests() {
    let announced = json!({"tool": ["goal-autonomy_schedule_wake", "completed"]});
    let mut stage = Stage::new(
        json!({"tokens": 1, "turns": [[announced, wake(LATER)]]}),
        &[],
    );
    stage.set_goal(100);
    stage.ended(1);
    stage
        .site
        .command(&["status"])
        .assert()
        .stdout(contains("active, resting until the wake"));
}

#[test]
fn only_the_turns_limit_ends_a_silent_tool_call() {
    let script =
        json!({"turns": [], "otherwise": [{"tool": ["make", "in_progress"]}, "await_cancel"]});
    let site = scripted(&script);
    let _service = site.serve();
    // On a loaded machine the shorter limit may run out while the agent starts, and is then doubled.
    for seconds in [1, 2, 4, 8, 16] {
        let (hang, turn) = (format!("{seconds}s"), format!("{}ms", seconds * 1500));
        let mut driver = drive(&site, &["--hang-timeout", &hang, "--turn-timeout", &turn]);
        let name = seconds.to_string();
        site.owner()
            .call("send", json!({"conversation": name, "text": "build"}));
        let ended = site.owner().call(
            "events",
            json!({"conversation": name, "after": 1, "waitMs": seconds * 2000}),
        );
        if ended["events"] != json!([])
            && site.owner().await_event_in(&name, "turn_ended", 1)["error"]
                .to_string()
                .contains("took longer")
        {
            return;
        }
        driver.0.signal(Signal::TERM);
    }
    panic!("a silent tool call was taken for a hang");
}

#[test]
fn a_denied_permission_is_no_failure_even_if_the_agent_gives_up() {
    let mut stage = Stage::new(
        json!({"turns": [[{"ask": "deploy"}, "give_up"], ["give_up"]]}),
        &[],
    );
    stage.send("one");
    stage.answer(1, false);
    assert_eq!(stage.ended(1)["outcome"], "idle");
    stage.send("two");
    assert_eq!(stage.ended(2)["outcome"], "failed");
}

#[test]
fn an_odd_line_loses_neither_the_reply_nor_a_request_for_permission() {
    let reply = r#"{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s","update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"cut \ud83d"}}}}"#;
    let request = r#"{"jsonrpc":"2.0","id":"q","method":"session/request_permission","params":{"toolCall":{"toolCallId":"c","title":"echo \ud83d","rawInput":NaN},"options":[{"optionId":"x","kind":"novel"},{"optionId":"y","name":null,"kind":"allow_once"}]}}"#;
    let mut stage = Stage::new(json!({"turns": []}), &[]);
    stage.play(json!([{"raw": format!("a log line\n50%{reply}\n{request}\n")}, "await_cancel"]));
    assert_eq!(
        stage.owner.await_event("permission_requested", 1)["action"],
        "echo \u{fffd}"
    );
    stage.driver.0.signal(Signal::TERM);
    stage.driver = drive(&stage.site, &[]);
    stage.play(json!([{"raw": format!("{{\n{reply}\n")}]));
    assert_eq!(stage.ended(2)["reply"], "cut \u{fffd}");
}
