//! The command line. Each subcommand has a file with its `Args` and its `run`.

mod corpus;
mod explain;
mod export;
mod fuzz;
mod inspect;
mod list;
mod replay;
mod report;
mod run;
mod trace;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

const EXIT_CODES: &str = "Exit codes: 0 pass, 1 fail, 2 bad arguments, 3 incomplete (no verdict).";

/// Judges any goal state helper or autonomy service against its contract
#[derive(Parser)]
#[command(name = "goal-conform", version = crate::report::version::line(), after_help = EXIT_CODES)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Judge a helper: goal-conform run -- node port.mjs
    #[command(after_help = EXIT_CODES)]
    Run(Box<run::Args>),
    /// Search for defects with generated cases: goal-conform fuzz -- node port.mjs
    #[command(after_help = EXIT_CODES)]
    Fuzz(Box<fuzz::Args>),
    /// Show the file calls of one command: goal-conform trace -- ./helper --workspace . read
    Trace(Box<trace::Args>),
    /// Bring a kept finding about again, fault included; its repro.sh runs this
    Replay(replay::Args),
    /// Write seeds for a port's own fuzzer, each with its verdict
    Corpus(corpus::Args),
    /// List the cases, each with the rules that it enforces
    List(list::Args),
    /// Show a rule in full
    Explain(explain::Args),
    /// Merge shards, set implementations side by side, or convert a JSON report
    #[command(after_help = EXIT_CODES)]
    Report(report::Args),
    /// Check a real state directory, and with --fix mend it
    #[command(
        after_help = "Exit codes: 0 nothing is damaged, 1 something still is, 2 bad arguments or no lock."
    )]
    Inspect(inspect::Args),
    /// Print the golden cases as plain JSON, for a port's own unit tests
    Export(export::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

impl Cli {
    /// An error is one of usage, and exits 2.
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self.command {
            Command::Run(args) => run::run(&args),
            Command::Fuzz(args) => fuzz::run(&args),
            Command::Trace(args) => trace::run(&args),
            Command::Replay(args) => replay::run(&args),
            Command::Corpus(args) => corpus::run(&args),
            Command::List(args) => list::run(&args),
            Command::Explain(args) => explain::run(&args),
            Command::Report(args) => report::run(&args),
            Command::Inspect(args) => inspect::run(&args),
            Command::Export(args) => export::run(&args),
            Command::Completions { shell } => completions(shell),
        }
    }
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    // The generator panics on a failed write, so it gets a buffer.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "goal-conform", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
