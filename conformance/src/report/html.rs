//! One self-contained page, with no script. `maud` escapes every value that goes into it.

use std::io::{self, Write};

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::causes::{self, Cause};
use super::rule_status::{self, Row};
use super::{CaseReport, Outcome, Report, summary};
use crate::report::timeline::{Step, Timeline};
use crate::text::visible::{self, counted};

const STYLE: &str = include_str!("page.css");
const CAUSES_OPEN: usize = 3;

pub(super) fn write(out: &mut dyn Write, reports: &[Report]) -> io::Result<()> {
    let verdicts: Vec<_> = reports.iter().map(summary::verdict).collect();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "goal-conform: " (verdicts.join(", ")) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                h1 { "Conformance report" }
                @for report in reports { (banner(report)) }
                @for report in reports { (findings(report, reports.len() > 1)) }
                (rules(reports))
                @for report in reports { (timelines(report, reports.len() > 1)) }
            }
        }
    };
    writeln!(out, "{}", page.into_string())
}

fn class(outcome: Option<Outcome>) -> String {
    outcome.map_or("unchecked", Outcome::name).replace(' ', "-")
}

fn banner(report: &Report) -> Markup {
    html! {
        header class=(report.verdict.name()) {
            p.verdict { strong { (summary::verdict(report)) } " " code { (visible::line(&report.name)) } }
            p { (summary::tally(report)) }
            p.quiet {
                (report.suite.name()) " contract " (report.contract_version)
                ", suite " (visible::line(&report.suite_version))
                @if report.strict { ", strict" }
                ", " (summary::effort(report))
            }
            @for (label, sentence) in summary::caveats(report) { p { b { (label) ": " } (sentence) } }
            @for entry in summary::stale_entries(report) { p { b { "stale: " } (entry) } }
        }
    }
}

fn heading(title: &str, report: &Report, named: bool) -> Markup {
    html! { h2 { (title) @if named { " of " code { (visible::line(&report.name)) } } } }
}

fn findings(report: &Report, named: bool) -> Markup {
    let kinds = [
        (Outcome::Fail, "Failures"),
        (Outcome::Warn, "Warnings"),
        (Outcome::Known, "Known failures"),
    ];
    html! {
        @if !report.causes.is_empty() {
            (heading("Causes", report, named))
            table.card {
                tr { @for column in summary::CAUSE_COLUMNS { th { (column) } } }
                @for (outcome, [level, rest @ ..]) in summary::cause_rows(report) {
                    tr {
                        td { span class={ "tag " (class(Some(outcome))) } { (level) } }
                        @for cell in rest { td { (cell) } }
                    }
                }
            }
        }
        @for (outcome, title) in kinds.into_iter().filter(|(outcome, _)| report.count(*outcome) > 0) {
            (heading(title, report, named))
            @for (index, found) in causes::of(&report.cases, outcome).iter().enumerate() {
                (cause(found, outcome == Outcome::Fail && index < CAUSES_OPEN))
            }
        }
    }
}

fn cause(cause: &Cause<'_>, open: bool) -> Markup {
    let outcome = cause.case.outcome;
    html! {
        details.card open[open] {
            summary {
                span class={ "tag " (class(Some(outcome))) } { (outcome.name()) } " "
                b { (summary::rule_label(&cause.finding.rule)) } " in " (counted(cause.cases.len(), "case"))
                br; (prose(summary::rule_sentence(&cause.finding.rule)))
            }
            (evidence(&summary::cause_evidence(cause), cause.finding.timeline.as_ref()))
            @if cause.cases.len() > 1 {
                details {
                    summary { "All " (cause.cases.len()) " cases" }
                    @for case in &cause.cases { (case_details(case)) }
                }
            }
        }
    }
}

fn case_details(case: &CaseReport) -> Markup {
    html! {
        details.case {
            summary { code { (visible::line(&case.id)) } " " span.quiet { (visible::line(case.rules.join(", "))) } }
            @for finding in &case.findings { (evidence(&summary::evidence(case, finding), None)) }
        }
    }
}

fn evidence(rows: &[(&str, String)], timeline: Option<&Timeline>) -> Markup {
    let side = |line: &str| match line.chars().next() {
        Some('-') => Some("expected"),
        Some('+') => Some("actual"),
        _ => None,
    };
    html! {
        dl {
            @for (label, text) in rows {
                dt { (label) }
                dd {
                    @match (*label, timeline) {
                        ("diff", _) => pre { @for line in text.lines() { span class=[side(line)] { (line) } } },
                        ("calls", Some(timeline)) => (picture(timeline)),
                        _ => pre { (text) },
                    }
                }
            }
        }
    }
}

/// A sentence of the contract, whose only markup is code spans.
fn prose(sentence: &str) -> Markup {
    html! { @for (index, part) in sentence.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } } }
}

fn rules(reports: &[Report]) -> Markup {
    let rows = rule_status::rows(reports);
    html! {
        h2 { "Rules by area" }
        @for area in rows.chunk_by(|one, next| one.rule.area == next.rule.area) { (rules_of_area(area, reports)) }
    }
}

fn rules_of_area(rows: &[Row], reports: &[Report]) -> Markup {
    html! {
        details.card open[rows.iter().any(Row::is_notable)] {
            summary {
                b { @if let Some(row) = rows.first() { (row.rule.area) } } " "
                @for row in rows {
                    @let worst = row.statuses.iter().filter_map(|status| status.outcome()).max();
                    span class={ "pip " (class(worst)) } title=(row.rule.id) {}
                }
            }
            table {
                tr {
                    th.rule { "Rule" }
                    @for report in reports {
                        th.status { @if reports.len() > 1 { (visible::line(&report.name)) } @else { "Cases" } }
                    }
                }
                @for row in rows {
                    tr {
                        td {
                            code { b { (row.rule.id) } } " " span.quiet { (row.rule.level) }
                            br; (prose(&row.rule.summary))
                        }
                        @for status in &row.statuses {
                            td { span class={ "tag " (class(status.outcome())) } { (status.label()) } }
                        }
                    }
                }
            }
        }
    }
}

fn timelines(report: &Report, named: bool) -> Markup {
    let all = || {
        report
            .cases
            .iter()
            .flat_map(|case| case.timelines.iter().map(move |timeline| (case, timeline)))
    };
    html! {
        @if all().next().is_some() {
            (heading("Calls and crash points", report, named))
            p.quiet { "Each command's file calls, top to bottom, with the faults tried at each: ✓ held, ✗ failed." }
            @for (index, (case, timeline)) in all().enumerate() {
                details.card open[index == 0 || timeline.steps.iter().any(Step::failed)] {
                    summary {
                        b { (visible::line(&case.id)) } " " code { (visible::line(&timeline.command)) } " "
                        @for step in &timeline.steps { span class={ "pip " (step_class(step)) } {} }
                    }
                    (picture(timeline))
                }
            }
        }
    }
}

fn step_class(step: &Step) -> String {
    class((!step.marks.is_empty()).then_some(if step.failed() {
        Outcome::Fail
    } else {
        Outcome::Pass
    }))
}

fn picture(timeline: &Timeline) -> Markup {
    html! {
        ol.timeline {
            @for step in &timeline.steps {
                li class=(step_class(step)) {
                    code { (visible::line(&step.call)) }
                    span {
                        @for mark in &step.marks {
                            @if mark.held { span.tag.pass { "✓ " (visible::line(&mark.fault)) } }
                            @else { span.tag.fail { "✗ " (visible::line(&mark.fault)) } }
                            " "
                        }
                    }
                }
            }
        }
    }
}
