//! `stop`: ends what is running, and returns once it has ended.

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Owner;
use super::status::Activity;
use crate::client::Client;
use crate::terminal::{inert, warn};

/// The service ends a stopped turn sooner than this, unless its disk is full.
const WAIT_MS: u64 = 2000;

#[derive(Deserialize)]
struct Stopped {
    turn: Option<String>,
    stored: Option<bool>,
}

pub fn run(owner: &Owner, all: bool) -> Result<()> {
    let mut client = Client::connect(&owner.dir)?;
    let names = owner.chosen(all)?;
    let mut results: Vec<Value> = Vec::new();
    for name in &names {
        results.push(client.call("stop", json!({"conversation": name}))?);
    }
    for (name, mut result) in names.iter().zip(results) {
        let Stopped { turn, stored } = Stopped::deserialize(&result)?;
        if stored == Some(false) {
            warn(
                "the disk takes no change, so this stop lasts only while the service runs; it is stored once it can be",
            );
        } else if let Some(turn) = &turn {
            await_end(&mut client, name, turn)?;
        }
        let what = turn.map_or("no turn was running".into(), |turn| {
            format!("{turn} stopped")
        });
        let mut words = format!("{name}: {what}; no goal or wake turn starts until `resume`");
        let after = activity(&mut client, name)?;
        if after.waiting_messages > 0 || after.origin == "human" {
            words += ", but the messages that you had sent still get their turns";
        }
        result["conversation"] = name.as_str().into();
        owner.print(&result, &inert(&words))?;
    }
    for other in owner
        .conversations()?
        .iter()
        .filter(|other| !names.contains(other))
    {
        if activity(&mut client, other)?.turn.is_some() {
            warn(format_args!(
                "the conversation {other} is still running; `stop --all` stops every one"
            ));
        }
    }
    Ok(())
}

fn activity(client: &mut Client, conversation: &str) -> Result<Activity> {
    client.call("activity", json!({"conversation": conversation}))
}

fn await_end(client: &mut Client, conversation: &str, turn: &str) -> Result<()> {
    #[derive(Deserialize)]
    struct Page {
        events: Vec<Value>,
    }
    loop {
        let seen = activity(client, conversation)?;
        let params =
            json!({"conversation": conversation, "after": seen.last_seq, "waitMs": WAIT_MS});
        if seen.turn.as_deref() != Some(turn)
            || client.call::<Page>("events", params)?.events.is_empty()
        {
            return Ok(());
        }
    }
}
