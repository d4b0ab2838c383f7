//! What an agent said in a turn, and whether it did any work.

use std::collections::HashMap;

use agent_client_protocol::v1::schema::{
    ContentBlock, SessionUpdate, ToolCallId, ToolCallStatus, ToolCallUpdate,
};

use crate::agents::mcp;
use crate::terminal::shortened;

/// Small enough to fit in a request even if JSON must escape every byte.
const MAX_REPLY_BYTES: usize = 128 << 10;

/// The tools with which agents look up other tools, as [`plain`] writes them.
const LOOKUPS: [&str; 7] = [
    "toolsearch",
    "searchtools",
    "listtools",
    "listmcptools",
    "listmcpresources",
    "listmcpresourcestool",
    "listmcpresourcetemplates",
];

#[derive(Default)]
pub struct Transcript {
    reply: String,
    calls: HashMap<ToolCallId, Call>,
    context_size: u64,
}

#[derive(Default)]
struct Call {
    title: Option<String>,
    status: ToolCallStatus,
    /// It is a lookup, or one of the five tools, which the service judges.
    is_no_work: bool,
    denied: bool,
}

impl Transcript {
    pub fn record(&mut self, update: SessionUpdate) {
        match update {
            SessionUpdate::AgentMessageChunk(chunk) => {
                if let ContentBlock::Text(content) = chunk.content {
                    self.reply.push_str(&content.text);
                }
                if self.reply.len() > 2 * MAX_REPLY_BYTES {
                    self.reply = shortened(&self.reply, MAX_REPLY_BYTES);
                }
            }
            SessionUpdate::ToolCall(call) => {
                if !self.reply.is_empty() && !self.reply.ends_with('\n') {
                    self.reply.push('\n');
                }
                self.record_call(&call.into());
            }
            // An update may belong to a call of an earlier turn, which is no work of this one.
            SessionUpdate::ToolCallUpdate(update)
                if self.calls.contains_key(&update.tool_call_id) =>
            {
                self.record_call(&update);
            }
            SessionUpdate::UsageUpdate(usage) => {
                self.context_size = self.context_size.max(usage.used)
            }
            _ => {}
        }
    }

    /// Notes what is known of a call, and returns its best description.
    pub fn record_call(&mut self, update: &ToolCallUpdate) -> String {
        let call = self.calls.entry(update.tool_call_id.clone()).or_default();
        let labels = || {
            [&update.fields.title, &update.fields.name]
                .into_iter()
                .flatten()
        };
        call.is_no_work |= labels().any(|label| is_no_work(label));
        call.status = update.fields.status.unwrap_or(call.status);
        call.title = labels()
            .find(|label| !label.trim().is_empty())
            .cloned()
            .or(call.title.take());
        call.title
            .clone()
            .unwrap_or_else(|| "a tool call without a title".into())
    }

    pub fn record_answer(&mut self, id: ToolCallId, allowed: bool) {
        self.calls.entry(id).or_default().denied = !allowed;
    }

    /// A call that failed or was denied is no work, so a goal that gets nowhere stalls and does not try for ever.
    pub fn shows_work(&self) -> bool {
        let is_work =
            |call: &Call| !call.is_no_work && !call.denied && call.status != ToolCallStatus::Failed;
        self.calls.values().any(is_work)
    }

    /// Some agents never move a call from `pending` before it ends.
    pub fn has_call_running(&self) -> bool {
        self.calls.values().any(|call| {
            !call.denied
                && matches!(
                    call.status,
                    ToolCallStatus::Pending | ToolCallStatus::InProgress
                )
        })
    }

    pub fn has_denial(&self) -> bool {
        self.calls.values().any(|call| call.denied)
    }

    pub fn is_empty(&self) -> bool {
        self.reply.is_empty() && self.calls.is_empty()
    }

    pub fn context_size(&self) -> u64 {
        self.context_size
    }

    pub fn reply(&self) -> Option<String> {
        let reply = self.reply.trim_end();
        (!reply.is_empty()).then(|| shortened(reply, MAX_REPLY_BYTES))
    }
}

fn plain(text: &str) -> String {
    text.to_lowercase()
        .replace(|c: char| !c.is_alphanumeric(), "")
}

/// Agents join the server's name and the tool's in their own ways: `mcp__goal-autonomy__get_goal`, and so on.
fn is_no_work(label: &str) -> bool {
    let first_word = label.split([' ', ':', '(']).next().unwrap_or_default();
    let is_lookup = |lookup: &&str| plain(label) == *lookup || plain(first_word).ends_with(lookup);
    if LOOKUPS.iter().any(is_lookup) {
        return true;
    }
    let (label, server) = (plain(label), plain(mcp::NAME));
    let is_ours = |tool: String| {
        label == tool
            || label.contains(&format!("{server}{tool}"))
            || label.starts_with(&format!("{tool}{server}"))
    };
    mcp::TOOLS.map(plain).into_iter().any(is_ours)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lookups_and_the_five_tools_are_known_by_any_of_their_names() {
        for label in [
            "get_goal",
            "Get goal",
            "mcp__goal-autonomy__get_goal",
            "Tool: goal_autonomy/schedule_wake",
            "cancel_wake (goal-autonomy MCP Server)",
            "ToolSearch",
            "tool_search: select:get_goal",
            "mcp.codex.list_mcp_resources",
        ] {
            assert!(is_no_work(label), "{label}");
        }
        for label in [
            "grep get_goal src",
            "mcp__other__get_goal",
            "grep ToolSearch",
            "WebSearch",
        ] {
            assert!(!is_no_work(label), "{label}");
        }
    }
}
