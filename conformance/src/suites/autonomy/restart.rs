//! Kills and restarts the service between any two requests of a story.

use goal_fixtures::autonomy::{Script, Step};

use super::golden;
use super::player::Player;
use super::service::StateDir;
use crate::helper::context::Context;
use crate::run::case::{Case, CaseResult, Settings};

const RULES: [&str; 5] = [
    "store.durable",
    "service.restart",
    "events.durable",
    "admission.no-loss",
    "wake.once",
];

pub(super) fn cases(scripts: &[Script], settings: &Settings) -> Vec<Case> {
    let case = |(name, script): (String, Script)| {
        Case::new(format!("restart/{name}"), RULES, move |context| {
            restart_everywhere(context, &script.steps)
        })
    };
    golden::stories(scripts, settings.thorough)
        .map(case)
        .collect()
}

fn restart_everywhere(context: &Context, steps: &[Step]) -> anyhow::Result<CaseResult> {
    let mut result = CaseResult::default();
    for cut in 1..=steps.len() {
        let (before, after) = steps.split_at(cut);
        let found = Player::new(context, &StateDir::new(context)?).perform(|player| {
            player.play(before, "")?;
            player.start(None, None)?;
            player.play(after, "")?;
            player.drain()
        })?;
        result.count("restarts", 1);
        if super::keep_new(&mut result, found) {
            break;
        }
    }
    Ok(result)
}
