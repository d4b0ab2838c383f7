//! The groups `crash`, `power` and `io`: the service is restarted on what a fault leaves, and the model judges.

mod crash;
mod io;
mod power;
mod story;

use goal_fixtures::autonomy::{Script, Step};

use super::golden;
use crate::helper::context::Context;
use crate::run::case::{Case, CaseResult, Settings};

/// Given the story, and whether the run is thorough.
type Check = fn(&Context, &[Step], bool) -> anyhow::Result<CaseResult>;

pub(super) fn cases(scripts: &[Script], settings: &Settings) -> Vec<Case> {
    let groups: [(&str, &[&str], Check); 3] = [
        ("crash", &["store.atomic", "store.durable"], crash::check),
        (
            "power",
            &["store.power", "store.power-directories"],
            power::check,
        ),
        ("io", &["store.io-error"], io::check),
    ];
    let (mut cases, thorough) = (Vec::new(), settings.thorough);
    for (group, rules, check) in groups {
        // Under --thorough, the other groups go deeper in the stories and `crash` goes wider.
        for (name, script) in golden::stories(scripts, thorough && group == "crash") {
            cases.push(Case::new(
                format!("{group}/{name}"),
                rules,
                move |context| check(context, &script.steps, thorough),
            ));
        }
    }
    cases
}
