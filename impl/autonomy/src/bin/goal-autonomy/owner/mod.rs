//! Carries out the owner's commands.

mod commands;
mod describe;
mod status;
mod stop;
mod tail;

use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use goal_autonomy::MAX_REQUEST_BYTES;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use self::commands::Command;
use self::commands::{GoalCommand, Place, ProjectCommand, SessionCommand, WakeCommand};
use self::status::{Activity, Status};
use crate::client::Client;
use crate::state_dir::{self, StateDir};
use crate::terminal::{inert_json, warn};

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

/// Where the owner's command goes, and how its result is shown.
pub struct Owner {
    pub dir: StateDir,
    pub conversation: String,
    pub as_json: bool,
}

impl Owner {
    pub fn run(&self, command: Command) -> Result<()> {
        let answer = |permission, allow| {
            let params = json!({"permission": permission, "allow": allow});
            self.show("answer_permission", params, describe::verdict)
        };
        match command {
            Command::Status { all } => self.status(all),
            Command::Tail(options) => tail::run(&options, self),
            Command::Goal(command) => self.goal(command),
            Command::Wake(WakeCommand::Clear) => self.change("clear_wake", json!({})),
            Command::Session(SessionCommand::Clear) => self.change("clear_session", json!({})),
            Command::Project(ProjectCommand::Set { dir }) => {
                self.change("set_project", json!({"project": state_dir::project(&dir)?}))
            }
            Command::Stop { all } => stop::run(self, all),
            Command::Resume => {
                let _: Value = self.call("resume", self.within(json!({})))?;
                self.status(false)
            }
            Command::On => self.show("set_enabled", json!({"enabled": true}), describe::switch),
            Command::Off => self.show("set_enabled", json!({"enabled": false}), describe::switch),
            Command::Send {
                steer,
                queue,
                place,
                text,
            } => {
                let delivery = steer.then_some("steer").or(queue.then_some("queue"));
                let params =
                    place.add_to(json!({"text": text_of(&text)?, "delivery": delivery}))?;
                self.show("send", self.within(params), describe::admission)?;
                self.notify(Some(&place), false);
                Ok(())
            }
            Command::Allow { permission } => answer(permission, true),
            Command::Deny { permission } => answer(permission, false),
        }
    }

    fn goal(&self, command: GoalCommand) -> Result<()> {
        match command {
            GoalCommand::Set {
                budget,
                place,
                objective,
            } => {
                let params = json!({"objective": text_of(&objective)?, "tokenBudget": budget});
                self.change("set_goal", place.add_to(params)?)?;
                self.notify(Some(&place), budget.is_some());
            }
            GoalCommand::Budget { tokens } => {
                self.change("set_budget", json!({"tokenBudget": tokens}))?;
                self.notify(None, true);
            }
            GoalCommand::Pause => self.change("set_goal_status", json!({"status": "paused"}))?,
            GoalCommand::Resume => self.change("set_goal_status", json!({"status": "active"}))?,
            GoalCommand::Clear => self.change("clear_goal", json!({}))?,
        }
        Ok(())
    }

    fn within(&self, mut params: Value) -> Value {
        params["conversation"] = self.conversation.as_str().into();
        params
    }

    fn call<T: DeserializeOwned>(&self, method: &str, params: Value) -> Result<T> {
        Client::connect(&self.dir)?.call(method, params)
    }

    fn print(&self, result: &Value, words: &str) -> Result<()> {
        if self.as_json {
            print(&inert_json(result))
        } else {
            print(words)
        }
    }

    fn show(&self, method: &str, params: Value, describe: fn(&Value) -> String) -> Result<()> {
        let result = self.call(method, params)?;
        self.print(&result, &describe(&result))
    }

    /// A request that is answered with the conversation's status.
    fn change(&self, method: &str, params: Value) -> Result<()> {
        let result: Value = self.call(method, self.within(params))?;
        self.print(&result, &Status::deserialize(&result)?.describe(&self.dir))
    }

    /// Says what the owner would not expect of a request that has succeeded.
    fn notify(&self, place: Option<&Place>, sets_budget: bool) {
        let Ok(activity) = self.call::<Activity>("activity", self.within(json!({}))) else {
            return;
        };
        if let (Some(Place { cwd: None }), Some(project), Some(here)) =
            (place, &activity.project, here())
            && !Path::new(&here).starts_with(project)
        {
            warn(format_args!(
                "this conversation works in {project}, not here; for this directory, begin another with -c NAME, \
                 or move it with `project set .`"
            ));
        }
        if sets_budget && activity.bypasses_meter {
            warn(describe::BYPASSED);
        }
    }

    fn conversations(&self) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Listed {
            conversations: Vec<String>,
        }
        Ok(self
            .call::<Listed>("list_conversations", json!({}))?
            .conversations)
    }

    /// Every conversation, or the owner's. With none at all, the owner's stands in.
    fn chosen(&self, all: bool) -> Result<Vec<String>> {
        let mut names = if all {
            self.conversations()?
        } else {
            Vec::new()
        };
        if names.is_empty() {
            names.push(self.conversation.clone());
        }
        Ok(names)
    }

    fn status(&self, all: bool) -> Result<()> {
        let mut client = Client::connect(&self.dir)?;
        for (index, name) in self.chosen(all)?.into_iter().enumerate() {
            let mut status: Value = client.call("status", json!({"conversation": name}))?;
            status["conversation"] = name.as_str().into();
            status["activity"] = client.call("activity", json!({"conversation": name}))?;
            let gap = if index == 0 { "" } else { "\n" };
            let words = Status::deserialize(&status)?.describe(&self.dir);
            self.print(&status, &format!("{gap}{words}"))?;
        }
        if !all && !self.as_json {
            let others = self
                .conversations()?
                .into_iter()
                .filter(|name| *name != self.conversation);
            if let count @ 1.. = others.count() {
                print(&format!("others       {count} more; see `status --all`"))?;
            }
        }
        Ok(())
    }
}

impl Place {
    fn add_to(&self, mut params: Value) -> Result<Value> {
        params["from"] = here().into();
        params["project"] = self
            .cwd
            .as_deref()
            .map(state_dir::project)
            .transpose()?
            .into();
        Ok(params)
    }
}

/// A directory that has been removed, say, is no reason to refuse a message.
fn here() -> Option<String> {
    state_dir::project(Path::new(".")).ok()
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
