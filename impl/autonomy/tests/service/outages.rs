//! What a provider's errors do to a turn, a wake and a message.

use assert_cmd::prelude::*;
use predicates::str::contains;
use serde_json::json;

use crate::api::{STREAM, Wire, costing, whole};
use crate::meter::{BEGIN, ask_model, held_turn, metered};
use crate::stage::wake;

const LATER: &str = "2026-08-25T11:00:00.000Z";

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

#[test]
fn a_status_within_a_successful_answer_counts_as_that_status() {
    for (code, failure) in [(401, "sign_in"), (400, "agent"), (503, "outage")] {
        let (mut stage, api, meter) = held_turn(1000);
        let mut agent = ask_model(&meter);
        api.answer(&format!(
            "{STREAM}data: {}\n\n",
            json!({"error": {"code": code}})
        ));
        agent.until("error").unwrap();
        stage.answer(1, true);
        assert_eq!(stage.ended(1)["failure"], failure);
    }
}

#[test]
fn a_refusal_that_is_no_fault_of_the_message_keeps_it() {
    let invalid = |message| json!({"error": {"type": "invalid_request_error", "message": message}});
    for (status, message, failure, cause, waiting) in [
        (
            400,
            "Your credit balance is too low.",
            "outage",
            "credit",
            1,
        ),
        (402, "", "outage", "credit", 1),
        (404, "No such model.", "agent", "--upstream", 1),
        (308, "", "agent", "--upstream", 1),
        (400, "The prompt is too long.", "agent", "400", 0),
    ] {
        let (mut stage, api) = metered(json!({"turns": [[{"model": 1}]], "otherwise": ["hang"]}));
        stage.send("Important");
        api.answer(&whole(status, &invalid(message).to_string()));
        let ended = stage.ended(1);
        assert_eq!(ended["failure"], failure, "{ended}");
        assert!(ended["error"].to_string().contains(cause), "{ended}");
        assert_eq!(ended["messages"].as_array().unwrap().len(), 1 - waiting);
    }
}
