//! One agent and its one session, over the Agent Client Protocol.

mod messages;
mod repair;
mod wire;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{
    CancelNotification, ErrorCode, Implementation, InitializeRequest, InitializeResponse,
    LoadSessionRequest, McpServer, McpServerStdio, NewSessionRequest, PromptRequest,
    RequestPermissionResponse, ResumeSessionRequest, SessionId, SessionNotification, SessionUpdate,
};
use agent_client_protocol::{self as acp, Lines, UntypedMessage};
use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{sleep, timeout};

use self::messages::Extensions;
pub use self::messages::{Answer, Choice, PermissionRequest, Steered};
use self::wire::Inbox;
use super::link::{self, Offer};
use super::meter::Meter;
use super::preset::Launch;
use super::process::Process;
use super::{Setup, mcp};
use crate::terminal::warn;

/// How long the output of an agent that is gone is still read, if something else holds it open.
const LAST_WORDS: Duration = Duration::from_secs(1);

type Connection = acp::v1::ConnectionTo<acp::Agent>;

/// What an agent says of its own accord.
pub enum Heard {
    Update(Box<SessionUpdate>),
    Question(
        Box<PermissionRequest>,
        Box<Responder<RequestPermissionResponse>>,
    ),
}

/// Why a request to an agent failed.
#[derive(Debug)]
pub enum AgentError {
    Exited,
    Answered(acp::Error),
}

pub struct Agent {
    pub process: Process,
    pub meter: Option<Meter>,
    pub project: PathBuf,
    connection: Connection,
    inbox: Arc<Inbox>,
    listener: watch::Sender<mpsc::UnboundedSender<Heard>>,
    launch: Launch,
    hello: Option<InitializeResponse>,
    session: Option<Session>,
}

#[derive(Clone)]
pub struct Session {
    connection: Connection,
    inbox: Arc<Inbox>,
    id: SessionId,
    pub can_steer: bool,
}

impl Agent {
    pub async fn spawn(setup: &Setup, project: &Path) -> Result<Self> {
        let route = setup.route(project)?;
        let meter = match &route.upstream {
            Some(upstream) => Some(Meter::start(upstream.clone()).await?),
            None => None,
        };
        let launch = route.launch(meter.as_ref().map(Meter::url))?;
        let (process, input, output) = Process::spawn(setup, project, &launch.environment)?;
        let inbox = Inbox::new(&input)?;
        let lines = Lines::new(wire::outgoing(input, inbox.clone()), wire::incoming(output));

        // Between turns nobody listens: updates, such as a loaded session's history, are dropped.
        let (listener, updates) = watch::channel(mpsc::unbounded_channel().0);
        let questions = updates.clone();
        let (connected, connection) = oneshot::channel();
        let client = acp::Client
            .v1()
            .on_receive_notification(
                async move |notification: SessionNotification, _| {
                    let update = Heard::Update(Box::new(notification.update));
                    let _ = updates.borrow().send(update);
                    Ok(())
                },
                acp::on_receive_notification!(),
            )
            .on_receive_request(
                async move |request: PermissionRequest, responder, _| {
                    let question = Heard::Question(Box::new(request), Box::new(responder));
                    if let Err(unheard) = questions.borrow().send(question) {
                        unheard.0.dismiss();
                    }
                    Ok(())
                },
                acp::on_receive_request!(),
            )
            .connect_with(lines, async |connection| {
                let _ = connected.send(connection.clone());
                connection.incoming_closed().await;
                Ok(())
            });
        let gone = process.gone();
        tokio::spawn(async move {
            tokio::select! {
                _ = client => {}
                () = async { gone.await; sleep(LAST_WORDS).await } => {}
            }
        });
        Ok(Self {
            connection: connection.await.map_err(|_| AgentError::Exited)?,
            process,
            meter,
            project: project.to_owned(),
            inbox,
            listener,
            launch,
            hello: None,
            session: None,
        })
    }

    pub fn is_alive(&self) -> bool {
        !self.process.switch().is_cancelled()
            && !self.connection.is_incoming_closed()
            && self.connection.termination().is_none()
    }

