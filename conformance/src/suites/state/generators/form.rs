//! The plainest valid object of each kind, which supplies whatever a generated one leaves out.
//!
//! Shrinking can thus drop any member and still have a valid object.

use goal_spec::state::{Json, legacy};

use super::value::{Members, Value};

/// Stands for the sandbox's path in a stored record.
pub(super) const SANDBOX: &str = "/SANDBOX";
pub(super) const STORED_GOAL_ID: &str = "5707ed00-0000-4000-8000-00000000000a";
const ARCHIVE_ID: &str = "5707ed00-0000-4000-8000-00000000000b";
const LONG_AGO: &str = "2020-01-01T00:00:00.000000Z";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Form {
    /// The input of `checkpoint`.
    Edits,
    /// The input of `start`, `new` and `migrate`.
    FirstEdits,
    Criterion,
    Blocker,
    SentEntry,
    StoredEntry,
    Goal,
    Archive,
    Memory,
}

impl Form {
    pub(super) fn plain(self) -> Value {
        Value::Record(self, Vec::new())
    }

    /// `members` and the missing ones, in the table's order or else shuffled by `order`.
    pub(super) fn complete(self, members: &Members, order: u8) -> Members {
        let table = self.table(&|key| {
            members
                .iter()
                .find(|(name, _)| name == key)
                .map(|(_, value)| value.json())
        });
        let position = |key: &str| {
            table
                .iter()
                .position(|(name, _)| *name == key)
                .unwrap_or(table.len())
        };
        let missing = table
            .iter()
            .filter(|(key, _)| members.iter().all(|(name, _)| name != key));
        let mut all: Members = missing
            .map(|(key, value)| ((*key).to_owned(), value.clone()))
            .collect();
        all.extend_from_slice(members);
        match order {
            0 => all.sort_by_key(|(key, _)| position(key)),
            _ => all
                .sort_by_cached_key(|(key, _)| legacy::sha256(format!("{order}{key}").as_bytes())),
        }
        all
    }

    fn table(self, given: &dyn Fn(&str) -> Option<Json>) -> Vec<(&'static str, Value)> {
        let (text, null, time) = (
            || Value::word("a"),
            || Value::token("null"),
            || Value::word(LONG_AGO),
        );
        let (texts, none) = (|| Value::List(vec![text()]), || Value::List(Vec::new()));
        let criteria = || Value::List(vec![Form::Criterion.plain()]);
        let workspace = || Value::word(&format!("{SANDBOX}/{}", goal_fixtures::WORKSPACE));
        let when = |holds: bool, value: Value| if holds { value } else { null() };
        match self {
            Form::Edits => Vec::new(),
            Form::FirstEdits => {
                vec![
                    ("title", text()),
                    ("objective", text()),
                    ("criteria", criteria()),
                    ("next_action", text()),
                ]
            }
            Form::Criterion => {
                let evidence = if given("done") == Some(Json::Bool(true)) {
                    texts()
                } else {
                    none()
                };
                vec![
                    ("text", text()),
                    ("done", Value::token(false)),
                    ("evidence", evidence),
                ]
            }
            Form::Blocker => vec![
                ("reason", text()),
                ("attempts", texts()),
                ("unblock_action", text()),
            ],
            Form::SentEntry => vec![
                ("id", text()),
                ("kind", Value::word("fact")),
                ("text", text()),
                ("evidence", texts()),
                ("valid_when", text()),
                ("verified", null()),
            ],
            Form::StoredEntry => {
                let provenance = vec![
                    ("source_goal_id", Value::word(STORED_GOAL_ID)),
                    ("recorded", time()),
                ];
                [Form::SentEntry.table(given), provenance].concat()
            }
            Form::Memory => vec![
                ("schema_version", Value::token(1)),
                ("kind", Value::word("memory")),
                ("revision", Value::token(1)),
                ("workspace", workspace()),
                ("updated", time()),
                ("entries", none()),
            ],
            Form::Goal | Form::Archive => {
                let archived = self == Form::Archive;
                let is = |status: &str| given("status").is_some_and(|given| given == *status);
                let listed = given("criteria").unwrap_or_else(|| criteria().json());
                let done = listed
                    .items()
                    .iter()
                    .filter(|criterion| criterion["done"] == Json::Bool(true));
                vec![
                    ("schema_version", Value::token(1)),
                    ("kind", Value::word("goal")),
                    (
                        "id",
                        Value::word(if archived { ARCHIVE_ID } else { STORED_GOAL_ID }),
                    ),
                    ("previous_goal_id", null()),
                    ("title", text()),
                    ("status", Value::word("active")),
                    ("started", time()),
                    ("updated", time()),
                    ("finished", when(is("completed"), time())),
                    ("revision", Value::token(1)),
                    ("workspace", workspace()),
                    ("agent", null()),
                    ("run_id", null()),
                    ("stop_reason", null()),
                    ("criteria_done", Value::token(done.count())),
                    ("criteria_total", Value::token(listed.items().len())),
                    ("objective", text()),
                    ("criteria", criteria()),
                    ("constraints", none()),
                    ("progress", none()),
                    ("next_action", text()),
                    ("blocker", when(is("blocked"), Form::Blocker.plain())),
                    ("extensions", Value::Map(Vec::new())),
                    ("archived", when(archived, time())),
                    ("archive_reason", when(archived, Value::word("cleared"))),
                ]
            }
        }
    }
}
