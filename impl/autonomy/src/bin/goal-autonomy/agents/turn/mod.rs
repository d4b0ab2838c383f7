//! Plays one turn: a prompt to the agent, with the meter, steering, permissions and time limits around it.

mod permission;
mod report;
mod steering;
mod transcript;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use agent_client_protocol::v1::schema::ToolCallId;
use anyhow::{Context, Result};
use serde_json::json;
use tokio::sync::{Notify, mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::task::AbortOnDropHandle;

use self::permission::Question;
use self::report::{Failure, Fault};
use self::transcript::Transcript;
use super::Setup;
use super::acp::{Agent, Answer, Heard, Session};
use super::link::{self, Interruption, Offer};
use super::meter::Tab;

/// How long an agent gets to answer a cancel, which says what the turn cost. The owner's stop has a second in all.
const STOP_GRACE: Duration = Duration::from_millis(300);
const GRACE: Duration = Duration::from_millis(1500);

/// How long calls under way get to end by themselves, so that their whole cost is known.
const DRAIN: Duration = Duration::from_secs(10);

/// How long the turns get in all, once the driver is to end.
pub const WIND_UP: Duration = Duration::from_secs(5);

struct Play<'a> {
    setup: Arc<Setup>,
    offer: &'a Offer,
    tab: Arc<Tab>,
    /// Why the service wants the turn to end, if it does.
    order: watch::Receiver<Option<Interruption>>,
    transcript: Transcript,
    questions: JoinSet<(ToolCallId, bool)>,
    /// Whether the agent has read the prompt.
    received: bool,
    answer: Option<Answer>,
    /// Whether the driver cancelled the prompt at the service's order.
    interrupted: bool,
    fault: Option<Fault>,
    /// When an agent that has been told to stop is given up on.
    stop_by: Option<Instant>,
    agent_is_sound: bool,
}

/// Plays the turn and ends it. Returns the agent, if that is fit for another.
pub async fn play(setup: Arc<Setup>, offer: &Offer, mut agent: Option<Agent>) -> Option<Agent> {
    let (orders, order) = watch::channel(None);
    let watching = steering::watch(setup.clone(), offer.turn.clone(), orders);
    let _watching = AbortOnDropHandle::new(tokio::spawn(watching));
    let mut play = Play {
        tab: Tab::new(&setup.dir, offer),
        setup,
        offer,
        order: order.clone(),
        transcript: Transcript::default(),
        questions: JoinSet::new(),
        received: false,
        answer: None,
        interrupted: false,
        fault: None,
        stop_by: None,
        agent_is_sound: true,
    };
    let mut order = order;
    let prepared = tokio::select! {
        prepared = play.prepare(&mut agent) => prepared,
        _ = order.wait_for(Option::is_some) => {
            Err(Fault::new(Failure::Start, "the turn was stopped before the agent had its prompt"))
        }
    };
    let played = match (prepared, &agent) {
        (Ok(session), Some(agent)) => play.converse(&session, agent.listen()).await,
        (prepared, _) => prepared.map(drop),
    };
    if let Err(fault) = played {
        play.fault.get_or_insert(fault);
    }
    play.conclude(agent).await
}

