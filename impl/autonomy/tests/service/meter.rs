//! The meter, between a mock API and the scripted agent or a test in its place.

use std::fs;

use assert_cmd::prelude::*;
use predicates::str::contains;
use serde_json::{Value, json};

use crate::api::{Api, STREAM, Wire, costing, whole};
use crate::harness::Running;
use crate::stage::{Driver, Stage, asked, call, scripted, wake, with_agent};

const BEGIN: &str = "data: {\"type\":\"message_start\",\"message\":{\"usage\":{\"input_tokens\":30,\"output_tokens\":1}}}\n\n";
const END: &str = "data: {\"type\":\"message_delta\",\"usage\":{\"output_tokens\":12}}\n\ndata: {\"type\":\"message_stop\"}\n\n";
const LATER: &str = "2026-08-25T11:00:00.000Z";

fn metered(script: Value) -> (Stage, Api) {
    let api = Api::new();
    (
        Stage::new(script, &["--upstream", &format!("{}/base/", api.url())]),
        api,
    )
}

/// A continuation that waits for its owner, so that the test can make its calls. Returns the meter's address too.
fn held_turn(budget: u64) -> (Stage, Api, String) {
    let complete = call("update_goal", json!({"status": "complete"}));
    let (mut stage, api) = metered(json!({"turns": [[{"ask": "wait"}, complete]]}));
    stage.set_goal(budget);
    stage.owner.await_event("permission_requested", 1);
    let url = asked(&stage.site, "meter")[0].as_str().unwrap().to_owned();
    (stage, api, url)
}

fn ask_model(meter: &str) -> Wire {
    Wire::post(&format!("{meter}/v1/messages"), "", "{}")
}

#[test]
fn a_budget_stops_an_agent_within_one_call() {
    let (mut stage, api) = metered(json!({"tokens": 120, "turns": [[{"model": 30}]]}));
    stage.set_goal(100);
    (0..3).for_each(|_| api.answer(&costing(40)));
    assert_ne!(stage.ended(1)["outcome"], "failed");
    assert_eq!(stage.goal(), json!(["budget_limited", 120]));
    assert!(!api.has_request());
}

#[test]
fn a_stream_passes_unchanged_as_it_comes_and_is_charged_before_its_end() {
    let (mut stage, api, meter) = held_turn(1000);
    let (headers, body) = (
        "x-api-key: sk-SECRET\r\naccept-encoding: gzip\r\n",
        "{ \"prompt\": \"PRIVATE é\" }",
    );
    let mut agent = Wire::post(&format!("{meter}/v1/messages?beta=true"), headers, body);
    let (request, mut provider) = api.request();
    assert!(
        request.starts_with("POST /base/v1/messages?beta=true HTTP/1.1\r\n"),
        "{request}"
    );
    assert!(
        request.ends_with(body)
            && request.contains("x-api-key: sk-SECRET")
            && !request.contains("gzip")
    );
    assert!(request.contains(&format!("host: {}", api.0.local_addr().unwrap())));

    provider.write(&format!("{STREAM}{BEGIN}"));
    assert!(
        agent
            .until(BEGIN)
            .unwrap()
            .contains("content-type: text/event-stream")
    );
    assert_eq!(stage.goal(), json!(["active", 0]));
    provider.write(END);
    agent.until("message_stop").unwrap();
    assert_eq!(stage.goal(), json!(["active", 42]));

    stage.answer(1, true);
    stage.ended(1);
    for file in fs::read_dir(stage.site.dir()).unwrap().flatten() {
        let text = String::from_utf8_lossy(&fs::read(file.path()).unwrap_or_default()).into_owned();
        assert!(
            !text.contains("SECRET") && !text.contains("PRIVATE"),
            "{file:?}"
        );
    }
}

