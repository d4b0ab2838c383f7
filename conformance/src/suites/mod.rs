//! The groups that make up each suite.

pub(crate) mod autonomy;
pub(crate) mod state;

use std::collections::BTreeSet;
use std::path::Path;

use clap::ValueEnum;

use crate::report::Suite;
use crate::run::case::{Case, Settings};

type Group = fn(&Settings) -> Vec<Case>;

/// In the order in which they are run and reported.
#[rustfmt::skip]
const STATE_GROUPS: &[Group] = &[
    |_| vec![state::trial::case()],
    state::golden::cases,
    state::surroundings::cases,
    state::lock::cases,
    state::recovery::cases,
    state::worlds::cases,
    state::scale::cases,
    state::limits::cases,
    state::faults::turns::cases,
    state::faults::cases,
    state::generators::group::cases,
];

#[rustfmt::skip]
const AUTONOMY_GROUPS: &[Group] = &[
    autonomy::cases,
];

impl Suite {
    /// The first case is the suite's trial: it runs alone, selected or not, and the rest only if it passes.
    pub fn cases(self, settings: &Settings) -> Vec<Case> {
        let groups = match self {
            Self::State => STATE_GROUPS,
            Self::Autonomy => AUTONOMY_GROUPS,
        };
        groups.iter().flat_map(|group| group(settings)).collect()
    }

    /// The cases that a user keeps in a file or a directory.
    pub fn saved_cases(self, path: &Path) -> anyhow::Result<Vec<Case>> {
        let mut cases = match self {
            Self::State => state::golden::load(path)?,
            Self::Autonomy => autonomy::saved_cases(path)?,
        };
        for case in &mut cases {
            case.own = true;
        }
        Ok(cases)
    }
}

const EVERYTHING: Settings = Settings {
    thorough: true,
    has_peer: true,
    is_root: true,
};

/// Every built-in case that any options could bring in.
pub(crate) fn everything() -> Vec<Case> {
    Suite::value_variants()
        .iter()
        .flat_map(|suite| suite.cases(&EVERYTHING))
        .collect()
}

pub(crate) fn ids() -> BTreeSet<String> {
    everything().into_iter().map(|case| case.id).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SUITES: [Suite; 2] = [Suite::State, Suite::Autonomy];

    #[test]
    fn every_case_names_rules_of_its_contract() {
        for suite in SUITES {
            for case in suite.cases(&EVERYTHING) {
                assert!(!case.rules.is_empty(), "{} names no rule", case.id);
                for id in &case.rules {
                    assert!(
                        suite.rules().any(|rule| rule.id == id),
                        "{} names the unknown {id}",
                        case.id
                    );
                }
            }
        }
    }

    #[test]
    fn a_default_run_enforces_every_rule() {
        for suite in SUITES {
            let cases = suite.cases(&Settings {
                is_root: true,
                ..Settings::default()
            });
            let enforced: BTreeSet<_> = cases
                .iter()
                .flat_map(|case| &case.rules)
                .map(String::as_str)
                .collect();
            let idle: Vec<_> = suite
                .rules()
                .map(|rule| rule.id)
                .filter(|id| !enforced.contains(id))
                .collect();
            assert!(idle.is_empty(), "no case enforces {idle:?}");
        }
    }

    /// Baselines name cases, so none may vanish, and a new one has to be known as new.
    #[test]
    fn the_cases_of_the_first_release_are_those_that_no_later_one_added() {
        let mut ids = Vec::new();
        for suite in SUITES {
            ids.extend(
                suite
                    .cases(&EVERYTHING)
                    .iter()
                    .map(|case| format!("{}:{}", suite.name(), case.id)),
            );
        }
        ids.retain(|id| crate::run::releases::added_after("0.1.0", id).is_none());
        ids.sort();
        let found = (ids.len(), crate::text::digest(&ids));
        assert_eq!(
            found,
            (4577, "ac981e2b6fe90b01".into()),
            "list new cases in run/added-cases.txt"
        );
    }

    #[test]
    fn case_ids_are_unique_and_need_no_quoting() {
        for suite in SUITES {
            let mut seen = BTreeSet::new();
            for case in suite.cases(&EVERYTHING) {
                assert!(
                    case.id.contains('/') && crate::text::shell::quote(&case.id) == case.id,
                    "{}",
                    case.id
                );
                assert!(seen.insert(case.id.clone()), "{} is there twice", case.id);
            }
        }
    }
}
