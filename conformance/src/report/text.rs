//! The summary for a terminal or a log. It always carries colour, which the stream strips where it must.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::causes::{self, Cause};
use super::{Outcome, Report, Verdict, rule_status, summary};
use crate::text::visible::{self, counted};

const FAILURES_IN_FULL: usize = 4;
const WARNINGS_IN_FULL: usize = 2;
const ONE_LINERS: usize = 10;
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
    for (outcome, in_full) in [
        (Outcome::Fail, FAILURES_IN_FULL),
        (Outcome::Warn, WARNINGS_IN_FULL),
    ] {
        let causes = causes::of(report, outcome);
        // Advice can wait while something is broken.
        let in_full = if outcome == Outcome::Warn && report.count(Outcome::Fail) > 0 {
            0
        } else {
            in_full
        };
        let (full, brief) = causes.split_at(if verbose {
            causes.len()
        } else {
            in_full.min(causes.len())
        });
        full.iter().try_for_each(|cause| write_cause(out, cause))?;
        write_brief(out, brief)?;
    }

    let stale = summary::stale_entries(report);
    let shown = if verbose { stale.len() } else { ONE_LINERS };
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
        for (index, rule_status) in row.statuses.iter().enumerate() {
            let style = rule_status.outcome().map_or(DIM, style_of);
            let padding = if index + 1 < reports.len() { COLUMN } else { 0 };
            write!(out, "  {style}{:padding$}{style:#}", rule_status.label())?;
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
    Ok(())
}

fn write_verdict(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    for (label, sentence) in summary::caveats(report) {
        writeln!(out, "{YELLOW}{label}:{YELLOW:#} {sentence}")?;
    }
    let style = match report.verdict {
        Verdict::Pass => GREEN.bold(),
        Verdict::Incomplete => YELLOW.bold(),
        Verdict::Fail => RED.bold(),
    };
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

fn write_brief(out: &mut dyn Write, causes: &[Cause<'_>]) -> io::Result<()> {
    if causes.is_empty() {
        return Ok(());
    }
    let (named, rest) = causes.split_at(ONE_LINERS.min(causes.len()));
    for cause in named {
        writeln!(
            out,
            "{}: {}",
            headline(cause),
            visible::line(&cause.case.id)
        )?;
    }
    if !rest.is_empty() {
        let cases = rest.iter().map(|cause| cause.cases.len()).sum();
        writeln!(
            out,
            "and {} in {}",
            counted(rest.len(), "more cause"),
            counted(cases, "case")
        )?;
    }
    writeln!(
        out,
        "{DIM}--verbose shows these in full, and --only CASE one of them.{DIM:#}\n"
    )
}