#[test]
fn calls_under_way_end_and_are_charged_but_no_other_starts() {
    let (mut stage, api, meter) = held_turn(50);
    let mut slow = ask_model(&meter);
    let (_, mut provider) = api.request();
    let mut quick = ask_model(&meter);
    api.answer(&costing(60));
    assert_eq!(quick.status(), 200);
    assert_eq!(ask_model(&meter).status(), 400);
    provider.write(&costing(7));
    slow.message();
    stage.ended(1);
    assert_eq!(stage.goal(), json!(["budget_limited", 67]));
    assert!(!api.has_request());
}

#[test]
fn nothing_passes_between_turns_or_without_the_secret() {
    let (mut stage, api, meter) = held_turn(1000);
    let (origin, secret) = meter.rsplit_once('/').unwrap();
    assert_eq!(secret.len(), 32);
    for wrong in [
        origin.into(),
        format!("{origin}/{}", "0".repeat(32)),
        format!("{meter}x"),
        format!("{meter}/.."),
    ] {
        assert_eq!(ask_model(&wrong).status(), 404, "{wrong}");
    }
    let upgrade = "connection: upgrade\r\nupgrade: websocket\r\n";
    assert_eq!(
        Wire::post(&format!("{meter}/responses"), upgrade, "").status(),
        426
    );
    stage.answer(1, true);
    stage.ended(1);
    assert_eq!(ask_model(&meter).status(), 400);
    assert!(!api.has_request());
}

#[test]
fn a_redirect_is_not_followed() {
    let (_stage, api, meter) = held_turn(1000);
    let (mut agent, elsewhere) = (ask_model(&meter), Api::new());
    api.answer(&format!(
        "HTTP/1.1 307 X\r\nlocation: {}/\r\ncontent-length: 0\r\n\r\n",
        elsewhere.url()
    ));
    assert_eq!(agent.status(), 307);
    assert!(!elsewhere.has_request());
}

