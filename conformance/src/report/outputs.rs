//! The options that ask for reports, and the writing of them.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, ensure};

use super::{Report, Verdict, html, junit, markdown, text};
use crate::text::file;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Reports (a FILE of - is stdout)")]
pub(crate) struct OutputArgs {
    /// Write the JSON report
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,

    /// Write JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,

    /// Write Markdown for a job summary
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,

    /// Write one self-contained HTML page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// Show every cause in full
    #[arg(long, short)]
    verbose: bool,
}

type Format = fn(&mut dyn Write, &[Report]) -> io::Result<()>;

const STDOUT: &str = "-";

/// Where the reports go. It is known before the run that each can be written, so a bad path costs no run.
pub(crate) struct Outputs {
    targets: Vec<(PathBuf, Format)>,
    verbose: bool,
}

impl OutputArgs {
    /// `inputs` are the files and directories that the command reads, and `baseline` a file that it writes.
    /// Nothing is written yet.
    pub fn prepare(&self, inputs: &[&Path], baseline: Option<&Path>) -> anyhow::Result<Outputs> {
        let formats: [(_, Format); _] = [
            (&self.json, json),
            (&self.junit, junit::write),
            (&self.markdown, markdown::write),
            (&self.html, html::write),
        ];
        let targets: Vec<_> = formats
            .into_iter()
            .filter_map(|(path, format)| Some((path.clone()?, format)))
            .collect();
        let paths: Vec<&Path> = targets
            .iter()
            .map(|(path, _)| path.as_path())
            .chain(baseline)
            .collect();
        for (index, path) in paths.iter().enumerate() {
            let shown = path.display();
            ensure!(
                !paths[..index]
                    .iter()
                    .any(|other| file::is_same(path, other)),
                "two reports go to {shown}"
            );
            ensure!(
                !inputs.iter().any(|input| file::is_same(path, input)),
                "{shown} is an input of this command, and would be overwritten; write to another file"
            );
        }
        for path in paths.into_iter().filter(|path| *path != Path::new(STDOUT)) {
            file::check_writable(path)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(Outputs {
            targets,
            verbose: self.verbose,
        })
    }
}

impl Outputs {
    /// Writes the files and prints the summary, for one implementation or several. The exit code is the worst
    /// verdict's, and never 0 if a file could not be written.
    pub fn publish(self, reports: &[Report]) -> ExitCode {
        let mut verdict = Verdict::worst_of(reports);
        let mut summary: Box<dyn Write> = Box::new(anstream::stdout());
        let mut errors = Vec::new();
        // The files come first, since a terminal that is gone or stopped must not cost them.
        for (path, format) in self.targets {
            let mut bytes = Vec::new();
            let written = format(&mut bytes, reports).and_then(|()| {
                if path != Path::new(STDOUT) {
                    return file::write(&path, bytes);
                }
                summary = Box::new(anstream::stderr());
                io::stdout()
                    .write_all(&bytes)
                    .and_then(|()| io::stdout().flush())
            });
            if let Err(error) = written {
                errors.push(format!("cannot write {}: {error}", path.display()));
            }
        }
        let _ = match reports {
            [report] => text::write(&mut summary, report, self.verbose),
            _ => text::write_side_by_side(&mut summary, reports, self.verbose),
        };
        // Last, so that a log does not end in "pass".
        for error in errors {
            let _ = writeln!(io::stderr(), "error: {error}");
            verdict = verdict.max(Verdict::Incomplete);
        }
        verdict.into()
    }
}

/// One report is an object, and several are an array of them.
fn json(out: &mut dyn Write, reports: &[Report]) -> io::Result<()> {
    match reports {
        [report] => serde_json::to_writer_pretty(&mut *out, report)?,
        _ => serde_json::to_writer_pretty(&mut *out, reports)?,
    }
    writeln!(out)
}
