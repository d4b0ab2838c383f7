//! What the meter lets through, between a mock API and the scripted agent or a test in its place.

use std::fs;
use std::io::Read;

use serde_json::{Value, json};

use crate::api::{Api, STREAM, Wire, costing};
use crate::harness::Running;
use crate::stage::{Driver, Stage, asked, call, scripted, with_agent};

pub const BEGIN: &str = "data: {\"type\":\"message_start\",\"message\":{\"usage\":{\"input_tokens\":30,\"output_tokens\":1}}}\n\n";
pub const END: &str = "data: {\"type\":\"message_delta\",\"usage\":{\"output_tokens\":12}}\n\ndata: {\"type\":\"message_stop\"}\n\n";

pub fn metered(script: Value) -> (Stage, Api) {
    let api = Api::new();
    (
        Stage::new(script, &["--upstream", &format!("{}/base/", api.url())]),
        api,
    )
}

/// A continuation that waits for its owner, so that the test can make its calls. Returns the meter's address too.
pub fn held_turn(budget: u64) -> (Stage, Api, String) {
    let complete = call("update_goal", json!({"status": "complete"}));
    let (mut stage, api) = metered(json!({"turns": [[{"ask": "wait"}, complete]]}));
    stage.set_goal(budget);
    stage.owner.await_event("permission_requested", 1);
    let url = asked(&stage.site, "meter")[0].as_str().unwrap().to_owned();
    (stage, api, url)
}

pub fn ask_model(meter: &str) -> Wire {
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
fn the_address_may_come_in_a_header_which_the_provider_does_not_get() {
    let (_stage, api, meter) = held_turn(1000);
    let (origin, secret) = meter.rsplit_once('/').unwrap();
    let post = |address: &str| {
        let header = format!("goal-autonomy-meter: {address}\r\n");
        Wire::post(&format!("{origin}/responses"), &header, "{}")
    };
    for wrong in ["", origin, &format!("{origin}/{}", "0".repeat(32))] {
        assert_eq!(post(wrong).status(), 404, "{wrong}");
    }
    let _agent = post(&meter);
    let (request, _) = api.request();
    assert!(
        request.starts_with("POST /base/responses ") && !request.contains(secret),
        "{request}"
    );
}

#[test]
fn neither_the_meter_nor_the_agent_can_follow_a_redirect() {
    let (_stage, api, meter) = held_turn(1000);
    let (mut agent, elsewhere) = (ask_model(&meter), Api::new());
    api.answer(&format!(
        "HTTP/1.1 307 X\r\nlocation: {}/\r\ncontent-length: 0\r\n\r\n",
        elsewhere.url()
    ));
    let head = agent.message().unwrap();
    assert!(
        head.starts_with("HTTP/1.1 307") && !head.contains("location"),
        "{head}"
    );
    assert!(!elsewhere.has_request());
}

#[test]
fn the_usual_proxy_variables_are_honoured() {
    for (variable, scheme) in [("HTTP_PROXY", "http"), ("all_proxy", "socks5")] {
        let (upstream, proxy) = (Api::new(), Api::new());
        let site = scripted(&json!({"turns": [[{"model": 1}, {"shell": "echo $NO_PROXY"}]]}));
        let mut run = with_agent(&site, &["run", "--upstream", &upstream.url()]);
        for name in ["no_proxy", "http_proxy", "HTTP_PROXY", "ALL_PROXY"] {
            run.env_remove(name);
        }
        run.env(variable, proxy.url().replace("http", scheme))
            .env("NO_PROXY", "intranet");
        let _run = Driver(Running::until_ready(&mut run));
        site.owner().main("send", json!({"text": "go"}));
        let mut wire = Wire::new(proxy.0.accept().unwrap().0);
        let mut target = upstream.url();
        if scheme == "socks5" {
            // It agrees to no authentication, and then to the connection.
            for (length, answer) in [(3, "\x05\0"), (10, "\x05\0\0\x01\0\0\0\0\0\0")] {
                wire.0.read_exact(&mut vec![0; length]).unwrap();
                wire.write(answer);
            }
            target.clear();
        }
        let request = wire.message().unwrap();
        assert!(
            request.starts_with(&format!("POST {target}/v1/messages ")),
            "{request}"
        );
        wire.write(&costing(1));
        assert_eq!(
            site.owner().await_event("turn_ended", 1)["reply"],
            "intranet,127.0.0.1"
        );
    }
}
