//! Follows a conversation's events.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};

use super::status::Activity;
use super::{Owner, describe, print};
use crate::client::{Client, FOREVER_MS, Refused};
use crate::state_dir::StateDir;
use crate::terminal::{inert_json, warn};

const RECONNECT_EVERY: Duration = Duration::from_millis(200);

#[derive(Args)]
pub struct Options {
    /// Start after the event with this number [default: from the first event]
    #[arg(long, value_name = "SEQ", conflicts_with = "last")]
    after: Option<u64>,
    /// Start with the last COUNT events
    #[arg(short = 'n', long, value_name = "COUNT")]
    last: Option<u64>,
    /// Stop at the newest event
    #[arg(long)]
    no_follow: bool,
}

pub fn run(options: &Options, owner: &Owner) -> Result<()> {
    let Owner {
        dir,
        conversation,
        as_json,
    } = owner;
    let mut client = Client::connect(dir)?;
    let mut after = options.after.unwrap_or(0);
    if let Some(count) = options.last {
        let activity: Activity = client.call("activity", json!({"conversation": conversation}))?;
        after = activity.last_seq.saturating_sub(count);
    }
    let wait = if options.no_follow { 0 } else { FOREVER_MS };
    loop {
        let page: Value = match client.call(
            "events",
            json!({"conversation": conversation, "after": after, "waitMs": wait}),
        ) {
            Ok(page) => page,
            Err(error) if options.no_follow || error.is::<Refused>() => return Err(error),
            Err(_) => {
                client = reconnect(dir);
                continue;
            }
        };
        let events = page["events"].as_array().map_or(&[][..], Vec::as_slice);
        if events.is_empty() && options.no_follow {
            return Ok(());
        }
        for event in events {
            print(&if *as_json {
                inert_json(event)
            } else {
                describe::event(event)
            })?;
            after = event["seq"].as_u64().unwrap_or(after);
        }
    }
}

fn reconnect(dir: &StateDir) -> Client {
    warn("the service has stopped; waiting for it to return");
    loop {
        std::thread::sleep(RECONNECT_EVERY);
        if let Ok(client) = Client::connect(dir) {
            return client;
        }
    }
}
