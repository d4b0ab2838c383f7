//! The messages that must not be lost to a value that the protocol's own types would refuse.

use agent_client_protocol::JsonRpcRequest;
use agent_client_protocol::v1::schema::{RequestPermissionResponse, ToolCallUpdate};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

/// A field that is odd counts as absent.
fn lenient<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(
    input: D,
) -> Result<T, D::Error> {
    Ok(T::deserialize(Value::deserialize(input)?).unwrap_or_default())
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonRpcRequest)]
#[request(method = "session/request_permission", response = RequestPermissionResponse)]
#[serde(rename_all = "camelCase")]
pub struct PermissionRequest {
    pub tool_call: ToolCallUpdate,
    pub options: Vec<Choice>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Choice {
    pub option_id: String,
    #[serde(deserialize_with = "lenient")]
    pub name: String,
    #[serde(deserialize_with = "lenient")]
    pub kind: String,
}

/// The answer to a prompt.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Answer {
    #[serde(deserialize_with = "lenient")]
    pub stop_reason: String,
    #[serde(deserialize_with = "lenient")]
    usage: Count,
    #[serde(rename = "_meta", deserialize_with = "lenient")]
    meta: Meta,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Meta {
    quota: Quota,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Quota {
    model_usage: Vec<ModelUsage>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ModelUsage {
    token_count: Count,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Count {
    total_tokens: Option<f64>,
    input_tokens: Option<f64>,
    output_tokens: Option<f64>,
}

impl Count {
    fn tokens(&self) -> f64 {
        let parts = self.input_tokens.unwrap_or(0.0) + self.output_tokens.unwrap_or(0.0);
        self.total_tokens.unwrap_or(0.0).max(parts)
    }
}

impl Answer {
    /// The best figure for the prompt. `usage` leaves subagents out, and the figures by model have them.
    pub fn tokens(&self) -> u64 {
        let models = self.meta.quota.model_usage.iter();
        let by_model: f64 = models.map(|model| model.token_count.tokens()).sum();
        self.usage.tokens().max(by_model).ceil() as u64
    }
}

/// The answer to a steer.
#[derive(Deserialize)]
#[serde(tag = "outcome", rename_all = "camelCase")]
pub enum Steered {
    Injected,
    #[serde(rename = "promptRequired", alias = "failed")]
    NotTaken,
    /// The agent began a turn of its own, or its answer leaves that open.
    #[serde(other)]
    OutOfHand,
}

/// What an agent's `_meta` says of steering, as it starts.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Extensions {
    pub steering: Steering,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Steering {
    pub supported: bool,
}
