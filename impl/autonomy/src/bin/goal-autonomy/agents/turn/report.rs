//! Judges how a turn went and what it cost, and tells the service.

use agent_client_protocol::v1::schema::ErrorCode;
use serde::Serialize;
use serde_json::json;

use super::Play;
use crate::agents::acp::{AgentError, Answer};
use crate::agents::link::{self, Origin, Watched};
use crate::agents::meter::{Meter, Tally, Trouble};
use crate::terminal::{shortened, warn};

/// The `failure` of `end_turn`, from which the service decides what to retry and when.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Failure {
    Agent,
    Start,
    Outage,
    SignIn,
}

pub struct Fault {
    pub failure: Option<Failure>,
    pub error: String,
}

impl Fault {
    pub fn new(failure: Failure, error: impl Into<String>) -> Self {
        Self {
            failure: Some(failure),
            error: error.into(),
        }
    }
}

impl Play<'_> {
    /// The fault that an error stands for: `failure`, unless the agent says that it is not signed in.
    pub(super) fn blame(&self, failure: Failure, error: &anyhow::Error) -> Fault {
        match error.downcast_ref::<AgentError>() {
            Some(error) if error.is(ErrorCode::AuthRequired) => {
                self.failed_sign_in("the agent is not signed in")
            }
            _ => Fault::new(failure, format!("{error:#}")),
        }
    }

    fn failed_sign_in(&self, what: &str) -> Fault {
        let how = self.setup.how_to_sign_in();
        Fault::new(
            Failure::SignIn,
            format!("{what}: {how}; then run `goal-autonomy resume`"),
        )
    }

    pub(super) fn providers_fault(&self) -> Option<Fault> {
        let trouble = self.tab.tally.borrow().trouble.clone();
        Some(match trouble? {
            Trouble::Outage(what) => Fault::new(Failure::Outage, what),
            Trouble::SignIn(what) => self.failed_sign_in(&what),
            Trouble::Misdirected(what) | Trouble::Rejected(what) => {
                Fault::new(Failure::Agent, what)
            }
        })
    }

    /// Takes the prompt's answer, which is `None` if the agent ignored a cancel.
    pub(super) fn judge(
        &mut self,
        answer: Option<Result<Answer, AgentError>>,
    ) -> Result<(), Fault> {
        let verdict = match answer {
            Some(Ok(answer)) => {
                self.received = true;
                match self.answer.insert(answer).stop_reason.as_str() {
                    "refusal" => Err(Fault::new(Failure::Agent, "the agent refused the prompt")),
                    // Some agents end the prompt in this way when a permission is denied.
                    "cancelled" if !self.transcript.has_denial() => {
                        Err(Fault::new(Failure::Agent, "the agent cancelled the prompt"))
                    }
                    _ => Ok(()),
                }
            }
            Some(Err(error)) => {
                // An adapter answers so when the agent behind it has died.
                if error.is(ErrorCode::ResourceNotFound) && self.tab.tally.borrow().calls == 0 {
                    self.received &= !self.transcript.is_empty();
                }
                Err(self.blame(Failure::Agent, &error.into()))
            }
            None => Ok(()),
        };
        // Whatever an agent makes of being stopped, or of a call that the meter refused, is no failure.
        if self.interrupted || self.tab.tally.borrow().refused {
            self.interrupted = true;
            self.agent_is_sound = false;
            return Ok(());
        }
        let rejected = matches!(self.tab.tally.borrow().trouble, Some(Trouble::Rejected(_)));
        match self.providers_fault() {
            // The agent's words say more than the status does.
            Some(_) if rejected && verdict.is_err() => verdict,
            Some(providers) => Err(providers),
            None => verdict,
        }
    }

    /// The tokens that the agent says it spent, and the meter did not see.
    fn unseen_tokens(&self, tally: &Tally, meter: Option<&Meter>) -> u64 {
        let reported = match &self.answer {
            Some(answer) => answer.tokens(),
            // The last call of a turn that died read at least its context.
            None if self.received => self.transcript.context_size(),
            None => 0,
        };
        // Some agents report a sum over their session, which is more than this turn's calls.
        let seen = tally
            .tokens
            .saturating_add(meter.map_or(0, Meter::earlier_tokens));
        if tally.calls == 0 || (self.answer.is_some() && reported > seen) {
            reported.saturating_sub(tally.tokens)
        } else {
            0
        }
    }

    pub(super) async fn report(&self, meter: Option<&Meter>) {
        let (dir, turn) = (&self.setup.dir, &self.offer.turn);
        self.tab.settled().await;
        let tally = self.tab.tally.borrow().clone();
        let unseen = self.unseen_tokens(&tally, meter);
        if self.setup.ending.is_cancelled() && (self.interrupted || !self.received) {
            // The service ends this turn, and needs only to know how far it got.
            if self.received {
                let _ = link::tell(dir, "confirm_turn", json!({"turn": turn})).await;
            }
            return self.tab.charge(unseen, 0).await;
        }
        self.tab.charge(unseen, 0).await;

        // An agent need not announce its calls, but the service has seen those of the five tools.
        let seen = link::call::<Watched>(dir, "watch_turn", json!({"turn": turn})).await;
        let worked = self.transcript.shows_work() || seen.is_ok_and(|seen| seen.acted);
        let unread = Fault::new(Failure::Start, "the agent never read its prompt");
        let fault = self.fault.as_ref().or((!self.received).then_some(&unread));
        let failure = fault.and_then(|fault| fault.failure);
        let misdirected =
            failure.is_some() && matches!(tally.trouble, Some(Trouble::Misdirected(_)));
        let unanswered =
            !worked && (misdirected || matches!(failure, Some(Failure::Outage | Failure::SignIn)));

        let nothing_counted = self.answer.is_some() && tally.calls == 0 && unseen == 0;
        // The owner's `/status` and the like never reach the model, and rightly cost nothing.
        let may_be_free = self.interrupted || (self.offer.origin == Origin::Human && !worked);
        let redact = |text: &str| meter.map_or_else(|| text.to_owned(), |meter| meter.redact(text));
        let error = fault.map(|fault| shortened(&redact(&fault.error), 4096));
        if let Some(error) = &error {
            warn(format_args!("{turn} failed: {error}"));
        }
        let params = json!({
            "turn": turn,
            "outcome": if fault.is_some() { "failed" } else if worked { "ok" } else { "idle" },
            "reply": self.transcript.reply().as_deref().map(redact),
            "error": error,
            "failure": failure,
            "keepMessage": !self.received || unanswered,
            "unmetered": nothing_counted && !may_be_free,
            "bypassed": (unseen > 0 || tally.calls > 0).then_some(unseen > 0),
        });
        link::insist(dir, "end_turn", params).await;
    }
}
