//! What a group of checks hands to the runner, and what comes back from running it.

use std::collections::BTreeMap;

use crate::helper::context::Context;
use crate::report::timeline::Timeline;
use crate::report::{CaseReport, Outcome};
use crate::run::finding::Finding;

/// All that the list of cases may depend on. The helper is not among it, so that baselines last.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Settings {
    pub thorough: bool,
    pub has_peer: bool,
    /// Whether the runner may give files to another user.
    pub is_root: bool,
}

type Check = dyn Fn(&Context) -> anyhow::Result<CaseResult> + Send + Sync;

pub(crate) struct Case {
    /// `group/name`, without spaces.
    pub id: String,
    /// The ids of the rules that the case enforces.
    pub rules: Vec<String>,
    /// The fixture's `file:line`.
    pub origin: Option<String>,
    /// Whether it is one of the user's own, from `--cases`.
    pub own: bool,
    check: Box<Check>,
}

impl Case {
    /// An error from `check` is the runner's trouble, not the helper's: the case counts as not run.
    pub fn new(
        id: impl Into<String>,
        rules: impl IntoIterator<Item = impl AsRef<str>>,
        check: impl Fn(&Context) -> anyhow::Result<CaseResult> + Send + Sync + 'static,
    ) -> Self {
        let rules = rules
            .into_iter()
            .map(|rule| rule.as_ref().to_owned())
            .collect();
        Self {
            id: id.into(),
            rules,
            origin: None,
            own: false,
            check: Box::new(check),
        }
    }

    pub fn origin(mut self, file_and_line: impl Into<String>) -> Self {
        self.origin = Some(file_and_line.into());
        self
    }

    pub fn group(&self) -> &str {
        self.id.split('/').next().unwrap_or_default()
    }

    /// The most specific of its rules.
    pub fn aim(&self) -> &str {
        self.rules.first().map_or("", String::as_str)
    }

    pub fn not_run(&self, why: &str) -> CaseReport {
        CaseReport {
            id: self.id.clone(),
            outcome: Outcome::NotRun,
            message: why.to_owned(),
            enforces: self.rules.clone(),
            origin: self.origin.clone(),
            own: self.own,
            ..CaseReport::default()
        }
    }

    pub fn run(&self, context: &Context) -> CaseResult {
        (self.check)(context).unwrap_or_else(|error| CaseResult::not_run(format!("{error:#}")))
    }
}

/// Which of its rules a case really checked. A rule that no case checked prevents a pass.
#[derive(Debug, Default)]
pub(crate) enum Checked {
    /// All of them if it found nothing. Otherwise it may have stopped early, so only those that it saw broken.
    #[default]
    UpToFirstFinding,
    /// It went on to its end, whatever it found.
    All,
    /// Only those that it saw broken, even if there are none.
    Findings,
}

/// The default is a pass.
#[derive(Debug, Default)]
pub(crate) struct CaseResult {
    pub findings: Vec<Finding>,
    pub checked: Checked,
    /// Why the case could not be finished here, and the way out.
    pub not_run: Option<String>,
    /// Named in the plural, as the summary prints them: "crash points".
    pub counters: BTreeMap<String, u64>,
    pub timelines: Vec<Timeline>,
    /// Each kind of thing that the helper did, by which the fuzzer tells what is new.
    pub behaviours: Vec<String>,
}

impl CaseResult {
    /// The result of a case that went on to its end.
    pub fn whole(findings: Vec<Finding>) -> Self {
        Self {
            findings,
            checked: Checked::All,
            ..Self::default()
        }
    }

    /// The result of a case that found nothing to try its rules on.
    pub fn unchecked() -> Self {
        Self {
            checked: Checked::Findings,
            ..Self::default()
        }
    }

    pub fn has_checked(&self, rule: &str) -> bool {
        let held = match &self.checked {
            Checked::UpToFirstFinding => self.findings.is_empty() && self.not_run.is_none(),
            Checked::All => self.not_run.is_none(),
            Checked::Findings => false,
        };
        held || self.findings.iter().any(|finding| finding.rule == rule)
    }

    pub fn not_run(cause_and_way_out: impl Into<String>) -> Self {
        Self {
            not_run: Some(cause_and_way_out.into()),
            ..Self::default()
        }
    }

    pub fn count(&mut self, counter: &str, amount: u64) {
        *self.counters.entry(counter.to_owned()).or_default() += amount;
    }
}

impl From<Vec<Finding>> for CaseResult {
    fn from(findings: Vec<Finding>) -> Self {
        Self {
            findings,
            ..Self::default()
        }
    }
}

impl From<Finding> for CaseResult {
    fn from(finding: Finding) -> Self {
        vec![finding].into()
    }
}
