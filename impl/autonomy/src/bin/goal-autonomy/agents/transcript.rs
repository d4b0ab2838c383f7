//! What an agent said in a turn, and whether it did any work.

use std::collections::HashMap;

use agent_client_protocol::v1::schema::{ContentBlock, SessionUpdate, ToolCallId, ToolCallUpdate};

use super::mcp;

/// Small enough to fit in a request even if JSON must escape every byte.
const MAX_REPLY_BYTES: usize = 128 << 10;

#[derive(Default)]
pub struct Transcript {
    reply: String,
    calls: HashMap<ToolCallId, Call>,
}

#[derive(Default)]
struct Call {
    title: Option<String>,
    reads_goal: bool,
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
        call.reads_goal |= labels().any(|label| names_get_goal(label));
        call.title = labels()
            .find(|label| !label.trim().is_empty())
            .cloned()
            .or(call.title.take());
        call.title
            .clone()
            .unwrap_or_else(|| "a tool call without a title".into())
    }

    pub fn record_denial(&mut self, id: ToolCallId) {
        self.calls.entry(id).or_default().denied = true;
    }

    /// A denied call is no work, so a goal that needs an absent owner stalls and does not ask for ever.
    pub fn shows_work(&self) -> bool {
        self.calls
            .values()
            .any(|call| !call.reads_goal && !call.denied)
    }

    pub fn reply(&self) -> Option<String> {
        Some(shortened(self.reply.trim_end(), MAX_REPLY_BYTES)).filter(|reply| !reply.is_empty())
    }
}

/// Agents join the server's name and the tool's in their own ways: `mcp__goal-autonomy__get_goal`, and so on.
fn names_get_goal(label: &str) -> bool {
    let plain = |text: &str| {
        text.to_lowercase()
            .replace(|c: char| !c.is_alphanumeric(), "")
    };
    let label = plain(label);
    label == "getgoal" || (label.contains(&plain(mcp::NAME)) && label.contains("getgoal"))
}

/// The text, or about `limit` bytes of its start and its end.
pub fn shortened(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let (start, _) = text.split_at(text.floor_char_boundary(limit / 2));
    let (_, end) = text.split_at(text.ceil_char_boundary(text.len() - limit / 2));
    format!("{start}\n[the middle is left out]\n{end}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn get_goal_is_known_by_any_of_its_names() {
        for label in [
            "get_goal",
            "Get goal",
            "mcp__goal-autonomy__get_goal",
            "Tool: goal_autonomy/get_goal",
        ] {
            assert!(names_get_goal(label), "{label}");
        }
        for label in [
            "grep get_goal src",
            "mcp__goal-autonomy__update_goal",
            "mcp__other__get_goal",
        ] {
            assert!(!names_get_goal(label), "{label}");
        }
    }

    #[test]
    fn a_long_text_keeps_both_ends() {
        assert_eq!(shortened("aé🎯🎯éz", 8), "aé\n[the middle is left out]\néz");
    }
}