    /// What the agent says from now until the receiver is dropped.
    pub fn listen(&self) -> mpsc::UnboundedReceiver<Heard> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.listener.send_replace(sender);
        receiver
    }

    /// Has the agent show, once, that it speaks the protocol.
    pub async fn greet(&mut self, setup: &Setup) -> Result<InitializeResponse> {
        if let Some(hello) = &self.hello {
            return Ok(hello.clone());
        }
        let us = Implementation::new(mcp::NAME, env!("CARGO_PKG_VERSION"));
        let request = InitializeRequest::new(ProtocolVersion::V1).client_info(us);
        let answer = self.connection.send_request(request).block_task();
        let limit = setup.start_timeout();
        let hello = match timeout(limit, answer)
            .await
            .map(|answer| answer.map_err(AgentError::from))
        {
            Ok(Ok(hello)) => hello,
            Ok(Err(AgentError::Exited)) => {
                self.process.end().await;
                match self.process.last_words().as_str() {
                    "" => bail!("it exited without a word"),
                    words => bail!("it exited, saying: {words}"),
                }
            }
            Ok(Err(error)) => return Err(error.into()),
            Err(_) => {
                bail!("it gave no answer in {limit:?}; does it speak the Agent Client Protocol?")
            }
        };
        ensure!(
            hello.protocol_version == ProtocolVersion::V1,
            "it does not speak version 1 of the Agent Client Protocol"
        );
        Ok(self.hello.insert(hello).clone())
    }

    /// The conversation's session: the one that is open, else the stored one if the agent has it, else a new one.
    pub async fn session(&mut self, setup: &Setup, offer: &Offer) -> Result<Session> {
        if let Some(session) = &self.session {
            return Ok(session.clone());
        }
        let hello = self.greet(setup).await?;
        let arguments = [
            format!("--state-dir={}", setup.dir.path().display()),
            format!("--conversation={}", offer.conversation),
            "mcp".into(),
        ];
        let server = McpServerStdio::new(mcp::NAME, &setup.program).args(arguments.into());
        let tools = vec![McpServer::Stdio(server)];
        let id = match offer.session.as_deref().map(SessionId::new) {
            Some(stored) if self.reopen(&hello, &stored, &tools).await? => stored,
            _ => {
                let request = NewSessionRequest::new(&self.project)
                    .mcp_servers(tools)
                    .meta(self.launch.session_meta.clone());
                let answer = self.connection.send_request(request).block_task().await;
                let id = answer.map_err(AgentError::from)?.session_id;
                let params = json!({"turn": offer.turn, "session": id});
                link::tell(&setup.dir, "set_session", params)
                    .await
                    .context("cannot store the session's id")?;
                id
            }
        };
        let extensions = Extensions::deserialize(json!(hello.meta)).unwrap_or_default();
        let session = Session {
            connection: self.connection.clone(),
            inbox: self.inbox.clone(),
            id,
            can_steer: extensions.steering.supported,
        };
        Ok(self.session.insert(session).clone())
    }

    /// Whether the stored session is open again. An error says nothing of the session, which is then kept.
    async fn reopen(
        &self,
        hello: &InitializeResponse,
        id: &SessionId,
        tools: &[McpServer],
    ) -> Result<bool> {
        let (can, meta) = (&hello.agent_capabilities, self.launch.session_meta.clone());
        let answer = if can.load_session {
            let load = LoadSessionRequest::new(id.clone(), &self.project);
            let load = load.mcp_servers(tools.to_vec()).meta(meta);
            self.connection
                .send_request(load)
                .block_task()
                .await
                .map(drop)
        } else if can.session_capabilities.resume.is_some() {
            let resume = ResumeSessionRequest::new(id.clone(), &self.project);
            let resume = resume.mcp_servers(tools.to_vec()).meta(meta);
            self.connection
                .send_request(resume)
                .block_task()
                .await
                .map(drop)
        } else {
            return Ok(false);
        };
        match answer.map_err(AgentError::from) {
            Ok(()) => Ok(true),
            Err(error @ AgentError::Answered(_)) if !error.is(ErrorCode::AuthRequired) => {
                warn(format_args!("cannot open the session {id} again: {error}"));
                Ok(false)
            }
            Err(error) => Err(error.into()),
        }
    }
}

impl Session {
    /// Sends the prompt at once, so that it is ahead of any steer or cancel.
    pub fn prompt(
        &self,
        text: &str,
    ) -> Result<impl Future<Output = Result<Answer, AgentError>> + use<>> {
        let params = PromptRequest::new(self.id.clone(), vec![text.into()]);
        self.inbox.await_prompt();
        let sent = (self.connection).send_request(UntypedMessage::new("session/prompt", params)?);
        Ok(async { Ok(Answer::deserialize(sent.block_task().await?).unwrap_or_default()) })
    }

    pub fn has_read_prompt(&self) -> bool {
        self.inbox.prompt_was_read()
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
        match self.connection.send_request(request).block_task().await {
            Ok(answer) => Steered::deserialize(answer).unwrap_or(Steered::OutOfHand),
            Err(_) => Steered::NotTaken,
        }
    }

    pub fn cancel(&self) {
        // It fails only if the agent is gone, which ends the prompt as well.
        let _ = self
            .connection
            .send_notification(CancelNotification::new(self.id.clone()));
    }
}

impl Heard {
    /// Tells the agent that a question will get no answer.
    pub fn dismiss(self) {
        if let Self::Question(_, responder) = self {
            let outcome = acp::v1::schema::RequestPermissionOutcome::Cancelled;
            let _ = responder.respond(RequestPermissionResponse::new(outcome));
        }
    }
}

impl AgentError {
    pub fn is(&self, code: ErrorCode) -> bool {
        matches!(self, Self::Answered(error) if error.code == code)
    }
}

impl From<acp::Error> for AgentError {
    fn from(error: acp::Error) -> Self {
        if acp::is_incoming_transport_closed(&error) || acp::is_connection_terminated(&error) {
            Self::Exited
        } else {
            Self::Answered(error)
        }
    }
}

impl std::fmt::Display for AgentError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Exited => f.write_str("the agent exited"),
            Self::Answered(error) => write!(f, "the agent answered with an error: {error}"),
        }
    }
}

impl std::error::Error for AgentError {}
