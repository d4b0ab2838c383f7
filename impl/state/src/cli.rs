//! The command line: arguments in, one JSON value and an exit code out.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use nix::sys::signal::{SigSet, Signal};

use crate::error::{Action, Cause};
use crate::json::Members;
use crate::os::retrying;
use crate::stream::Waiting;
use crate::{Command, Error, ExpectedRevision, Os, Store, limits};

/// Keeps a long task's goal, history and memory in a workspace.
#[derive(Parser)]
#[command(
    name = "goal-state",
    version = concat!(env!("CARGO_PKG_VERSION"), " (state contract v1)"),
    after_help = include_str!("help.txt"),
    disable_help_subcommand = true
)]
struct Arguments {
    /// The project's root directory
    #[arg(long, value_name = "DIR", default_value = ".")]
    workspace: OsString,
    /// Where the state is kept: absolute, or relative to the workspace
    #[arg(long, value_name = "DIR", default_value = ".use-goal")]
    state_dir: OsString,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    /// Print the current goal, or null
    Read,
    /// Print the memory record, or null
    Memory,
    /// Print the archived goals, newest first
    History,
    /// Print the newest archived goal, or null
    Previous,
    /// Create a goal, if there is none: --input
    Start(Input),
    /// Archive the current goal and start another: --input [--goal-id --expected-revision]
    New {
        #[command(flatten)]
        input: Input,
        /// The current goal's id; needed exactly when there is one
        #[arg(long, value_name = "ID")]
        goal_id: Option<OsString>,
        /// The current goal's revision; needed exactly when there is one
        #[arg(long, value_name = "N", allow_negative_numbers = true)]
        expected_revision: Option<ExpectedRevision>,
    },
    /// Update the current goal: --input --goal-id --expected-revision
    Checkpoint {
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        seen: Seen,
    },
    /// Archive the current goal and leave none: --goal-id --expected-revision
    Clear(Seen),
    /// Add or replace memory entries: --input --goal-id --expected-revision (the memory's; 0 at first)
    Remember {
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        seen: Seen,
    },
    /// Back up a legacy `# Current Goal` document and make it a goal: --input --expected-sha256
    Migrate {
        #[command(flatten)]
        input: Input,
        /// The SHA-256 of current.md as you read it, in hex
        #[arg(long, value_name = "HEX")]
        expected_sha256: OsString,
    },
}

#[derive(Args)]
struct Input {
    /// A JSON file, or - for standard input; `goal-state --help` shows what it holds
    #[arg(long, value_name = "FILE")]
    input: OsString,
}

#[derive(Args)]
struct Seen {
    /// The current goal's id, from `read`
    #[arg(long, value_name = "ID")]
    goal_id: OsString,
    /// The goal's revision, from `read`; for `remember` the memory's, or 0 if there is none
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    expected_revision: ExpectedRevision,
}

/// Runs `goal-state` with this process's arguments and standard streams.
pub fn run() -> ExitCode {
    // Past `ulimit -f`, a write should fail and be reported, not end the process.
    let _ = SigSet::from(Signal::SIGXFSZ).thread_block();
    let answer = match Arguments::try_parse() {
        Ok(arguments) => arguments.execute().map(|json| json + "\n"),
        Err(usage) if usage.use_stderr() => {
            complain(&usage.to_string());
            return ExitCode::from(2);
        }
        Err(help) => Ok(help.to_string()),
    };
    match answer.and_then(|answer| Ok(print(&answer).map_err(Cause::Answer)?)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let mut report = String::new();
            Members::object(&mut report, |members| {
                members.put("error", error.to_string().as_str())
            });
            complain(&(report + "\n"));
            ExitCode::FAILURE
        }
    }
}

fn print(answer: &str) -> io::Result<()> {
    Waiting(io::stdout()).write_all(answer.as_bytes())
}

/// If stderr fails too, the exit code is all that is left.
fn complain(message: &str) {
    let _ = Waiting(io::stderr()).write_all(message.as_bytes());
}

impl Arguments {
    fn execute(&self) -> Result<String, Error> {
        let workspace = real_workspace(directory("--workspace", &self.workspace)?)?;
        let store = Store::new(
            Os,
            Os,
            &workspace,
            directory("--state-dir", &self.state_dir)?,
        );
        match &self.verb {
            Verb::Read => store.execute(Command::Read),
            Verb::Memory => store.execute(Command::Memory),
            Verb::History => store.execute(Command::History),
            Verb::Previous => store.execute(Command::Previous),
            Verb::Start(input) => store.execute(Command::Start {
                input: &input.read()?,
            }),
            Verb::New {
                input,
                goal_id,
                expected_revision,
            } => store.execute(Command::New {
                input: &input.read()?,
                goal_id: goal_id.as_deref().map(OsStr::to_string_lossy).as_deref(),
                revision: expected_revision.as_ref(),
            }),
            Verb::Checkpoint { input, seen } => store.execute(Command::Checkpoint {
                input: &input.read()?,
                goal_id: &seen.goal_id.to_string_lossy(),
                revision: &seen.expected_revision,
            }),
            Verb::Clear(seen) => store.execute(Command::Clear {
                goal_id: &seen.goal_id.to_string_lossy(),
                revision: &seen.expected_revision,
            }),
            Verb::Remember { input, seen } => store.execute(Command::Remember {
                input: &input.read()?,
                goal_id: &seen.goal_id.to_string_lossy(),
                revision: &seen.expected_revision,
            }),
            Verb::Migrate {
                input,
                expected_sha256,
            } => store.execute(Command::Migrate {
                input: &input.read()?,
                sha256: &expected_sha256.to_string_lossy(),
            }),
        }
    }
}

fn directory<'a>(option: &'static str, value: &'a OsStr) -> Result<&'a Path, Cause> {
    if value.is_empty() {
        Err(Cause::EmptyOption(option))
    } else {
        Ok(value.as_ref())
    }
}

fn real_workspace(given: &Path) -> Result<String, Cause> {
    let find = || {
        let real = fs::canonicalize(given)?;
        if fs::metadata(&real)?.is_dir() {
            Ok(real)
        } else {
            Err(io::ErrorKind::NotADirectory.into())
        }
    };
    let real = retrying(find).map_err(Action::FindWorkspace.on(given))?;
    real.into_os_string()
        .into_string()
        .map_err(|real| Cause::WorkspaceNotUtf8(real.into()))
}

impl Input {
    /// Reads at most one byte past the limit: enough for the store to refuse an endless stream.
    fn read(&self) -> Result<Vec<u8>, Cause> {
        let read = || {
            let source: Box<dyn Read> = if self.input == "-" {
                Box::new(Waiting(io::stdin()))
            } else {
                Box::new(Waiting(File::open(&self.input)?))
            };
            let mut bytes = Vec::new();
            source
                .take(limits::INPUT_BYTES as u64 + 1)
                .read_to_end(&mut bytes)?;
            Ok(bytes)
        };
        read().map_err(Action::ReadInput.on(self.input.as_ref()))
    }
}
