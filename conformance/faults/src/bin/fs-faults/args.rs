//! The command line.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

const EXAMPLE: &str = "\
Each CMD is a shell command. All run in a scratch directory, and $FS_FAULTS_ORIGIN is the one you are in.

Example:
  fs-faults --setup 'echo a > f' -- sed -i s/a/b/ f

Exit codes: 0 pass, 1 fail, 2 bad arguments, 3 incomplete.";

/// Finds what a kill, an I/O error, a power cut or a rival does to a program's files
#[derive(Debug, clap::Parser)]
#[command(name = "fs-faults", version, after_help = EXAMPLE, arg_required_else_help = true)]
pub struct Args {
    /// Fills the scratch directory
    #[arg(long, value_name = "CMD")]
    pub setup: Option<OsString>,

    /// Prints what the program's user would see [default: the files that exist before or after]
    #[arg(long, value_name = "CMD")]
    pub observe: Option<OsString>,

    /// Exits 0 on any acceptable state, for a program that may rightly stop half way
    #[arg(long, value_name = "CMD")]
    pub check: Option<OsString>,

    /// Runs while the program is paused at each of its calls, and the other way round
    #[arg(long, value_name = "CMD")]
    pub rival: Option<OsString>,

    /// Fails on warnings too
    #[arg(long)]
    pub strict: bool,

    /// Writes the report as JSON
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,

    /// Tries 16 times as many states, and the rare errors too
    #[arg(long)]
    pub thorough: bool,

    /// Picks among the states and faults where there are too many
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub seed: u64,

    /// The time limit for one command
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_timeout)]
    pub timeout: Duration,

    /// Leaves the files of each finding in a new directory under DIR
    #[arg(long, value_name = "DIR")]
    pub keep: Option<PathBuf>,

    /// Tries only this fault, as a finding names it
    #[arg(long, value_name = "FAULT")]
    pub replay: Option<String>,

    /// Leaves the program stopped at the replayed fault, for a debugger
    #[arg(long, requires = "replay")]
    pub stop: bool,

    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "PROGRAM")]
    pub program: Vec<OsString>,
}

impl Args {
    /// A limit on states or runs, as `--thorough` widens it.
    pub fn scaled(&self, limit: usize) -> usize {
        if self.thorough { limit * 16 } else { limit }
    }

    /// Refuses at once a report that could not be written, or that would replace the program or its input.
    pub fn check_outputs(&self) -> Result<(), String> {
        let Some(json) = &self.json else {
            return Ok(());
        };
        let is_named = |word: &OsString| {
            let real = |path: &Path| path.canonicalize().ok();
            json.is_file() && real(Path::new(word)) == real(json)
        };
        let directory = Path::new(".").join(json.parent().unwrap_or(json));
        if json.is_dir() || !directory.is_dir() {
            Err(format!(
                "--json {} is not a file in an existing directory",
                json.display()
            ))
        } else if self.program.iter().any(is_named) {
            Err(format!(
                "--json {} would replace a file that the command names",
                json.display()
            ))
        } else {
            Ok(())
        }
    }
}

fn parse_timeout(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(limit) if limit.is_zero() => Err("it must be above 0".into()),
        parsed => parsed.map_err(|error| error.to_string()),
    }
}
