//! Follows each conversation's events, and awaits the one effect that has no reply.

use std::time::{Duration, Instant};

use goal_spec::autonomy::{Action, Journal, Socket};
use serde_json::{Value, json};

use super::Player;
use crate::suites::autonomy::stop::Stop;
use crate::suites::autonomy::wire::Connection;

/// One wait for an event, in milliseconds. It is short, since a service may cap `waitMs`.
const WAIT: u64 = 200;
/// Far more than any case gives rise to. A count, since many pages may rightly take long.
const MOST_EVENTS: usize = 5_000;

impl Player<'_> {
    /// `{old, new}`: the events before and since the last call.
    pub(super) fn unread_events(&mut self, conversation: &str) -> Result<Value, Stop> {
        self.catch_up(conversation, 0)?;
        let watched = self.memory.watch(conversation);
        let events = watched.journal.events();
        let (old, new) = events.split_at(std::mem::replace(&mut watched.read, events.len()));
        Ok(json!({"old": old, "new": new}))
    }

    /// Reads what is new, and says whether there was anything.
    pub(super) fn catch_up(&mut self, conversation: &str, wait: u64) -> Result<bool, Stop> {
        let mut journal = self.memory.watch(conversation).journal.clone();
        let before = journal.cursor();
        read_on(self.owner()?, conversation, &mut journal, wait)?;
        let has_news = journal.cursor() > before;
        self.memory.watch(conversation).journal = journal;
        Ok(has_news)
    }

    pub fn catch_up_everywhere(&mut self) -> Result<(), Stop> {
        let names = Vec::from_iter(self.memory.conversations.keys().cloned());
        names
            .iter()
            .try_for_each(|name| self.catch_up(name, 0).map(drop))
    }

    /// Reads every conversation from the start on a new connection, and compares with what was seen.
    pub(super) fn reread_events(&mut self) -> Result<(), Stop> {
        let mut reader = self.dir.connect(self.context, Socket::Owner)?;
        for (name, watched) in &self.memory.conversations {
            let mut again = Journal::default();
            read_on(&mut reader, name, &mut again, 0)?;
            watched.journal.check_kept_in(&again)?;
        }
        Ok(())
    }

    pub(super) fn disconnect(&mut self, name: &str) -> Result<(), Stop> {
        self.catch_up_everywhere()?;
        self.note(&format!("the agent closes its connection {name:?}"));
        let taken = self
            .memory
            .in_flight()
            .filter(|turn| turn.connection == name);
        let action = Action::Disconnect {
            turns: taken.map(|turn| turn.id.clone()).collect(),
        };
        self.announce(&action);
        self.agents.remove(name);
        self.last_refusal = None;
        for turn in self.memory.end_turns(|turn| turn.connection == name) {
            let deadline = self.owner()?.deadline();
            while !self.catch_up(&turn.conversation, WAIT)? {
                if Instant::now() > deadline {
                    self.owner()?.note_timeout();
                    return Err(Stop::broken(
                        "turn.abandoned",
                        "no event tells that the turn has failed",
                    ));
                }
            }
        }
        self.judge(&action, None)
    }
}

/// Asks until no more come, since a reply may hold only some.
fn read_on(
    owner: &mut Connection,
    conversation: &str,
    journal: &mut Journal,
    mut wait: u64,
) -> Result<(), Stop> {
    let most = journal.events().len() + MOST_EVENTS;
    while journal.events().len() < most {
        let params =
            json!({"conversation": conversation, "after": journal.cursor(), "waitMs": wait});
        let result = owner.result_after(Duration::from_millis(wait), "events", params)?;
        let events = result["events"].as_array();
        let events =
            events.ok_or_else(|| Stop::broken("rpc.envelope", format!("events gave {result}")))?;
        if events.is_empty() {
            return Ok(());
        }
        journal.extend(events)?;
        wait = 0;
    }
    owner.note_timeout();
    let message = format!("the events have not ended after {MOST_EVENTS}");
    Err(Stop::broken("events.order", message))
}
