//! What a call is charged when its usage is cut off, packed, missing or never seen.

use std::io::{Read, Write};

use assert_cmd::prelude::*;
use flate2::Compression;
use flate2::write::GzEncoder;
use predicates::str::contains;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::api::{STREAM, Wire, costing, whole};
use crate::meter::{BEGIN, END, ask_model, held_turn, metered};

/// Nine bytes of text in a chat completion.
const WORDS: &str = "data: {\"id\":\"chatcmpl-1\",\"object\":\"chat.completion.chunk\",\"choices\":[{\"delta\":{\"content\":\"two words\"}}]}\n\n";

#[test]
fn a_call_that_is_cut_off_is_charged_what_it_is_known_to_have_used() {
    for by in ["agent", "provider", "owner", "signal", "kill", "service"] {
        let (mut stage, api, meter) = held_turn(31);
        let mut agent = ask_model(&meter);
        let (_, mut provider) = api.request();
        provider.write(&format!("{STREAM}{BEGIN}"));
        agent.until(BEGIN).unwrap();
        match by {
            "agent" => drop(agent),
            "provider" => drop(provider),
            "owner" => drop(stage.owner.main("stop", json!({}))),
            "signal" => stage.driver.0.signal(Signal::TERM),
            "kill" => stage.driver.0.signal(Signal::KILL),
            _ => {
                stage.service.signal(Signal::KILL);
                stage.service = stage.site.serve();
                stage.owner = stage.site.owner();
            }
        }
        stage.owner.await_event("goal_status", 1);
        // A driver that ends waits for its charges.
        stage.driver.0.signal(Signal::TERM);
        assert_eq!(stage.goal()[1], 31, "{by}");
    }
}

#[test]
fn a_kill_of_both_driver_and_service_loses_no_call_under_way_and_charges_none_twice() {
    let (mut stage, api, meter) = held_turn(1000);
    let [mut first, _second, _third] = [BEGIN, BEGIN, WORDS].map(|event| {
        let mut agent = ask_model(&meter);
        let (_, mut provider) = api.request();
        provider.write(&format!("{STREAM}{event}"));
        agent.until(event).unwrap();
        (agent, provider)
    });
    first.1.write(END);
    first.0.until("message_stop").unwrap();
    // Frozen, the driver cannot act on the service's end.
    kill_process(Pid::from_child(&stage.driver.0.0), Signal::STOP).unwrap();
    stage.service.signal(Signal::KILL);
    stage.driver.0.signal(Signal::KILL);
    for _ in 0..2 {
        let _service = stage.site.serve();
        stage.owner = stage.site.owner();
        assert_eq!(stage.goal()[1], 42 + 31 + 4);
    }
}

#[test]
fn an_answer_in_gzip_is_read_and_passes_as_it_is() {
    let (mut stage, api, meter) = held_turn(1000);
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    write!(gzip, "{BEGIN}{END}").unwrap();
    let packed = gzip.finish().unwrap();
    let mut agent = ask_model(&meter);
    let (_, mut provider) = api.request();
    let length = packed.len();
    provider.write(&format!(
        "HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\ncontent-length: {length}\r\n\r\n"
    ));
    for byte in &packed {
        provider.0.get_mut().write_all(&[*byte]).unwrap();
    }
    assert!(
        agent
            .until("\r\n\r\n")
            .unwrap()
            .contains("content-encoding: gzip")
    );
    let mut passed = vec![0; length];
    agent.0.read_exact(&mut passed).unwrap();
    assert_eq!(passed, packed);
    assert_eq!(stage.goal()[1], 42);
}

#[test]
fn a_stream_without_usage_is_charged_for_its_text_and_not_for_its_wrapping() {
    let (mut stage, api, meter) = held_turn(10_000);
    let error = "data: {\"error\":{\"code\":\"server_error\"}}\n\n";
    for (words, last, total) in [
        (100, "data: [DONE]\n\n", 301),
        (10, error, 332),
        (0, error, 332),
    ] {
        let mut agent = ask_model(&meter);
        api.answer(&format!("{STREAM}{}{last}", WORDS.repeat(words)));
        agent.until(last).unwrap();
        assert_eq!(stage.goal()[1], total);
    }
}

#[test]
fn only_what_costs_nothing_is_free() {
    let (mut stage, api, meter) = held_turn(10_000);
    for (path, answer, total) in [
        (
            "/v1/messages/count_tokens",
            whole(200, r#"{"input_tokens":99}"#),
            0,
        ),
        ("/v1/messages", whole(429, "{}"), 0),
        // A token for every three bytes of the request and the answer.
        (
            "/chat/completions",
            whole(200, r#"{"choices":[],"id":""}"#),
            8,
        ),
        ("/v1beta/models/x:generate", whole(200, "text"), 10),
    ] {
        let mut agent = Wire::post(&format!("{meter}{path}"), "", "{}");
        api.answer(&answer);
        agent.message().unwrap();
        assert_eq!(stage.goal()[1], total, "{path}");
    }
}

#[test]
fn an_agent_that_bypasses_the_meter_is_charged_its_best_figure_and_the_owner_is_told() {
    let script = json!({"tokens": 10, "subagent_tokens": 90, "turns": [[{"work": "a"}, {"model": 1}], [{"work": "b"}]]});
    let (mut stage, api) = metered(script);
    stage.set_goal(150);
    api.answer(&costing(5));
    stage.ended(2);
    assert_eq!(stage.goal(), json!(["budget_limited", 200]));
    let events = stage.owner.events("main", 0);
    assert_eq!(
        events
            .iter()
            .filter(|event| event["kind"] == "meter_bypassed")
            .count(),
        1
    );
    let told = contains("bypass the meter");
    stage
        .site
        .command(&["goal", "budget", "1k"])
        .assert()
        .stderr(told.clone());
    stage.site.command(&["status"]).assert().stdout(told);
}
