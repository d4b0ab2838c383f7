//! An asynchronous client of the agent's socket, and the replies that the driver reads.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use goal_autonomy::Role;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::time::sleep;

use crate::client::{FOREVER_MS, Refused, request_line, result_of, unreachable_service};
use crate::state_dir::StateDir;
use crate::terminal::warn;

/// How soon to try again when the service is away or cannot store a change.
pub const RETRY_EVERY: Duration = Duration::from_millis(200);

/// A turn as `next_turn` hands it to a driver.
#[derive(Deserialize)]
pub struct Offer {
    pub turn: String,
    pub conversation: String,
    pub origin: Origin,
    pub prompt: String,
    pub project: PathBuf,
    pub session: Option<String>,
    pub generation: u64,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Human,
    Goal,
    Wake,
}

/// The result of `watch_turn`.
#[derive(Deserialize)]
pub struct Watched {
    /// Why the turn must end, if it must.
    pub cause: Option<Interruption>,
    pub acted: bool,
    pub messages: Vec<Message>,
}

#[derive(Clone, Copy, Deserialize, serde::Serialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Interruption {
    Budget,
    Owner,
    Stopped,
}

#[derive(Deserialize)]
pub struct Message {
    pub message: String,
    pub text: String,
}

pub struct Link {
    stream: BufReader<UnixStream>,
    line: Vec<u8>,
}

impl Link {
    pub async fn connect(dir: &StateDir) -> Result<Self> {
        let stream = UnixStream::connect(dir.socket(Role::Agent)?)
            .await
            .with_context(|| unreachable_service(dir))?;
        Ok(Self {
            stream: BufReader::new(stream),
            line: Vec::new(),
        })
    }

    pub async fn send(&mut self, method: &str, params: Value) -> Result<()> {
        self.stream
            .write_all(request_line(method, params).as_bytes())
            .await
            .context("the service has stopped")
    }

    /// Lets the service see that this driver has left.
    pub fn close(&self) {
        let _ = rustix::net::shutdown(self.stream.get_ref(), rustix::net::Shutdown::Both);
    }

    /// The next answer. Nothing is lost if the future is dropped.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.stream
            .read_until(b'\n', &mut self.line)
            .await
            .context("the service has stopped")?;
        result_of(&String::from_utf8_lossy(&std::mem::take(&mut self.line)))
    }

    /// One call, repeated for as long as the service cannot store it.
    pub async fn call<T: DeserializeOwned>(&mut self, method: &str, params: Value) -> Result<T> {
        let mut warned = false;
        loop {
            self.send(method, params.clone()).await?;
            match self.receive().await {
                Err(error) if is_unstored(&error) => {
                    if !std::mem::replace(&mut warned, true) {
                        warn(format_args!("waiting for the disk: {error}"));
                    }
                    sleep(RETRY_EVERY).await;
                }
                answer => return answer,
            }
        }
    }
}

/// One call on a connection of its own, so that calls can overlap, be dropped, and outlive a restart.
pub async fn call<T: DeserializeOwned>(dir: &StateDir, method: &str, params: Value) -> Result<T> {
    Link::connect(dir).await?.call(method, params).await
}

/// A call whose result says nothing.
pub async fn tell(dir: &StateDir, method: &str, params: Value) -> Result<()> {
    call::<IgnoredAny>(dir, method, params).await.map(drop)
}

/// A call that is repeated until the service has taken or refused it, also across a restart.
pub async fn insist(dir: &StateDir, method: &str, params: Value) {
    while tell(dir, method, params.clone())
        .await
        .is_err_and(|error| !error.is::<Refused>())
    {
        sleep(RETRY_EVERY).await;
    }
}

/// Resolves when the agent that played this turn must go: after a stop or a pause, or with the service.
pub fn dismissal(dir: &StateDir, offer: &Offer) -> impl Future<Output = ()> + use<> {
    let params = json!({"conversation": offer.conversation, "generation": offer.generation, "waitMs": FOREVER_MS});
    let dir = dir.clone();
    async move { drop(tell(&dir, "watch_agent", params).await) }
}

pub fn is_unstored(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<Refused>()
        .is_some_and(|refused| refused.code.starts_with("storage_"))
}
