//! One run as plain data, and the verdict that follows from its cases.

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use goal_spec::rules::{self, Level};
use serde::{Deserialize, Serialize};

use super::case::{CaseReport, Outcome};
use super::shard::Shard;
use super::suite::Suite;
use super::{causes, version};

pub(crate) const NOTHING_SELECTED: &str = "no case is selected; `goal-conform list` shows them";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Report {
    pub report_version: u32,
    pub verdict: Verdict,
    /// False when a filter or a shard left cases out, or a signal ended the run.
    pub complete: bool,
    #[serde(default)]
    pub interrupted: bool,
    /// The worst first.
    #[serde(default)]
    pub causes: Vec<CauseReport>,
    pub seed: u64,
    pub invocations: u64,
    pub suite: Suite,
    pub suite_version: String,
    pub contract_version: u32,
    /// What `report` tells implementations apart by.
    pub name: String,
    pub helper: String,
    pub strict: bool,
    pub shard: Option<Shard>,
    /// A digest of the selected cases, which the shards of one run share.
    pub selection: String,
    /// The other options that decide what the cases do. Shards have to agree on each.
    #[serde(default)]
    pub options: BTreeMap<String, String>,
    pub cases_in_suite: usize,
    pub seconds: f64,
    pub counters: BTreeMap<String, u64>,
    pub unchecked_musts: Vec<String>,
    /// What stands in the way of a verdict, besides cases that did not run.
    pub problems: Vec<String>,
    pub notes: Vec<String>,
    pub stale: Vec<Stale>,
    pub cases: Vec<CaseReport>,
}

/// One row of the table of causes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CauseReport {
    pub rule: String,
    pub level: String,
    pub consequence: String,
    pub outcome: Outcome,
    /// The smallest case that shows it, and what that found.
    pub case: String,
    pub message: String,
    pub cases: usize,
}

/// A baseline entry that has to go.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Stale {
    /// `file:line`.
    pub origin: String,
    pub case: String,
    pub rule: String,
    pub reason: String,
}

/// Best first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    Pass,
    #[default]
    Incomplete,
    Fail,
}

impl Verdict {
    pub fn worst_of(reports: &[Report]) -> Self {
        let verdicts = reports.iter().map(|report| report.verdict);
        verdicts.max().unwrap_or_default()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Incomplete => "incomplete",
            Self::Fail => "fail",
        }
    }
}

impl From<Verdict> for ExitCode {
    fn from(verdict: Verdict) -> Self {
        Self::from(match verdict {
            Verdict::Pass => 0,
            Verdict::Fail => 1,
            Verdict::Incomplete => 3,
        })
    }
}

impl Report {
    /// Fill in the rest, then call [`Self::conclude`].
    pub fn new(suite: Suite, helper: String) -> Self {
        Self {
            report_version: version::REPORT,
            suite,
            suite_version: version::SUITE.to_owned(),
            contract_version: version::contract(suite),
            name: helper.clone(),
            helper,
            ..Self::default()
        }
    }

    /// Works out all that follows from the cases: the totals and the verdict.
    pub fn conclude(mut self) -> Self {
        self.complete = self.cases.len() >= self.cases_in_suite && !self.interrupted;
        self.counters.clear();
        for (name, &count) in self.cases.iter().flat_map(|case| &case.counters) {
            let total = self.counters.entry(name.clone()).or_default();
            *total = total.saturating_add(count);
        }
        for finding in self.cases.iter_mut().flat_map(|case| &mut case.findings) {
            if let Some(rule) = rules::find(&finding.rule) {
                finding.level = rule.level.to_string();
                finding.consequence = rule.consequence.name().to_owned();
            }
        }
        let causes = [Outcome::Fail, Outcome::Warn].map(|outcome| causes::of(&self.cases, outcome));
        let row = |cause: &causes::Cause<'_>| CauseReport {
            rule: cause.finding.rule.clone(),
            level: cause.finding.level.clone(),
            consequence: cause.finding.consequence.clone(),
            outcome: cause.case.outcome,
            case: cause.case.id.clone(),
            message: cause.finding.message.clone(),
            cases: cause.cases.len(),
        };
        self.causes = causes.iter().flatten().map(row).collect();

        let checked: BTreeSet<&str> = self.cases.iter().flat_map(CaseReport::checked).collect();
        let musts = self
            .suite
            .rules()
            .filter(|rule| rule.level == Level::Must && !checked.contains(rule.id));
        self.unchecked_musts = musts.map(|rule| rule.id.to_owned()).collect();

        let has_gaps = self.cases.is_empty()
            || self.interrupted
            || self.count(Outcome::NotRun) > 0
            || !self.problems.is_empty()
            || !self.unreached().is_empty();
        self.verdict = if self.count(Outcome::Fail) > 0 || !self.stale.is_empty() {
            Verdict::Fail
        } else if has_gaps {
            Verdict::Incomplete
        } else {
            Verdict::Pass
        };
        self
    }

    /// The rules that could fail the run, and that every case on them ended before it got to.
    pub fn unreached(&self) -> BTreeSet<&str> {
        let checked: BTreeSet<&str> = self.cases.iter().flat_map(CaseReport::checked).collect();
        let binds = |rule: &str| {
            self.strict || rules::find(rule).is_none_or(|rule| rule.level != Level::Should)
        };
        let unchecked = self
            .cases
            .iter()
            .flat_map(|case| &case.unchecked)
            .map(String::as_str);
        unchecked
            .filter(|rule| !checked.contains(rule) && binds(rule))
            .collect()
    }

    pub fn count(&self, outcome: Outcome) -> usize {
        self.cases
            .iter()
            .filter(|case| case.outcome == outcome)
            .count()
    }
}
