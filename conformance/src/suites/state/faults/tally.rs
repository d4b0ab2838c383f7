//! Collects what one case tried and found.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use fs_faults::{Error, Site, Untraceable};

use super::recording::Recording;
use super::timeline;
use crate::helper::context::Context;
use crate::report::timeline::Mark;
use crate::run::case::{Case, CaseResult, Checked};
use crate::run::finding::{Finding, add_new};
use crate::run::replay::{Act, Replay};
use crate::suites::state::scenes::WORKSPACE;
use crate::suites::state::tree_of;

const WAY_OUT: &str =
    "to go without tracing, add --skip 'crash/*' --skip 'io/*' --skip 'power/*' --skip 'race/*'";

pub(super) struct Tally<'a> {
    context: &'a Context,
    result: CaseResult,
    counter: &'static str,
    marks: BTreeMap<Site, Vec<Mark>>,
}

/// A fault that was placed.
pub(super) struct Trial<'a> {
    /// The run to show.
    pub run: &'a Recording,
    /// The call in that run.
    pub index: usize,
    /// Beside the call in a timeline, such as `ENOSPC`.
    pub mark: String,
    /// The start of a sentence, such as "with ENOSPC from `write …`".
    pub setting: String,
    /// What brings the fault about again, from the state before `run`. There is none for a power cut, whose
    /// findings come with the files that it leaves.
    pub acts: Vec<Act>,
}

/// A case that counts its trials under `counter`, and keeps its findings even if it cannot be finished. It has
/// checked its rules only if it got to its end and placed a fault on the way.
pub(super) fn case(
    id: String,
    rules: &[&str],
    counter: &'static str,
    check: impl Fn(&Context, &mut Tally) -> Result<()> + Send + Sync + 'static,
) -> Case {
    Case::new(id, rules, move |context| {
        let mut tally = Tally {
            context,
            result: CaseResult::default(),
            counter,
            marks: BTreeMap::new(),
        };
        let checked = check(context, &mut tally);
        let has_enough = tally.has_enough();
        let mut result = tally.result;
        match checked {
            Ok(()) if result.counters.contains_key(counter) => result.checked = Checked::All,
            Ok(()) => {
                result.not_run = Some("the command made no call at which to place a fault".into())
            }
            // The case's other rules stay unchecked.
            Err(_) if has_enough => {}
            Err(error) => {
                result.not_run = Some(match untraceable(&error) {
                    Some(cause) => format!("the helper cannot be traced: {cause}; {WAY_OUT}"),
                    None => format!("{error:#}"),
                });
            }
        }
        Ok(result)
    })
}

pub(super) fn untraceable(error: &anyhow::Error) -> Option<&Untraceable> {
    let io = error.downcast_ref::<std::io::Error>();
    let wrapped = io.and_then(|error| error.get_ref()?.downcast_ref());
    match wrapped.or(error.downcast_ref())? {
        Error::Untraceable(cause) => Some(cause),
        _ => None,
    }
}

impl Tally<'_> {
    /// One finding for each rule is kept: the first.
    pub fn add(&mut self, findings: impl IntoIterator<Item = Finding>) {
        add_new(&mut self.result.findings, findings);
    }

    /// After a hang, every further trial could cost the whole time limit.
    fn has_enough(&self) -> bool {
        let is_last = |finding: &Finding| {
            self.context.waits.hung() || self.context.decisive_rules.contains(&finding.rule)
        };
        self.result.findings.iter().any(is_last)
    }

    /// An error ends the case.
    pub fn tried(&mut self, trial: Trial, findings: Vec<Finding>) -> Result<()> {
        self.result.count(self.counter, 1);
        let mark = Mark {
            fault: trial.mark.clone(),
            held: findings.is_empty(),
        };
        self.add(findings.into_iter().map(|finding| trial.explain(finding)));
        if let Some(site) = trial.run.sites.get(trial.index) {
            let marks = self.marks.entry(site.clone()).or_default();
            if !marks.contains(&mark) {
                marks.push(mark);
            }
        }
        ensure!(
            !self.has_enough() && !self.context.waits.hung() && !self.context.cancelled(),
            "the case was cut short"
        );
        Ok(())
    }

    /// Notes that a sample stood for this many more states.
    pub fn left_out(&mut self, count: f64) {
        if count >= 1.0 {
            self.result.count("searches that were sampled", 1);
        }
    }

    /// Adds the picture of every trial so far.
    pub fn chart(&mut self, clean: &Recording) {
        let marks = |call: super::recording::RecordedCall| {
            self.marks.get(call.site).cloned().unwrap_or_default()
        };
        let chart = timeline::full(clean, marks);
        self.result.timelines.push(chart);
    }
}

impl Trial<'_> {
    /// A finding's own replay holds only the commands that follow the fault.
    fn explain(&self, mut finding: Finding) -> Finding {
        let run = self.run;
        let following = finding
            .replay
            .take()
            .into_iter()
            .flat_map(|replay| replay.acts);
        if !self.acts.is_empty() {
            let root = PathBuf::from(&run.before.root);
            finding.replay = Some(Replay {
                acts: self.acts.iter().cloned().chain(following).collect(),
                goal_file: root.join(WORKSPACE).join(run.layout.0).join("current.md"),
                files: tree_of(&run.layout.to_disk(&run.before)),
                root,
            });
        }
        finding.message = format!("{}, {}", self.setting, finding.message);
        finding
            .timeline
            .get_or_insert_with(|| timeline::excerpt(run, self.index, &self.mark));
        finding
    }
}
