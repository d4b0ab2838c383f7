//! The catalogue covers the contract, and agrees with the witness's source.

use std::collections::BTreeSet;
use std::fs;

use goal_selftest::catalogue::{self, Entry};
use goal_spec::rules::{self, Contract, Level};

fn rules_where(wanted: impl Fn(Level) -> bool) -> BTreeSet<&'static str> {
    let state = rules::all()
        .iter()
        .filter(|rule| rule.contract == Contract::State);
    state
        .filter(|rule| wanted(rule.level))
        .map(|rule| rule.id)
        .collect()
}

fn assert_same<T: Ord + std::fmt::Debug>(left: &BTreeSet<T>, right: &BTreeSet<T>) {
    let odd: Vec<_> = left.symmetric_difference(right).collect();
    assert!(odd.is_empty(), "on one side only: {odd:?}");
}

#[test]
fn every_must_and_should_has_a_defect() {
    let broken: BTreeSet<_> = catalogue::defects().map(|defect| defect.rule).collect();
    let broken = &broken - &rules_where(|level| level == Level::Open);
    assert_same(&rules_where(|level| level != Level::Open), &broken);
}

#[test]
fn every_open_point_has_a_habit() {
    let used: BTreeSet<_> = catalogue::habits().map(|habit| habit.rule).collect();
    assert_same(
        &rules_where(|level| level == Level::Open),
        &(&used - &rules_where(|level| level != Level::Open)),
    );
}

#[test]
fn no_switch_is_listed_twice() {
    let mut seen = BTreeSet::new();
    for entry in catalogue::defects().chain(catalogue::habits()) {
        assert!(seen.insert(entry.switch), "{}", entry.switch);
    }
}

/// A misspelled habit would pass every test by doing nothing.
#[test]
fn the_source_asks_for_exactly_the_listed_switches() {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/bin/witness")).unwrap();
    let source: String = files
        .map(|file| fs::read_to_string(file.unwrap().path()).unwrap())
        .collect();
    let asked = |call: &str| {
        source
            .split(call)
            .skip(1)
            .filter_map(|rest| rest.split('"').next())
            .collect()
    };
    let listed =
        |entries: &mut dyn Iterator<Item = Entry>| entries.map(|entry| entry.name()).collect();
    assert_same(&asked("defect(\""), &listed(&mut catalogue::defects()));
    assert_same(&asked("habit(\""), &listed(&mut catalogue::habits()));
}
