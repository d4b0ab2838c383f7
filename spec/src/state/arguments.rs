//! The command line.

use std::collections::BTreeMap;

use super::allowed_refusal::{AllowedRefusal, DIGITS};
use super::values::is_id;
use super::{Json, Refusal, refuse, require};

pub(super) const WORKSPACE: &str = "--workspace";
pub(super) const STATE_DIR: &str = "--state-dir";
pub(super) const INPUT: &str = "--input";
pub(super) const GOAL_ID: &str = "--goal-id";
pub(super) const REVISION: &str = "--expected-revision";
pub(super) const SHA256: &str = "--expected-sha256";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Command {
    Read,
    Memory,
    History,
    Previous,
    Start,
    New,
    Checkpoint,
    Clear,
    Remember,
    Migrate,
}
use Command::*;

impl Command {
    pub const READERS: [Command; 4] = [Read, Memory, History, Previous];
    pub const WRITERS: [Command; 6] = [Start, New, Checkpoint, Clear, Remember, Migrate];

    pub fn name(self) -> &'static str {
        self.table_row().0
    }

    pub fn is_writer(self) -> bool {
        Command::WRITERS.contains(&self)
    }

    /// The rule that says what the command does when all is well.
    pub fn rule(self) -> &'static str {
        self.table_row().1
    }

    /// The name, the rule and the required options.
    fn table_row(self) -> (&'static str, &'static str, &'static [&'static str]) {
        match self {
            Read => ("read", "read.goal", &[]),
            Memory => ("memory", "read.memory", &[]),
            History => ("history", "history.lists", &[]),
            Previous => ("previous", "history.previous", &[]),
            Start => ("start", "start.creates", &[INPUT]),
            New => ("new", "new.successor", &[INPUT]),
            Checkpoint => (
                "checkpoint",
                "checkpoint.replaces",
                &[INPUT, GOAL_ID, REVISION],
            ),
            Clear => ("clear", "clear.removes", &[GOAL_ID, REVISION]),
            Remember => ("remember", "memory.merges", &[INPUT, GOAL_ID, REVISION]),
            Migrate => ("migrate", "migrate.goal", &[INPUT, SHA256]),
        }
    }

    fn options(self) -> &'static [&'static str] {
        if self == New {
            &[INPUT, GOAL_ID, REVISION]
        } else {
            self.table_row().2
        }
    }
}

/// As much of a command line as could be read.
#[derive(Debug, Default)]
pub(super) struct Arguments {
    pub command: Option<Command>,
    options: BTreeMap<&'static str, String>,
    /// Whether a guard is one that can match nothing (`cli.unmatched-guard`).
    pub malformed_guard: bool,
}

impl Arguments {
    pub fn read(
        &mut self,
        words: &[String],
        allowed: &mut AllowedRefusal,
    ) -> Result<Command, Refusal> {
        let asks_about_itself =
            |word: &String| ["--help", "-h", "help", "--version", "-V", "--"].contains(&&**word);
        let mut words = words.iter();
        while let Some(word) = words.next() {
            require(
                !asks_about_itself(word),
                "open.options",
                "the helper may have more to offer",
            )?;
            if !word.starts_with('-') && self.command.is_none() {
                let mut commands = Command::READERS.into_iter().chain(Command::WRITERS);
                self.command = commands.find(|command| command.name() == word);
                allowed.refusal_under(self.known_command()?.rule());
                continue;
            }
            let (spelled, value) = match word.split_once('=') {
                Some((spelled, value)) => {
                    allowed.arguments_under("cli.equals-form");
                    (spelled, Some(value))
                }
                None => (
                    word.as_str(),
                    words
                        .next()
                        .map(String::as_str)
                        .filter(|next| !next.starts_with("--")),
                ),
            };
            let option = self.option_named(spelled, allowed)?;
            let Some(value) = value else {
                return refuse("cli.usage", format!("{option} has no value"));
            };
            if let Some(earlier) = self.options.insert(option, value.to_owned()) {
                require(
                    earlier == value,
                    "open.options",
                    "an option is repeated with another value",
                )?;
                allowed.arguments_under("open.options");
            }
        }
        let command = self.known_command()?;
        if let Some(option) = command
            .table_row()
            .2
            .iter()
            .find(|option| self.get(option).is_none())
        {
            return refuse("cli.usage", format!("{option} is missing"));
        }
        self.normalise_guards(allowed)?;
        Ok(command)
    }

