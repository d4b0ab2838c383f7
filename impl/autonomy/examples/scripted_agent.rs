//! An agent that needs no model. It speaks the Agent Client Protocol and calls its tools over MCP.
//!
//! Usage: `scripted-agent SCRIPT.json`. Each prompt plays the script's next turn. What the agent is asked goes
//! to `SCRIPT.log`, from which it also finds its place after a restart.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;

use agent_client_protocol::v1::schema::{
    AgentCapabilities, CancelNotification, ContentBlock, ContentChunk, InitializeRequest,
    InitializeResponse, LoadSessionRequest, LoadSessionResponse, McpServer, NewSessionRequest,
    NewSessionResponse, PermissionOption, PermissionOptionKind, PromptRequest, PromptResponse,
    RequestPermissionOutcome, RequestPermissionRequest, SessionId, SessionNotification,
    SessionUpdate, StopReason, ToolCall, Usage,
};
use agent_client_protocol::{self as acp, ByteStreams, JsonRpcRequest};
use anyhow::{Context, Result, bail};
use rmcp::model::CallToolRequestParams;
use rmcp::service::RunningService;
use rmcp::{RoleClient, ServiceExt};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio::sync::{Notify, OnceCell};
use tokio_util::compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Script {
    #[serde(default)]
    loads: bool,
    /// The outcome of every steer, if the agent offers steering.
    steering: Option<String>,
    /// What each prompt reports to have cost, if anything.
    tokens: Option<u64>,
    /// Past the end of the list, turns do nothing.
    turns: Vec<Vec<Step>>,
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
    /// Logs a request, and returns how many of its kind came before.
    fn note(&self, kind: &str, detail: Value) -> Result<usize> {
        let mut log = OpenOptions::new()
            .append(true)
            .create(true)
            .open(&self.log)?;
        let earlier = fs::read_to_string(&self.log)?
            .lines()
            .filter(|line| line.starts_with(kind))
            .count();
        log.write_all(format!("{kind} {detail}\n").as_bytes())?;
        Ok(earlier)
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

    async fn play(&self, prompt: PromptRequest, client: &Connection) -> Result<PromptResponse> {
        let session = &prompt.session_id;
        let index = self.note(
            "prompt",
            json!({"session": session, "prompt": prompt.prompt}),
        )?;
        let mut reason = StopReason::EndTurn;
        for step in self.script.turns.get(index).into_iter().flatten() {
            match step {
                Step::Say(text) => say(client, session, text)?,
                Step::Work(title) => {
                    let call = SessionUpdate::ToolCall(ToolCall::new(title.clone(), title));
                    client.send_notification(SessionNotification::new(session.clone(), call))?;
                }
                Step::Call(name, arguments) => {
                    let call =
                        CallToolRequestParams::new(name.clone()).with_arguments(arguments.clone());
                    let result = self
                        .tools
                        .get()
                        .context("no session")?
                        .call_tool(call)
                        .await?;
                    if result.is_error == Some(true) {
                        say(client, session, &json!(result.content).to_string())?;
                    }
                }
                Step::Ask(title) => say(client, session, &ask(client, session, title).await?)?,
                Step::AwaitSteer => self.steered.notified().await,
                Step::AwaitCancel => {
                    self.cancelled.notified().await;
                    reason = StopReason::Cancelled;
                }
                Step::Hang => std::future::pending().await,
                Step::Crash => std::process::exit(1),
            }
        }
        Ok(PromptResponse::new(reason).usage(
            self.script
                .tokens
                .map(|tokens| Usage::new(tokens, tokens, 0)),
        ))
    }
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

fn internal(error: anyhow::Error) -> acp::Error {
    acp::Error::internal_error().data(format!("{error:#}"))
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
    let agent = acp::Agent
        .v1()
        .on_receive_request(
            async |request: InitializeRequest, responder, _| {
                let meta = Map::from_iter([(
                    "steering".into(),
                    json!({"supported": player.script.steering.is_some()}),
                )]);
                let capabilities = AgentCapabilities::new().load_session(player.script.loads);
                responder.respond(
                    InitializeResponse::new(request.protocol_version)
                        .agent_capabilities(capabilities)
                        .meta(meta),
                )
            },
            acp::on_receive_request!(),
        )
        .on_receive_request(
            async |request: NewSessionRequest, responder, _| {
                player
                    .connect_tools(&request.mcp_servers)
                    .await
                    .map_err(internal)?;
                let earlier = player.note("new", json!(request.cwd)).map_err(internal)?;
                responder.respond(NewSessionResponse::new(format!("session-{}", earlier + 1)))
            },
            acp::on_receive_request!(),
        )
        .on_receive_request(
            async |request: LoadSessionRequest, responder, client| {
                player
                    .connect_tools(&request.mcp_servers)
                    .await
                    .map_err(internal)?;
                player
                    .note("load", json!(request.session_id))
                    .map_err(internal)?;
                say(&client, &request.session_id, "replayed history")?;
                responder.respond(LoadSessionResponse::new())
            },
            acp::on_receive_request!(),
        )
        .on_receive_request(
            async |request: PromptRequest, responder, client| {
                let player = player.clone();
                client.clone().spawn(async move {
                    responder
                        .respond_with_result(player.play(request, &client).await.map_err(internal))
                })
            },
            acp::on_receive_request!(),
        )
        .on_receive_request(
            async |request: Steer, responder, _| {
                player.note("steer", json!(request)).map_err(internal)?;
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
