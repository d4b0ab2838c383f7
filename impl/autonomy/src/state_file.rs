//! The format of `autonomy.json`.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use serde_json::{Number, Value};

use crate::fields::{self, Astral, Checked, Fields, quoted, trimmed};
use crate::goal::{Goal, MAX_OBJECTIVE, MAX_REASON, Wake};
use crate::strict_json;

/// The switch, the goals and the wakes. The default is what a missing file means: enabled and empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StateFile {
    pub(crate) enabled: bool,
    pub(crate) entries: BTreeMap<String, Entry>,
}

/// What the file holds for one conversation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Entry {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) goal: Option<Goal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) wake: Option<Wake>,
}

/// Why a state file cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage(String);

impl From<std::io::Error> for Damage {
    fn from(error: std::io::Error) -> Self {
        Self(error.to_string())
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Damage {}

impl Default for StateFile {
    fn default() -> Self {
        Self {
            enabled: true,
            entries: BTreeMap::new(),
        }
    }
}

impl StateFile {
    /// Reads the file's bytes. Anything that is not understood in full is damage.
    pub fn parse(bytes: &[u8]) -> Result<Self, Damage> {
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        if malformed {
            return Err(Damage("not valid UTF-8".into()));
        }
        let value = strict_json::parse(text.as_bytes())
            .map_err(|error| Damage(format!("bad JSON: {error}")))?;
        Fields::read(value, |file| {
            file.required("schemaVersion", version)?;
            let enabled = file.required("enabled", fields::boolean)?;
            Ok(Self {
                enabled,
                entries: file.required("conversations", entries)?,
            })
        })
        .map_err(Damage)
    }

    /// The text that [`StateFile::parse`] reads back as this state.
    pub fn render(&self) -> String {
        let members: Vec<String> = self
            .entries
            .iter()
            .filter_map(|(name, entry)| entry.member(name))
            .collect();
        assemble(self.enabled, members.iter().map(String::as_str))
    }
}

impl Entry {
    /// This entry's text within `conversations`, unless it is empty.
    pub(crate) fn member(&self, name: &str) -> Option<String> {
        (*self != Self::default()).then(|| {
            let body = format!("{:#}", serde_json::json!(self)).replace('\n', "\n    ");
            format!("\n    {}: {body}", Value::from(name))
        })
    }
}

/// A whole file from the texts of its members, so that a change serialises only its own conversation.
pub(crate) fn assemble<'a>(enabled: bool, members: impl Iterator<Item = &'a str>) -> String {
    let members = members.collect::<Vec<_>>().join(",");
    format!(
        "{{\n  \"schemaVersion\": 1,\n  \"enabled\": {enabled},\n  \"conversations\": {{{members}\n  }}\n}}\n"
    )
}

fn version(value: Value) -> Checked<()> {
    if fields::count(value) == Ok(1) {
        Ok(())
    } else {
        Err("must be the number 1; no other version is understood".into())
    }
}

fn entries(value: Value) -> Checked<BTreeMap<String, Entry>> {
    let mut entries = BTreeMap::new();
    for (name, value) in fields::object(value)? {
        let entry = Fields::read(value, |entry| {
            Ok(Entry {
                goal: entry.optional("goal", goal)?,
                wake: entry.optional("wake", wake)?,
            })
        });
        let entry = entry.map_err(|problem| format!("{}: {problem}", quoted(&name)))?;
        if name.is_empty() {
            return Err("a conversation's name must not be empty".into());
        }
        if entry != Entry::default() {
            entries.insert(name, entry);
        }
    }
    Ok(entries)
}

fn goal(value: Value) -> Checked<Goal> {
    Fields::read(value, |goal| {
        Ok(Goal {
            objective: goal.required("objective", trimmed(MAX_OBJECTIVE, Astral::Once))?,
            status: goal.required("status", fields::choice)?,
            token_budget: goal.optional("tokenBudget", fields::budget)?,
            tokens_used: goal.required("tokensUsed", fields::count)?,
            time_used_seconds: goal.optional("timeUsedSeconds", seconds)?,
            created_at: goal.required("createdAt", fields::time)?,
            updated_at: goal.required("updatedAt", fields::time)?,
        })
    })
}

fn seconds(value: Value) -> Checked<Number> {
    match value {
        Value::Number(number) if number.as_f64() >= Some(0.0) => Ok(number),
        _ => Err("must be a number from 0".into()),
    }
}

fn wake(value: Value) -> Checked<Wake> {
    Fields::read(value, |wake| {
        Ok(Wake {
            at: wake.required("at", fields::time)?,
            reason: wake.required("reason", trimmed(MAX_REASON, Astral::Once))?,
            created_at: wake.required("createdAt", fields::time)?,
        })
    })
}
