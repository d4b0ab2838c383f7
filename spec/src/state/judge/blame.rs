//! Finds the rule behind a wrong value in a record.

use std::collections::HashSet;
use std::fmt::Write;

use super::{ObservedCall, Violation};
use crate::rules::Level;
use crate::state::store::CURRENT;
use crate::state::{Command, Json};

const LONGEST_QUOTE: usize = 80;

/// A place where two values differ. `None` is a member or item that is not there.
struct Difference<'a> {
    /// The keys that lead there, without the indexes.
    keys: Vec<&'a str>,
    place: String,
    expected: Option<&'a Json>,
    actual: Option<&'a Json>,
    /// Whether the missing member is there after all, under a mangled key.
    rekeyed: bool,
}

impl ObservedCall<'_> {
    /// The first difference under each rule, the MUSTs first.
    pub(super) fn wrong_values(
        &self,
        name: &str,
        expected: &Json,
        actual: &Json,
    ) -> Vec<Violation> {
        let mut found = Vec::new();
        let top = Difference {
            keys: Vec::new(),
            place: String::new(),
            expected: Some(expected),
            actual: Some(actual),
            rekeyed: false,
        };
        top.narrow(&mut found);
        let mut named = HashSet::new();
        let mut violations: Vec<Violation> = found
            .iter()
            .map(|difference| (self.rule_behind(difference, expected), difference))
            .filter(|(rule, _)| named.insert(*rule))
            .map(|(rule, difference)| Violation::new(rule, difference.describe(name)))
            .collect();
        violations.sort_by_key(|violation| violation.level() != Level::Must);
        violations
    }

    fn rule_behind(&self, difference: &Difference<'_>, record: &Json) -> &'static str {
        let command = self.step.command;
        let is = |other: Command| command == Some(other);
        match (&difference.keys[..], difference.expected, difference.actual) {
            (["extensions", "timestamps_inferred"], ..) if is(Command::Migrate) => {
                if record["status"] == *"completed" {
                    "migrate.extensions"
                } else {
                    "migrate.not-inferred"
                }
            }
            (
                ["extensions", ..],
                Some(Json::Integer(_)),
                Some(Json::Integer(_) | Json::Float(_)),
            ) => "format.integer",
            (["extensions", ..], Some(Json::Float(_)), Some(Json::Integer(_) | Json::Float(_))) => {
                "format.float"
            }
            _ if !self.is_writer() => self.command_rule(),
            _ if !record["archived"].is_null() => "retire.archive",
            _ if is(Command::Clear) => "clear.removes",
            (["workspace"], ..) => "cli.workspace-real-path",
            (["criteria_done" | "criteria_total"], ..) if difference.expected.is_some() => {
                "record.counts"
            }
            (["finished"], ..) if !is(Command::Migrate) => "record.finished",
            (["revision"], ..) if is(Command::Checkpoint) => "checkpoint.revision",
            (["revision"], ..) if is(Command::Remember) => "memory.revision",
            (["previous_goal_id"], ..)
                if self.stored(CURRENT).is_none() && !is(Command::Migrate) =>
            {
                "start.predecessor"
            }
            (["entries", "id"], ..) => "memory.merges",
            (["entries", "source_goal_id" | "recorded"], ..) => "memory.provenance",
            (_, Some(Json::String(given)), Some(Json::String(kept))) if is_mangled(given, kept) => {
                "value.verbatim"
            }
            (["extensions", ..], ..) if difference.rekeyed => "value.verbatim",
            (["extensions", ..], ..) if is(Command::Migrate) => "migrate.extensions",
            ([key, ..], ..)
                if is(Command::Checkpoint)
                    && self
                        .stored(CURRENT)
                        .is_some_and(|old| old[key] == record[key]) =>
            {
                "checkpoint.keeps"
            }
            _ => self.command_rule(),
        }
    }
}

/// Whether `kept` looks like `given` after trimming, normalising or cutting, rather than like another text.
fn is_mangled(given: &str, kept: &str) -> bool {
    let plain = |text: &str| {
        text.chars()
            .filter(char::is_ascii_graphic)
            .collect::<String>()
    };
    !given.is_ascii() || plain(given).starts_with(&plain(kept))
}

impl<'a> Difference<'a> {
    fn describe(&self, name: &str) -> String {
        let subject = match self.place.trim_start_matches('.') {
            "" => name.to_owned(),
            place => format!("{name}: `{place}`"),
        };
        format!(
            "{subject} is {}, not {}",
            quote(self.actual),
            quote(self.expected)
        )
    }

    /// Collects the innermost places where the two values differ. Of an array, only the first such item counts,
    /// since one that is missing shifts all the rest.
    fn narrow(self, found: &mut Vec<Difference<'a>>) {
        match (self.expected, self.actual) {
            (expected, actual) if expected == actual => {}
            (Some(Json::Object(expected)), Some(Json::Object(actual))) => {
                let mut extra = actual
                    .keys()
                    .filter(|key| !expected.contains_key(*key))
                    .peekable();
                let first_extra = extra.peek().copied();
                for key in expected.keys().chain(extra) {
                    let rekeyed = !actual.contains_key(key)
                        && first_extra.is_some_and(|kept| {
                            actual.get(kept) == expected.get(key) && is_mangled(key, kept)
                        });
                    let keys = self.keys.iter().copied().chain([key.as_str()]).collect();
                    let place = format!("{}.{key}", self.place);
                    Difference {
                        keys,
                        place,
                        expected: expected.get(key),
                        actual: actual.get(key),
                        rekeyed,
                    }
                    .narrow(found);
                }
            }
            (Some(Json::Array(expected)), Some(Json::Array(actual))) => {
                let index = expected
                    .iter()
                    .zip(actual)
                    .take_while(|(a, b)| a == b)
                    .count();
                let place = format!("{}[{index}]", self.place);
                Difference {
                    place,
                    expected: expected.get(index),
                    actual: actual.get(index),
                    ..self
                }
                .narrow(found);
            }
            _ => found.push(self),
        }
    }
}

fn quote(value: Option<&Json>) -> String {
    let Some(value) = value else {
        return "absent".into();
    };
    let spelled = value.to_string();
    let mut quote: String = spelled.chars().take(LONGEST_QUOTE).collect();
    if quote.len() < spelled.len() {
        let _ = write!(quote, "… ({} bytes)", spelled.len());
    }
    quote
}
