//! The state of every conversation, and the few ways in which it is built and changed.

mod agenda;
mod agents;
mod change;
mod conversation;
mod dispatch;
mod draft;
mod endings;
mod event;
mod goals;
mod permissions;
mod setbacks;
mod summary;
mod turns;
mod wakes;

use std::collections::BTreeMap;

use self::agenda::{Agenda, Place};
pub use self::change::{Change, DamagedRecord, Event, Record};
use self::change::{Stored, Update};
use self::conversation::{Conversation, Turn};
use self::draft::Draft;
pub(crate) use self::event::Cause;
use crate::id::{MessageId, TurnId};
use crate::request::Driver;
use crate::state_file::{self, Entry};
use crate::{Damage, StateFile, Time};

/// The service's state.
#[derive(Clone, Debug, Default)]
pub struct Machine {
    enabled: bool,
    damage: Option<Damage>,
    conversations: BTreeMap<String, Conversation>,
    /// Each conversation's messages that are not yet handed over. No queue is empty.
    queues: BTreeMap<String, BTreeMap<MessageId, String>>,
    driver: Option<Driver>,

    // The rest follows from the above, and is kept so that no request has to visit every conversation.
    last_id: u64,
    in_flight: BTreeMap<TurnId, String>,
    agenda: Agenda,
    file_members: BTreeMap<String, String>,
}

impl Machine {
    /// Builds the machine from the state file and the values of the stored [`Record`]s, in any order.
    ///
    /// The file alone decides the switch, the goals and the wakes, so an edit of it stands. If it is damaged,
    /// autonomy is off. Apply [`Machine::recover`] before serving requests.
    pub fn restore(
        file: Result<StateFile, Damage>,
        records: impl IntoIterator<Item = String>,
    ) -> Result<Self, DamagedRecord> {
        let (enabled, mut entries, damage) = match file {
            Ok(file) => (file.enabled, file.entries, None),
            Err(damage) => (false, BTreeMap::new(), Some(damage)),
        };
        let mut machine = Self {
            enabled,
            damage,
            ..Self::default()
        };
        let mut stored: BTreeMap<_, _> = entries
            .keys()
            .map(|name| (name.clone(), Conversation::default()))
            .collect();
        for record in records {
            match serde_json::from_str(&record).map_err(DamagedRecord)? {
                Stored::ConversationV1 { name, conversation } => {
                    stored.insert(name, *conversation);
                }
                Stored::MessageV1 {
                    conversation,
                    id,
                    text,
                } => {
                    machine
                        .queues
                        .entry(conversation)
                        .or_default()
                        .insert(id, text);
                }
            }
        }
        for (name, mut conversation) in stored {
            let Entry { goal, wake } = entries.remove(&name).unwrap_or_default();
            if conversation.goal != goal {
                conversation.replace_goal(goal);
            }
            if conversation.wake != wake {
                conversation.replace_wake(wake);
            }
            machine.install(name, conversation);
        }
        Ok(machine)
    }

    /// Fails the turns that were in flight when the service stopped, and limits goals that are over budget.
    pub fn recover(&self, now: Time) -> Change {
        self.edit_all(now, |draft| {
            draft.abandon_turn(Cause::ServiceStopped);
            draft.enforce_budget();
            draft.correct_clock();
        })
    }

    /// Brings forward what was put off by a clock that ran ahead. A host calls it when its clock goes back.
    pub fn correct_clock(&self, now: Time) -> Change {
        self.edit_all(now, |draft| draft.correct_clock())
    }

