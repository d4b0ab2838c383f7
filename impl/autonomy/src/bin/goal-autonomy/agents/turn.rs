//! Plays one turn: a prompt to the agent, with steering, permissions and time limits around it.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use agent_client_protocol::v1::schema::{PromptResponse, StopReason, ToolCallId};
use anyhow::{Context, Result, anyhow, bail};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};

use super::agent::{Agent, Heard, Session, Steered};
use super::transcript::{Transcript, shortened};
use super::{Setup, link};
use crate::client::FOREVER_MS;

/// The longest that an agent gets to wind up once it has been told to stop.
const GRACE: Duration = Duration::from_secs(10);

/// The greatest count that the service takes.
const MAX_TOKENS: u64 = (1 << 53) - 1;

/// A turn as `next_turn` hands it out.
#[derive(Deserialize)]
pub struct Offer {
    pub turn: String,
    pub conversation: String,
    origin: String,
    prompt: String,
}

pub struct Played {
    pub conversation: String,
    /// The agent, if it is fit for another turn.
    pub agent: Option<Agent>,
    /// The parameters of `end_turn`.
    pub report: Value,
}

struct Play {
    setup: Arc<Setup>,
    offer: Offer,
    transcript: Transcript,
    questions: JoinSet<(ToolCallId, bool)>,
    response: Option<PromptResponse>,
    /// When an agent that has been told to stop is given up on.
    stop_by: Option<Instant>,
    agent_is_sound: bool,
}

pub async fn play(setup: Arc<Setup>, offer: Offer, agent: Option<Agent>) -> Played {
    let mut play = Play {
        setup,
        offer,
        transcript: Transcript::default(),
        questions: JoinSet::new(),
        response: None,
        stop_by: None,
        agent_is_sound: true,
    };
    let (agent, result) = match play.prepare(agent).await {
        Ok((agent, session)) => {
            let result = play.converse(&session, agent.listen()).await;
            (play.agent_is_sound.then_some(agent), result)
        }
        Err(error) => (None, Err(error)),
    };
    Played {
        report: play.report(result).await,
        conversation: play.offer.conversation,
        agent,
    }
}

impl Play {
    async fn prepare(&self, agent: Option<Agent>) -> Result<(Agent, Session)> {
        let mut agent = match agent.filter(Agent::is_alive) {
            Some(agent) => agent,
            None => Agent::spawn(&self.setup).await?,
        };
        let opening = agent.session(&self.setup, &self.offer.conversation, &self.offer.turn);
        let session = timeout(self.setup.options.hang_timeout, opening)
            .await
            .ok()
            .context("the agent hung as it started")??;
        Ok((agent, session))
    }

    async fn converse(
        &mut self,
        session: &Session,
        mut heard: mpsc::UnboundedReceiver<Heard>,
    ) -> Result<()> {
        let (setup, turn, prompt_ended) =
            (self.setup.clone(), self.offer.turn.clone(), Notify::new());
        let options = &setup.options;
        let mut prompt = pin!(session.prompt(&self.offer.prompt));
        let mut steering = pin!(steer(&setup, &turn, session, &prompt_ended));
        let mut interrupted = pin!(interruption(&setup, &turn));
        let (started, mut last_sign) = (Instant::now(), Instant::now());
        let (mut steers, mut fault) = (true, None);

        let answer = loop {
            let running = self.stop_by.is_none();
            // An agent that waits for its owner has not hung.
            let may_hang = running && self.questions.is_empty();
            tokio::select! {
                answer = &mut prompt => break answer,
                Some(heard) = heard.recv() => {
                    last_sign = Instant::now();
                    self.hear(heard);
                }
                Some(Ok((call, allowed))) = self.questions.join_next() => {
                    last_sign = Instant::now();
                    if !allowed {
                        self.transcript.record_denial(call);
                    }
                }
                in_hand = &mut steering, if steers => {
                    steers = false;
                    self.agent_is_sound &= in_hand;
                }
                () = &mut interrupted, if running => self.stop(session),
                () = sleep_until(last_sign + options.hang_timeout), if may_hang => {
                    fault = Some(anyhow!("the agent hung: it was silent for {:?}", options.hang_timeout));
                    self.agent_is_sound = false;
                    self.stop(session);
                }
                () = sleep_until(started + options.turn_timeout), if running => {
                    fault = Some(anyhow!("the turn took longer than {:?}", options.turn_timeout));
                    self.stop(session);
                }
                () = sleep_until(self.stop_by.unwrap_or(started)), if !running => {
                    self.agent_is_sound = false;
                    break Err(anyhow!("the agent did not stop when told to"));
                }
            }
        };

        // Updates come before the answer, so the last of them are already here.
        while let Ok(heard) = heard.try_recv() {
            if let Heard::Update(update) = heard {
                self.transcript.record(*update);
            }
        }
        while let Some(Ok((call, allowed))) = self.questions.try_join_next() {
            if !allowed {
                self.transcript.record_denial(call);
            }
        }
        // A steer that is under way decides whether its message belongs to this turn or gets the next.
        prompt_ended.notify_one();
        if steers && self.agent_is_sound {
            self.agent_is_sound = timeout(self.grace(), steering).await.unwrap_or(false);
        }
        let verdict = answer.and_then(|response| self.accept(response));
        fault.map_or(verdict, Err)
    }

