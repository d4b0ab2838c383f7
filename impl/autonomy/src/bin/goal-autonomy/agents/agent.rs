//! One agent and its one session, over the Agent Client Protocol.

use std::time::Duration;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    CancelNotification, Implementation, InitializeRequest, LoadSessionRequest, McpServer,
    McpServerStdio, NewSessionRequest, PromptRequest, PromptResponse, RequestPermissionRequest,
    SessionId, SessionNotification, SessionUpdate,
};
use agent_client_protocol::{self as acp, ByteStreams, UntypedMessage};
use anyhow::{Context, Result, anyhow, ensure};
use serde_json::json;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt};

use super::permission::Question;
use super::process::Process;
use super::{Setup, link, mcp};
use crate::terminal::warn;

/// How long the output of an agent that has exited is still read, if something that it started holds it open.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// What an agent says of its own accord.
pub enum Heard {
    Update(Box<SessionUpdate>),
    Question(Box<Question>),
}

/// What became of a steered message.
pub enum Steered {
    Injected,
    NotTaken,
    /// The agent began a turn that nobody meters, or its answer leaves that open.
    OutOfHand,
}

pub struct Agent {
    connection: acp::v1::ConnectionTo<acp::Agent>,
    listener: watch::Sender<mpsc::UnboundedSender<Heard>>,
    session: Option<Session>,
    /// Dropping this ends the connection and kills the process.
    _running: oneshot::Sender<()>,
}

#[derive(Clone)]
pub struct Session {
    connection: acp::v1::ConnectionTo<acp::Agent>,
    id: SessionId,
    pub can_steer: bool,
}

impl Agent {
    pub async fn spawn(setup: &Setup) -> Result<Self> {
        let (mut process, input, output) = Process::spawn(&setup.options)?;
        // Between turns nobody listens: updates, such as a loaded session's history, are dropped.
        let (listener, updates) = watch::channel(mpsc::unbounded_channel().0);
        let questions = updates.clone();
        let (connected, connection) = oneshot::channel();
        let client = acp::Client
            .v1()
            .on_receive_notification(
                async move |notification: SessionNotification, _| {
                    let _ = updates
                        .borrow()
                        .send(Heard::Update(Box::new(notification.update)));
                    Ok(())
                },
                acp::on_receive_notification!(),
            )
            .on_receive_request(
                async move |request: RequestPermissionRequest, responder, _| {
                    let _ = questions
                        .borrow()
                        .send(Heard::Question(Box::new(Question::new(request, responder))));
                    Ok(())
                },
                acp::on_receive_request!(),
            )
            .connect_with(
                ByteStreams::new(input.compat_write(), output.compat()),
                async |connection| {
                    let _ = connected.send(connection.clone());
                    connection.incoming_closed().await;
                    Ok(())
                },
            );
        let (running, dropped) = oneshot::channel();
        tokio::spawn(async move {
            tokio::select! {
                _ = client => {}
                _ = dropped => {}
                () = async { process.exited().await; tokio::time::sleep(LAST_WORDS).await } => {}
            }
        });
        let connection = connection.await.context("the agent exited at once")?;
        Ok(Self {
            connection,
            listener,
            session: None,
            _running: running,
        })
    }

    pub fn is_alive(&self) -> bool {
        !self.connection.is_incoming_closed() && self.connection.termination().is_none()
    }

    /// What the agent says from now until the receiver is dropped.
    pub fn listen(&self) -> mpsc::UnboundedReceiver<Heard> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.listener.send_replace(sender);
        receiver
    }

    /// The conversation's session: the one that is open, else the stored one if it can be loaded, else a new one.
    pub async fn session(
        &mut self,
        setup: &Setup,
        conversation: &str,
        turn: &str,
    ) -> Result<Session> {
        if let Some(session) = &self.session {
            return Ok(session.clone());
        }
        let us = Implementation::new(mcp::NAME, env!("CARGO_PKG_VERSION"));
        let hello = InitializeRequest::new(ProtocolVersion::V1).client_info(us);
        let agent = self
            .connection
            .send_request(hello)
            .block_task()
            .await
            .map_err(failure)?;
        ensure!(
            agent.protocol_version == ProtocolVersion::V1,
            "the agent does not speak version 1 of the protocol"
        );
        let can_steer = json!(agent.meta)["steering"]["supported"] == true;

        let arguments = [
            format!("--state-dir={}", setup.dir.path().display()),
            format!("--conversation={conversation}"),
            "mcp".into(),
        ];
        let tools = vec![McpServer::Stdio(
            McpServerStdio::new(mcp::NAME, &setup.program).args(arguments.into()),
        )];
        let stored = link::call(&setup.dir, "get_session", json!({"turn": turn})).await?;
        let mut id = stored["session"]
            .as_str()
            .filter(|_| agent.agent_capabilities.load_session)
            .map(SessionId::new);
        if let Some(stored) = &id {
            let load = LoadSessionRequest::new(stored.clone(), &setup.options.cwd)
                .mcp_servers(tools.clone());
            if let Err(error) = self.connection.send_request(load).block_task().await {
                warn(format_args!(
                    "cannot load the session {stored}: {}",
                    failure(error)
                ));
                id = None;
            }
        }
        let id = match id {
            Some(id) => id,
            None => {
                let new = NewSessionRequest::new(&setup.options.cwd).mcp_servers(tools);
                let id = self
                    .connection
                    .send_request(new)
                    .block_task()
                    .await
                    .map_err(failure)?
                    .session_id;
                link::call(
                    &setup.dir,
                    "set_session",
                    json!({"turn": turn, "session": id}),
                )
                .await?;
                id
            }
        };
        Ok(self
            .session
            .insert(Session {
                connection: self.connection.clone(),
                id,
                can_steer,
            })
            .clone())
    }
}

impl Session {
    /// Sends the prompt at once, so that it is ahead of any steer or cancel.
    pub fn prompt(&self, text: &str) -> impl Future<Output = Result<PromptResponse>> + use<> {
        let sent = self
            .connection
            .send_request(PromptRequest::new(self.id.clone(), vec![text.into()]));
        async { sent.block_task().await.map_err(failure) }
    }

    pub async fn steer(&self, text: &str) -> Steered {
        let params = json!({
            "sessionId": self.id,
            "prompt": [{"type": "text", "text": text}],
            // Without this, a steer that comes just too late starts a turn of its own.
            "_meta": {"steering": {"idleBehavior": "promptRequired"}},
        });
        let Ok(request) = UntypedMessage::new("_session/steering", params) else {
            return Steered::NotTaken;
        };
        let Ok(answer) = self.connection.send_request(request).block_task().await else {
            return Steered::NotTaken;
        };
        match answer["outcome"].as_str() {
            Some("injected") => Steered::Injected,
            Some("promptRequired" | "failed") => Steered::NotTaken,
            _ => Steered::OutOfHand,
        }
    }

    pub fn cancel(&self) {
        // It fails only if the agent is gone, which ends the prompt as well.
        let _ = self
            .connection
            .send_notification(CancelNotification::new(self.id.clone()));
    }
}

fn failure(error: acp::Error) -> anyhow::Error {
    if acp::is_incoming_transport_closed(&error) || acp::is_connection_terminated(&error) {
        anyhow!("the agent exited")
    } else {
        anyhow!("the agent answered with an error: {error}")
    }
}
