//! The effect of a request, in the form in which a host stores it.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::conversation::Conversation;
use crate::id::MessageId;
use crate::request::Driver;

/// What a request changes. It is valid only until another change is applied.
#[derive(Debug, Default)]
#[must_use = "nothing happens until the change is applied"]
pub struct Change {
    pub(super) enabled: Option<bool>,
    /// A driver that has come. That is not stored, since it lasts only as long as its connection.
    pub(super) driver: Option<Driver>,
    pub(super) updates: Vec<Update>,
}

/// What changes in one conversation.
#[derive(Debug)]
pub(super) struct Update {
    pub(super) name: String,
    pub(super) conversation: Conversation,
    pub(super) accepted: Option<Accepted>,
    pub(super) handed_over: Vec<MessageId>,
    pub(super) events: Vec<Event>,
}

/// A new message, and the `seq` of the event that tells of it.
#[derive(Clone, Debug)]
pub(super) struct Accepted {
    pub(super) id: MessageId,
    pub(super) text: String,
    pub(super) seq: u64,
}

/// An event, for the host to keep and to return from `events`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    pub conversation: String,
    pub seq: u64,
    pub json: String,
}

/// A write to the host's key-value store. The values are opaque, and return in `Machine::restore`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    pub key: String,
    /// `None` deletes the key.
    pub value: Option<String>,
    /// The conversation and `seq` of an event whose `text` the value repeats at [`Record::TEXT_PATH`].
    /// A host may keep that text once.
    pub repeats: Option<(String, u64)>,
}

impl Record {
    /// A JSON path into the value.
    pub const TEXT_PATH: &str = "$.message_v1.text";
}

/// The value of a record. This is a stored format: another one needs another tag.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stored {
    ConversationV1 {
        name: String,
        conversation: Box<Conversation>,
    },
    MessageV1 {
        conversation: String,
        id: MessageId,
        text: String,
    },
}

/// A stored record that this version cannot read.
#[derive(Debug)]
pub struct DamagedRecord(pub(super) serde_json::Error);

impl fmt::Display for DamagedRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a stored record cannot be read: {}", self.0)
    }
}

impl std::error::Error for DamagedRecord {}

impl Change {
    /// Whether there is nothing to store.
    pub fn is_empty(&self) -> bool {
        self.enabled.is_none() && self.updates.is_empty()
    }

    /// The events to append.
    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.updates.iter().flat_map(|update| &update.events)
    }

    /// The records to write and to delete.
    pub fn records(&self) -> Vec<Record> {
        let put = |key, value: Stored| Record {
            key,
            value: Some(json!(value).to_string()),
            repeats: None,
        };
        let mut records = Vec::new();
        for update in &self.updates {
            let name = &update.name;
            let conversation = Stored::ConversationV1 {
                name: name.clone(),
                conversation: Box::new(update.conversation.clone()),
            };
            records.push(put(format!("c-{name}"), conversation));
            if let Some(Accepted { id, text, seq }) = update.accepted.clone() {
                let conversation = name.clone();
                records.push(Record {
                    repeats: Some((name.clone(), seq)),
                    ..put(
                        id.to_string(),
                        Stored::MessageV1 {
                            conversation,
                            id,
                            text,
                        },
                    )
                });
            }
            records.extend(update.handed_over.iter().map(|id| Record {
                key: id.to_string(),
                value: None,
                repeats: None,
            }));
        }
        records
    }
}
