//! The owner's commands, as they are typed.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::tail;

#[derive(Subcommand)]
pub enum Command {
    /// Show what is going on, what has happened and was spent, and what to do next
    Status {
        /// Show every conversation
        #[arg(long)]
        all: bool,
    },
    /// Set, pause, resume, budget or clear the goal
    #[command(subcommand)]
    Goal(GoalCommand),
    /// Clear the wake
    #[command(subcommand)]
    Wake(WakeCommand),
    /// End the running turn and the agent's commands, pause the goal and hold the wake
    Stop {
        /// Stop every conversation
        #[arg(long)]
        all: bool,
    },
    /// Go on after a stop or a failure: the goal, the wake and waiting messages, at once
    Resume,
    /// Give the agent a new session
    #[command(subcommand)]
    Session(SessionCommand),
    /// Move the conversation to another directory
    #[command(subcommand)]
    Project(ProjectCommand),
    /// Turn autonomy on, in every conversation
    On,
    /// Turn autonomy off, in every conversation; a running turn goes on
    Off,
    /// Send a message; by default it joins an autonomous turn and waits behind a human one
    Send {
        /// Join whichever turn is running
        #[arg(long, conflicts_with = "queue")]
        steer: bool,
        /// Wait for a turn of its own
        #[arg(long)]
        queue: bool,
        #[command(flatten)]
        place: Place,
        /// The message, or - to read it from standard input
        #[arg(required = true)]
        text: Vec<String>,
    },
    /// Show events and follow them, also across restarts of the service
    Tail(tail::Options),
    /// Grant an agent's request for permission, once
    Allow { permission: String },
    /// Refuse an agent's request for permission
    Deny { permission: String },
}

#[derive(Subcommand)]
pub enum GoalCommand {
    /// Set a goal, which starts at once
    Set {
        /// Stop after this many tokens, such as 50000, 50k or 1.5m
        #[arg(short, long, value_name = "TOKENS", value_parser = tokens)]
        budget: Option<u64>,
        #[command(flatten)]
        place: Place,
        /// The objective, or - to read it from standard input
        #[arg(required = true)]
        objective: Vec<String>,
    },
    /// Stop working on the goal until it is resumed
    Pause,
    /// Go on at once with a goal that is paused, blocked or waiting
    Resume,
    /// Change the budget; tokens already used still count
    Budget {
        /// The new total, such as 50000, 50k or 1.5m
        #[arg(value_parser = tokens)]
        tokens: u64,
    },
    /// Remove the goal
    Clear,
}

#[derive(Subcommand)]
pub enum WakeCommand {
    /// Remove the wake
    Clear,
}

#[derive(Subcommand)]
pub enum SessionCommand {
    /// Begin the next turn in a new session, without the history of this one
    Clear,
}

#[derive(Subcommand)]
pub enum ProjectCommand {
    /// Have the agent work in this directory from now on, in a new session
    Set { dir: PathBuf },
}

#[derive(Args)]
pub struct Place {
    /// The project to work in [default: the conversation's, or for a new one the current directory]
    #[arg(long, value_name = "DIR")]
    pub cwd: Option<PathBuf>,
}

/// A count as people type it. `1.500` is refused: it means 1500 to some and 1.5 to others.
fn tokens(text: &str) -> Result<u64, &'static str> {
    let text = text.to_ascii_lowercase().replace('_', "");
    let (number, zeros) = match (text.strip_suffix('k'), text.strip_suffix('m')) {
        (Some(number), _) => (number, 3),
        (_, Some(number)) => (number, 6),
        _ => (text.as_str(), 0),
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let count = format!("{whole}{fraction:0<zeros$}").parse().ok();
    count
        .filter(|count| *count > 0 && fraction.len() <= zeros)
        .ok_or("write a whole number from 1, such as 50000, 50k or 1.5m")
}

#[cfg(test)]
mod tests {
    use super::tokens;

    #[test]
    fn counts_are_read_as_typed_or_refused() {
        for (text, count) in [
            ("7", 7),
            ("50_000", 50_000),
            ("50k", 50_000),
            ("1.5M", 1_500_000),
            (".5k", 500),
        ] {
            assert_eq!(tokens(text), Ok(count));
        }
        for text in [
            "",
            "k",
            "0",
            "-1",
            "1.500",
            "1,500",
            "1.2345k",
            "1e3",
            "99999999999999999999",
        ] {
            assert!(tokens(text).is_err(), "{text}");
        }
    }
}
