//! The order in which cases run: those that catch the most planted defects for their cost come first.
//!
//! `cargo run --release -p goal-selftest --example derive-order` writes the lists.

use std::collections::HashMap;

use crate::report::Suite;
use crate::run::case::Case;

/// What `--smoke` may cost, in calls of the helper.
const SMOKE_CALLS: usize = 70;

/// Each case with the calls that it makes.
fn list(suite: Suite) -> impl Iterator<Item = (&'static str, usize)> {
    let text = match suite {
        Suite::State => include_str!("order/state.txt"),
        Suite::Autonomy => include_str!("order/autonomy.txt"),
    };
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    lines.filter_map(|line| {
        line.split_once(' ')
            .and_then(|(id, calls)| Some((id, calls.parse().ok()?)))
    })
}

/// Cases that are not listed keep their order, after those that are.
pub(crate) fn sharpest_first<'a>(suite: Suite, cases: &[&'a Case]) -> Vec<&'a Case> {
    let ranks: HashMap<&str, usize> = list(suite).map(|(id, _)| id).zip(0..).collect();
    let mut ordered = cases.to_vec();
    ordered.sort_by_key(|case| ranks.get(case.id.as_str()).copied().unwrap_or(usize::MAX));
    ordered
}

/// The head of the order, and every case of the user's own.
pub(super) fn smoke(suite: Suite, all: &[Case]) -> Vec<&Case> {
    let mut spent = 0;
    let is_affordable = |(_, calls): &(&str, usize)| {
        spent += calls;
        spent <= SMOKE_CALLS
    };
    let head: Vec<&str> = list(suite)
        .take_while(is_affordable)
        .map(|(id, _)| id)
        .collect();
    all.iter()
        .filter(|case| case.own || head.contains(&case.id.as_str()))
        .collect()
}