    pub fn get(&self, option: &str) -> Option<&str> {
        self.options.get(option).map(String::as_str)
    }

    /// Requires that a guard was given with this value.
    pub fn expect(&self, option: &str, value: &Json, rule: &'static str) -> Result<(), Refusal> {
        let value = value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned);
        let rule = if self.malformed_guard {
            "cli.unmatched-guard"
        } else {
            rule
        };
        require(
            self.get(option) == Some(&value),
            rule,
            &format!("{option} is not {value}"),
        )
    }

    fn known_command(&self) -> Result<Command, Refusal> {
        self.command
            .map_or_else(|| refuse("cli.usage", "there is no known command"), Ok)
    }

    fn option_named(
        &self,
        spelled: &str,
        allowed: &mut AllowedRefusal,
    ) -> Result<&'static str, Refusal> {
        let global: &[&str] = &[WORKSPACE, STATE_DIR];
        let in_place = self.command.map_or(global, Command::options);
        if let Some(option) = in_place.iter().find(|option| **option == spelled) {
            return Ok(option);
        }
        match in_place
            .iter()
            .chain(global)
            .find(|option| spelled.len() > 2 && option.starts_with(spelled))
        {
            Some(option) => {
                allowed.arguments_under("open.options");
                Ok(option)
            }
            None => refuse("cli.usage", format!("{spelled:?} is no option here")),
        }
    }

    fn normalise_guards(&mut self, allowed: &mut AllowedRefusal) -> Result<(), Refusal> {
        let is_sha256 =
            |hex: &str| hex.len() == 64 && hex.bytes().all(|digit| digit.is_ascii_hexdigit());
        for (option, well_formed) in [(GOAL_ID, is_id as fn(&str) -> bool), (SHA256, is_sha256)] {
            let Some(value) = self.options.get_mut(option) else {
                continue;
            };
            if value.contains(|letter: char| letter.is_ascii_uppercase()) {
                allowed.arguments_under("open.upper-case");
                value.make_ascii_lowercase();
            }
            self.malformed_guard |= !well_formed(value);
        }
        if let Some(revision) = self.options.get_mut(REVISION) {
            let plain = plain_integer(revision)?;
            if plain != *revision || plain.len() > DIGITS {
                allowed.arguments_under("open.revision-spelling");
            }
            self.malformed_guard |= plain.starts_with('-');
            *revision = plain;
        }
        if self.malformed_guard {
            // Only `clear` with no goal gets past such a guard, and it is free not to.
            allowed.arguments_under("open.clear-guards");
        }
        Ok(())
    }
}

/// An integer in plain digits, from any spelling that a language's own parser might take.
fn plain_integer(spelled: &str) -> Result<String, Refusal> {
    require(
        spelled.is_ascii(),
        "open.revision-spelling",
        "the revision may be in another script's digits",
    )?;
    let number = spelled.trim().replace('_', "");
    let digits = number.strip_prefix(['+', '-']).unwrap_or(&number);
    let is_integer = !digits.is_empty() && digits.bytes().all(|digit| digit.is_ascii_digit());
    require(is_integer, "cli.usage", "the revision is not an integer")?;
    Ok(match digits.trim_start_matches('0') {
        "" => "0".to_owned(),
        digits if number.starts_with('-') => format!("-{digits}"),
        digits => digits.to_owned(),
    })
}
