//! An agent that needs no model. It speaks the Agent Client Protocol and calls its tools over MCP.
//!
//! Usage: `scripted-agent SCRIPT.json`. Each prompt plays the script's next turn. What the agent is asked goes
//! to `SCRIPT.log`, from which it also finds its place after a restart. A prompt that is itself a list of steps is
//! played instead.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;

use agent_client_protocol::v1::schema::{
    AgentCapabilities, CancelNotification, ContentBlock, ContentChunk, InitializeRequest,
    InitializeResponse, LoadSessionRequest, LoadSessionResponse, McpServer, NewSessionRequest,
    NewSessionResponse, PermissionOption, PermissionOptionKind, PromptRequest, PromptResponse,
    RequestPermissionOutcome, RequestPermissionRequest, ResumeSessionRequest,
    ResumeSessionResponse, SessionCapabilities, SessionId, SessionNotification,
    SessionResumeCapabilities, SessionUpdate, StopReason, ToolCall, ToolCallStatus, Usage,
};
use agent_client_protocol::{self as acp, ByteStreams, JsonRpcRequest};
use anyhow::{Context, Result, bail};
use rmcp::model::CallToolRequestParams;
use rmcp::service::RunningService;
use rmcp::{RoleClient, ServiceExt};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{Notify, OnceCell};
use tokio_util::compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Script {
    #[serde(default)]
    loads: bool,
    #[serde(default)]
    resumes: bool,
    /// For each session that is opened in turn, what is played first.
    #[serde(default)]
    openings: Vec<Vec<Step>>,
    /// The outcome of every steer, if the agent offers steering.
    steering: Option<String>,
    /// What each prompt reports to have cost, if anything.
    tokens: Option<u64>,
    /// What it reports for a subagent besides.
    subagent_tokens: Option<u64>,
    turns: Vec<Vec<Step>>,
    /// What is played past the end of that list.
    #[serde(default)]
    otherwise: Vec<Step>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Step {
    Say(String),
    /// Announces a tool call with this title.
    Work(String),
    /// Calls a tool over MCP without announcing it, and says so if it is refused.
    Call(String, Map<String, Value>),
    /// Asks for permission, and says which option was chosen.
    Ask(String),
    /// Announces a tool call with this title, or changes its status.
    Tool(String, ToolCallStatus),
    /// Runs a shell command, and says its output.
    Shell(String),
    /// Writes these bytes among its messages.
    Raw(String),
    /// Calls the model through the meter, up to this many times, and says the status of a call that fails.
    Model(usize),
    /// Answers the prompt with this error code.
    Error(i32),
    /// Ends the prompt as cancelled.
    GiveUp,
    AwaitSteer,
    AwaitCancel,
    Hang,
    Crash,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonRpcRequest)]
#[request(method = "_session/steering", response = Value)]
struct Steer {
    prompt: Vec<ContentBlock>,
    #[serde(rename = "_meta")]
    meta: Value,
}

type Connection = acp::v1::ConnectionTo<acp::Client>;

struct Player {
    script: Script,
    log: PathBuf,
    tools: OnceCell<RunningService<RoleClient, ()>>,
    steered: Notify,
    cancelled: Notify,
}

impl Player {
    fn note(&self, kind: &str, detail: Value) -> Result<()> {
        let mut log = OpenOptions::new()
            .append(true)
            .create(true)
            .open(&self.log)?;
        Ok(log.write_all(format!("{kind} {detail}\n").as_bytes())?)
    }

    /// How many requests of these kinds came before the last.
    fn earlier(&self, kinds: &[&str]) -> Result<usize> {
        let log = fs::read_to_string(&self.log)?;
        let is_counted = |line: &&str| kinds.iter().any(|kind| line.starts_with(kind));
        Ok(log.lines().filter(is_counted).count().saturating_sub(1))
    }

    async fn open(
        &self,
        kind: &str,
        detail: Value,
        servers: &[McpServer],
        client: &Connection,
    ) -> acp::Result<()> {
        self.note(kind, detail)?;
        let opening = self
            .script
            .openings
            .get(self.earlier(&["new", "load", "resume"])?);
        for step in opening.into_iter().flatten() {
            self.step(step, &SessionId::new("opening"), client).await?;
        }
        Ok(self.connect_tools(servers).await?)
    }

