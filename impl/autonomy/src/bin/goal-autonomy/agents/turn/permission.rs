//! Carries an agent's request for permission to the owner, and the answer back.

use std::sync::Arc;

use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{
    RequestPermissionOutcome, RequestPermissionResponse, SelectedPermissionOutcome, ToolCallUpdate,
};
use anyhow::Result;
use serde::Deserialize;
use serde_json::json;

use crate::agents::acp::{Choice, PermissionRequest};
use crate::agents::{Setup, link};
use crate::terminal::shortened;

#[derive(Deserialize)]
struct Asked {
    permission: String,
}

#[derive(Deserialize)]
struct Answered {
    allowed: bool,
}

/// A request that awaits its answer. Dropped without one, as when its turn ends, it is cancelled.
pub struct Question {
    request: PermissionRequest,
    responder: Option<Responder<RequestPermissionResponse>>,
}

impl Question {
    pub fn new(
        request: PermissionRequest,
        responder: Responder<RequestPermissionResponse>,
    ) -> Self {
        Self {
            request,
            responder: Some(responder),
        }
    }

    /// Asks the owner and answers the agent. Returns whether the call was allowed.
    pub async fn settle(mut self, setup: Arc<Setup>, turn: String, title: String) -> bool {
        let grant = self.option("allow_once").or(self.option("allow_always"));
        let allowed = match &grant {
            Some(grant) => ask_owner(&setup, &turn, &title, &self.request.tool_call, grant)
                .await
                .unwrap_or(false),
            None => false,
        };
        // Never "reject always": a time limit is no lasting decision of the owner's.
        let chosen = if allowed {
            grant
        } else {
            self.option("reject_once")
        };
        if let Some(id) = chosen.map(|option| option.option_id) {
            self.respond(RequestPermissionOutcome::Selected(
                SelectedPermissionOutcome::new(id),
            ));
        }
        allowed
    }

    fn option(&self, kind: &str) -> Option<Choice> {
        self.request
            .options
            .iter()
            .find(|option| option.kind == kind)
            .cloned()
    }

    fn respond(&mut self, outcome: RequestPermissionOutcome) {
        if let Some(responder) = self.responder.take() {
            // It fails only if the agent is gone.
            let _ = responder.respond(RequestPermissionResponse::new(outcome));
        }
    }
}

impl Drop for Question {
    fn drop(&mut self) {
        self.respond(RequestPermissionOutcome::Cancelled);
    }
}

async fn ask_owner(
    setup: &Setup,
    turn: &str,
    title: &str,
    call: &ToolCallUpdate,
    grant: &Choice,
) -> Result<bool> {
    let lasting = grant.kind == "allow_always";
    let warning = if lasting {
        "[the agent can only allow this for good] "
    } else {
        ""
    };
    let action = format!("{warning}{}", shortened(title, 900));
    let details = shortened(
        &json!({"toolCall": call, "allowMeans": grant.name}).to_string(),
        128 << 10,
    );
    let params = json!({"turn": turn, "action": action, "details": details});
    let asked: Asked = link::call(&setup.dir, "ask_permission", params).await?;
    let wait = u64::try_from(setup.options.permission_timeout.as_millis())?;
    let params = json!({"turn": turn, "permission": asked.permission, "waitMs": wait});
    let answered: Answered = link::call(&setup.dir, "await_permission", params).await?;
    Ok(answered.allowed)
}
