//! The result of a run as plain data. The JSON report is exactly this, and every other format is drawn from it.

mod case;
mod causes;
mod html;
mod junit;
mod markdown;
mod merge;
mod outputs;
mod rule_status;
mod shard;
mod suite;
mod summary;
mod text;
pub(crate) mod timeline;
pub(crate) mod version;

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use goal_spec::rules::Level;
use serde::{Deserialize, Serialize};

pub(crate) use case::{CaseReport, FindingReport, Outcome};
pub(crate) use merge::merge;
pub(crate) use outputs::OutputArgs;

pub(crate) use shard::Shard;
pub(crate) use suite::Suite;

pub(crate) const NOTHING_SELECTED: &str = "no case is selected; `goal-conform list` shows them";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Report {
    pub report_version: u32,
    pub verdict: Verdict,
    /// False when a filter or a shard left cases out.
    pub complete: bool,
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
        self.complete = self.cases.len() >= self.cases_in_suite;
        self.counters.clear();
        for (name, &count) in self.cases.iter().flat_map(|case| &case.counters) {
            let total = self.counters.entry(name.clone()).or_default();
            *total = total.saturating_add(count);
        }
        let ran = self
            .cases
            .iter()
            .filter(|case| case.outcome != Outcome::NotRun);
        let checked: BTreeSet<&str> = ran
            .flat_map(|case| case.enforces.iter().chain(&case.rules))
            .map(String::as_str)
            .collect();
        let musts = self.suite.rules().filter(|rule| rule.level == Level::Must);
        self.unchecked_musts = musts
            .filter(|rule| !checked.contains(rule.id))
            .map(|rule| rule.id.to_owned())
            .collect();

        self.verdict = if self.count(Outcome::Fail) > 0 || !self.stale.is_empty() {
            Verdict::Fail
        } else if self.cases.is_empty()
            || self.count(Outcome::NotRun) > 0
            || !self.problems.is_empty()
        {
            Verdict::Incomplete
        } else {
            Verdict::Pass
        };
        self
    }

    pub fn count(&self, outcome: Outcome) -> usize {
        self.cases
            .iter()
            .filter(|case| case.outcome == outcome)
            .count()
    }
}
