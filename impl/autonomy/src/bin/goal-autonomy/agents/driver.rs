//! Takes turns from the service and gives each to its conversation's agent.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::Setup;
use super::agent::Agent;
use super::link::{self, Link};
use super::turn::{self, Offer, Played};
use crate::client::{FOREVER_MS, Refused};
use crate::terminal::warn;

const RECONNECT_EVERY: Duration = Duration::from_millis(200);
const RETRY_STORAGE_EVERY: Duration = Duration::from_secs(1);

struct Driver {
    setup: Arc<Setup>,
    /// The agent that proved at start-up that the command runs. The first turn gets it.
    spare: Option<Agent>,
    /// Agents between turns, with their conversations. The first has rested longest.
    resting: Vec<(String, Agent)>,
}

pub async fn drive(setup: Setup) -> Result<()> {
    let mut link = Link::connect(&setup.dir).await?;
    let spare = Some(Agent::spawn(&setup).await?);
    let mut driver = Driver {
        setup: Arc::new(setup),
        spare,
        resting: Vec::new(),
    };
    loop {
        let Err(error) = driver.take_turns(link).await;
        warn(format_args!(
            "lost the service, and waiting for it to return: {error:#}"
        ));
        link = loop {
            sleep(RECONNECT_EVERY).await;
            if let Ok(link) = Link::connect(&driver.setup.dir).await {
                break link;
            }
        };
    }
}

impl Driver {
    /// Runs until the service is lost. That fails the turns in flight, so their agents are killed on the way out.
    async fn take_turns(&mut self, mut link: Link) -> Result<Infallible> {
        let limit = self.setup.options.max_agents.get();
        let mut playing = JoinSet::new();
        let mut asked = false;
        loop {
            if !asked && playing.len() < limit {
                link.send("next_turn", json!({"waitMs": FOREVER_MS}))
                    .await?;
                asked = true;
            }
            tokio::select! {
                answer = link.receive() => {
                    asked = false;
                    let answer = unless_storage_failed(answer).await?.unwrap_or_default();
                    if let Some(offer) = serde_json::from_value::<Option<Offer>>(answer)? {
                        let agent = self.agent_for(&offer.conversation, limit - playing.len());
                        playing.spawn(turn::play(self.setup.clone(), offer, agent));
                    }
                }
                Some(played) = playing.join_next() => self.end_turn(played?).await?,
            }
        }
    }

    /// The conversation's agent, if it has one. Otherwise this makes room for a new one.
    fn agent_for(&mut self, conversation: &str, room: usize) -> Option<Agent> {
        if let Some(index) = self
            .resting
            .iter()
            .position(|(name, _)| name == conversation)
        {
            return Some(self.resting.remove(index).1);
        }
        self.resting.retain(|(_, agent)| agent.is_alive());
        self.resting
            .drain(..(self.resting.len() + 1).saturating_sub(room));
        self.spare.take()
    }

    async fn end_turn(
        &mut self,
        Played {
            conversation,
            agent,
            report,
        }: Played,
    ) -> Result<()> {
        self.resting
            .extend(agent.map(|agent| (conversation, agent)));
        loop {
            let answer = link::call(&self.setup.dir, "end_turn", report.clone()).await;
            // Someone else has ended the turn, or a restart has.
            if is_refusal(&answer, "unknown_turn") || unless_storage_failed(answer).await?.is_some()
            {
                return Ok(());
            }
        }
    }
}

fn is_refusal(answer: &Result<Value>, code: &str) -> bool {
    answer
        .as_ref()
        .err()
        .and_then(|error| error.downcast_ref::<Refused>())
        .is_some_and(|refused| refused.code == code)
}

/// `None`, after a pause, if the call should be tried again because the disk is full.
async fn unless_storage_failed(answer: Result<Value>) -> Result<Option<Value>> {
    match &answer {
        Err(error) if is_refusal(&answer, "storage_failed") => {
            warn(error);
            sleep(RETRY_STORAGE_EVERY).await;
            Ok(None)
        }
        _ => answer.map(Some),
    }
}
