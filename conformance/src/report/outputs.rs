//! The options that ask for reports, and the writing of them.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context as _;

use super::{Report, Verdict, html, junit, markdown, text};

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

/// The report files, opened before the run: a bad path then costs no run, and no older report survives it.
pub(crate) struct Outputs {
    /// No file means stdout.
    targets: Vec<(PathBuf, Option<File>, Format)>,
    verbose: bool,
}

impl OutputArgs {
    pub fn open(&self) -> anyhow::Result<Outputs> {
        let formats: [(_, Format); _] = [
            (&self.json, json),
            (&self.junit, junit::write),
            (&self.markdown, markdown::write),
            (&self.html, html::write),
        ];
        let mut targets: Vec<(PathBuf, _, _)> = Vec::new();
        for (path, format) in formats {
            let Some(path) = path else { continue };
            anyhow::ensure!(
                targets.iter().all(|(other, ..)| other != path),
                "two reports go to {}",
                path.display()
            );
            let file = (path != Path::new("-")).then(|| create(path)).transpose();
            targets.push((
                path.clone(),
                file.with_context(|| format!("cannot write {}", path.display()))?,
                format,
            ));
        }
        Ok(Outputs {
            targets,
            verbose: self.verbose,
        })
    }
}

fn create(path: &Path) -> io::Result<File> {
    path.parent().map(fs::create_dir_all).transpose()?;
    File::create(path)
}

impl Outputs {
    /// Prints the summary and writes the files, for one implementation or several. The exit code is the worst
    /// verdict's, and never 0 if a file could not be written.
    pub fn publish(self, reports: &[Report]) -> ExitCode {
        let mut verdict = reports
            .iter()
            .map(|report| report.verdict)
            .max()
            .unwrap_or_default();
        let mut summary: Box<dyn Write> = if self.targets.iter().any(|(_, file, _)| file.is_none())
        {
            Box::new(anstream::stderr())
        } else {
            Box::new(anstream::stdout())
        };
        // A closed pipe must not cost the files or the exit code.
        let _ = match reports {
            [report] => text::write(&mut summary, report, self.verbose),
            _ => text::write_side_by_side(&mut summary, reports, self.verbose),
        };
        for (path, file, format) in self.targets {
            let sink = file.map_or_else(
                || Box::new(io::stdout()) as Box<dyn Write>,
                |file| Box::new(file),
            );
            let mut out = BufWriter::new(sink);
            if let Err(error) = format(&mut out, reports).and_then(|()| out.flush()) {
                let _ = writeln!(
                    io::stderr(),
                    "error: cannot write {}: {error}",
                    path.display()
                );
                verdict = verdict.max(Verdict::Incomplete);
            }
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
