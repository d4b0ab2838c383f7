//! The owner's commands.

mod describe;
mod tail;

use std::io::{Read, Write};

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use goal_autonomy::{MAX_REQUEST_BYTES, Role};
use serde_json::{Value, json};

use crate::client::Client;
use crate::state_dir::StateDir;
use crate::terminal::inert_json;

#[derive(Subcommand)]
pub enum Command {
    /// Show the switch, the goal, the wake and what is running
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
        /// The objective, or - to read it from standard input
        #[arg(required = true)]
        objective: Vec<String>,
    },
    /// Stop working on the goal until it is resumed
    Pause,
    /// Go on with a paused or blocked goal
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

/// Marks a failure to write to stdout.
#[derive(Debug)]
pub struct OutputFailed;

impl std::fmt::Display for OutputFailed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("cannot write to standard output")
    }
}

pub fn print(text: &str) -> Result<()> {
    writeln!(std::io::stdout(), "{text}").context(OutputFailed)
}

pub fn run(command: Command, dir: &StateDir, conversation: &str, as_json: bool) -> Result<()> {
    let within = |mut params: Value| {
        params["conversation"] = conversation.into();
        params
    };
    let (method, params) = match command {
        Command::Status { all } => return status(dir, conversation, all, as_json),
        Command::Tail(options) => return tail::run(&options, dir, conversation, as_json),
        Command::Goal(GoalCommand::Set { budget, objective }) => (
            "set_goal",
            within(json!({"objective": text_of(&objective)?, "tokenBudget": budget})),
        ),
        Command::Goal(GoalCommand::Pause) => {
            ("set_goal_status", within(json!({"status": "paused"})))
        }
        Command::Goal(GoalCommand::Resume) => {
            ("set_goal_status", within(json!({"status": "active"})))
        }
        Command::Goal(GoalCommand::Budget { tokens }) => {
            ("set_budget", within(json!({"tokenBudget": tokens})))
        }
        Command::Goal(GoalCommand::Clear) => ("clear_goal", within(json!({}))),
        Command::Wake(WakeCommand::Clear) => ("clear_wake", within(json!({}))),
        Command::On => ("set_enabled", json!({"enabled": true})),
        Command::Off => ("set_enabled", json!({"enabled": false})),
        Command::Send { steer, queue, text } => {
            let delivery = steer.then_some("steer").or(queue.then_some("queue"));
            (
                "send",
                within(json!({"text": text_of(&text)?, "delivery": delivery})),
            )
        }
        Command::Allow { permission } => (
            "answer_permission",
            json!({"permission": permission, "allow": true}),
        ),
        Command::Deny { permission } => (
            "answer_permission",
            json!({"permission": permission, "allow": false}),
        ),
    };
    let result = Client::connect(dir, Role::Owner)?.call(method, params)?;
    print(&if as_json {
        inert_json(&result)
    } else {
        describe::result(method, &result)
    })
}

fn status(dir: &StateDir, conversation: &str, all: bool, as_json: bool) -> Result<()> {
    let mut client = Client::connect(dir, Role::Owner)?;
    let listed = if all {
        client.call("list_conversations", json!({}))?
    } else {
        Value::Null
    };
    // With no conversation at all, the default one still shows the switch.
    let names = listed["conversations"]
        .as_array()
        .filter(|names| !names.is_empty());
    for (index, name) in names
        .unwrap_or(&vec![conversation.into()])
        .iter()
        .enumerate()
    {
        let mut status = client.call("status", json!({"conversation": name}))?;
        status["conversation"] = name.clone();
        status["activity"] = client.call("activity", json!({"conversation": name}))?;
        let gap = if index == 0 { "" } else { "\n" };
        print(&if as_json {
            inert_json(&status)
        } else {
            format!("{gap}{}", describe::status(&status))
        })?;
    }
    Ok(())
}

/// The words of the command line as one text, or standard input for a lone `-`.
fn text_of(words: &[String]) -> Result<String> {
    if words != ["-"] {
        return Ok(words.join(" "));
    }
    let mut bytes = Vec::new();
    std::io::stdin()
        .take(MAX_REQUEST_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .context("cannot read standard input")?;
    ensure!(
        bytes.len() <= MAX_REQUEST_BYTES,
        "standard input has more than {MAX_REQUEST_BYTES} bytes"
    );
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed, "standard input is not valid UTF-8");
    Ok(text.into_owned())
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
