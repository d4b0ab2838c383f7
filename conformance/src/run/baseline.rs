//! The file of known failures: a case and a rule on each line, and comments after `#`.
//!
//! What the runner itself notes there is in comments too, so any release reads any baseline.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, bail};
use goal_spec::rules;

use crate::report::{CaseReport, Outcome, Report, Stale};
use crate::run::releases;
use crate::run::select::DEFAULT_SEED;
use crate::text;
use crate::text::visible::{self, counted};

const HEADER: &str = "# goal-conform baseline, version 1";
const SUITE: &str = ", suite ";
/// Its header names no suite.
const FIRST_RELEASE: &str = "0.1.0";
const NOT_RECORDED: &str = "# not recorded: ";
/// After an entry whose case draws on the seed.
const SEED: &str = "seed ";
/// After an entry whose case is in the user's own files.
const OWN_CASE: &str = "own case";
const NO_SUCH_CASE: &str = "there is no such case; remove the line, or write `# own case` after it";
const CASES_NAMED: usize = 5;

#[derive(Debug)]
struct Entry {
    case: String,
    rule: String,
    /// Each starts at a `#`.
    comments: Vec<String>,
}

impl Entry {
    fn seed(&self) -> u64 {
        let seed = self
            .comments
            .iter()
            .find_map(|comment| comment.strip_prefix(SEED)?.parse().ok());
        seed.unwrap_or(DEFAULT_SEED)
    }

    fn has_words_of_the_user(&self) -> bool {
        let is_seed = |comment: &str| {
            comment
                .strip_prefix(SEED)
                .is_some_and(|seed| seed.parse::<u64>().is_ok())
        };
        self.comments
            .iter()
            .any(|comment| comment != OWN_CASE && !is_seed(comment))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Baseline {
    path: PathBuf,
    /// Every line as it was written, so that a rewrite keeps the comments.
    lines: Vec<(String, Option<Entry>)>,
    /// (case, rule)
    known: BTreeSet<(String, String)>,
    /// The suite that wrote it.
    version: Option<String>,
    /// The cases that did not run when it was written.
    not_recorded: BTreeSet<String>,
}

/// The cases of one run beside every case that exists, selected or not.
struct Run<'a> {
    seed: u64,
    cases: BTreeMap<&'a str, &'a CaseReport>,
    ids: &'a BTreeSet<String>,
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
            let mut parts = line.split('#');
            let words: Vec<_> = parts
                .next()
                .unwrap_or_default()
                .split_whitespace()
                .collect();
            let entry = match words[..] {
                [] => None,
                [case, rule] if case.contains('/') => {
                    baseline.known.insert((case.to_owned(), rule.to_owned()));
                    let comments = parts.map(|comment| comment.trim().to_owned()).collect();
                    Some(Entry {
                        case: case.to_owned(),
                        rule: rule.to_owned(),
                        comments,
                    })
                }
                _ => bail!(
                    "{}:{}: expected a case and a rule, such as `crash/new retire.archive-first`, but found `{}`",
                    path.display(),
                    index + 1,
                    visible::clip(line, 100)
                ),
            };
            if let Some(rest) = line.strip_prefix(HEADER) {
                let version = rest
                    .strip_prefix(SUITE)
                    .and_then(|rest| rest.split(':').next());
                baseline.version = Some(version.unwrap_or(FIRST_RELEASE).to_owned());
            }
            baseline
                .not_recorded
                .extend(not_recorded_in(line).map(str::to_owned));
            baseline.lines.push((line.to_owned(), entry));
        }
        Ok(baseline)
    }

    /// The file that `--write-baseline` is about to update, or the start of a new one.
    pub fn load_or_new(path: &Path) -> anyhow::Result<Self> {
        if path.is_file() {
            Self::load(path)
        } else {
            Ok(Self {
                path: path.to_owned(),
                ..Self::default()
            })
        }
    }

    pub fn knows(&self, case: &str, rule: &str) -> bool {
        self.known.contains(&(case.to_owned(), rule.to_owned()))
    }

    /// The same for two files with the same entries.
    pub fn digest(&self) -> String {
        text::digest(self.known.iter().flat_map(|(case, rule)| [case, rule]))
    }

    /// Adds the stale entries to the report, and marks the failures that are no regression. `ids` holds every
    /// built-in case, selected or not.
    pub fn compare(&self, report: &mut Report, ids: &BTreeSet<String>) {
        let run = Run::of(report, ids);
        let mut stale = Vec::new();
        for (index, (_, entry)) in self.lines.iter().enumerate() {
            if let Some(entry) = entry
                && let Some(reason) = run.why_stale(entry)
            {
                let origin = format!("{}:{}", self.path.display(), index + 1);
                stale.push(Stale {
                    origin,
                    case: entry.case.clone(),
                    rule: entry.rule.clone(),
                    reason: reason.into(),
                });
            }
        }
        report.stale = stale;

        for case in report
            .cases
            .iter_mut()
            .filter(|case| case.outcome == Outcome::Fail && !case.own)
        {
            let name = format!("{}:{}", report.suite.name(), case.id);
            if let Some(version) = &self.version
                && let Some(release) = releases::added_after(version, &name)
            {
                case.no_regression = Some(format!(
                    "suite {release} added this case, and the baseline is of {version}"
                ));
            } else if self.not_recorded.contains(&case.id) {
                case.no_regression =
                    Some("this case did not run when the baseline was written".into());
            }
        }
    }

    /// Drops the entries that no longer fail, adds the report's failures, and notes in the report what it did.
    pub fn update(&self, report: &mut Report, ids: &BTreeSet<String>) {
        let run = Run::of(report, ids);
        let mut lines = vec![self.header(report)];
        let (mut entries, mut strangers) = (BTreeSet::new(), Vec::new());
        for (line, entry) in &self.lines {
            let Some(entry) = entry else {
                let ran_now =
                    not_recorded_in(line).is_some_and(|case| run.cases.contains_key(case));
                if !line.starts_with(HEADER) && !ran_now {
                    lines.push(line.clone());
                }
                continue;
            };
            match run.why_stale(entry) {
                None => {}
                // It may be one of the user's own cases, which this run was not given.
                Some(NO_SUCH_CASE) => strangers.push(entry.case.as_str()),
                Some(_) if entry.has_words_of_the_user() => {
                    lines.push(format!("# no longer fails: {line}"));
                    continue;
                }
                Some(_) => continue,
            }
            entries.insert((entry.case.as_str(), entry.rule.as_str()));
            lines.push(line.clone());
        }

        let mut not_run = Vec::new();
        for case in &report.cases {
            let mut comments = String::new();
            if case.seeded {
                comments += &format!("  # {SEED}{}", report.seed);
            }
            if case.own {
                comments += &format!("  # {OWN_CASE}");
            }
            for finding in case
                .findings
                .iter()
                .filter(|finding| finding.outcome != Outcome::Warn)
            {
                if entries.insert((&case.id, &finding.rule)) {
                    lines.push(visible::line(format!(
                        "{} {}{comments}",
                        case.id, finding.rule
                    )));
                }
            }
            if case.outcome == Outcome::NotRun {
                not_run.push(case.id.as_str());
            }
        }
        lines.extend(
            not_run
                .iter()
                .map(|case| visible::line(format!("{NOT_RECORDED}{case}"))),
        );

        let mut notes = vec![format!(
            "the baseline is written (entries: {})",
            entries.len()
        )];
        if !not_run.is_empty() {
            notes.push(format!(
                "it could not record {}, which did not run",
                named(&not_run)
            ));
        }
        if !strangers.is_empty() {
            notes.push(format!(
                "it keeps the entries of {}, which this run does not have",
                named(&strangers)
            ));
        }
        match text::file::write(&self.path, lines.join("\n") + "\n") {
            Ok(()) => report.notes.extend(notes),
            Err(error) => report.problems.push(format!(
                "cannot write the baseline {}: {error}",
                self.path.display()
            )),
        }
    }

    /// Part of a run records only part of the cases that are new, so the older version stands.
    fn header(&self, report: &Report) -> String {
        let older = |version: &&String| {
            releases::numbers(version) < releases::numbers(&report.suite_version)
        };
        let version = match self.version.as_ref().filter(older) {
            Some(version) if !report.complete => version,
            _ => &report.suite_version,
        };
        visible::line(format!(
            "{HEADER}{SUITE}{version}: a case and a rule that it is known to break on each line."
        ))
    }
}

