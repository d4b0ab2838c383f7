//! An inspection's report for a terminal.

use std::io::{self, Write};

use super::{Place, Report};
use crate::suites::state::inspect::{FileReport, Finding, Remedy, Verdict};
use crate::text::visible::{self, counted};

const LONGEST_LINE: usize = 600;
const INDENT: &str = "         ";

pub(super) fn write(
    out: &mut impl Write,
    report: &Report,
    place: &Place,
    applied: Option<Remedy>,
) -> io::Result<()> {
    let (directory, workspace) = (
        visible::line(&report.state_directory),
        visible::line(&report.workspace),
    );
    writeln!(
        out,
        "State directory {directory} of the workspace {workspace}\n"
    )?;
    if let Some(link) = &place.symlink {
        let link = visible::line(link.as_os_str().as_encoded_bytes());
        writeln!(
            out,
            "note     {link} is a symlink, which helpers should refuse [files.symlink]"
        )?;
    }
    for file in &report.files {
        write_file(out, file)?;
    }

    let changed = report
        .files
        .iter()
        .filter(|file| file.original.is_some())
        .count();
    write!(
        out,
        "\n{}, {} damaged. ",
        counted(report.files.len(), "file"),
        report.damaged
    )?;
    let has_failed =
        |file: &FileReport| applied.is_some() && file.change.is_some() && file.original.is_none();
    match changed {
        0 if report.files.iter().any(has_failed) => writeln!(out, "No value was changed.")?,
        0 => writeln!(out, "Nothing was changed.")?,
        _ => writeln!(
            out,
            "Rewrote {}, and kept the originals.",
            counted(changed, "file")
        )?,
    }

    let remedies = |file: &FileReport| {
        file.findings
            .iter()
            .filter_map(|finding| finding.remedy)
            .max()
    };
    let mendable = report.files.iter().filter(|file| file.change.is_some());
    match mendable.filter_map(remedies).max() {
        Some(Remedy::Adopt) if applied < Some(Remedy::Adopt) => writeln!(
            out,
            "If this is the same project, take its records over (otherwise correct --workspace):\n    {}",
            place.command("--adopt")
        )?,
        Some(Remedy::Fix) if applied.is_none() => {
            writeln!(
                out,
                "Mend what has one right answer:\n    {}",
                place.command("--fix")
            )?;
        }
        _ => {}
    }
    let mut findings = report.files.iter().flat_map(|file| &file.findings);
    if findings.any(|finding| finding.remedy == Some(Remedy::Fix)) {
        let prevention = &report.prevention;
        writeln!(
            out,
            "To prevent a repeat, add these lines in {}:",
            visible::line(&prevention.directory)
        )?;
        writeln!(
            out,
            "    to .gitattributes:   {}",
            visible::line(&prevention.gitattributes)
        )?;
        writeln!(
            out,
            "    to .prettierignore:  {}",
            visible::line(&prevention.prettierignore)
        )?;
    }
    Ok(())
}

fn write_file(out: &mut impl Write, file: &FileReport) -> io::Result<()> {
    let verdict = match file.verdict {
        Verdict::Ok => "ok",
        Verdict::Note => "note",
        Verdict::Damaged => "DAMAGED",
        Verdict::Mended => "mended",
    };
    let path = visible::line(file.path.as_os_str().as_encoded_bytes());
    writeln!(out, "{verdict:<8} {path}: {}", shown(&file.summary))?;
    for finding in &file.findings {
        write_finding(out, finding)?;
    }
    match (&file.original, &file.change) {
        (Some(original), _) => writeln!(out, "{INDENT}The original is {}", shown(original)),
        (None, Some(change)) if change.is_empty() => {
            writeln!(out, "{INDENT}Mending would change only that.")
        }
        (None, Some(change)) => {
            writeln!(out, "{INDENT}Mending would change:")?;
            write_diff(out, change)
        }
        (None, None) => Ok(()),
    }
}

fn write_finding(out: &mut impl Write, finding: &Finding) -> io::Result<()> {
    let line = finding
        .line
        .map(|line| format!("line {line}: "))
        .unwrap_or_default();
    let rule = finding
        .rule
        .map(|rule| format!(" [{rule}]"))
        .unwrap_or_default();
    writeln!(out, "{INDENT}{line}{}{rule}", shown(&finding.message))?;
    writeln!(out, "{INDENT}  Likely cause: {}.", finding.cause)?;
    write_diff(out, finding.diff.as_deref().unwrap_or_default())?;
    match &finding.advice {
        Some(advice) => writeln!(out, "{INDENT}  {}", shown(advice)),
        None => Ok(()),
    }
}

fn write_diff(out: &mut impl Write, diff: &str) -> io::Result<()> {
    diff.lines()
        .try_for_each(|line| writeln!(out, "{INDENT}    {line}"))
}

fn shown(text: &str) -> String {
    visible::line(visible::clip(text, LONGEST_LINE))
}