    async fn connect_tools(&self, servers: &[McpServer]) -> Result<()> {
        let [McpServer::Stdio(server)] = servers else {
            bail!("expected one MCP server")
        };
        let mut command = tokio::process::Command::new(&server.command);
        let child = command
            .args(&server.args)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let pipes = child.stdout.zip(child.stdin).context("no pipes")?;
        self.tools
            .set(().serve(pipes).await?)
            .ok()
            .context("a second session")
    }

    async fn play(
        &self,
        prompt: PromptRequest,
        client: &Connection,
    ) -> acp::Result<PromptResponse> {
        let session = &prompt.session_id;
        self.note(
            "prompt",
            json!({"session": session, "prompt": prompt.prompt}),
        )?;
        let given: Option<Vec<Step>> = match prompt.prompt.first() {
            Some(ContentBlock::Text(content)) => serde_json::from_str(&content.text).ok(),
            _ => None,
        };
        let steps = match &given {
            Some(given) => given,
            None if self.script.turns.is_empty() => &self.script.otherwise,
            None => (self.script.turns.get(self.earlier(&["prompt"])?))
                .unwrap_or(&self.script.otherwise),
        };
        let mut reason = StopReason::EndTurn;
        for step in steps {
            self.step(step, session, client).await?;
            if matches!(step, Step::AwaitCancel | Step::GiveUp) {
                reason = StopReason::Cancelled;
            }
        }
        let counts = [self.script.tokens, self.script.subagent_tokens];
        let models = counts.map(|tokens| json!({"token_count": {"totalTokens": tokens}}));
        let meta = Map::from_iter([("quota".into(), json!({"model_usage": models}))]);
        let usage = self
            .script
            .tokens
            .map(|tokens| Usage::new(tokens, tokens, 0));
        Ok(PromptResponse::new(reason).usage(usage).meta(meta))
    }

    async fn step(&self, step: &Step, session: &SessionId, client: &Connection) -> acp::Result<()> {
        let announce = |call: ToolCall| {
            client.send_notification(SessionNotification::new(
                session.clone(),
                SessionUpdate::ToolCall(call),
            ))
        };
        match step {
            Step::Say(text) => say(client, session, text)?,
            Step::Work(title) => announce(ToolCall::new(title.clone(), title))?,
            Step::Tool(title, status) => {
                announce(ToolCall::new(title.clone(), title).status(*status))?
            }
            Step::Call(name, arguments) => {
                let call =
                    CallToolRequestParams::new(name.clone()).with_arguments(arguments.clone());
                let tools = self.tools.get().context("no session")?;
                let result = tools.call_tool(call).await.context("the tools are gone")?;
                if result.is_error == Some(true) {
                    say(client, session, &json!(result.content).to_string())?;
                }
            }
            Step::Ask(title) => say(client, session, &ask(client, session, title).await?)?,
            Step::Shell(line) => {
                let mut shell = tokio::process::Command::new("sh");
                let output = shell
                    .args(["-c", line])
                    .stdin(Stdio::null())
                    .output()
                    .await
                    .context("no shell")?;
                say(client, session, &String::from_utf8_lossy(&output.stdout))?;
            }
            Step::Raw(bytes) => {
                let mut output = std::io::stdout();
                (output
                    .write_all(bytes.as_bytes())
                    .and_then(|()| output.flush()))
                .context("no output")?;
            }
            Step::Model(calls) => {
                for _ in 0..*calls {
                    let status = call_model().await?;
                    if status != "200" {
                        return say(client, session, &status);
                    }
                }
            }
            Step::Error(code) => return Err(acp::Error::new(*code, "as scripted")),
            Step::GiveUp => {}
            Step::AwaitSteer => self.steered.notified().await,
            Step::AwaitCancel => self.cancelled.notified().await,
            Step::Hang => std::future::pending().await,
            Step::Crash => std::process::exit(1),
        }
        Ok(())
    }
}

/// Returns the status of the answer.
async fn call_model() -> Result<String> {
    let url = std::env::var("GOAL_AUTONOMY_METER_URL")?;
    let (host, secret) = url
        .trim_start_matches("http://")
        .split_once('/')
        .context("no secret")?;
    let mut stream = tokio::net::TcpStream::connect(host).await?;
    let request = format!(
        "POST /{secret}/v1/messages HTTP/1.1\r\nconnection: close\r\ncontent-length: 2\r\n\r\n{{}}"
    );
    stream.write_all(request.as_bytes()).await?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await?;
    Ok(answer.split(' ').nth(1).context("no answer")?.to_owned())
}

