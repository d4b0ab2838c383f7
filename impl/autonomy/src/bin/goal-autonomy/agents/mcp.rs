//! The five tools as a Model Context Protocol server. The service judges every call; this only carries it.

use anyhow::{Context, Result};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    JsonObject, ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::Deserialize;
use serde_json::{Value, json};

use super::link;
use crate::state_dir::StateDir;

/// The name under which agents know the server.
pub const NAME: &str = "goal-autonomy";

pub const TOOLS: [&str; 5] = [
    "create_goal",
    "get_goal",
    "update_goal",
    "schedule_wake",
    "cancel_wake",
];

pub async fn serve(dir: StateDir, conversation: Option<String>) -> Result<()> {
    let transport = (tokio::io::stdin(), tokio::io::stdout());
    let running = Tools { dir, conversation }
        .serve(transport)
        .await
        .context("no MCP client began a session")?;
    running.waiting().await?;
    Ok(())
}

struct Tools {
    dir: StateDir,
    conversation: Option<String>,
}

#[derive(Deserialize)]
struct InFlight {
    turn: String,
}

impl Tools {
    async fn forward(&self, name: &str, mut arguments: JsonObject) -> Result<Value> {
        // Models often write null for an argument that they mean to leave out.
        arguments.retain(|_, value| !value.is_null());
        let params = json!({"conversation": self.conversation});
        let InFlight { turn } = link::call(&self.dir, "turn_in_flight", params).await?;
        let params = json!({"turn": turn, "name": name, "arguments": arguments});
        link::call(&self.dir, "tool", params).await
    }
}

impl ServerHandler for Tools {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(NAME, env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(catalogue()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if !TOOLS.contains(&&*call.name) {
            return Err(ErrorData::invalid_params(
                format!("there is no tool {:?}", call.name),
                None,
            ));
        }
        // A refusal is a result, not a protocol error, so that the model reads it.
        Ok(match self
            .forward(&call.name, call.arguments.unwrap_or_default())
            .await
        {
            Ok(result) => CallToolResult::structured(result),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]),
        }
        .into())
    }
}

fn catalogue() -> Vec<Tool> {
    let tool =
        |name: &'static str, description: &'static str, properties: Value, required: &[&str]| {
            let schema = JsonObject::from_iter([
                ("type".into(), "object".into()),
                ("properties".into(), properties),
                ("required".into(), required.into()),
                ("additionalProperties".into(), false.into()),
            ]);
            // Codex asks its owner before any tool that may be destructive.
            let annotations = ToolAnnotations::new()
                .destructive(false)
                .read_only(name == "get_goal")
                .open_world(false);
            Tool::new(name, description, schema).with_annotations(annotations)
        };
    vec![
        tool(
            "create_goal",
            "Start a goal that you will be prompted to continue until it is complete. Use it only when your \
             owner has asked for a goal. It is refused in a goal or wake turn, and while a goal is unfinished.",
            json!({
                "objective": {"type": "string", "minLength": 1, "maxLength": 16384, "description": "What must be true at the end."},
                "token_budget": {"type": "integer", "minimum": 1, "description": "A hard limit, if the owner gave one."},
            }),
            &["objective"],
        ),
        tool(
            "get_goal",
            "Read this conversation's goal, its status and the tokens left.",
            json!({}),
            &[],
        ),
        tool(
            "update_goal",
            "End the active goal: complete once evidence shows that the whole objective is met, or blocked if \
             you cannot go on without your owner.",
            json!({"status": {"type": "string", "enum": ["complete", "blocked"]}}),
            &["status"],
        ),
        tool(
            "schedule_wake",
            "Get one turn at a later time in this conversation. It replaces the pending wake, if there is \
             one. An active goal rests until then if you use no other tool in this turn. A time in the past is refused with the current time.",
            json!({
                "at": {"type": "string", "description": "A future time with a UTC offset, such as 2030-01-31T09:00:00Z."},
                "reason": {"type": "string", "minLength": 1, "maxLength": 512, "description": "A note to yourself."},
            }),
            &["at", "reason"],
        ),
        tool("cancel_wake", "Remove the pending wake.", json!({}), &[]),
    ]
}
