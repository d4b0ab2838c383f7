//! How an implementation stands on each rule, for the tables that go rule by rule.

use std::collections::{BTreeMap, BTreeSet};

use clap::ValueEnum;
use goal_spec::rules::Rule;

use super::{Outcome, Report};
use crate::report::Suite;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct RuleStatus {
    /// The worst outcome of a finding on the rule.
    broken: Option<Outcome>,
    broken_in: usize,
    held_in: usize,
    not_run: usize,
}

impl RuleStatus {
    /// Nothing if no case got to check the rule.
    pub fn outcome(self) -> Option<Outcome> {
        let unbroken = if self.not_run > 0 {
            Some(Outcome::NotRun)
        } else {
            (self.held_in > 0).then_some(Outcome::Pass)
        };
        self.broken.or(unbroken)
    }

    /// "fail (3)", with the number of cases.
    pub fn label(self) -> String {
        match self.outcome() {
            None => "unchecked".to_owned(),
            Some(Outcome::Pass) => format!("pass ({})", self.held_in),
            Some(Outcome::NotRun) => format!("not run ({})", self.not_run),
            Some(outcome) => format!("{} ({})", outcome.name(), self.broken_in),
        }
    }
}

pub(super) struct Row {
    pub rule: &'static Rule,
    /// One for each report.
    pub statuses: Vec<RuleStatus>,
}

impl Row {
    /// False if the rule holds everywhere, or was checked nowhere.
    pub fn is_notable(&self) -> bool {
        let all = |outcome| {
            self.statuses
                .iter()
                .all(|status| status.outcome() == outcome)
        };
        !all(Some(Outcome::Pass)) && !all(None)
    }
}

/// Every rule of the reports' suites, in the order of the contract.
pub(super) fn rows(reports: &[Report]) -> Vec<Row> {
    let columns: Vec<_> = reports.iter().map(statuses).collect();
    let suites = Suite::value_variants()
        .iter()
        .filter(|&&suite| reports.iter().any(|report| report.suite == suite));
    let row = |rule: &'static Rule| Row {
        rule,
        statuses: columns
            .iter()
            .map(|column| column.get(rule.id).copied().unwrap_or_default())
            .collect(),
    };
    suites.flat_map(|suite| suite.rules()).map(row).collect()
}

fn statuses(report: &Report) -> BTreeMap<&str, RuleStatus> {
    let mut statuses = BTreeMap::<&str, RuleStatus>::new();
    for case in &report.cases {
        let broken = BTreeSet::from_iter(
            case.findings
                .iter()
                .map(|finding| (&*finding.rule, finding.outcome)),
        );
        for (rule, outcome) in broken {
            let status = statuses.entry(rule).or_default();
            status.broken = status.broken.max(Some(outcome));
            status.broken_in += 1;
        }
        for rule in &case.enforces {
            let status = statuses.entry(rule).or_default();
            if case.outcome == Outcome::NotRun {
                status.not_run += 1;
            } else if !case.unchecked.contains(rule) {
                status.held_in += 1;
            }
        }
    }
    statuses
}