    fn edit_all(&self, now: Time, rule: impl Fn(&mut Draft<'_>)) -> Change {
        let updates = self.conversations.keys().flat_map(|name| {
            let mut draft = Draft::new(self, name, now);
            rule(&mut draft);
            draft.finish().updates
        });
        Change {
            updates: updates.collect(),
            ..Change::default()
        }
    }

    /// Tells the conversation's turn and agent to end, in memory alone. It is for a stop that cannot be stored yet.
    pub fn interrupt(&mut self, conversation: &str, now: Time) {
        let mut draft = Draft::new(self, conversation, now);
        draft.interrupt();
        let change = draft.finish();
        self.apply(change);
    }

    /// Whether a driver has [claimed](crate::Request::claims_driver) the service.
    pub fn has_driver(&self) -> bool {
        self.driver.is_some()
    }

    /// Makes way for another driver, once the connection of this one has closed.
    pub fn release_driver(&mut self) {
        self.driver = None;
    }

    /// Fails a turn whose connection has closed, or that ignores a stop. The change is empty if the turn has ended.
    pub fn abandon(&self, turn: &str, now: Time) -> Change {
        let Some(name) = self.conversation_of(turn) else {
            return Change::default();
        };
        let mut draft = Draft::new(self, name, now);
        draft.abandon_turn(Cause::Disconnected);
        draft.finish()
    }

    /// Whether the turn was handed out and has not ended.
    pub fn is_in_flight(&self, turn: &str) -> bool {
        self.conversation_of(turn).is_some()
    }

    /// When a `next_turn` that [would wait](Machine::would_wait) will have a turn, if no request comes first.
    pub fn next_due(&self) -> Option<Time> {
        self.agenda.next_due()
    }

    /// The text of `autonomy.json` once `change` is applied, or `None` if the file stays as it is.
    pub fn state_file_after(&self, change: &Change) -> Option<String> {
        let edited: BTreeMap<&str, Option<String>> = (change.updates.iter())
            .map(|update| {
                (
                    update.name.as_str(),
                    update.conversation.entry().member(&update.name),
                )
            })
            .filter(|(name, member)| self.file_members.get(*name) != member.as_ref())
            .collect();
        if edited.is_empty() && change.enabled.is_none() {
            return None;
        }
        let kept = self
            .file_members
            .iter()
            .filter(|(name, _)| !edited.contains_key(name.as_str()));
        let mut members: Vec<_> = kept
            .map(|(name, member)| (name.as_str(), member.as_str()))
            .collect();
        members.extend(
            edited
                .iter()
                .filter_map(|(name, member)| Some((*name, member.as_deref()?))),
        );
        // The stable sort merges two sorted runs in linear time.
        members.sort_by_key(|(name, _)| *name);
        let enabled = change.enabled.unwrap_or(self.enabled);
        Some(state_file::assemble(
            enabled,
            members.into_iter().map(|(_, member)| member),
        ))
    }

    /// Makes a change take effect.
    pub fn apply(&mut self, change: Change) {
        for Update {
            name,
            conversation,
            accepted,
            handed_over,
            ..
        } in change.updates
        {
            let queue = self.queues.entry(name.clone()).or_default();
            queue.extend(accepted.map(|message| (message.id, message.text)));
            for message in handed_over {
                queue.remove(&message);
            }
            if queue.is_empty() {
                self.queues.remove(&name);
            }
            self.install(name, conversation);
        }
        if change.driver.is_some() {
            self.driver = change.driver;
        }
        if let Some(enabled) = change.enabled {
            self.enabled = enabled;
            self.damage = None;
            for (name, conversation) in &self.conversations {
                self.agenda.set(name, self.place(name, conversation));
            }
        }
    }

    fn install(&mut self, name: String, conversation: Conversation) {
        if let Some(id) = self.turn_of(&name).map(|turn| turn.id) {
            self.in_flight.remove(&id);
        }
        if let Some(turn) = &conversation.turn {
            self.in_flight.insert(turn.id, name.clone());
        }
        match conversation.entry().member(&name) {
            Some(member) => self.file_members.insert(name.clone(), member),
            None => self.file_members.remove(&name),
        };
        self.last_id = self.last_id.max(conversation.last_id);
        self.agenda.set(&name, self.place(&name, &conversation));
        self.conversations.insert(name, conversation);
    }

    fn place(&self, name: &str, conversation: &Conversation) -> Option<Place> {
        let due = if conversation.turn.is_some() {
            None
        } else if self.queues.contains_key(name) {
            conversation.queue_setbacks.due()
        } else if self.enabled {
            let times = [conversation.goal_due(), conversation.wake_due()];
            times.into_iter().flatten().min()
        } else {
            None
        };
        Some(Place {
            due: due?,
            rank: conversation.last_turn,
        })
    }

    fn conversation_of(&self, turn: &str) -> Option<&str> {
        self.in_flight
            .get(&TurnId::parse(turn)?)
            .map(String::as_str)
    }

    fn turn_of(&self, conversation: &str) -> Option<&Turn> {
        self.conversations.get(conversation)?.turn.as_ref()
    }
}
