//! What the runner knows of a service at one moment. A copy lets a case go on from there.

use std::collections::BTreeMap;

use goal_spec::autonomy::{Journal, Judge};
use serde_json::Value;

use super::service::EPOCH;

/// Asked about even when a script names no conversation, so that the switch is always seen.
const ALWAYS_WATCHED: &str = "a";

#[derive(Clone)]
pub(super) struct Memory {
    pub judge: Judge,
    pub now: String,
    pub conversations: BTreeMap<String, Watched>,
    /// Every turn handed out, oldest first.
    pub turns: Vec<Taken>,
    /// Each damaged `autonomy.json` that the service has met.
    pub damaged: Vec<Vec<u8>>,
    pub has_started: bool,
}

#[derive(Clone, Default)]
pub(super) struct Watched {
    pub journal: Journal,
    /// How many of its events an `events` step has read.
    pub read: usize,
}

#[derive(Clone)]
pub(super) struct Taken {
    pub id: Value,
    pub conversation: String,
    pub connection: String,
    pub is_human: bool,
    pub in_flight: bool,
}

impl Default for Memory {
    fn default() -> Memory {
        Memory {
            judge: Judge::default(),
            now: EPOCH.to_owned(),
            conversations: [(ALWAYS_WATCHED.to_owned(), Watched::default())].into(),
            turns: Vec::new(),
            damaged: Vec::new(),
            has_started: false,
        }
    }
}

impl Memory {
    pub fn watch(&mut self, conversation: &str) -> &mut Watched {
        self.conversations
            .entry(conversation.to_owned())
            .or_default()
    }

    pub fn in_flight(&self) -> impl DoubleEndedIterator<Item = &Taken> {
        self.turns.iter().filter(|turn| turn.in_flight)
    }

    /// Notes that the chosen turns are over, and returns them.
    pub fn end_turns(&mut self, chosen: impl Fn(&Taken) -> bool) -> Vec<Taken> {
        let ending = self
            .turns
            .iter_mut()
            .filter(|turn| turn.in_flight && chosen(turn));
        ending
            .map(|turn| {
                turn.in_flight = false;
                turn.clone()
            })
            .collect()
    }

    /// The id that a placeholder such as `$a` stands for.
    pub fn turn_id(&self, placeholder: &str) -> Value {
        let turn = match placeholder {
            "first" => self.in_flight().next().or(self.turns.last()),
            "last" => self.in_flight().next_back().or(self.turns.last()),
            conversation => self
                .turns
                .iter()
                .rfind(|turn| turn.conversation == conversation),
        };
        turn.map_or("no-such-turn".into(), |turn| turn.id.clone())
    }
}
