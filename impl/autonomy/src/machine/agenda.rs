//! Finds the conversation whose turn is next without looking at the others.

use std::collections::{BTreeMap, BTreeSet};

use crate::Time;

/// When a conversation has a turn to hand out, and its rank among those that have one. Low ranks go first.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    pub(super) due: Time,
    pub(super) rank: u64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Agenda {
    places: BTreeMap<String, Place>,
    later: BTreeSet<(Time, String)>,
    ready: BTreeSet<(u64, String)>,
}

impl Agenda {
    pub(super) fn set(&mut self, conversation: &str, place: Option<Place>) {
        if let Some(old) = self.places.remove(conversation) {
            self.later.remove(&(old.due, conversation.to_owned()));
            self.ready.remove(&(old.rank, conversation.to_owned()));
        }
        if let Some(place) = place {
            self.places.insert(conversation.to_owned(), place);
            self.later.insert((place.due, conversation.to_owned()));
        }
    }

    /// The conversation to serve at `now`.
    pub(super) fn first(&mut self, now: Time) -> Option<String> {
        while self.next_due().is_some_and(|due| due <= now) {
            let (_, conversation) = self.later.pop_first()?;
            self.ready
                .insert((self.places.get(&conversation)?.rank, conversation));
        }
        loop {
            let conversation = self.ready.first()?.1.clone();
            let place = *self.places.get(&conversation)?;
            if place.due <= now {
                return Some(conversation);
            }
            // The clock was put back.
            self.set(&conversation, Some(place));
        }
    }

    pub(super) fn next_due(&self) -> Option<Time> {
        self.later.first().map(|(due, _)| *due)
    }
}
