//! What a run says on stderr while it lasts: each cause as soon as it shows, and how far it has come.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::report::{self, CaseReport, Outcome};

/// A log has no bar, and some CI services end a job that stays silent.
const SECONDS_BETWEEN_LINES: u64 = 60;

pub(super) struct Progress {
    bar: ProgressBar,
    told: Mutex<Told>,
}

#[derive(Default)]
struct Told {
    rules_and_causes: BTreeSet<String>,
    intervals: u64,
}

impl Progress {
    pub fn new(cases: usize) -> anyhow::Result<Self> {
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}")?;
        let bar = ProgressBar::new(cases as u64)
            .with_style(style)
            .with_finish(ProgressFinish::AndClear);
        Ok(Self {
            bar,
            told: Mutex::default(),
        })
    }

    pub fn started(&self, id: &str) {
        self.bar.set_message(id.to_owned());
    }

    pub fn finished(&self, case: &CaseReport) {
        self.bar.inc(1);
        for line in self.news(case) {
            let _ = self.bar.suspend(|| writeln!(io::stderr(), "{line}"));
        }
    }

    fn news(&self, case: &CaseReport) -> Vec<String> {
        let mut told = self.told.lock().unwrap_or_else(PoisonError::into_inner);
        let mut lines = Vec::new();
        if let Some(finding) = case.findings.first()
            && finding.outcome != Outcome::Known
            && !told.rules_and_causes.contains(&finding.rule)
            && !told.rules_and_causes.contains(&finding.cause)
        {
            told.rules_and_causes
                .extend([finding.rule.clone(), finding.cause.clone()]);
            lines.push(format!("found: {}", report::one_line(case, finding)));
        }
        let intervals = self.bar.elapsed().as_secs() / SECONDS_BETWEEN_LINES;
        if self.bar.is_hidden() && intervals > told.intervals {
            told.intervals = intervals;
            let (done, all) = (self.bar.position(), self.bar.length().unwrap_or_default());
            lines.push(format!("done: {done} of {all} cases"));
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_log_gets_one_line_in_each_minute() {
        let after = |seconds| Progress {
            bar: ProgressBar::hidden().with_elapsed(Duration::from_secs(seconds)),
            told: Mutex::default(),
        };
        let case = CaseReport::default();
        assert!(after(0).news(&case).is_empty());
        let late = after(60);
        late.bar.set_length(9);
        assert_eq!(late.news(&case), ["done: 0 of 9 cases"]);
        assert!(late.news(&case).is_empty());
    }
}
