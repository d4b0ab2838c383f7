//! `goal-conform inspect`: the verdict on each file of a real state directory, and its repair.

mod prevention;
mod text;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, bail, ensure};
use serde::Serialize;

use crate::suites::state::inspect::{FileReport, Remedy, Verdict, inspect, recorded_workspace};
use crate::text::{file, shell};
use prevention::Prevention;

const USUAL_NAME: &str = ".use-goal";

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A state directory, or a workspace that holds .use-goal
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// The workspace that the records must name [default: the state directory's parent]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Mend whatever has exactly one right answer, and keep the originals
    #[arg(long)]
    fix: bool,
    /// As --fix, and take over the records of a workspace that was moved or cloned
    #[arg(long)]
    adopt: bool,
    /// Write the report as JSON to FILE, or with no FILE print it in place of the text
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    json: Option<PathBuf>,
}

#[derive(Serialize)]
struct Report {
    report_version: u32,
    state_directory: String,
    workspace: String,
    damaged: usize,
    mended: usize,
    files: Vec<FileReport>,
    prevention: Prevention,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let stdout = Path::new("-");
    let (dir, json) = match args.json.as_deref() {
        // In `inspect --json DIR` the word cannot be the report's file.
        Some(word) if word.is_dir() && args.dir == Path::new(".") => (word, Some(stdout)),
        json => (args.dir.as_path(), json),
    };
    let remedy = args
        .adopt
        .then_some(Remedy::Adopt)
        .or(args.fix.then_some(Remedy::Fix));
    let place = Place::find(dir, args.workspace.as_deref())?;
    if remedy.is_some() {
        place.check_mendable(args)?;
    }
    let workspace = place.workspace.to_string_lossy().into_owned();
    let files = inspect(&place.directory, &workspace, remedy)?;
    let count = |verdict| files.iter().filter(|file| file.verdict == verdict).count();
    let report = Report {
        report_version: 1,
        state_directory: place.directory.to_string_lossy().into_owned(),
        workspace,
        damaged: count(Verdict::Damaged),
        mended: count(Verdict::Mended),
        prevention: Prevention::new(&place.directory, &place.workspace),
        files,
    };

    let as_json = || serde_json::to_string_pretty(&report).map(|json| json + "\n");
    let mut out = io::BufWriter::new(io::stdout().lock());
    if json == Some(stdout) {
        out.write_all(as_json()?.as_bytes())?;
    } else {
        text::write(&mut out, &report, &place, remedy)?;
    }
    out.flush()?;
    if let Some(path) = json
        && path != stdout
    {
        file::write(path, &as_json()?)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(if report.damaged == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

/// A state directory and its workspace, by their real paths.
struct Place {
    directory: PathBuf,
    workspace: PathBuf,
    /// The symlink through which the directory was named, if it was.
    symlink: Option<PathBuf>,
}

impl Place {
    fn find(dir: &Path, workspace: Option<&Path>) -> anyhow::Result<Place> {
        let real = |path: &Path| {
            path.canonicalize()
                .with_context(|| format!("cannot open {}", path.display()))
        };
        let inner = dir.join(USUAL_NAME);
        let named: PathBuf = if inner.exists() {
            inner
        } else {
            dir.components().collect()
        };
        let directory = real(&named)?;
        let symlink = named.is_symlink().then_some(named);
        let workspace = match (workspace, &symlink) {
            (Some(workspace), _) => real(workspace)?,
            (None, Some(link)) => real(Path::new(".").join(link).parent().unwrap_or(link))?,
            (None, None) => directory.parent().unwrap_or(&directory).to_owned(),
        };
        ensure!(
            workspace.is_dir(),
            "the workspace {} is not a directory",
            workspace.display()
        );
        Ok(Place {
            directory,
            workspace,
            symlink,
        })
    }

    fn check_mendable(&self, args: &Args) -> anyhow::Result<()> {
        if let Some(link) = &self.symlink {
            bail!(
                "{} is a symlink; name the real directory, and give --workspace",
                link.display()
            );
        }
        if !args.adopt {
            return Ok(());
        }
        ensure!(
            self.workspace.to_str().is_some(),
            "a record cannot hold the workspace's path, which is not UTF-8"
        );
        // The parent is only a guess for a directory that the helper reaches through --state-dir.
        if args.workspace.is_none()
            && !self.directory.ends_with(USUAL_NAME)
            && let Some(recorded) = recorded_workspace(&self.directory)
            && Path::new(&recorded) != self.workspace
        {
            bail!(
                "the records belong to {recorded}; say with --workspace which workspace adopts them"
            );
        }
        Ok(())
    }

    /// The command that applies a remedy here.
    fn command(&self, option: &str) -> String {
        let mut command = format!("goal-conform inspect {}", shell::quote(&self.directory));
        if self.directory != self.workspace.join(USUAL_NAME) {
            command += &format!(" --workspace {}", shell::quote(&self.workspace));
        }
        format!("{command} {option}")
    }
}
