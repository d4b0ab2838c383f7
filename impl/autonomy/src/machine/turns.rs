//! Admitting messages, and starting and stepping turns.

use serde_json::{Value, json};

use super::change::Accepted;
use super::conversation::{Origin, Turn};
use super::draft::{Answer, Draft, present};
use super::event::Happened;
use super::setbacks::Setbacks;
use crate::id::MessageId;
use crate::request::Delivery;
use crate::{Code, Refusal, prompt};

impl Draft<'_> {
    pub(super) fn send(&mut self, text: &str, delivery: Delivery) -> Value {
        let message = self.fresh_id();
        let steered_into = self.state.turn.as_mut().filter(|turn| match delivery {
            Delivery::Automatic => turn.origin != Origin::Human,
            Delivery::Steer => true,
            Delivery::Queue => false,
        });
        let admitted = match steered_into {
            Some(turn) => {
                turn.steered.push(message);
                "steered"
            }
            None => "queued",
        };
        // The owner is here, and may have mended what held the queue up.
        self.state.queue_setbacks = Setbacks::default();
        self.emit(Happened::MessageAccepted {
            message,
            text,
            admitted,
        });
        // A steered message joins the queue too. If it is never handed over, it is already in its place.
        self.accepted = Some(Accepted {
            id: message,
            text: text.to_owned(),
            seq: self.state.last_seq,
        });
        json!({"message": message, "admitted": admitted})
    }

    /// Hands out the first of: a message, a due wake, a continuation.
    ///
    /// A driver only borrows the message, since its agent may never get it.
    pub(super) fn start_turn(&mut self, for_driver: bool) -> Value {
        let now = self.now;
        let due = |time: Option<_>| self.machine.enabled && time.is_some_and(|time| time <= now);
        let queue = self.machine.queues.get(self.name);
        let message = queue.and_then(|queue| queue.first_key_value());
        let (origin, mut offer) = match (message, &self.state.wake, &self.state.goal) {
            (Some((_, text)), _, _) => (Origin::Human, json!({"prompt": text, "text": text})),
            (_, Some(wake), _) if due(self.state.wake_due()) => (
                Origin::Wake,
                json!({"prompt": prompt::wake(wake, now), "reason": wake.reason}),
            ),
            (_, _, Some(goal)) if due(self.state.goal_due()) => {
                let prompt = prompt::continuation(goal, now);
                (
                    Origin::Goal,
                    json!({"prompt": prompt, "objective": goal.objective, "tokensLeft": goal.tokens_left()}),
                )
            }
            _ => return Value::Null,
        };
        let serves_goal = match origin {
            Origin::Human => false,
            Origin::Goal => true,
            Origin::Wake => self.state.wake_descends && self.state.has_budget(),
        };
        if origin == Origin::Human {
            self.state.goal_setbacks = Setbacks::default();
            self.state.queue_setbacks.retry_at = None;
        }
        let (id, message) = (self.fresh_id(), message.map(|(id, _)| *id));
        let lent = if for_driver { message } else { None };
        if for_driver {
            self.settle_project();
            offer["project"] = json!(self.state.project);
            offer["session"] = json!(self.state.session);
            offer["generation"] = json!(self.state.generation);
        } else {
            self.handed_over.extend(message);
        }
        self.state.goal_rests = false;
        self.state.tally.since.get_or_insert(now);
        self.state.last_turn = id.0;
        self.state.turn = Some(Turn {
            id,
            origin,
            serves_goal,
            serves_wake: origin == Origin::Wake,
            steered: Vec::new(),
            messages: Vec::from_iter(message),
            permissions: Vec::new(),
            acted: false,
            scheduled_wake: false,
            lent,
            unconfirmed: for_driver,
            stopped: false,
            orphaned: false,
            tokens: 0,
            known_tokens: 0,
        });
        self.emit(Happened::TurnStarted { turn: id, origin });
        offer["turn"] = json!(id);
        offer["conversation"] = json!(self.name);
        offer["origin"] = json!(origin);
        present(offer)
    }

    pub(super) fn step(
        &mut self,
        tokens: u64,
        accept_messages: bool,
        known: Option<u64>,
    ) -> Answer {
        let turn = self.turn()?;
        turn.known_tokens = known.unwrap_or(turn.known_tokens);
        self.charge(tokens)?;
        let proceed = self.state.interruption().is_none();
        // A turn that must stop could not act on a message, which therefore gets a turn of its own.
        let messages = if proceed && accept_messages {
            std::mem::take(&mut self.turn()?.steered)
        } else {
            Vec::new()
        };
        for message in &messages {
            self.hand_over(*message)?;
        }
        Ok(json!({"proceed": proceed, "messages": self.texts(messages)}))
    }

    /// Like a step, but it only looks.
    pub(super) fn watch(&mut self, after: Option<MessageId>) -> Answer {
        let messages = self
            .turn()?
            .steered
            .iter()
            .copied()
            .filter(|id| Some(*id) > after)
            .collect();
        let (acted, cause) = (self.turn()?.acted, self.state.interruption());
        Ok(present(
            json!({"interrupt": cause.is_some(), "cause": cause, "acted": acted, "messages": self.texts(messages)}),
        ))
    }

    pub(super) fn take_message(&mut self, message: MessageId) -> Result<(), Refusal> {
        let steered = &mut self.turn()?.steered;
        let absent =
            || Code::InvalidParams.because(format!("{message} is not waiting for this turn"));
        steered.remove(
            steered
                .iter()
                .position(|id| *id == message)
                .ok_or_else(absent)?,
        );
        self.hand_over(message)
    }

    fn hand_over(&mut self, message: MessageId) -> Result<(), Refusal> {
        let turn = self.turn()?;
        turn.messages.push(message);
        let turn = turn.id;
        self.handed_over.push(message);
        self.emit(Happened::MessageDelivered { message, turn });
        Ok(())
    }

    fn texts(&self, messages: Vec<MessageId>) -> Value {
        let text = |id| self.machine.queues.get(self.name)?.get(&id);
        messages
            .into_iter()
            .map(|id| json!({"message": id, "text": text(id)}))
            .collect()
    }
}
