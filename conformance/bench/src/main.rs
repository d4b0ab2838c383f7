//! Prints each speed target beside what one run measures. `docs/evidence.md` has the method.

mod archives;
mod measure;
mod replay;
mod runner;
mod samples;
mod sizes;
mod startup;
mod table;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};

use measure::Helper;
use table::Table;

/// Measures the runner and goal-state against their speed targets. Exits 1 if one is missed.
#[derive(Parser)]
struct Arguments {
    /// Run this section alone; repeatable
    #[arg(long, value_name = "SECTION")]
    only: Vec<Section>,
    /// Where to make state directories and sandboxes [default: the system's temporary directory]
    #[arg(long, value_name = "DIR")]
    tmp_dir: Option<PathBuf>,
    /// Measure the binaries in DIR, in place of a release build of this checkout
    #[arg(long, value_name = "DIR")]
    binaries: Option<PathBuf>,
    /// The helper to compare with, such as `/usr/bin/python3 port.py`
    #[arg(required = true, trailing_var_arg = true)]
    peer: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Section {
    /// `read`, against an empty program and the peer
    Startup,
    /// `history` and `previous` over many archives
    Archives,
    /// Large records, and input past the limits
    Sizes,
    /// The runner on goal-state, against a bare replay of its calls
    Runner,
    /// The runner on the peer, against the peer's own `read`
    RunnerOnPeer,
}

/// What every section needs.
struct Bench {
    binaries: PathBuf,
    /// Where this crate's other programs are.
    tools: PathBuf,
    reference: Helper,
    peer: Helper,
    tmp_dir: PathBuf,
}

impl Bench {
    fn scratch(&self) -> Result<tempfile::TempDir> {
        Ok(tempfile::Builder::new()
            .prefix("goal-bench-")
            .tempdir_in(&self.tmp_dir)?)
    }
}

fn main() -> Result<ExitCode> {
    let arguments = Arguments::parse();
    let binaries = match arguments.binaries {
        Some(given) => fs::canonicalize(given).context("--binaries")?,
        None => build_products()?,
    };
    let bench = Bench {
        reference: Helper::new([binaries.join("goal-state").into()]),
        peer: Helper::new(arguments.peer),
        tmp_dir: fs::canonicalize(arguments.tmp_dir.unwrap_or_else(env::temp_dir))
            .context("--tmp-dir")?,
        binaries,
        tools: cargo("build --release -p goal-bench")?,
    };
    let mut table = Table::default();
    for section in Section::value_variants() {
        if arguments.only.is_empty() || arguments.only.contains(section) {
            let measure = match section {
                Section::Startup => startup::measure,
                Section::Archives => archives::measure,
                Section::Sizes => sizes::measure,
                Section::Runner => runner::on_reference,
                Section::RunnerOnPeer => runner::on_peer,
            };
            measure(&bench, &mut table)?;
        }
    }
    Ok(table.finish())
}

fn build_products() -> Result<PathBuf> {
    let built = cargo("build --release")?;
    if cfg!(target_os = "linux") {
        // The packages hold a static goal-state, which starts sooner.
        cargo(
            "rustc --release -p goal-state --bin goal-state -- -C target-feature=+crt-static -C relocation-model=static",
        )?;
    }
    Ok(built)
}

/// Makes a release build, and gives its directory.
fn cargo(arguments: &str) -> Result<PathBuf> {
    let built = Command::new(env!("CARGO"))
        .current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."))
        .args(arguments.split(' '))
        .status()?;
    ensure!(built.success(), "the release build failed");
    Ok(env::current_exe()?
        .ancestors()
        .nth(2)
        .context("this program is not under `target/`")?
        .join("release"))
}
