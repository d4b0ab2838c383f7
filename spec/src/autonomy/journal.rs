//! One conversation's events, as a client has seen them.

use serde_json::Value;

use super::violation::Violation;

/// Judges the replies to `events` for one conversation, whatever the service calls its kinds.
#[derive(Clone, Debug, Default)]
pub struct Journal {
    events: Vec<Value>,
}

impl Journal {
    pub fn events(&self) -> &[Value] {
        &self.events
    }

    /// The `after` that asks for what is new.
    pub fn cursor(&self) -> u64 {
        self.events
            .last()
            .and_then(|event| event["seq"].as_u64())
            .unwrap_or(0)
    }

    /// Takes in the reply to a request with [`Journal::cursor`].
    pub fn extend(&mut self, events: &[Value]) -> Result<(), Violation> {
        for event in events {
            let after = self.cursor();
            if event["seq"].as_u64().is_none_or(|seq| seq <= after) {
                return Err(Violation::new(
                    "events.order",
                    format!("expected a seq above {after} in {event}"),
                ));
            }
            self.events.push(event.clone());
        }
        Ok(())
    }

    /// Checks that a later reading from the start repeats this one.
    pub fn check_kept_in(&self, later: &Journal) -> Result<(), Violation> {
        let mut again = later.events.iter();
        self.events.iter().try_for_each(|event| match again.next() {
            Some(same) if same == event => Ok(()),
            Some(other) => Err(Violation::new(
                "events.durable",
                format!("the event {event} became {other}"),
            )),
            None => Err(Violation::new(
                "events.durable",
                format!("the event {event} is gone"),
            )),
        })
    }
}