impl<'a> Run<'a> {
    fn of(report: &'a Report, ids: &'a BTreeSet<String>) -> Self {
        Self {
            seed: report.seed,
            cases: report
                .cases
                .iter()
                .map(|case| (case.id.as_str(), case))
                .collect(),
            ids,
        }
    }

    fn why_stale(&self, entry: &Entry) -> Option<&'static str> {
        let case = self.cases.get(entry.case.as_str());
        if case.is_none()
            && !self.ids.contains(&entry.case)
            && !entry.comments.iter().any(|word| word == OWN_CASE)
        {
            return Some(NO_SUCH_CASE);
        }
        if rules::find(&entry.rule).is_none() {
            return Some("there is no such rule; remove the line");
        }
        let case = case.filter(|case| case.outcome != Outcome::NotRun)?;
        let tried_the_same = !case.seeded || entry.seed() == self.seed;
        let mended = case
            .findings
            .iter()
            .all(|finding| finding.rule != entry.rule);
        if tried_the_same && mended && !case.unchecked.contains(&entry.rule) {
            return Some("the case no longer breaks that rule; remove the line");
        }
        None
    }
}

fn not_recorded_in(line: &str) -> Option<&str> {
    line.strip_prefix(NOT_RECORDED)
        .filter(|case| !case.contains(' '))
}

/// "7 cases (a, b, c, d, e, …)".
fn named(cases: &[&str]) -> String {
    let more = if cases.len() > CASES_NAMED {
        ", …"
    } else {
        ""
    };
    format!(
        "{} ({}{more})",
        counted(cases.len(), "case"),
        cases[..cases.len().min(CASES_NAMED)].join(", ")
    )
}
