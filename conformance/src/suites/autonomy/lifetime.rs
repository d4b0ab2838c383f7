//! The service as a process: its start and its successor.

use std::fs;

use serde_json::json;

use super::service::{EPOCH, STATE_FILE, Service, StateDir};
use super::socket_mode;
use super::stop::{Stop, check, require};
use crate::helper::context::Context;
use crate::run::case::Case;

pub(super) fn cases() -> Vec<Case> {
    vec![
        check(
            "service/trial",
            &["service.start", "rpc.envelope"],
            starts_and_answers,
        ),
        check(
            "service/socket-mode",
            &[socket_mode::RULE],
            socket_mode::check_first_start,
        ),
        check(
            "service/socket-mode-later",
            &[socket_mode::RULE],
            socket_mode::check_other_starts,
        ),
        check(
            "service/two-directories",
            &["service.start"],
            directories_are_independent,
        ),
        check(
            "service/after-kill",
            &["service.restart"],
            starts_after_kills,
        ),
        check("service/no-owner", &["turn.abandoned"], works_without_owner),
        check(
            "service/file-is-a-directory",
            &["store.fail-closed"],
            directory_fails_closed,
        ),
        check(
            "service/file-is-not-utf-8",
            &["store.fail-closed"],
            invalid_text_fails_closed,
        ),
    ]
}

/// Any reply in JSON-RPC's form shows a working service. The other cases judge what it says.
fn starts_and_answers(context: &Context) -> Result<(), Stop> {
    let mut service = Service::new(context, Some(EPOCH))?;
    let _ = service
        .owner
        .call("status", &json!({"conversation": "a"}))?;
    // One that cannot be killed would be left behind by every case.
    service.kill()?;
    Ok(())
}

fn directories_are_independent(context: &Context) -> Result<(), Stop> {
    let mut first = Service::new(context, Some(EPOCH))?;
    first
        .owner
        .result("set_enabled", json!({"enabled": false}))?;
    let status = Service::new(context, Some(EPOCH))?
        .owner
        .result("status", json!({"conversation": "a"}))?;
    require(status["enabled"] == true, "service.start", || {
        format!("a service in another directory shows {status}")
    })
}

fn starts_after_kills(context: &Context) -> Result<(), Stop> {
    let mut service = Service::new(context, Some(EPOCH))?;
    for _ in 0..2 {
        service
            .owner
            .result("status", json!({"conversation": "a"}))?;
        service = Service::start(context, service.kill()?, Some(EPOCH), "service.restart")
            .map_err(|stop| stop.under("service.restart", "after a kill"))?;
    }
    service.agent.result("next_turn", json!({})).map(drop)
}

fn works_without_owner(context: &Context) -> Result<(), Stop> {
    let Service {
        mut owner,
        mut agent,
        running: _running,
        dir: _dir,
        ..
    } = Service::new(context, Some(EPOCH))?;
    owner.result(
        "set_goal",
        json!({"conversation": "a", "objective": "Ship"}),
    )?;
    let mut turn = agent.result("next_turn", json!({}))?;
    require(!turn.is_null(), "goal.continue", || {
        "a new goal has no continuation".into()
    })?;
    drop(owner);
    for _ in 0..2 {
        let ended = agent.call("end_turn", &json!({"turn": turn["turn"], "outcome": "ok"}))?;
        turn = agent.result("next_turn", json!({}))?;
        require(ended.is_ok() && !turn.is_null(), "turn.abandoned", || {
            "the work stops when the owner leaves".into()
        })?;
    }
    Ok(())
}

fn directory_fails_closed(context: &Context) -> Result<(), Stop> {
    let dir = StateDir::new(context)?;
    fs::create_dir(dir.path().join(STATE_FILE))?;
    fails_closed(context, dir)
}

fn invalid_text_fails_closed(context: &Context) -> Result<(), Stop> {
    let dir = StateDir::new(context)?;
    let whole = r#"{"schemaVersion": 1, "enabled": true, "conversations": {}}"#;
    fs::write(
        dir.path().join(STATE_FILE),
        [b"\xff\xd8\xff", whole.as_bytes()].concat(),
    )?;
    fails_closed(context, dir)
}

fn fails_closed(context: &Context, dir: StateDir) -> Result<(), Stop> {
    let rule = "store.fail-closed";
    let status = Service::start(context, dir, Some(EPOCH), rule)?
        .owner
        .result("status", json!({"conversation": "a"}))?;
    require(
        status["enabled"] == false && status["error"] == "state_unreadable",
        rule,
        || format!("status gave {status}"),
    )
}