#[test]
fn a_call_that_is_cut_off_is_charged_what_it_is_known_to_have_used() {
    for by in ["agent", "provider", "owner", "signal", "service"] {
        let (mut stage, api, meter) = held_turn(31);
        let mut agent = ask_model(&meter);
        let (_, mut provider) = api.request();
        provider.write(&format!("{STREAM}{BEGIN}"));
        agent.until(BEGIN).unwrap();
        match by {
            "agent" => drop(agent),
            "provider" => drop(provider),
            "owner" => drop(stage.owner.main("stop", json!({}))),
            "signal" => stage.driver.0.signal(rustix::process::Signal::TERM),
            _ => {
                stage.service.signal(rustix::process::Signal::KILL);
                stage.service = stage.site.serve();
                stage.owner = stage.site.owner();
            }
        }
        stage.owner.await_event("goal_status", 1);
        // A driver that ends waits for its charges.
        stage.driver.0.signal(rustix::process::Signal::TERM);
        assert_eq!(stage.goal()[1], 31, "{by}");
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
fn the_usual_proxy_variables_are_honoured() {
    let (upstream, proxy) = (Api::new(), Api::new());
    let site = scripted(&json!({"turns": [[{"model": 1}, {"shell": "echo $NO_PROXY"}]]}));
    let mut run = with_agent(&site, &["run", "--upstream", &upstream.url()]);
    run.env("HTTP_PROXY", proxy.url())
        .env("NO_PROXY", "intranet");
    let _run = Driver(Running::until_ready(
        run.env_remove("no_proxy").env_remove("http_proxy"),
    ));
    site.owner().main("send", json!({"text": "go"}));
    let (request, mut wire) = proxy.request();
    assert!(
        request.starts_with(&format!("POST {}/v1/messages ", upstream.url())),
        "{request}"
    );
    wire.write(&costing(1));
    assert_eq!(
        site.owner().await_event("turn_ended", 1)["reply"],
        "intranet,127.0.0.1"
    );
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

#[test]
fn an_outage_is_a_failure_that_is_waited_out_and_keeps_the_wake() {
    let (mut stage, api) = metered(json!({"turns": [[wake(LATER)]], "otherwise": [{"model": 1}]}));
    stage.send("Look later");
    stage.ended(1);
    stage.set_clock(&json!(LATER));
    let broken = format!("{STREAM}{BEGIN}");
    let overloaded = format!(
        "{STREAM}data: {{\"type\":\"error\",\"error\":{{\"type\":\"overloaded_error\"}}}}\n\n"
    );
    for (nth, (answer, retry)) in (2..).zip([
        (whole(429, "{}"), "11:00:10"),
        (whole(500, "{}"), "11:00:30"),
        (broken, "11:01:10"),
        (overloaded, "11:02:30"),
        (String::new(), "11:05:10"),
    ]) {
        api.answer(&answer);
        let ended = stage.ended(nth);
        assert_eq!(
            [&ended["outcome"], &ended["failure"]],
            ["failed", "outage"],
            "{answer}"
        );
        let due = stage.activity()["wakeRetryAt"].take();
        assert_eq!(due, format!("2026-08-25T{retry}.000Z"));
        stage.set_clock(&due);
    }
    api.answer(&costing(1));
    assert_eq!(stage.ended(7)["outcome"], "idle");
    assert_eq!(stage.owner.main("status", json!({})).get("wake"), None);
}

#[test]
fn a_message_that_meets_an_outage_is_kept() {
    let (mut stage, api) = metered(json!({"turns": [], "otherwise": [{"model": 1}]}));
    let message = stage.send("Important")["message"].take();
    api.answer(&whole(503, "{}"));
    assert_eq!(stage.ended(1)["messages"], json!([]));
    stage.set_clock(&json!(LATER));
    api.answer(&costing(1));
    assert_eq!(stage.ended(2)["messages"], json!([message]));
}

#[test]
fn a_turn_is_judged_by_its_main_loop_and_not_by_a_side_call() {
    let (main, title) = (
        r#"{"tools": [{"name": "x"}]}"#,
        r#"{"tools":[{}],"format":{"type":"json_schema"}}"#,
    );
    for (calls, outcome) in [
        ([(main, 429), (title, 200)], "failed"),
        ([(main, 200), ("{}", 500)], "ok"),
        ([(main, 429), (main, 200)], "ok"),
    ] {
        let (mut stage, api, meter) = held_turn(1000);
        for (body, status) in calls {
            let mut agent = Wire::post(&format!("{meter}/responses"), "", body);
            api.answer(&whole(status, "{}"));
            assert_eq!(agent.status(), status);
        }
        stage.answer(1, true);
        assert_eq!(stage.ended(1)["outcome"], outcome, "{calls:?}");
    }
}

#[test]
fn a_failed_sign_in_stops_at_once_and_says_what_to_do() {
    let retrying = json!([{"model": 1}, {"model": 1}, {"model": 1}, "await_cancel"]);
    let (mut stage, api) = metered(json!({"turns": [retrying], "otherwise": [{"model": 1}]}));
    stage.set_goal(1000);
    (0..3).for_each(|_| api.answer(&whole(401, r#"{"error":{"message":"sk-SECRET is wrong"}}"#)));
    let error = stage.ended(1)["error"].to_string();
    assert!(
        error.contains("401") && error.contains("sign the agent in") && !error.contains("SECRET"),
        "{error}"
    );
    assert_eq!(
        stage.owner.await_event("goal_status", 1)["cause"],
        "sign_in"
    );

    stage.send("Hello?");
    api.answer(&whole(401, "{}"));
    stage.ended(2);
    stage
        .site
        .command(&["status"])
        .assert()
        .stdout(contains("1 waiting (held: the agent's sign-in failed)"));
    stage.site.command(&["resume"]).assert().success();
    api.answer(&costing(1));
    assert_eq!(stage.ended(3)["messages"].as_array().unwrap().len(), 1);
}
