//! Markdown for a job summary or a pull request.

use std::io::{self, Write};

use super::{Outcome, Report, causes, rule_status, summary};
use crate::text::visible::{self, counted};

/// GitHub takes 1 MiB of job summary.
const CAUSES_SHOWN: usize = 15;
const STALE_SHOWN: usize = 50;

pub(super) fn write(out: &mut dyn Write, reports: &[Report]) -> io::Result<()> {
    if reports.len() > 1 {
        writeln!(out, "## Side by side\n")?;
        write_rules(out, reports)?;
    }
    for report in reports {
        writeln!(
            out,
            "## {}: {}\n",
            code(&report.name),
            summary::verdict(report)
        )?;
        writeln!(
            out,
            "{} ({}).\n",
            summary::tally(report),
            code(&summary::effort(report))
        )?;
        write_table(out, report)?;
        for (label, sentence) in summary::caveats(report) {
            writeln!(out, "**{label}:** {}\n", code(&sentence))?;
        }
        for entry in summary::stale_entries(report).iter().take(STALE_SHOWN) {
            writeln!(out, "**stale:** {}\n", code(entry))?;
        }
        write_causes(out, report, Outcome::Fail)?;
        write_causes(out, report, Outcome::Warn)?;
    }
    if reports.len() == 1 {
        write_rules(out, reports)?;
    }
    Ok(())
}

fn write_table(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    if report.causes.is_empty() {
        return Ok(());
    }
    let columns = summary::CAUSE_COLUMNS;
    writeln!(
        out,
        "| {} |\n|{}",
        columns.join(" | "),
        " --- |".repeat(columns.len())
    )?;
    for (_, cells) in summary::cause_rows(report) {
        writeln!(out, "| {} |", cells.map(|text| cell(&text)).join(" | "))?;
    }
    writeln!(out)
}

fn write_causes(out: &mut dyn Write, report: &Report, outcome: Outcome) -> io::Result<()> {
    let causes = causes::of(&report.cases, outcome);
    for cause in causes.iter().take(CAUSES_SHOWN) {
        let (rule, cases) = (&cause.finding.rule, counted(cause.cases.len(), "case"));
        writeln!(
            out,
            "### {} {} in {cases}\n",
            outcome.name().to_uppercase(),
            code(&summary::rule_label(rule))
        )?;
        let evidence = summary::plain(&summary::cause_evidence(cause));
        let fence = fence(&evidence, 3);
        writeln!(
            out,
            "{}\n\n{fence}text\n{evidence}{fence}\n",
            summary::rule_sentence(rule)
        )?;
    }
    if causes.len() > CAUSES_SHOWN {
        writeln!(
            out,
            "And {}.\n",
            counted(causes.len() - CAUSES_SHOWN, "more cause")
        )?;
    }
    Ok(())
}

fn write_rules(out: &mut dyn Write, reports: &[Report]) -> io::Result<()> {
    let rows = rule_status::rows(reports);
    let mut notable = rows.iter().filter(|row| row.is_notable()).peekable();
    if notable.peek().is_some() {
        let names: String = reports
            .iter()
            .map(|report| cell(&report.name) + " | ")
            .collect();
        writeln!(
            out,
            "| Rule | Level | {}\n|{}",
            names.trim_end(),
            " --- |".repeat(reports.len() + 2)
        )?;
        for row in notable {
            let cells: String = row
                .statuses
                .iter()
                .map(|status| format!(" {} |", status.label()))
                .collect();
            writeln!(out, "| `{}` | {} |{cells}", row.rule.id, row.rule.level)?;
        }
        writeln!(out)?;
    }
    writeln!(out, "{}\n", summary::other_rules(&rows))
}

/// A code span, the one place where no markup, link or mention is live.
fn code(text: &str) -> String {
    let fence = fence(text, 1);
    format!("{fence} {} {fence}", visible::line(text))
}

/// A table splits its cells before it looks for code spans.
fn cell(text: &str) -> String {
    code(text).replace('|', "¦")
}

/// More backticks than `text` has in a row.
fn fence(text: &str, at_least: usize) -> String {
    let longest = text
        .split(|character| character != '`')
        .map(str::len)
        .max()
        .unwrap_or_default();
    "`".repeat(at_least.max(longest + 1))
}
