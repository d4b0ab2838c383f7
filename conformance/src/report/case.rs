//! One case's part of a report.

use std::collections::BTreeMap;
use std::ops::Not;

use serde::{Deserialize, Serialize};

use crate::report::timeline::Timeline;

/// Best first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    Pass,
    Known,
    Warn,
    #[default]
    NotRun,
    Fail,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Known => "known",
            Self::Warn => "warn",
            Self::NotRun => "not run",
            Self::Fail => "fail",
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct CaseReport {
    pub id: String,
    /// The rules that were broken or, in a case that passed, those that it enforces.
    pub rules: Vec<String>,
    pub outcome: Outcome,
    pub message: String,
    pub enforces: Vec<String>,
    /// Those of `enforces` that the case did not get to, although it ran.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unchecked: Vec<String>,
    /// Whether it went no further than a finding.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub cut_short: bool,
    /// Whether what it does depends on the seed.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub seeded: bool,
    /// Whether it came from `--cases`.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub own: bool,
    /// Why the baseline could not have known of its failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub no_regression: Option<String>,
    /// Helper processes started.
    #[serde(default)]
    pub invocations: u64,
    pub seconds: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    /// A shell line that runs this case alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rerun: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<FindingReport>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub counters: BTreeMap<String, u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub timelines: Vec<Timeline>,
}

impl CaseReport {
    pub fn ran(&self) -> bool {
        self.outcome != Outcome::NotRun
    }

    /// The rules whose check really ran.
    pub fn checked(&self) -> impl Iterator<Item = &str> {
        let aimed = if self.ran() { &self.enforces[..] } else { &[] };
        let held = aimed.iter().filter(|rule| !self.unchecked.contains(rule));
        held.chain(self.findings.iter().map(|finding| &finding.rule))
            .map(String::as_str)
    }

    pub fn group(&self) -> &str {
        self.id.split('/').next().unwrap_or_default()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct FindingReport {
    pub rule: String,
    /// The rule's, as is `consequence`. [`super::Report::conclude`] fills both in.
    #[serde(default)]
    pub level: String,
    #[serde(default)]
    pub consequence: String,
    /// `fail`, `warn` or `known`.
    pub outcome: Outcome,
    pub message: String,
    pub cause: String,
    /// How much there is to read, by which the smallest example of a cause is chosen.
    pub size: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stdin: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stderr: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transcript: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeline: Option<Timeline>,
    /// The script that `--keep` wrote.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub script: Option<String>,
}
