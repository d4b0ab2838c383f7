//! A second service on a directory is turned away, and harms neither the first nor what that has stored.

use goal_spec::autonomy::Socket;
use serde_json::json;

use super::is_must;
use super::player::Player;
use super::service::{EPOCH, Service, StateDir};
use super::stop::{Stop, check, require};
use crate::helper::context::Context;
use crate::helper::process::Exit;
use crate::run::case::{Case, CaseResult};

const RULE: &str = "service.single";
const AFTERWARDS: &str = "after a second service was turned away";

pub(super) fn cases() -> [Case; 2] {
    [
        check("service/second-service", &[RULE], first_keeps_working),
        Case::new("service/second-service-then-restart", [RULE], store_is_kept),
    ]
}

fn turn_away(context: &Context, dir: &StateDir) -> Result<(), Stop> {
    let exit = context.spawn(&dir.call(Some(EPOCH)))?.wait()?.exit;
    require(matches!(exit, Exit::Code(_)), RULE, || {
        format!("a second service on the directory {exit}")
    })
}

fn first_keeps_working(context: &Context) -> Result<(), Stop> {
    let mut first = Service::new(context, Some(EPOCH))?;
    first
        .owner
        .result("send", json!({"conversation": "a", "text": "Hello"}))?;
    let turn = first.agent.result("next_turn", json!({}))?;
    // Twice, since a rival that tidies up as it leaves opens the door to the next.
    for _ in 0..2 {
        turn_away(context, &first.dir)?;
    }
    let carry_on = || {
        first
            .connect(Socket::Owner)?
            .result("status", json!({"conversation": "a"}))?;
        first
            .connect(Socket::Agent)?
            .result("end_turn", json!({"turn": turn["turn"], "outcome": "ok"}))
    };
    carry_on()
        .map(drop)
        .map_err(|stop| stop.under(RULE, AFTERWARDS))
}

/// The first service may answer from memory, so harm to its files shows only at its next start.
fn store_is_kept(context: &Context) -> anyhow::Result<CaseResult> {
    let mut result = play(context, true)?;
    if !result.findings.iter().any(is_must) {
        return Ok(result);
    }
    let anyway = play(context, false)?.findings;
    for found in &mut result.findings {
        if is_must(found) && found.rule != RULE && anyway.iter().all(|it| it.rule != found.rule) {
            found.message = format!("{AFTERWARDS}, {} ({})", found.message, found.rule);
            (found.rule, found.cause) = (RULE.into(), RULE.into());
        }
    }
    Ok(result)
}

fn play(context: &Context, has_rival: bool) -> anyhow::Result<CaseResult> {
    let dir = StateDir::new(context)?;
    Player::new(context, &dir).perform(|player| {
        player.start(None, None)?;
        let goal = json!({"conversation": "a", "objective": "Ship"});
        player.request(Socket::Owner, "set_goal", goal)?.ok();
        // A later write may mend what the rival removed, or be lost in a file that the rival replaced.
        for writes_on in [false, true] {
            for text in ["Hello", "Again"] {
                let message = json!({"conversation": "b", "text": text});
                player.request(Socket::Owner, "send", message)?.ok();
            }
            player.request(Socket::Agent, "next_turn", json!({}))?.ok();
            player.catch_up_everywhere()?;
            if has_rival {
                player.note("a second service is started");
                turn_away(context, &dir)?;
            }
            if writes_on {
                let ending = json!({"turn": "$first", "outcome": "ok"});
                player.request(Socket::Agent, "end_turn", ending)?.ok();
            }
            player.start(None, None)?;
        }
        player.drain()
    })
}
