//! `autonomy.json`, and the goals and wakes in it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::violation::Violation;

pub(super) const MAX_OBJECTIVE: usize = 16_384;
pub(super) const MAX_REASON: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Status {
    Active,
    Paused,
    Blocked,
    BudgetLimited,
    Complete,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Goal {
    pub objective: String,
    pub status: Status,
    pub token_budget: Option<u64>,
    pub tokens_used: u64,
}

impl Goal {
    pub fn tokens_left(&self) -> Option<u64> {
        self.token_budget
            .map(|budget| budget.saturating_sub(self.tokens_used))
    }

    pub fn is_exhausted(&self) -> bool {
        self.tokens_left() == Some(0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Wake {
    pub at: Timestamp,
    pub reason: String,
}

/// What the file, and `status`, hold for one conversation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Entry {
    pub goal: Option<Goal>,
    pub wake: Option<Wake>,
}

#[derive(Debug, Deserialize)]
pub(super) struct File {
    pub enabled: bool,
    pub conversations: BTreeMap<String, Entry>,
}

impl File {
    /// Reads the file as strictly as Clankie does. `None` is a file that does not exist.
    pub fn read(bytes: Option<&[u8]>) -> Result<File, Violation> {
        let Some(bytes) = bytes else {
            return Ok(File {
                enabled: true,
                conversations: BTreeMap::new(),
            });
        };
        let root = outline(bytes).map_err(|cause| Violation::fatal("store.fail-closed", cause))?;
        values(root).map_err(|cause| Violation::fatal("store.bad-values", cause))
    }
}

/// What is wrong with these bytes as `autonomy.json`, under the rule that makes a service fail closed on them.
pub fn damage(bytes: &[u8]) -> Option<Violation> {
    File::read(Some(bytes)).err()
}

/// Checks the version, the keys and the statuses.
fn outline(bytes: &[u8]) -> Result<Value, String> {
    let root: Value = serde_json::from_slice(bytes).map_err(|error| error.to_string())?;
    only_keys(&root, &["schemaVersion", "enabled", "conversations"])?;
    require(root["schemaVersion"] == 1, "schemaVersion is not 1")?;
    require(
        root["enabled"].is_boolean(),
        "enabled is neither true nor false",
    )?;
    for entry in root["conversations"]
        .as_object()
        .ok_or("conversations is no object")?
        .values()
    {
        only_keys(entry, &["goal", "wake"])?;
        if let Some(goal) = entry.get("goal") {
            only_keys(
                goal,
                &[
                    "objective",
                    "status",
                    "tokenBudget",
                    "tokensUsed",
                    "createdAt",
                    "updatedAt",
                ],
            )?;
            Status::deserialize(&goal["status"]).map_err(|error| error.to_string())?;
        }
        entry
            .get("wake")
            .map(|wake| only_keys(wake, &["at", "reason", "createdAt"]))
            .transpose()?;
    }
    Ok(root)
}

fn values(root: Value) -> Result<File, String> {
    for entry in root["conversations"]
        .as_object()
        .into_iter()
        .flat_map(|all| all.values())
    {
        if let Some(goal) = entry.get("goal") {
            require(goal["tokenBudget"] != 0, "tokenBudget is 0")?;
            check_text(goal, "objective", MAX_OBJECTIVE)?;
            check_times(goal, ["createdAt", "updatedAt"])?;
        }
        if let Some(wake) = entry.get("wake") {
            check_text(wake, "reason", MAX_REASON)?;
            check_times(wake, ["at", "createdAt"])?;
        }
    }
    File::deserialize(root).map_err(|error| error.to_string())
}

/// The text without surrounding white space, if that has 1 to `limit` characters.
pub(super) fn trimmed(text: &str, limit: usize) -> Option<String> {
    let text = text.trim();
    (1..=limit)
        .contains(&text.chars().count())
        .then(|| text.to_owned())
}

fn check_text(object: &Value, key: &str, limit: usize) -> Result<(), String> {
    let fits = object[key]
        .as_str()
        .and_then(|text| trimmed(text, limit))
        .is_some();
    require(
        fits,
        &format!("{key} is not a text of 1 to {limit} characters"),
    )
}

fn check_times(object: &Value, keys: [&str; 2]) -> Result<(), String> {
    let is_utc = |text: &str| text.ends_with('Z') && text.parse::<Timestamp>().is_ok();
    keys.into_iter().try_for_each(|key| {
        require(
            object[key].as_str().is_some_and(is_utc),
            &format!("{key} is not a time in UTC"),
        )
    })
}

fn only_keys(object: &Value, known: &[&str]) -> Result<(), String> {
    object
        .as_object()
        .ok_or("an object is missing")?
        .iter()
        .try_for_each(|(key, value)| {
            require(
                known.contains(&key.as_str()),
                &format!("the key {key:?} is unknown"),
            )?;
            require(!value.is_null(), &format!("{key} is null"))
        })
}

fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds {
        Ok(())
    } else {
        Err(otherwise.to_owned())
    }
}
