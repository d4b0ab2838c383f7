//! The search, against a made-up program that fails on certain numbers.

use proptest::prelude::*;

use super::*;
use crate::fuzz::{Discovery, shrink};
use crate::helper::{DEFAULT_TIMEOUT, HelperArgs};
use crate::run::finding::Finding;

/// Stops at the first number that it dislikes. Any even one hides the rarer 77.
struct Picky;

impl Target for Picky {
    type Input = Vec<u8>;
    const EXTENSION: &str = "txt";

    fn themes(&self) -> Vec<Theme> {
        vec![Theme {
            name: "numbers",
            rules: &["format.float", "format.integer"],
            first: 1,
            stride: 1,
        }]
    }

    fn strategy(&self, _: u64) -> BoxedStrategy<Vec<u8>> {
        prop::collection::vec(any::<u8>(), 40)
            .prop_map(|rest| [vec![2], rest].concat())
            .boxed()
    }

    fn run(&self, _: &Context, input: &Vec<u8>) -> anyhow::Result<CaseResult> {
        let rule = input.iter().find_map(|number| match number {
            77 => Some("format.float"),
            _ => (number % 2 == 0).then_some("format.integer"),
        });
        Ok(Vec::from_iter(rule.map(|rule| Finding::new(rule, "disliked"))).into())
    }

    fn shrink(&self, input: Vec<u8>, fails: shrink::Test<Vec<u8>>) -> Vec<u8> {
        shrink::drop_items(input, fails)
    }

    fn avoiding(&self, input: &Vec<u8>, minimal: &Vec<u8>) -> Option<Vec<u8>> {
        minimal[0].is_multiple_of(2).then(|| {
            input
                .iter()
                .copied()
                .filter(|number| number % 2 == 1)
                .collect()
        })
    }

    fn save(&self, _: &Context, _: &str, _: &Discovery<Vec<u8>>) -> anyhow::Result<String> {
        anyhow::bail!("the search leaves saving to its caller")
    }
}

fn found(time: Option<Duration>, jobs: usize) -> (u64, Vec<(u64, Vec<u8>)>) {
    let args = HelperArgs {
        timeout: DEFAULT_TIMEOUT,
        tmp_dir: None,
        peer: None,
        helper: Vec::new(),
    };
    let context = Context::new(&args, 1).unwrap();
    let limits = Limits {
        time,
        cases: Some(100),
        jobs,
    };
    let mut defects = Vec::new();
    let mut note =
        |defect: &Discovery<Vec<u8>>| defects.push((defect.number, defect.minimal.clone()));
    let searched = search(
        &Picky,
        &context,
        Picky.themes(),
        limits,
        &ProgressBar::hidden(),
        &mut note,
    )
    .unwrap();
    (searched.cases, defects)
}

#[test]
fn a_defect_in_every_case_hides_no_other_and_each_is_reported_once() {
    let (cases, defects) = found(None, 1);
    assert_eq!(cases, 100);
    assert_eq!(
        defects
            .iter()
            .map(|(_, minimal)| &minimal[..])
            .collect::<Vec<_>>(),
        [[2], [77]]
    );
}

#[test]
fn the_number_of_threads_changes_nothing() {
    assert_eq!(found(None, 1), found(None, 7));
}

#[test]
fn one_case_runs_however_short_the_time() {
    assert_eq!(found(Some(Duration::ZERO), 3).0, 1);
}
