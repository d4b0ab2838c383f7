//! The sentences that every format for people shares. All that they return is visible text.

use goal_spec::rules;

use super::causes::{Cause, by_frequency};
use super::rule_status::Row;
use super::run::CauseReport;
use super::{CaseReport, FindingReport, Outcome, Report};
use crate::report::timeline::{Step, Timeline};
use crate::text::visible::{self, counted};

/// How the counters begin whose names end with a world, in brackets.
pub(crate) const MISSED_WORLDS: &str = "worlds in which its runtime or wrapper cannot start";
const NAMES_LISTED: usize = 5;
/// From this many rules on, a cause's leading rule says little about the defect.
const WIDE_SPREAD: usize = 4;
const PROBLEM_LENGTH: usize = 240;
const STDERR_LINES: usize = 8;
/// How many calls are shown on each side of the first one at which a fault did harm.
const CALLS_AROUND: usize = 5;

/// "pass", or "pass (partial)".
pub(super) fn verdict(report: &Report) -> String {
    format!(
        "{}{}",
        report.verdict.name(),
        if report.complete { "" } else { " (partial)" }
    )
}

/// Counts the rules that a short table leaves out.
pub(super) fn other_rules(rows: &[Row]) -> String {
    let all = |outcome| {
        rows.iter()
            .filter(|row| row.statuses.iter().all(|at| at.outcome() == outcome))
            .count()
    };
    format!(
        "Rules that held throughout: {}. Unchecked: {}.",
        all(Some(Outcome::Pass)),
        all(None)
    )
}

/// "412 passed, 3 failed".
pub(super) fn tally(report: &Report) -> String {
    let words = [
        (Outcome::Pass, "passed"),
        (Outcome::Fail, "failed"),
        (Outcome::Warn, "warned"),
        (Outcome::Known, "known"),
        (Outcome::NotRun, "not run"),
    ];
    let present = words
        .iter()
        .filter(|(outcome, _)| *outcome == Outcome::Pass || report.count(*outcome) > 0);
    let mut parts: Vec<_> = present
        .map(|&(outcome, word)| format!("{} {word}", report.count(outcome)))
        .collect();
    if !report.stale.is_empty() {
        parts.push(format!("{} stale in the baseline", report.stale.len()));
    }
    parts.join(", ")
}

/// "2210 helper calls, 96 crash points, seed 1, 9.4 s".
pub(super) fn effort(report: &Report) -> String {
    let mut parts = vec![counted(report.invocations as usize, "helper call")];
    parts.extend(
        report
            .counters
            .iter()
            .filter(|(name, _)| !name.starts_with(MISSED_WORLDS))
            .map(|(name, count)| format!("{count} {}", visible::line(name))),
    );
    parts.push(format!("seed {}, {:.1} s", report.seed, report.seconds));
    parts.join(", ")
}

