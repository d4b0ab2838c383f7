//! The report for a terminal.

use std::fmt::Write;

use crate::report::{Finding, Report};

/// Escapes whatever cannot be seen or would act on a terminal or a CI log.
pub fn visible(text: impl AsRef<str>) -> String {
    let mut shown = String::new();
    for character in text.as_ref().chars() {
        match character {
            ' '..='~' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown
        .replace("##[", r"##\u{5b}")
        .replace("##vso[", r"##vso\u{5b}")
}

pub fn render(report: &Report) -> String {
    let mut out = String::new();
    if let (Some(before), Some(after)) = (&report.before, &report.after) {
        let _ = writeln!(out, "before  {before}\nafter   {after}\n");
    }
    for finding in &report.findings {
        out += &render_finding(finding);
    }
    if !report.not_tried.is_empty() {
        let _ = writeln!(out, "not tried: {}", report.not_tried.join("; "));
    }
    let mut parts: Vec<String> = report
        .findings
        .iter()
        .map(|finding| finding.kind.to_string())
        .collect();
    if parts.is_empty() && report.message.is_none() {
        parts.push("no finding".into());
    }
    let mut summary = Vec::from_iter((!parts.is_empty()).then(|| parts.join(", ")));
    summary.extend(report.message.clone());
    let _ = write!(out, "{}: {}", report.verdict, summary.join("; "));
    if !report.counters.is_empty() {
        let counters = report.counters.iter().map(|(noun, count)| match count {
            1 => format!("1 {}, ", noun.trim_end_matches('s')),
            _ => format!("{count} {noun}, "),
        });
        let _ = write!(
            out,
            " ({}seed {})",
            String::from_iter(counters),
            report.seed
        );
    }
    out + "\n"
}

fn render_finding(finding: &Finding) -> String {
    let mut out = format!(
        "{} {}: {}",
        finding.outcome.to_uppercase(),
        finding.kind,
        finding.message
    );
    if finding.count > 1 {
        let _ = write!(out, " (and {} more)", finding.count - 1);
    }
    for call in &finding.calls {
        let _ = write!(out, "\n    | {call}");
    }
    let quoted = finding.fault.replace('\'', r"'\''");
    let _ = writeln!(
        out,
        "\n  observed  {}\n  remedy    {}\n  replay    add --replay '{quoted}'",
        finding.observed, finding.remedy
    );
    if let Some(kept) = &finding.kept {
        let _ = writeln!(out, "  files     {kept}");
    }
    out + "\n"
}
