//! Restarts the service on whatever a kill at each of its file calls leaves, and lets the model judge.

use goal_fixtures::autonomy::{Script, Step};
use goal_spec::autonomy::Action;

use super::golden;
use super::memory::Memory;
use super::player::Player;
use super::recorder::{CrashState, Recorder};
use super::service::StateDir;
use crate::helper::context::Context;
use crate::run::case::{Case, CaseResult, Settings};

pub(super) fn cases(scripts: &[Script], settings: &Settings) -> Vec<Case> {
    let case = |(name, script): (String, Script)| {
        let rules = ["store.atomic", "store.durable"];
        Case::new(format!("crash/{name}"), rules, move |context| {
            kill_everywhere(context, &script.steps)
        })
    };
    golden::stories(scripts, settings.thorough)
        .map(case)
        .collect()
}

fn kill_everywhere(context: &Context, steps: &[Step]) -> anyhow::Result<CaseResult> {
    let dir = StateDir::new(context)?;
    let recorder = Recorder::new(&dir);
    let played = Player::new(context, &dir)
        .recorded_by(&recorder)
        .perform(|player| {
            // An event that has been shown has to outlive any later kill.
            steps.chunks(1).try_for_each(|step| {
                player
                    .play(step, "")
                    .and_then(|()| player.catch_up_everywhere())
            })
        });
    let recording = recorder.finish()?;
    let mut result = played?;
    result.count("crash points", recording.calls);
    if result.findings.iter().any(super::is_must) {
        return Ok(result);
    }
    if recording.overflowed {
        result.not_run = Some(
            "the service's files are too large to copy at every call; use --skip crash".into(),
        );
    }
    for state in &recording.states {
        anyhow::ensure!(!context.cancelled(), "the run was cancelled");
        let Some((memory, under_way)) = state.moment.knowledge() else {
            continue;
        };
        result.count("crash states", 1);
        if super::keep_new(
            &mut result,
            recover(context, &dir, state, memory.clone(), under_way.as_ref())?,
        ) {
            break;
        }
    }
    Ok(result)
}

fn recover(
    context: &Context,
    dir: &StateDir,
    state: &CrashState,
    mut memory: Memory,
    under_way: Option<&Action>,
) -> anyhow::Result<CaseResult> {
    dir.0.reset(&state.files)?;
    if let Some(action) = under_way {
        memory.judge.interrupt(action);
    }
    if let Some(Action::Request(request)) = under_way
        && request.method == "end_turn"
    {
        // The turn may have ended rather than died, so no event need tell of its death.
        memory.end_turns(|turn| turn.id == request.params["turn"]);
    }
    let during = match under_way {
        Some(Action::Request(request)) => format!(" during {} {}", request.method, request.params),
        Some(Action::Start { .. }) => " during start-up".to_owned(),
        _ => String::new(),
    };
    let mut player = Player::new(context, dir);
    player.memory = memory;
    let mut result =
        player.perform(|player| player.start(None, None).and_then(|()| player.drain()))?;
    for found in &mut result.findings {
        let message = format!(
            "after a kill {}{during}: {} ({})",
            state.place, found.message, found.rule
        );
        let rule = match under_way {
            _ if !super::is_must(found) => &found.rule,
            Some(_) => "store.atomic",
            None => "store.durable",
        };
        (found.rule, found.cause, found.message) = (rule.to_owned(), rule.to_owned(), message);
    }
    Ok(result)
}
