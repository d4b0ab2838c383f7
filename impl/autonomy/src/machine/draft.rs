//! A working copy of one conversation. The rules edit it, and a refusal throws it away.

use serde_json::{Value, json};

use super::Machine;
use super::change::{Accepted, Change, Event, Update};
use super::conversation::{Conversation, Origin, Turn};
use super::event::{Cause, Happened, Stamped};
use crate::goal::Status;
use crate::id::{Id, MessageId};
use crate::{Code, Refusal, Time};

pub(super) type Answer = Result<Value, Refusal>;

pub(super) struct Draft<'a> {
    pub(super) machine: &'a Machine,
    pub(super) name: &'a str,
    pub(super) now: Time,
    pub(super) state: Conversation,
    pub(super) accepted: Option<Accepted>,
    pub(super) handed_over: Vec<MessageId>,
    events: Vec<Event>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(machine: &'a Machine, name: &'a str, now: Time) -> Self {
        let state = machine.conversations.get(name).cloned().unwrap_or_default();
        Self {
            machine,
            name,
            now,
            state,
            accepted: None,
            handed_over: Vec::new(),
            events: Vec::new(),
        }
    }

    pub(super) fn emit(&mut self, happened: Happened<'_>) {
        self.state.last_seq += 1;
        let seq = self.state.last_seq;
        let json = json!(Stamped {
            seq,
            at: self.now,
            happened
        })
        .to_string();
        self.events.push(Event {
            conversation: self.name.to_owned(),
            seq,
            json,
        });
    }

    pub(super) fn fresh_id<const KIND: char>(&mut self) -> Id<KIND> {
        self.state.last_id = self.state.last_id.max(self.machine.last_id) + 1;
        Id(self.state.last_id)
    }

    pub(super) fn turn(&mut self) -> Result<&mut Turn, Refusal> {
        self.state.turn.as_mut().ok_or_else(not_in_flight)
    }

    /// Goals and wakes live in the state file, so they cannot change while it is damaged.
    pub(super) fn require_readable(&self) -> Result<(), Refusal> {
        match &self.machine.damage {
            None => Ok(()),
            Some(damage) => Err(Code::StateUnreadable.because(format!(
                "autonomy.json is unreadable ({damage}); the owner must repair it and restart the service, \
                 or set the switch to start afresh"
            ))),
        }
    }

    pub(super) fn correct_clock(&mut self) {
        let state = &mut self.state;
        state.goal_setbacks.correct_clock(self.now);
        state.wake_setbacks.correct_clock(self.now);
        state.queue_setbacks.correct_clock(self.now);
        // The wake's time was reckoned from the wrong clock, so the goal does not wait for it.
        if (state.wake.as_ref()).is_some_and(|wake| wake.created_at > self.now) {
            state.goal_rests = false;
        }
    }

    /// Tells when a wake comes to be held or is let go, which many kinds of change can bring about.
    fn announce_hold(&mut self) {
        let (Some(before), Some(wake)) = (
            self.machine.conversations.get(self.name),
            self.state.wake.clone(),
        ) else {
            return;
        };
        // A wake whose turn is running may yet be gone when that ends.
        let hold = |state: &Conversation| match &state.turn {
            Some(turn) if turn.serves_wake => None,
            _ => state.wake_hold(),
        };
        let was_held = before.wake == self.state.wake && hold(before).is_some();
        match hold(&self.state) {
            None if was_held => self.emit(Happened::WakeResumed),
            // The contract has an event of its own for this.
            Some(Cause::Failures) => {}
            Some(cause) if !was_held => self.emit(Happened::WakePaused {
                reason: &wake.reason,
                cause,
            }),
            _ => {}
        }
    }

    pub(super) fn finish(mut self) -> Change {
        let active = self.state.goal_is(Status::Active);
        if let Some(turn) = &mut self.state.turn {
            // A human or wake turn serves the goal from the moment that it meets it active.
            turn.serves_goal |= active && turn.origin != Origin::Goal;
            self.state.wake_descends |= turn.serves_goal && turn.scheduled_wake;
        }
        self.announce_hold();
        let Self {
            machine,
            name,
            state,
            accepted,
            handed_over,
            events,
            ..
        } = self;
        if state
            == *machine
                .conversations
                .get(name)
                .unwrap_or(&Conversation::default())
        {
            return Change::default();
        }
        let update = Update {
            name: name.to_owned(),
            conversation: state,
            accepted,
            handed_over,
            events,
        };
        Change {
            updates: vec![update],
            ..Change::default()
        }
    }
}

pub(super) fn not_in_flight() -> Refusal {
    Code::UnknownTurn.because("no such turn is in flight")
}

/// A JSON object without its null members, since the protocol leaves out what is absent.
pub(super) fn present(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
    object
}
