//! Turns what a case found into its outcome, by the rules' levels, `--strict` and the baseline.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;

use goal_spec::rules::{self, Level};

use crate::helper::context::Context;
use crate::report::{CaseReport, FindingReport, Outcome, Severity};
use crate::run::baseline::Baseline;
use crate::run::case::{Case, CaseResult, Checked};
use crate::run::finding::Finding;
use crate::run::repro;
use crate::text;
use crate::text::visible;

/// A case may break one rule at a hundred crash points; a few of them make the point.
const FINDINGS_PER_RULE: usize = 3;
const MESSAGE_LENGTH: usize = 1000;
const STDIN_SHOWN: usize = 300;
const COMMAND_LENGTH: usize = 2000;

#[derive(Debug, Default)]
pub(crate) struct Grader {
    pub strict: bool,
    pub baseline: Baseline,
    /// Where to leave a directory for each broken rule of a case.
    pub keep: Option<PathBuf>,
}

impl Grader {
    pub fn grade(&self, case: &Case, result: CaseResult, context: &Context) -> CaseReport {
        let mut report = case.not_run("");
        let mut seen = BTreeMap::new();
        for finding in &result.findings {
            let count = seen.entry(&finding.rule).or_insert(0);
            *count += 1;
            if *count <= FINDINGS_PER_RULE {
                let script = if *count == 1 {
                    self.kept(case, finding, context)
                } else {
                    None
                };
                let outcome = self.outcome(case, &finding.rule);
                report.findings.push(FindingReport {
                    outcome,
                    script,
                    ..describe(finding, context)
                });
            }
        }
        report
            .findings
            .sort_by_key(|finding| (Reverse(finding.outcome), Severity::of(&finding.rule)));
        for finding in &report.findings {
            if !report.rules.contains(&finding.rule) {
                report.rules.push(finding.rule.clone());
            }
        }

        (report.outcome, report.message) = match (report.findings.first(), &result.not_run) {
            (Some(worst), why) if why.is_none() || worst.outcome == Outcome::Fail => {
                (worst.outcome, worst.message.clone())
            }
            (_, Some(why)) => (Outcome::NotRun, shown(why)),
            (_, None) => (Outcome::Pass, String::new()),
        };
        if report.outcome == Outcome::Pass {
            report.rules.clone_from(&case.rules);
        }
        if report.outcome != Outcome::NotRun {
            // Whatever a case says of itself, it has checked nothing unless it started the helper.
            let unchecked = |rule: &&String| context.calls() == 0 || !result.has_checked(rule);
            report.unchecked = case.rules.iter().filter(unchecked).cloned().collect();
        }
        CaseReport {
            cut_short: !result.findings.is_empty() && !matches!(result.checked, Checked::All),
            seeded: context.is_seeded(),
            invocations: context.calls(),
            counters: result.counters,
            timelines: result.timelines,
            ..report
        }
    }

    pub fn outcome(&self, case: &Case, rule: &str) -> Outcome {
        let advisory = rules::find(rule).is_some_and(|rule| rule.level == Level::Should);
        // Whoever keeps a case on a rule wants that rule held.
        let demanded = self.strict || (case.own && case.rules.iter().any(|named| named == rule));
        if self.baseline.knows(&case.id, rule) {
            Outcome::Known
        } else if advisory && !demanded {
            Outcome::Warn
        } else {
            // At an Open point a finding means that the helper took none of the ways that are allowed.
            Outcome::Fail
        }
    }

    fn kept(&self, case: &Case, finding: &Finding, context: &Context) -> Option<String> {
        match repro::keep(self.keep.as_ref()?, &case.id, finding, context) {
            Ok(script) => script.map(crate::text::shell::quote),
            Err(error) => Some(format!("not written: {error:#}")),
        }
    }
}

fn shown(message: &str) -> String {
    visible::lines(visible::clip(message, MESSAGE_LENGTH))
}

fn describe(finding: &Finding, context: &Context) -> FindingReport {
    let stdin = finding
        .call
        .as_ref()
        .map(|call| call.stdin.as_slice())
        .filter(|stdin| !stdin.is_empty());
    let start_of = |bytes: &[u8]| visible::line(&bytes[..bytes.len().min(4 * STDIN_SHOWN + 4)]);
    let command = finding
        .call
        .as_ref()
        .map(|call| repro::command_line(context, call));
    FindingReport {
        rule: finding.rule.clone(),
        message: shown(&finding.message),
        cause: if finding.cause == finding.rule {
            finding.cause.clone()
        } else {
            text::digest([&finding.cause])
        },
        size: size(finding),
        command: command.map(|command| visible::clip(&command, COMMAND_LENGTH)),
        stdin: stdin.map(|stdin| visible::clip(&start_of(stdin), STDIN_SHOWN)),
        exit: finding.exit.map(|exit| exit.to_string()),
        stderr: Some(finding.stderr.clone()).filter(|stderr| !stderr.is_empty()),
        diff: finding.diff.clone().filter(|diff| !diff.is_empty()),
        transcript: finding.transcript.as_ref().map(visible::lines),
        timeline: finding.timeline.clone(),
        ..FindingReport::default()
    }
}

/// The bytes that go into the command. A finding that a script cannot repeat makes a poorer example than any
/// that it can.
fn size(finding: &Finding) -> u64 {
    const UNREPEATABLE: u64 = 1 << 28;
    let gaps = [
        finding.call.is_none(),
        finding.files.is_none(),
        finding.timeline.is_some(),
    ];
    let calls = finding
        .timeline
        .as_ref()
        .map_or(0, |timeline| timeline.steps.len());
    finding.bytes() + calls as u64 + gaps.into_iter().map(u64::from).sum::<u64>() * UNREPEATABLE
}
