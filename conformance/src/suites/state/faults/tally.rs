//! Collects what one case tried and found.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use fs_faults::{Error, Site, Untraceable};

use super::stage::Recording;
use super::timeline::{self, Detail};
use crate::helper::context::Context;
use crate::report::timeline::Mark;
use crate::run::case::{Case, CaseResult, Checked};
use crate::run::finding::Finding;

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
    pub site: &'a Site,
    /// Beside the call in a timeline, such as `ENOSPC`.
    pub mark: String,
    /// The start of a sentence, such as "with ENOSPC from `write …`".
    pub setting: String,
}

/// A case that counts its trials under `counter`, and keeps its findings even if it cannot be finished.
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
        if let Err(error) = check(context, &mut tally) {
            tally.result.not_run = match untraceable(&error) {
                _ if context.waits.hung() && !tally.result.findings.is_empty() => None,
                Some(cause) => Some(format!("the helper cannot be traced: {cause}; {WAY_OUT}")),
                None => Some(format!("{error:#}")),
            };
        }
        Ok(tally.result)
    })
}

fn untraceable(error: &anyhow::Error) -> Option<&Untraceable> {
    let wrapped = error
        .downcast_ref::<std::io::Error>()
        .and_then(|error| error.get_ref()?.downcast_ref());
    match wrapped.or(error.downcast_ref())? {
        Error::Untraceable(cause) => Some(cause),
        _ => None,
    }
}

impl Tally<'_> {
    /// Reports what is wrong with a run that met no fault. If anything is, faults would only echo it.
    pub(super) fn accepts(&mut self, clean: &Recording) -> bool {
        let findings = clean.findings();
        let sound = findings.is_empty();
        self.add(findings);
        sound
    }

    /// One finding for each rule is kept: the first.
    pub(super) fn add(&mut self, findings: impl IntoIterator<Item = Finding>) {
        for finding in findings {
            if self
                .result
                .findings
                .iter()
                .all(|earlier| earlier.rule != finding.rule)
            {
                self.result.findings.push(finding);
            }
        }
    }

    /// An error ends the case: after a hang, every further trial could cost the whole time limit.
    pub(super) fn tried(&mut self, trial: Trial, findings: Vec<Finding>) -> Result<()> {
        self.result.count(self.counter, 1);
        self.result.checked = Checked::All;
        let mark = Mark {
            fault: trial.mark,
            held: findings.is_empty(),
        };
        let marked = BTreeMap::from([(trial.site.clone(), vec![mark.clone()])]);
        self.add(findings.into_iter().map(|finding| {
            let message = format!("{}, {}", trial.setting, finding.message);
            Finding { message, ..finding }.timeline(timeline::of(trial.run, &marked, Detail::Brief))
        }));
        let marks = self.marks.entry(trial.site.clone()).or_default();
        if !marks.contains(&mark) {
            marks.push(mark);
        }
        ensure!(
            !self.context.waits.hung() && !self.context.cancelled(),
            "the case was cut short"
        );
        Ok(())
    }

    /// Adds the picture of every trial so far.
    pub(super) fn chart(&mut self, clean: &Recording) {
        self.result
            .timelines
            .push(timeline::of(clean, &self.marks, Detail::Full));
    }
}
