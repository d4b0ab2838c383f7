//! Takes turns from the service and gives each to its conversation's agent.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::acp::Agent;
use super::link::{self, Link, Offer, RETRY_EVERY};
use super::{Setup, turn};
use crate::client::{FOREVER_MS, Refused};
use crate::terminal::warn;

struct Driver {
    setup: Arc<Setup>,
    /// The agent that proved at start-up that the command works. The first turn gets it.
    spare: Option<Agent>,
    /// Agents between turns. The first has rested longest.
    resting: Vec<Resting>,
    playing: JoinSet<(Offer, Option<Agent>)>,
    /// The conversations whose turns are being played. If the service has ended one, the next may wait here.
    busy: HashMap<String, Option<Offer>>,
}

struct Resting {
    conversation: String,
    generation: u64,
    agent: Agent,
    _watching: AbortOnDropHandle<()>,
}

/// Becomes the service's one driver, for as long as the link lasts.
pub async fn claim(setup: &Setup) -> Result<Link> {
    let params = json!({
        "conversation": setup.conversation,
        "project": setup.project,
        "named": setup.options.cwd.is_some(),
        "metered": setup.metered,
    });
    let mut link = Link::connect(&setup.dir).await?;
    link.call::<IgnoredAny>("claim_driver", params).await?;
    Ok(link)
}

/// Runs until it is told to end, and then until its turns are charged and its agents are gone.
pub async fn drive(setup: Arc<Setup>, link: &mut Link) -> Result<()> {
    let mut driver = Driver {
        setup: setup.clone(),
        spare: None,
        resting: Vec::new(),
        playing: JoinSet::new(),
        busy: HashMap::new(),
    };
    let ended = setup.ending.run_until_cancelled(driver.run(link)).await;
    setup.ending.cancel();
    driver.spare = None;
    driver.resting.clear();
    let playing = async { while driver.playing.join_next().await.is_some() {} };
    // A charge may be waiting for a service or a disk that does not come back.
    let _ = tokio::time::timeout(turn::WIND_UP, playing).await;
    driver.playing.shutdown().await;
    setup.tasks.close();
    setup.tasks.wait().await;
    ended.transpose().map(drop)
}

impl Driver {
    async fn run(&mut self, link: &mut Link) -> Result<Infallible> {
        let trial = async {
            let mut agent = Agent::spawn(&self.setup, &self.setup.project).await?;
            agent.greet(&self.setup).await.map(|_| agent)
        };
        self.spare = Some(trial.await.with_context(|| self.setup.cannot_start())?);
        loop {
            let Err(error) = self.take_turns(link).await;
            warn(format_args!(
                "lost the service, and waiting for it to return: {error:#}"
            ));
            link.close();
            *link = loop {
                sleep(RETRY_EVERY).await;
                match claim(&self.setup).await {
                    Ok(link) => break link,
                    Err(error) if error.is::<Refused>() => return Err(error),
                    Err(_) => {}
                }
            };
        }
    }

    /// Runs until the service is lost.
    async fn take_turns(&mut self, link: &mut Link) -> Result<Infallible> {
        let mut asked = false;
        loop {
            if !asked && self.playing.len() < self.setup.options.max_agents.get() {
                let params = json!({"waitMs": FOREVER_MS, "forDriver": true});
                link.send("next_turn", params).await?;
                asked = true;
            }
            tokio::select! {
                answer = link.receive() => {
                    asked = false;
                    match answer {
                        Ok(Some(offer)) => self.begin(offer),
                        Ok(None) => {}
                        Err(error) if link::is_unstored(&error) => sleep(RETRY_EVERY).await,
                        Err(error) => return Err(error),
                    }
                }
                Some(played) = self.playing.join_next() => {
                    let (offer, agent) = played?;
                    self.finish(offer, agent);
                }
            }
        }
    }

    fn begin(&mut self, offer: Offer) {
        if let Some(next) = self.busy.get_mut(&offer.conversation) {
            *next = Some(offer);
            return;
        }
        self.busy.insert(offer.conversation.clone(), None);
        let (setup, agent) = (self.setup.clone(), self.agent_for(&offer));
        self.playing.spawn(async move {
            let agent = turn::play(setup, &offer, agent).await;
            (offer, agent)
        });
    }

    /// The conversation's agent, if it has one. Otherwise this makes room for a new one.
    fn agent_for(&mut self, offer: &Offer) -> Option<Agent> {
        let is_its = |resting: &Resting| resting.conversation == offer.conversation;
        if let Some(index) = self.resting.iter().position(is_its) {
            let resting = self.resting.remove(index);
            if resting.generation != offer.generation {
                resting.agent.process.switch().cancel();
            }
            return Some(resting.agent);
        }
        self.resting.retain(|resting| resting.agent.is_alive());
        let room = self
            .setup
            .options
            .max_agents
            .get()
            .saturating_sub(self.playing.len() + 1);
        self.resting
            .drain(..self.resting.len().saturating_sub(room));
        self.spare.take()
    }

    fn finish(&mut self, offer: Offer, agent: Option<Agent>) {
        let next = self.busy.remove(&offer.conversation).flatten();
        if let Some(agent) = agent {
            let dismissal = link::dismissal(&self.setup.dir, &offer);
            let switch = agent.process.switch().clone();
            // The agent may have left commands running.
            let watching = tokio::spawn(async move {
                dismissal.await;
                switch.cancel();
            });
            self.resting.push(Resting {
                conversation: offer.conversation,
                generation: offer.generation,
                agent,
                _watching: AbortOnDropHandle::new(watching),
            });
        }
        if let Some(next) = next {
            self.begin(next);
        }
    }
}
