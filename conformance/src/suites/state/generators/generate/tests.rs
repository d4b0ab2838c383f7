//! The generators, held against the model alone.

use std::collections::BTreeSet;
use std::time::SystemTime;

use goal_spec::state::{Entry, Files, Fresh, Step, step};

use super::ROUND;
use crate::fuzz::generate;
use crate::suites::state::generators::Helper;
use crate::suites::state::generators::play::Stage;
use crate::suites::state::scenes::WORKSPACE;

/// What the model makes of each call in the first cases of some themes.
fn steps(themes: &[&str], rounds: usize) -> Vec<Step> {
    let mut steps = Vec::new();
    let chosen = super::themes()
        .into_iter()
        .filter(|theme| themes.contains(&theme.name));
    for number in chosen
        .flat_map(|theme| (0..rounds as u64).map(move |round| theme.first + round * theme.stride))
    {
        let (mut files, mut stage) = (Files::new("/a \"sandbox\""), Stage::default());
        files.put(WORKSPACE, Entry::Directory);
        for (index, action) in generate(&Helper::default(), 1, number)
            .unwrap()
            .iter()
            .enumerate()
        {
            let Some((call, _)) = stage.prepare(&mut files, action) else {
                continue;
            };
            let id = format!("00000000-0000-4000-8000-1{index:011}");
            let due = step(
                &files,
                &call,
                &Fresh {
                    id,
                    ..Fresh::at(SystemTime::UNIX_EPOCH)
                },
            );
            files = due.next(&files);
            steps.push(due);
        }
    }
    steps
}

#[test]
fn a_case_depends_on_its_seed_and_its_number_alone() {
    for number in 1..=ROUND.len() as u64 {
        let case = |seed, number| generate(&Helper::default(), seed, number).unwrap();
        assert_eq!(case(1, number), case(1, number));
    }
    let unicode =
        |seed, round| generate(&Helper::default(), seed, 3 + round * ROUND.len() as u64).unwrap();
    assert_ne!(unicode(1, 0), unicode(2, 0));
    assert_ne!(unicode(1, 0), unicode(1, 1));
}

/// One value that a helper may refuse would excuse it from all the others in the call.
#[test]
fn every_call_that_packs_hard_values_has_to_succeed() {
    for due in steps(
        &[
            "floats",
            "integers",
            "unicode",
            "markup",
            "structure",
            "history",
            "long-values",
        ],
        3,
    ) {
        assert!(due.outcome.is_ok() && !due.may_refuse(), "{due:?}");
    }
}

#[test]
fn near_misses_fall_on_both_sides_and_break_many_rules() {
    let themes = [
        ("json", 4),
        ("payloads", 10),
        ("stored-values", 12),
        ("stored-bytes", 4),
        ("legacy", 3),
        ("frontmatter", 3),
        ("sequence", 6),
    ];
    for (theme, least_rules) in themes {
        let steps = steps(&[theme], 10);
        let refusals: Vec<_> = steps
            .iter()
            .filter_map(|due| Some(due.outcome.as_ref().err()?.rule))
            .collect();
        let share = 100 * refusals.len() / steps.len();
        let rules = BTreeSet::from_iter(refusals);
        assert!((15..=90).contains(&share), "{theme}: {share}% are refused");
        assert!(rules.len() >= least_rules, "{theme} breaks only {rules:?}");
    }
}
