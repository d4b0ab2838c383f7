//! An asynchronous client of the agent's socket.

use anyhow::{Context, Result};
use goal_autonomy::Role;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use crate::client::{request_line, result_of, unreachable_service};
use crate::state_dir::StateDir;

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

    /// The next answer. Nothing is lost if the future is dropped.
    pub async fn receive(&mut self) -> Result<Value> {
        self.stream
            .read_until(b'\n', &mut self.line)
            .await
            .context("the service has stopped")?;
        result_of(&String::from_utf8_lossy(&std::mem::take(&mut self.line)))
    }
}

/// One call on a connection of its own, so that calls can overlap, be dropped, and outlive a restart.
pub async fn call(dir: &StateDir, method: &str, params: Value) -> Result<Value> {
    let mut link = Link::connect(dir).await?;
    link.send(method, params).await?;
    link.receive().await
}