fn say(client: &Connection, session: &SessionId, text: &str) -> acp::Result<()> {
    let chunk = SessionUpdate::AgentMessageChunk(ContentChunk::new(text.into()));
    client.send_notification(SessionNotification::new(session.clone(), chunk))
}

async fn ask(client: &Connection, session: &SessionId, title: &str) -> Result<String> {
    let options = [
        ("always", PermissionOptionKind::AllowAlways),
        ("never", PermissionOptionKind::RejectAlways),
        ("yes", PermissionOptionKind::AllowOnce),
        ("no", PermissionOptionKind::RejectOnce),
    ];
    let options = options
        .map(|(name, kind)| PermissionOption::new(name, name, kind))
        .into();
    let request = RequestPermissionRequest::new(
        session.clone(),
        ToolCall::new(title.to_owned(), title).into(),
        options,
    );
    Ok(
        match client.send_request(request).block_task().await?.outcome {
            RequestPermissionOutcome::Selected(selected) => selected.option_id.to_string(),
            _ => "cancelled".into(),
        },
    )
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let path = PathBuf::from(
        std::env::args_os()
            .nth(1)
            .context("usage: scripted-agent SCRIPT.json")?,
    );
    let player = &Arc::new(Player {
        script: serde_json::from_slice(&fs::read(&path)?)?,
        log: path.with_extension("log"),
        tools: OnceCell::new(),
        steered: Notify::new(),
        cancelled: Notify::new(),
    });
    player.note(
        "meter",
        json!(std::env::var("GOAL_AUTONOMY_METER_URL").ok()),
    )?;
    let agent = acp::Agent
        .v1()
        .on_receive_request(
            async |request: InitializeRequest, responder, _| {
                let meta = Map::from_iter([(
                    "steering".into(),
                    json!({"supported": player.script.steering.is_some()}),
                )]);
                let capabilities = AgentCapabilities::new()
                    .load_session(player.script.loads)
                    .session_capabilities(
                        SessionCapabilities::new()
                            .resume(player.script.resumes.then(SessionResumeCapabilities::new)),
                    );
                responder.respond(
                    InitializeResponse::new(request.protocol_version)
                        .agent_capabilities(capabilities)
                        .meta(meta),
                )
            },
            acp::on_receive_request!(),
        )
        .on_receive_request(
            async |request: NewSessionRequest, responder, client| {
                player
                    .open("new", json!(request.cwd), &request.mcp_servers, &client)
                    .await?;
                responder.respond(NewSessionResponse::new(format!(
                    "session-{}",
                    player.earlier(&["new"])? + 1
                )))
            },
            acp::on_receive_request!(),
        )
        .on_receive_request(
            async |request: LoadSessionRequest, responder, client| {
                player
                    .open(
                        "load",
                        json!(request.session_id),
                        &request.mcp_servers,
                        &client,
                    )
                    .await?;
                say(&client, &request.session_id, "replayed history")?;
                responder.respond(LoadSessionResponse::new())
            },
            acp::on_receive_request!(),
        )
        .on_receive_request(
            async |request: ResumeSessionRequest, responder, client| {
                player
                    .open(
                        "resume",
                        json!(request.session_id),
                        &request.mcp_servers,
                        &client,
                    )
                    .await?;
                responder.respond(ResumeSessionResponse::new())
            },
            acp::on_receive_request!(),
        )
        .on_receive_request(
            async |request: PromptRequest, responder, client| {
                let player = player.clone();
                client.clone().spawn(async move {
                    responder.respond_with_result(player.play(request, &client).await)
                })
            },
            acp::on_receive_request!(),
        )
        .on_receive_request(
            async |request: Steer, responder, _| {
                player.note("steer", json!(request))?;
                player.steered.notify_one();
                responder.respond(json!({"outcome": player.script.steering}))
            },
            acp::on_receive_request!(),
        )
        .on_receive_notification(
            async |_: CancelNotification, _| {
                player.cancelled.notify_one();
                Ok(())
            },
            acp::on_receive_notification!(),
        );
    Ok(agent
        .connect_to(ByteStreams::new(
            tokio::io::stdout().compat_write(),
            tokio::io::stdin().compat(),
        ))
        .await?)
}
