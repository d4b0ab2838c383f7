//! The file of known failures: a case and a rule on each line, and comments after `#`.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, bail};
use goal_spec::rules;

use crate::report::{CaseReport, Outcome, Stale};
use crate::text;
use crate::text::visible;

const HEADER: &str =
    "# goal-conform baseline, version 1: a case and a rule that it is known to break on each line.";

/// (case, rule)
type Entry = (String, String);

#[derive(Debug, Default)]
pub(crate) struct Baseline {
    path: PathBuf,
    /// Every line as it was written, so that a rewrite keeps the comments.
    lines: Vec<(String, Option<Entry>)>,
    entries: BTreeSet<Entry>,
}

impl Baseline {
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let text = text::file::read(path)
            .with_context(|| format!("cannot read the baseline {}", path.display()))?;
        let mut baseline = Self {
            path: path.to_owned(),
            ..Self::default()
        };
        for (index, line) in text
            .replace("\r\n", "\n")
            .split_terminator(['\n', '\r'])
            .enumerate()
        {
            let words: Vec<_> = line
                .split('#')
                .next()
                .unwrap_or_default()
                .split_whitespace()
                .collect();
            let entry = match words[..] {
                [] => None,
                [case, rule] if case.contains('/') => Some((case.to_owned(), rule.to_owned())),
                _ => bail!(
                    "{}:{}: expected a case and a rule, such as `crash/new retire.archive-first`, but found `{}`",
                    path.display(),
                    index + 1,
                    visible::clip(line, 100)
                ),
            };
            baseline.entries.extend(entry.clone());
            baseline.lines.push((line.to_owned(), entry));
        }
        Ok(baseline)
    }

    /// The file that `--write-baseline` is about to update, or the start of a new one.
    pub fn load_or_new(path: &Path) -> anyhow::Result<Self> {
        let mut baseline = if path.is_file() {
            Self::load(path)?
        } else {
            Self::default()
        };
        if baseline.lines.is_empty() {
            baseline.lines.push((HEADER.to_owned(), None));
        }
        Ok(Self {
            path: path.to_owned(),
            ..baseline
        })
    }

    pub fn knows(&self, case: &str, rule: &str) -> bool {
        self.entries.contains(&(case.to_owned(), rule.to_owned()))
    }

    /// `ids` holds every case that exists, selected or not.
    pub fn stale(&self, cases: &[CaseReport], ids: &BTreeSet<String>) -> Vec<Stale> {
        let stale = self
            .lines
            .iter()
            .enumerate()
            .filter_map(|(index, (_, entry))| {
                let (case, rule) = entry.clone()?;
                let reason = why_stale(&case, &rule, cases, ids)?.to_owned();
                Some(Stale {
                    origin: format!("{}:{}", self.path.display(), index + 1),
                    case,
                    rule,
                    reason,
                })
            });
        stale.collect()
    }

    /// Drops the stale entries and adds the failures, leaving all else as it is. Gives the number of entries.
    pub fn update(&self, cases: &[CaseReport], ids: &BTreeSet<String>) -> io::Result<usize> {
        let holds = |(case, rule): &Entry| why_stale(case, rule, cases, ids).is_none();
        let kept = self
            .lines
            .iter()
            .filter(|(_, entry)| entry.as_ref().is_none_or(holds));
        let mut text: String = kept.map(|(line, _)| format!("{line}\n")).collect();

        let mut entries: BTreeSet<Entry> = self
            .entries
            .iter()
            .filter(|entry| holds(entry))
            .cloned()
            .collect();
        for case in cases {
            for finding in case
                .findings
                .iter()
                .filter(|finding| finding.outcome != Outcome::Warn)
            {
                if entries.insert((case.id.clone(), finding.rule.clone())) {
                    text += &format!("{} {}\n", case.id, finding.rule);
                }
            }
        }
        text::file::write(&self.path, &text)?;
        Ok(entries.len())
    }
}

fn why_stale(
    case: &str,
    rule: &str,
    cases: &[CaseReport],
    ids: &BTreeSet<String>,
) -> Option<&'static str> {
    if !ids.contains(case) {
        return Some("there is no such case; remove the line");
    }
    if rules::find(rule).is_none() {
        return Some("there is no such rule; remove the line");
    }
    let ran = cases
        .iter()
        .find(|report| report.id == case && report.outcome != Outcome::NotRun)?;
    let still_broken = ran.findings.iter().any(|finding| finding.rule == rule);
    (!still_broken).then_some("the case no longer breaks that rule; remove the line")
}
