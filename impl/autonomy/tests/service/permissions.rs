//! Requests for permission, as the service keeps them.

use serde_json::{Value, json};

use crate::harness::{Client, PATIENCE_MS, Site, request};

/// Starts a turn that asks, and returns the parameters of `await_permission`.
fn ask(owner: &mut Client, agent: &mut Client) -> Value {
    owner.main("send", json!({"text": "go"}));
    let turn = agent.call("next_turn", json!({}))["turn"].take();
    let asked = agent.call(
        "ask_permission",
        json!({"turn": turn, "action": "rm -r build"}),
    );
    json!({"turn": turn, "permission": asked["permission"]})
}

#[test]
fn the_owners_answer_ends_the_wait_and_is_final() {
    let site = Site::new();
    let _service = site.serve();
    let (mut owner, mut agent) = (site.owner(), site.agent());
    let mut wait = ask(&mut owner, &mut agent);
    wait["waitMs"] = PATIENCE_MS.into();
    agent.write(request("await_permission", wait.clone()));

    let answer = |allow| json!({"permission": wait["permission"], "allow": allow});
    owner.call("answer_permission", answer(true));
    assert_eq!(
        owner.refusal("answer_permission", answer(false)),
        "unknown_permission"
    );
    assert_eq!(agent.read().unwrap()["result"], json!({"allowed": true}));
    assert_eq!(
        agent.refusal("await_permission", wait),
        "unknown_permission"
    );
}

#[test]
fn an_answer_that_comes_too_late_allows_nothing() {
    let site = Site::new();
    let _service = site.serve();
    let (mut owner, mut agent) = (site.owner(), site.agent());
    let wait = ask(&mut owner, &mut agent);
    let allow = json!({"permission": wait["permission"], "allow": true});
    assert_eq!(
        agent.call("await_permission", wait),
        json!({"allowed": false})
    );
    assert_eq!(
        owner.refusal("answer_permission", allow),
        "unknown_permission"
    );
    assert_eq!(
        owner.await_event("permission_answered", 1)["cause"],
        "timeout"
    );
}

#[test]
fn a_restart_denies_what_was_open() {
    let site = Site::new();
    let service = site.serve();
    let mut agent = site.agent();
    ask(&mut site.owner(), &mut agent);
    drop(service);
    let _service = site.serve();
    let answered = site.owner().await_event("permission_answered", 1);
    assert_eq!(
        (&answered["allowed"], &answered["cause"]),
        (&json!(false), &json!("turn_ended"))
    );
}