/// What a reader must know before trusting the verdict, as (label, sentence).
pub(super) fn caveats(report: &Report) -> Vec<(&'static str, String)> {
    let mut caveats: Vec<_> = report
        .notes
        .iter()
        .map(|note| ("note", visible::line(note)))
        .collect();
    caveats.extend(
        report
            .problems
            .iter()
            .map(|problem| ("problem", visible::line(problem))),
    );

    let not_run = || {
        report
            .cases
            .iter()
            .filter(|case| case.outcome == Outcome::NotRun)
    };
    let reasons = by_frequency(not_run().map(|case| case.message.as_str()));
    for &(reason, count) in reasons.iter().take(NAMES_LISTED) {
        let first = not_run()
            .find(|case| case.message == reason)
            .filter(|_| count == 1);
        let which = first.map_or_else(|| counted(count, "case"), |case| case.id.clone());
        caveats.push(("not run", visible::line(format!("{which}: {reason}"))));
    }
    if reasons.len() > NAMES_LISTED {
        caveats.push((
            "not run",
            format!(
                "and for {}",
                counted(reasons.len() - NAMES_LISTED, "more reason")
            ),
        ));
    }
    let (worlds, counts): (String, Vec<u64>) = (report.counters.iter())
        .filter_map(|(name, count)| Some((name.strip_prefix(MISSED_WORLDS)?, count)))
        .unzip();
    if !worlds.is_empty() {
        let cases = counted(
            counts.into_iter().fold(0, u64::saturating_add) as usize,
            "case",
        );
        caveats.push((
            "excused",
            visible::line(format!(
                "{cases} checked no rule, since the helper's runtime or wrapper cannot start{worlds}"
            )),
        ));
    }
    let unreached = Vec::from_iter(report.unreached());
    if !unreached.is_empty() && report.count(Outcome::Fail) == 0 {
        let rules = visible::clip(&unreached.join(", "), 300);
        caveats.push((
            "unchecked",
            visible::line(format!(
                "{rules}: every case on them ended early, or in a world where the helper cannot start"
            )),
        ));
    }
    let cut_short = (report.cases.iter())
        .filter(|case| case.cut_short && case.outcome != Outcome::Fail)
        .filter(|case| case.findings.iter().any(|it| it.outcome == Outcome::Known))
        .count();
    if cut_short > 0 {
        let cases = counted(cut_short, "case");
        caveats.push((
            "cut short",
            format!("{cases} ended at a known failure, and would not show a new one after it"),
        ));
    }
    let new = report
        .cases
        .iter()
        .filter(|case| case.no_regression.is_some())
        .count();
    if new > 0 {
        let failed = report.count(Outcome::Fail);
        let way_out = "`goal-conform report REPORT.json --write-baseline FILE` accepts them";
        caveats.push(("new", format!("{new} of {failed} failed cases are new to the baseline, and no regression; {way_out}")));
    }
    if report.interrupted {
        caveats.push((
            "interrupted",
            "a signal ended the run; this is what it had found".into(),
        ));
    }
    if report.cases.len() < report.cases_in_suite {
        let selected = format!(
            "{} of {} selected",
            report.cases.len(),
            counted(report.cases_in_suite, "case")
        );
        caveats.push((
            "partial",
            format!(
                "{selected}; {} unchecked",
                counted(report.unchecked_musts.len(), "MUST")
            ),
        ));
    }
    caveats
}

pub(super) fn stale_entries(report: &Report) -> Vec<String> {
    let describe = |stale: &super::Stale| {
        format!(
            "{}: {} {}: {}",
            stale.origin, stale.case, stale.rule, stale.reason
        )
    };
    report
        .stale
        .iter()
        .map(describe)
        .map(visible::line)
        .collect()
}

/// "format.float (MUST)".
pub(super) fn rule_label(id: &str) -> String {
    rules::find(id).map_or_else(
        || visible::line(id),
        |rule| format!("{id} ({})", rule.level),
    )
}

/// A finding's message on one line.
pub(super) fn problem(message: &str) -> String {
    visible::line(visible::clip(message, PROBLEM_LENGTH))
}

/// "lock.kept (MUST) in lock/held-stops-new: there is no .lock".
pub(crate) fn one_line(case: &CaseReport, finding: &FindingReport) -> String {
    format!(
        "{} in {}: {}",
        rule_label(&finding.rule),
        visible::line(&case.id),
        problem(&finding.message)
    )
}

pub(super) const CAUSE_COLUMNS: [&str; 5] = ["level", "consequence", "rule", "cases", "problem"];

/// The table of all causes, the worst first.
pub(super) fn cause_rows(report: &Report) -> Vec<(Outcome, [String; 5])> {
    let row = |cause: &CauseReport| {
        let [level, consequence, rule] =
            [&cause.level, &cause.consequence, &cause.rule].map(visible::line);
        (
            cause.outcome,
            [
                level,
                consequence,
                rule,
                cause.cases.to_string(),
                problem(&cause.message),
            ],
        )
    };
    report.causes.iter().map(row).collect()
}

pub(super) fn rule_sentence(id: &str) -> &'static str {
    rules::find(id).map_or("This version of the suite has no such rule.", |rule| {
        &rule.summary
    })
}

