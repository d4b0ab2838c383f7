//! `goal-conform inspect`: the verdict on each file of a real state directory.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context as _;

use crate::suites::state::inspect::{Grade, inspect};
use crate::text::visible::{self, counted};

const LONGEST_FINDING: usize = 600;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A state directory, or a workspace that holds .use-goal
    dir: PathBuf,
    /// The workspace that the records must name [default: the state directory's parent]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let real = |path: &Path| {
        path.canonicalize()
            .with_context(|| format!("cannot open {}", path.display()))
    };
    let inner = args.dir.join(".use-goal");
    let named = if inner.exists() { &inner } else { &args.dir };
    let directory = real(named)?;
    let workspace = match &args.workspace {
        Some(workspace) => real(workspace)?,
        None => directory.parent().unwrap_or(&directory).to_owned(),
    };
    let verdicts = inspect(&directory, &workspace.to_string_lossy())
        .with_context(|| format!("cannot list {}", directory.display()))?;
    let is_state = |name: &Path| {
        ["current.md", "memory.md", "history", ".lock"]
            .iter()
            .any(|n| name.starts_with(n))
    };
    anyhow::ensure!(
        verdicts.is_empty() || verdicts.iter().any(|(name, _)| is_state(name)),
        "{} holds no state file and no .use-goal; name the state directory",
        directory.display()
    );

    let mut out = io::BufWriter::new(io::stdout().lock());
    let shown = |path: &Path| visible::line(path.as_os_str().as_bytes());
    writeln!(
        out,
        "State directory {} of the workspace {}\n",
        shown(&directory),
        shown(&workspace)
    )?;
    if named.components().as_path().is_symlink() {
        writeln!(
            out,
            "note     {} is a symlink, which helpers should refuse [files.symlink]",
            shown(named)
        )?;
    }
    for (path, verdict) in &verdicts {
        let grade = match verdict.grade {
            Grade::Sound => "ok",
            Grade::Note => "note",
            Grade::Damaged => "DAMAGED",
        };
        let line = verdict
            .line
            .map(|line| format!(":{line}"))
            .unwrap_or_default();
        let finding = visible::line(visible::clip(&verdict.finding, LONGEST_FINDING));
        writeln!(out, "{grade:<8} {}{line}: {finding}", shown(path))?;
        if let Some(advice) = &verdict.advice {
            writeln!(out, "         {advice}")?;
        }
    }
    let damaged = verdicts
        .iter()
        .filter(|(_, verdict)| verdict.grade == Grade::Damaged)
        .count();
    writeln!(
        out,
        "\n{}, {damaged} damaged. Nothing was changed.",
        counted(verdicts.len(), "file")
    )?;
    out.flush()?;
    Ok(if damaged == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
