//! The summary for a terminal or a log. It always carries colour, which the stream strips where it must.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::causes::{self, Cause};
use super::{Outcome, Report, Verdict, rule_status, summary};
use crate::text::visible::{self, counted};

const FAILURES_IN_FULL: usize = 4;
const WARNINGS_IN_FULL: usize = 2;
const STALE_SHOWN: usize = 10;
const COLUMN: usize = 20;

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const RED: Style = AnsiColor::Red.on_default();
const GREEN: Style = AnsiColor::Green.on_default();
const YELLOW: Style = AnsiColor::Yellow.on_default();

fn style_of(outcome: Outcome) -> Style {
    match outcome {
        Outcome::Pass => GREEN,
        Outcome::Fail => RED,
        Outcome::Warn | Outcome::NotRun => YELLOW,
        Outcome::Known => DIM,
    }
}

/// `verbose` shows every cause in full.
pub(super) fn write(out: &mut dyn Write, report: &Report, verbose: bool) -> io::Result<()> {
    write_table(out, report)?;
    // Advice can wait while something is broken.
    let shown = match report.count(Outcome::Fail) {
        _ if verbose => [usize::MAX; 2],
        0 => [0, WARNINGS_IN_FULL],
        _ => [FAILURES_IN_FULL, 0],
    };
    let mut left_out = 0;
    for (outcome, in_full) in [Outcome::Fail, Outcome::Warn].into_iter().zip(shown) {
        let causes = causes::of(&report.cases, outcome);
        causes
            .iter()
            .take(in_full)
            .try_for_each(|cause| write_cause(out, cause))?;
        left_out += causes.len().saturating_sub(in_full);
    }
    if left_out > 0 {
        let causes = counted(left_out, "more cause");
        writeln!(
            out,
            "{DIM}--verbose shows {causes} in full, and --only RULE one of them.{DIM:#}\n"
        )?;
    }

    let stale = summary::stale_entries(report);
    let shown = if verbose { stale.len() } else { STALE_SHOWN };
    for entry in stale.iter().take(shown) {
        writeln!(out, "{RED}stale:{RED:#} {entry}")?;
    }
    if stale.len() > shown {
        writeln!(
            out,
            "{RED}stale:{RED:#} and {} more; --write-baseline drops them",
            stale.len() - shown
        )?;
    }
    write_verdict(out, report)
}

/// A table of the rules on which the reports have something to say, or with `verbose` of all rules.
pub(super) fn write_side_by_side(
    out: &mut dyn Write,
    reports: &[Report],
    verbose: bool,
) -> io::Result<()> {
    let rows = rule_status::rows(reports);
    let width = rows
        .iter()
        .map(|row| row.rule.id.len())
        .max()
        .unwrap_or_default();
    let heading = |(index, report): (usize, &Report)| {
        let name = format!("[{}] {}", index + 1, visible::line(&report.name));
        format!("  {:COLUMN$}", visible::clip(&name, COLUMN - 1))
    };
    let headings: String = reports.iter().enumerate().map(heading).collect();
    writeln!(
        out,
        "{BOLD}{:width$}  level {}{BOLD:#}",
        "rule",
        headings.trim_end()
    )?;
    for row in rows.iter().filter(|row| verbose || row.is_notable()) {
        write!(out, "{:width$}  {:6}", row.rule.id, row.rule.level)?;
        for (index, status) in row.statuses.iter().enumerate() {
            let style = status.outcome().map_or(DIM, style_of);
            let padding = if index + 1 < reports.len() { COLUMN } else { 0 };
            write!(out, "  {style}{:padding$}{style:#}", status.label())?;
        }
        writeln!(out)?;
    }
    writeln!(out, "{}", summary::other_rules(&rows))?;
    for (index, report) in reports.iter().enumerate() {
        writeln!(
            out,
            "\n{BOLD}[{}] {}{BOLD:#}",
            index + 1,
            visible::line(&report.name)
        )?;
        write_verdict(out, report)?;
    }
    // A log must not end in "pass" when another run failed.
    let (worst, runs) = (Verdict::worst_of(reports), counted(reports.len(), "run"));
    let (style, name) = (verdict_style(worst), worst.name());
    writeln!(out, "\n{style}{name}{style:#}: the worst verdict of {runs}")
}

fn verdict_style(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Pass => GREEN.bold(),
        Verdict::Incomplete => YELLOW.bold(),
        Verdict::Fail => RED.bold(),
    }
}

fn write_verdict(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    for (label, sentence) in summary::caveats(report) {
        writeln!(out, "{YELLOW}{label}:{YELLOW:#} {sentence}")?;
    }
    let style = verdict_style(report.verdict);
    let (verdict, tally, effort) = (
        summary::verdict(report),
        summary::tally(report),
        summary::effort(report),
    );
    writeln!(
        out,
        "{style}{verdict}{style:#}: {tally} {DIM}({effort}){DIM:#}"
    )
}

fn headline(cause: &Cause<'_>) -> String {
    let style = style_of(cause.case.outcome).bold();
    let (outcome, rule) = (
        cause.case.outcome.name().to_uppercase(),
        summary::rule_label(&cause.finding.rule),
    );
    format!(
        "{style}{outcome}{style:#} {BOLD}{rule}{BOLD:#} in {}",
        counted(cause.cases.len(), "case")
    )
}

fn write_cause(out: &mut dyn Write, cause: &Cause<'_>) -> io::Result<()> {
    writeln!(
        out,
        "{}\n  {}",
        headline(cause),
        summary::rule_sentence(&cause.finding.rule)
    )?;
    for (label, text) in summary::cause_evidence(cause) {
        for (index, line) in text.lines().enumerate() {
            let style = match (label, line.chars().next()) {
                ("diff", Some('-')) => RED,
                ("diff", Some('+')) => GREEN,
                _ => Style::new(),
            };
            // The bar keeps a helper's line from passing for one of ours, or for a CI system's command.
            let margin = if index == 0 { label } else { "|" };
            writeln!(out, "  {DIM}{margin:>7}{DIM:#}  {style}{line}{style:#}")?;
        }
    }
    writeln!(out)
}

fn write_table(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let causes = summary::cause_rows(report);
    if causes.is_empty() {
        return Ok(());
    }
    let mut rows = vec![(DIM, summary::CAUSE_COLUMNS.map(String::from))];
    rows.extend(
        causes
            .into_iter()
            .map(|(outcome, cells)| (style_of(outcome), cells)),
    );
    let width = |column: usize| {
        rows.iter()
            .map(|(_, cells)| cells[column].len())
            .max()
            .unwrap_or_default()
    };
    let [levels, consequences, rules, counts] = [0, 1, 2, 3].map(width);
    for (style, [level, consequence, rule, cases, problem]) in &rows {
        let start = format!(
            "{level:levels$}  {consequence:consequences$}  {rule:rules$}  {cases:>counts$}"
        );
        writeln!(out, "{style}{start}{style:#}  {problem}")?;
    }
    writeln!(out)
}
