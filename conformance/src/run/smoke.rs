//! The small selection of `--smoke`: one case for each MUST that can be checked cheaply.

use std::collections::BTreeSet;

use goal_spec::rules::{self, Level};

use crate::run::case::Case;

/// Their cases start the helper many times each.
const SLOW_GROUPS: [&str; 5] = ["crash", "io", "power", "race", "model"];
const SLOW_RULES: [&str; 3] = ["race.serial", "race.whole-records", "input.capacity"];

/// The first case on a rule is taken, since groups begin with their plainest.
pub(crate) fn sample(all: &[Case]) -> Vec<&Case> {
    let is_slow = |case: &Case| {
        SLOW_GROUPS.contains(&case.group())
            || case
                .rules
                .iter()
                .any(|rule| SLOW_RULES.contains(&rule.as_str()))
    };
    let musts: BTreeSet<&str> = rules::all()
        .iter()
        .filter(|rule| rule.level == Level::Must)
        .map(|rule| rule.id)
        .collect();
    let mut uncovered = musts.clone();
    let mut sample = Vec::new();
    for case in all.iter().filter(|case| !is_slow(case)) {
        if case
            .rules
            .iter()
            .any(|rule| uncovered.contains(rule.as_str()))
        {
            uncovered.retain(|&must| !case.rules.iter().any(|rule| rule == must));
            sample.push(case);
        }
    }
    // A case is not needed if others, taken for further rules, cover its MUSTs too.
    for case in sample.clone() {
        let others = || sample.iter().filter(|other| other.id != case.id);
        let mut its_musts = case
            .rules
            .iter()
            .filter(|rule| musts.contains(rule.as_str()));
        if its_musts.all(|rule| others().any(|other| other.rules.contains(rule))) {
            sample.retain(|other| other.id != case.id);
        }
    }
    sample.retain(|case| !case.own);
    sample.extend(all.iter().filter(|case| case.own));
    sample
}
