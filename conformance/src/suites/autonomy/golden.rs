//! Cases from scripts: the golden conversations, and files that a user names.

use std::path::Path;

use goal_fixtures::autonomy::Script;

use super::player::Player;
use super::service::StateDir;
use crate::report::Suite;
use crate::run::case::Case;

pub(super) fn case(script: Script) -> Case {
    let origin = script.location.to_string();
    Case::new(script.id.clone(), script.rules.clone(), move |context| {
        let rule = script.rules.first().map_or("", String::as_str);
        Player::new(context, &StateDir::new(context)?)
            .perform(|player| player.play(&script.steps, rule))
    })
    .origin(origin)
}

/// The cases in a file, or under a directory.
pub(crate) fn saved_cases(path: &Path) -> anyhow::Result<Vec<Case>> {
    let scripts = goal_fixtures::autonomy::load(path)?;
    for script in &scripts {
        let mut named = script
            .rules
            .iter()
            .chain(script.steps.iter().flat_map(|step| &step.rule));
        if let Some(unknown) = named.find(|id| Suite::Autonomy.rules().all(|rule| rule.id != *id)) {
            anyhow::bail!(
                "{}: the autonomy contract has no rule {unknown}",
                script.location
            );
        }
    }
    Ok(scripts.into_iter().map(case).collect())
}

/// The scripts that the restart and crash groups cut short at every point, each with its name there.
pub(super) fn stories(
    scripts: &[Script],
    thorough: bool,
) -> impl Iterator<Item = (String, Script)> {
    let chosen = scripts
        .iter()
        .filter(move |script| thorough || script.id.starts_with("story/"));
    chosen.map(|script| {
        let name = script.id.trim_start_matches("story/").replace('/', "-");
        let steps = script.steps.iter().map(|step| step.bare()).collect();
        (name, Script::new(&script.id, script.rules.clone(), steps))
    })
}