/// One finding as (label, text), where a text may have several lines.
pub(super) fn evidence(case: &CaseReport, finding: &FindingReport) -> Vec<(&'static str, String)> {
    let origin = case
        .origin
        .as_ref()
        .map(|origin| format!(" ({origin})"))
        .unwrap_or_default();
    let rows = [
        ("case", Some(format!("{}{origin}", case.id))),
        ("problem", Some(finding.message.clone())),
        ("command", finding.command.clone()),
        ("stdin", finding.stdin.clone()),
        ("helper", finding.exit.clone()),
        ("stderr", finding.stderr.as_deref().map(last_lines)),
        (
            "diff",
            finding
                .diff
                .as_ref()
                .map(|diff| format!("(- expected, + actual)\n{diff}")),
        ),
        ("steps", finding.transcript.clone()),
        ("calls", finding.timeline.as_ref().map(calls)),
        ("new", case.no_regression.clone()),
        ("rerun", case.rerun.clone()),
        ("script", finding.script.clone()),
    ];
    rows.into_iter()
        .filter_map(|(label, text)| Some((label, visible::lines(text?))))
        .collect()
}

/// The evidence for a cause's smallest case, and a count of the rest.
pub(super) fn cause_evidence(cause: &Cause<'_>) -> Vec<(&'static str, String)> {
    let mut rows = evidence(cause.case, cause.finding);
    let others = cause.cases.iter().filter(|case| case.id != cause.case.id);
    if cause.cases.len() > 1 {
        let groups = listed(&by_frequency(others.map(|case| case.group())));
        rows.push((
            "also in",
            format!("{}: {groups}", counted(cause.cases.len() - 1, "more case")),
        ));
    }
    for (case, finding) in cause.others.iter().take(NAMES_LISTED) {
        let complaint = finding
            .stderr
            .as_deref()
            .and_then(|stderr| stderr.lines().next_back());
        let complaint = complaint
            .map(|line| format!(" ({})", problem(line)))
            .unwrap_or_default();
        rows.push((
            "another",
            format!(
                "{}: {}{complaint}",
                visible::line(&case.id),
                problem(&finding.message)
            ),
        ));
    }
    if cause.others.len() > NAMES_LISTED {
        rows.push((
            "another",
            format!("and {} more ways", cause.others.len() - NAMES_LISTED),
        ));
    }
    if !cause.echoes.is_empty() {
        rows.push(("with", listed(&cause.echoes)));
    }
    if cause.spread >= WIDE_SPREAD {
        let spread = cause.spread;
        rows.push((
            "note",
            format!(
                "the helper fails in this one way under {spread} rules; the defect may lie elsewhere"
            ),
        ));
    }
    rows
}

/// Evidence as lines of plain text.
pub(super) fn plain(rows: &[(&str, String)]) -> String {
    rows.iter()
        .map(|(label, text)| format!("{label:>7}  {}\n", text.replace('\n', "\n      |  ")))
        .collect()
}

/// "a (3), b (1) and 4 more".
pub(super) fn listed(counts: &[(&str, usize)]) -> String {
    let shown = counts
        .iter()
        .take(NAMES_LISTED)
        .map(|(name, count)| format!("{name} ({count})"));
    let shown = visible::line(shown.collect::<Vec<_>>().join(", "));
    match counts.len().saturating_sub(NAMES_LISTED) {
        0 => shown,
        rest => format!("{shown} and {rest} more"),
    }
}

fn last_lines(text: &str) -> String {
    let cut = text.lines().count().saturating_sub(STDERR_LINES);
    let lines = (cut > 0).then(|| "…".to_owned()).into_iter();
    lines
        .chain(text.lines().skip(cut).map(|line| visible::clip(line, 400)))
        .collect::<Vec<_>>()
        .join("\n")
}

fn calls(timeline: &Timeline) -> String {
    let steps = &timeline.steps;
    let from = steps
        .iter()
        .position(Step::failed)
        .unwrap_or_default()
        .saturating_sub(CALLS_AROUND);
    let line = |(index, step): (usize, &Step)| {
        let failed: Vec<_> = step
            .marks
            .iter()
            .filter(|mark| !mark.held)
            .map(|mark| &*mark.fault)
            .collect();
        let remark = if failed.is_empty() {
            String::new()
        } else {
            format!("  <- {}", failed.join(", "))
        };
        format!(
            "{:>3} {}{remark}",
            index + 1,
            visible::clip(&step.call, 120)
        )
    };
    let mut lines = vec![format!(
        "{}, {}",
        timeline.command,
        counted(steps.len(), "call")
    )];
    lines.extend(
        steps
            .iter()
            .enumerate()
            .skip(from)
            .take(2 * CALLS_AROUND + 1)
            .map(line),
    );
    lines.join("\n")
}
