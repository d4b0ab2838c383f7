//! Admitting messages, and starting, stepping and ending turns.

use serde_json::{Value, json};

use super::conversation::{Origin, Setbacks, Turn};
use super::draft::{Answer, Draft, not_in_flight, present};
use super::event::{Cause, Happened};
use crate::id::MessageId;
use crate::request::{Delivery, Outcome, Report};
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
        // A steered message joins the queue too. If it is never handed over, it is already in its place.
        self.accepted = Some((message, text.to_owned()));
        self.emit(Happened::MessageAccepted {
            message,
            text,
            admitted,
        });
        json!({"message": message, "admitted": admitted})
    }

    /// Hands out the first of: a message, a due wake, a continuation.
    pub(super) fn start_turn(&mut self) -> Value {
        let now = self.now;
        let due = |time: Option<_>| self.machine.enabled && time.is_some_and(|time| time <= now);
        let message = self
            .machine
            .queues
            .get(self.name)
            .and_then(|queue| queue.first_key_value());
        let (origin, mut offer) = if let Some((_, text)) = message {
            (Origin::Human, json!({"prompt": text, "text": text}))
        } else if let Some(wake) = self
            .state
            .wake
            .as_ref()
            .filter(|_| due(self.state.wake_due()))
        {
            (
                Origin::Wake,
                json!({"prompt": prompt::wake(wake, now), "reason": wake.reason}),
            )
        } else if let Some(goal) = self
            .state
            .goal
            .as_ref()
            .filter(|_| due(self.state.goal_due()))
        {
            let prompt = prompt::continuation(goal, now);
            (
                Origin::Goal,
                json!({"prompt": prompt, "objective": goal.objective, "tokensLeft": goal.tokens_left()}),
            )
        } else {
            return Value::Null;
        };
        if origin == Origin::Human {
            self.state.goal_setbacks = Setbacks::default();
        }
        let id = self.fresh_id();
        self.handed_over.extend(message.map(|(id, _)| *id));
        self.state.last_turn = id.0;
        self.state.turn = Some(Turn {
            id,
            origin,
            serves_goal: origin == Origin::Goal,
            serves_wake: origin == Origin::Wake,
            steered: Vec::new(),
            messages: self.handed_over.clone(),
            permissions: Vec::new(),
            acted: false,
        });
        self.emit(Happened::TurnStarted { turn: id, origin });
        offer["turn"] = json!(id);
        offer["conversation"] = json!(self.name);
        offer["origin"] = json!(origin);
        present(offer)
    }

    pub(super) fn step(&mut self, tokens: u64, accept_messages: bool) -> Answer {
        self.charge(tokens);
        let proceed = self.state.may_proceed();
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
        let acted = self.turn()?.acted;
        Ok(
            json!({"interrupt": self.state.should_interrupt(), "acted": acted, "messages": self.texts(messages)}),
        )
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

    /// Fails the turn of an agent that is no longer there to end it.
    pub(super) fn abandon_turn(&mut self, cause: Cause) {
        let report = Report {
            outcome: Outcome::Failed,
            tokens: 0,
            reply: None,
            error: None,
            unmetered: false,
        };
        // The only refusal says that no turn is in flight, and then there is nothing to do.
        let _ = self.end_turn(&report, Some(cause));
    }

    pub(super) fn end_turn(
        &mut self,
        report: &Report,
        cause: Option<Cause>,
    ) -> Result<(), Refusal> {
        self.charge(report.tokens);
        if report.unmetered {
            self.stop_unmetered();
        }
        let turn = self.state.turn.take().ok_or_else(not_in_flight)?;
        for permission in turn
            .permissions
            .iter()
            .filter(|permission| permission.allowed.is_none())
        {
            let (permission, cause) = (permission.id, Cause::TurnEnded);
            self.emit(Happened::PermissionAnswered {
                permission,
                allowed: false,
                cause,
            });
        }
        self.emit(Happened::TurnEnded {
            turn: turn.id,
            outcome: report.outcome,
            messages: &turn.messages,
            reply: report.reply.as_deref(),
            error: report.error.as_deref(),
            cause,
        });
        for message in turn.steered {
            self.emit(Happened::MessageRequeued { message });
        }
        match turn.origin {
            Origin::Goal if turn.serves_goal => self.continuation_ended(report.outcome),
            Origin::Wake if turn.serves_wake => self.wake_turn_ended(report.outcome),
            _ => {}
        }
        Ok(())
    }
}