impl Play<'_> {
    async fn prepare(&self, slot: &mut Option<Agent>) -> Result<Session, Fault> {
        let (setup, project) = (&*self.setup, &self.offer.project);
        if let Some(old) = slot.take_if(|agent| !agent.is_alive() || agent.project != *project) {
            // Two processes must not hold one session.
            old.process.end().await;
        }
        let starting = async {
            let agent = match slot {
                Some(agent) => agent,
                None => slot.insert(Agent::spawn(setup, project).await?),
            };
            agent.greet(setup).await?;
            anyhow::Ok(agent)
        };
        let started = starting.await.with_context(|| setup.cannot_start());
        let agent = started.map_err(|error| self.blame(Failure::Start, &error))?;
        if let Some(meter) = &agent.meter {
            meter.open(&self.tab);
        }
        let opening = timeout(
            setup.options.hang_timeout.max(setup.start_timeout()),
            agent.session(setup, self.offer),
        );
        let opened = opening
            .await
            .ok()
            .context("the agent hung as it opened its session");
        // A stored session may be what brings the agent down, and is replaced if that goes on.
        let failure = match self.offer.session {
            Some(_) => Failure::Agent,
            None => Failure::Start,
        };
        opened
            .flatten()
            .map_err(|error| self.blame(failure, &error))
    }

    async fn converse(
        &mut self,
        session: &Session,
        mut heard: mpsc::UnboundedReceiver<Heard>,
    ) -> Result<(), Fault> {
        let (setup, tab, turn) = (self.setup.clone(), self.tab.clone(), &self.offer.turn);
        let (hang_timeout, turn_timeout) = (setup.options.hang_timeout, setup.options.turn_timeout);
        let prompt = session.prompt(&self.offer.prompt);
        let mut prompt = pin!(prompt.map_err(|error| self.blame(Failure::Start, &error))?);
        let prompt_ended = Notify::new();
        let mut steering = pin!(steering::steer(&setup, turn, session, &prompt_ended));
        let mut confirming = pin!(confirm(&setup, turn, session));
        let mut ordered = pin!(ordered(self.order.clone(), &tab));
        let (mut order, mut tally) = (self.order.clone(), tab.tally.subscribe());
        let (started, mut last_sign) = (Instant::now(), Instant::now());
        let (mut steers, mut confirmed, mut hurried) = (true, false, false);

        let answer = loop {
            let running = self.stop_by.is_none();
            // An agent that waits for its owner or for a tool has not hung.
            let may_hang =
                running && self.questions.is_empty() && !self.transcript.has_call_running();
            tokio::select! {
                biased;
                answer = &mut prompt => break Some(answer),
                () = &mut ordered, if running => {
                    self.interrupted = true;
                    self.stop(session);
                }
                () = is_stopped(&mut order), if !running && !hurried => {
                    hurried = true;
                    self.stop_by = self.stop_by.min(Some(Instant::now() + STOP_GRACE));
                }
                () = sleep_until(self.stop_by.unwrap_or(started)), if !running => break None,
                () = sleep_until(started + turn_timeout), if running => {
                    let error = format!("the turn took longer than {turn_timeout:?}");
                    self.fault = Some(Fault { failure: None, error });
                    self.stop(session);
                }
                () = &mut confirming, if !confirmed => confirmed = true,
                Some(Ok((call, allowed))) = self.questions.join_next() => {
                    last_sign = Instant::now();
                    self.transcript.record_answer(call, allowed);
                }
                in_hand = &mut steering, if steers => {
                    steers = false;
                    self.agent_is_sound &= in_hand;
                }
                Some(heard) = heard.recv() => {
                    last_sign = Instant::now();
                    self.hear(heard);
                }
                Ok(()) = tally.changed(), if running => {
                    last_sign = Instant::now();
                    if tally.borrow().sign_in_has_failed() {
                        self.fault = self.providers_fault();
                        self.stop(session);
                    }
                }
                () = sleep_until(last_sign + hang_timeout), if may_hang => {
                    self.fault = Some(if tab.has_calls_under_way() {
                        Fault::new(Failure::Outage, format!("the provider was silent for {hang_timeout:?}"))
                    } else {
                        Fault::new(Failure::Agent, format!("the agent hung: it was silent for {hang_timeout:?}"))
                    });
                    self.stop(session);
                }
            }
        };
        tab.close();
        self.received = session.has_read_prompt();
        self.hear_the_rest(heard);
        let verdict = self.judge(answer);
        // A steer that is under way decides whether its message belongs to this turn or gets the next.
        prompt_ended.notify_one();
        if steers {
            self.agent_is_sound &= tokio::select! {
                biased;
                in_hand = timeout(DRAIN.min(hang_timeout), steering) => in_hand.unwrap_or(false),
                () = is_stopped(&mut order) => false,
            };
        }
        verdict
    }

    fn hear(&mut self, heard: Heard) {
        match heard {
            Heard::Update(update) => self.transcript.record(*update),
            Heard::Question(request, responder) if self.stop_by.is_none() => {
                let call = request.tool_call.tool_call_id.clone();
                let title = self.transcript.record_call(&request.tool_call);
                let question = Question::new(*request, *responder);
                let settled = question.settle(self.setup.clone(), self.offer.turn.clone(), title);
                self.questions.spawn(async { (call, settled.await) });
            }
            question => question.dismiss(),
        }
    }

    /// Updates come before the answer, so the last of them are already here.
    fn hear_the_rest(&mut self, mut heard: mpsc::UnboundedReceiver<Heard>) {
        while let Ok(heard) = heard.try_recv() {
            match heard {
                Heard::Update(update) => self.transcript.record(*update),
                question => question.dismiss(),
            }
        }
        while let Some(Ok((call, allowed))) = self.questions.try_join_next() {
            self.transcript.record_answer(call, allowed);
        }
        self.questions.abort_all();
    }

    /// Cancels the prompt. Agents leave commands running after that, so the process will go too.
    fn stop(&mut self, session: &Session) {
        session.cancel();
        self.tab.cut_off();
        self.questions.abort_all();
        self.stop_by = Some(Instant::now() + GRACE);
        self.agent_is_sound = false;
    }

    /// Charges what is left, ends the agent if it must go, and ends the turn.
    async fn conclude(mut self, agent: Option<Agent>) -> Option<Agent> {
        let tab = self.tab.clone();
        tab.close();
        if self.agent_is_sound && self.fault.is_none() {
            tokio::select! {
                _ = timeout(DRAIN, tab.settled()) => {}
                () = is_stopped(&mut self.order) => {}
            }
        }
        tab.cut_off();
        let keep = self.agent_is_sound && self.fault.is_none() && self.order.borrow().is_none();
        if let Some(agent) = &agent
            && !keep
        {
            agent.process.end().await;
        }
        let reporting = self.report(agent.as_ref().and_then(|agent| agent.meter.as_ref()));
        let dismissing = async {
            // The report may wait for a full disk, and a stop cannot wait for that.
            if let Some(agent) = &agent {
                link::dismissal(&self.setup.dir, self.offer).await;
                agent.process.switch().cancel();
            }
            std::future::pending().await
        };
        tokio::select! {
            () = reporting => {}
            () = dismissing => {}
        }
        if keep { agent } else { None }
    }
}

/// Resolves when the turn must be cut short. If only the budget is spent, the calls under way may end first.
async fn ordered(mut order: watch::Receiver<Option<Interruption>>, tab: &Tab) {
    let _ = order.wait_for(Option::is_some).await;
    tab.close();
    tokio::select! {
        _ = timeout(DRAIN, tab.settled()) => {}
        _ = order.wait_for(|order| *order != Some(Interruption::Budget)) => {}
    }
}

async fn is_stopped(order: &mut watch::Receiver<Option<Interruption>>) {
    let _ = order
        .wait_for(|order| *order == Some(Interruption::Stopped))
        .await;
}

/// Tells the service once the agent has read the prompt. Until then, a restart keeps the message.
async fn confirm(setup: &Setup, turn: &str, session: &Session) {
    let mut pause = Duration::from_millis(1);
    while !session.has_read_prompt() {
        sleep(pause).await;
        pause = (2 * pause).min(link::RETRY_EVERY);
    }
    let _ = link::tell(&setup.dir, "confirm_turn", json!({"turn": turn})).await;
}
