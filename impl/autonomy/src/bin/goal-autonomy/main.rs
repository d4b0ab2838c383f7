//! The command line.

#[cfg(feature = "agents")]
mod agents;
mod client;
mod owner;
mod processes;
mod service;
mod signals;
mod state_dir;
mod terminal;
mod words;

use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use clap::{Parser, Subcommand};
use goal_autonomy::Time;
use serde_json::json;

use crate::client::Refused;
use crate::owner::Owner;
use crate::state_dir::StateDir;

const STATE_DIR_VARIABLE: &str = "GOAL_AUTONOMY_STATE_DIR";
const CONVERSATION_VARIABLE: &str = "GOAL_AUTONOMY_CONVERSATION";

/// An empty variable counts as unset, as in the shell's `${NAME:-default}`.
fn unless_empty(variable: &'static str) -> Option<&'static str> {
    let value = std::env::var_os(variable);
    value
        .is_none_or(|value| !value.is_empty())
        .then_some(variable)
}

/// Lets an always-on agent pursue one goal within a budget, and wake itself, in its owner's conversation.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit status: 0 done, 1 refused by the service, 2 bad arguments, 3 any other failure."
)]
struct Arguments {
    /// Where the state and the sockets are [default: ~/.local/state/goal-autonomy]
    #[arg(
        long,
        global = true,
        env = unless_empty(STATE_DIR_VARIABLE),
        value_name = "DIR"
    )]
    state_dir: Option<PathBuf>,

    /// The conversation to act on [default: main]
    #[arg(
        short,
        long,
        global = true,
        env = unless_empty(CONVERSATION_VARIABLE),
        value_name = "NAME"
    )]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    conversation: Option<String>,

    /// Print JSON, one value a line
    #[arg(long, global = true)]
    json: bool,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the service
    Serve {
        /// Start the clock at TIME and move it only by `set_clock`, for tests
        #[arg(long, value_name = "TIME")]
        manual_clock: Option<Time>,
    },
    #[cfg(feature = "agents")]
    #[command(flatten)]
    Agents(agents::Command),
    #[command(flatten)]
    Owner(owner::Command),
}

fn main() -> ExitCode {
    let arguments: Arguments = words::parse(std::env::args_os().collect());
    let as_json = arguments.json;
    let Err(error) = run(arguments) else {
        return ExitCode::SUCCESS;
    };
    let refused = error.downcast_ref::<Refused>();
    if error.is::<owner::OutputFailed>()
        && error
            .downcast_ref::<std::io::Error>()
            .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    if as_json {
        let (code, message) = match refused {
            Some(Refused { code, message }) => (code.as_str(), message.clone()),
            None => ("failed", format!("{error:#}")),
        };
        let _ = owner::print(&terminal::inert_json(
            &json!({"error": {"code": code, "message": message}}),
        ));
    }
    terminal::warn(format_args!("{error:#}"));
    // Only a request that surely changed nothing counts as refused.
    let is_certain = refused.is_some_and(|refused| refused.code != "storage_uncertain");
    ExitCode::from(if is_certain { 1 } else { 3 })
}

fn run(
    Arguments {
        state_dir,
        conversation,
        json,
        command,
    }: Arguments,
) -> Result<()> {
    let dir = StateDir::choose(state_dir)?;
    match command {
        Command::Serve { manual_clock } => service::serve(&dir, manual_clock),
        #[cfg(feature = "agents")]
        Command::Agents(command) => agents::run(command, dir, conversation),
        Command::Owner(command) => {
            let conversation = conversation.unwrap_or_else(|| "main".into());
            Owner {
                dir,
                conversation,
                as_json: json,
            }
            .run(command)
        }
    }
}