    fn hear(&mut self, heard: Heard) {
        match heard {
            Heard::Update(update) => self.transcript.record(*update),
            Heard::Question(question) if self.stop_by.is_none() => {
                let call = question.tool_call().tool_call_id.clone();
                let title = self.transcript.record_call(question.tool_call());
                let settled = question.settle(self.setup.clone(), self.offer.turn.clone(), title);
                self.questions.spawn(async { (call, settled.await) });
            }
            Heard::Question(_) => {}
        }
    }

    fn grace(&self) -> Duration {
        GRACE.min(self.setup.options.hang_timeout)
    }

    /// Cancels the prompt, but still waits for its answer, which says what it cost.
    fn stop(&mut self, session: &Session) {
        session.cancel();
        self.questions.abort_all();
        self.stop_by = Some(Instant::now() + self.grace());
    }

    fn accept(&mut self, response: PromptResponse) -> Result<()> {
        match self.response.insert(response).stop_reason {
            StopReason::Refusal => bail!("the agent refused the prompt"),
            StopReason::Cancelled if self.stop_by.is_none() => {
                bail!("the agent cancelled the prompt")
            }
            _ => Ok(()),
        }
    }

    async fn report(&self, result: Result<()>) -> Value {
        // An agent need not announce its calls, but the service has seen those of the five tools.
        let seen = link::call(
            &self.setup.dir,
            "watch_turn",
            json!({"turn": self.offer.turn}),
        )
        .await;
        let worked = self.transcript.shows_work() || seen.is_ok_and(|seen| seen["acted"] == true);
        let usage = self
            .response
            .as_ref()
            .and_then(|response| response.usage.as_ref());
        let tokens = usage.map_or(0, |usage| {
            usage
                .total_tokens
                .max(usage.input_tokens.saturating_add(usage.output_tokens))
        });
        // The owner's `/status` and the like never reach the model, and rightly cost nothing.
        let may_be_free = self.offer.origin == "human" && !worked;
        json!({
            "turn": self.offer.turn,
            "outcome": if result.is_err() { "failed" } else if worked { "ok" } else { "idle" },
            "tokens": tokens.min(MAX_TOKENS),
            "reply": self.transcript.reply(),
            "error": result.err().map(|error| shortened(&format!("{error:#}"), 4096)),
            "unmetered": self.response.is_some() && tokens == 0 && !may_be_free,
        })
    }
}

/// Resolves once the turn should be cut short: its goal was paused, cleared or re-budgeted, or the service is gone.
async fn interruption(setup: &Setup, turn: &str) {
    let mut after = Value::Null;
    while let Ok(seen) = link::call(
        &setup.dir,
        "watch_turn",
        json!({"turn": turn, "after": after, "waitMs": FOREVER_MS}),
    )
    .await
        && seen["interrupt"] == false
    {
        after = seen["messages"]
            .as_array()
            .and_then(|all| all.last())
            .map_or(after, |last| last["message"].clone());
    }
}

/// Steers messages into the prompt until it ends. Returns whether the agent is still in hand.
///
/// A message is taken from the service only once the agent has it. The first one that the agent does not take
/// ends the steering, so that it and those behind it become turns in the order sent.
async fn steer(setup: &Setup, turn: &str, session: &Session, prompt_ended: &Notify) -> bool {
    if !session.can_steer {
        return true;
    }
    loop {
        let seen = tokio::select! {
            biased;
            () = prompt_ended.notified() => return true,
            seen = link::call(&setup.dir, "watch_turn", json!({"turn": turn, "waitMs": FOREVER_MS})) => seen,
        };
        let Some(seen) = seen.ok().filter(|seen| seen["interrupt"] == false) else {
            return true;
        };
        let message = &seen["messages"][0];
        let Some(text) = message["text"].as_str() else {
            return true;
        };
        match session.steer(text).await {
            Steered::Injected => {
                let params = json!({"turn": turn, "message": message["message"]});
                if link::call(&setup.dir, "take_message", params)
                    .await
                    .is_err()
                {
                    return true;
                }
            }
            Steered::NotTaken => return true,
            Steered::OutOfHand => return false,
        }
    }
}
