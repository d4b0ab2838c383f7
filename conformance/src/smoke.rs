//! The small selection of `--smoke`: one case for each MUST that can be checked cheaply.

use std::collections::BTreeSet;

use goal_spec::rules::{self, Level};

use crate::case::Case;

/// Their cases start the helper many times each.
const SLOW_GROUPS: [&str; 5] = ["crash", "io", "power", "race", "model"];
const SLOW_RULES: [&str; 3] = ["race.serial", "race.whole-records", "input.capacity"];

/// The first case on a rule is taken, since groups begin with their plainest.
pub(crate) fn sample(all: &[Case]) -> Vec<&Case> {
    let is_slow = |case: &Case| {
        SLOW_GROUPS.contains(&case.group())
            || case.rules.iter().any(|rule| SLOW_RULES.contains(&rule.as_str()))
    };
    let musts = rules::all().iter().filter(|rule| rule.level == Level::Must);
    let mut uncovered: BTreeSet<&str> = musts.map(|rule| rule.id).collect();
    let mut sample = Vec::new();
    for case in all.iter().filter(|case| !is_slow(case)) {
        if case.rules.iter().any(|rule| uncovered.contains(rule.as_str())) {
            uncovered.retain(|&must| !case.rules.iter().any(|rule| rule == must));
            sample.push(case);
        }
    }
    sample
}
