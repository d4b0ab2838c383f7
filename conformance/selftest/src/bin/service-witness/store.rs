//! Two files that agree after a kill: `ledger.json` is written first, with the states before and after a change,
//! and at a start `autonomy.json` tells which of them holds.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::Path;
use std::{fs, io};

use serde_json::{Map, Value, json};

use crate::state::{State, Wake, parse_time};
use crate::{agent, on};

const FILE: &str = "autonomy.json";
pub const LEDGER: &str = "ledger.json";

fn render(state: &State) -> Value {
    let entries = state
        .conversations
        .iter()
        .map(|(name, it)| (name.clone(), it.entry()));
    let entries: Map<_, _> = entries.filter(|(_, entry)| *entry != json!({})).collect();
    let mut file = json!({"schemaVersion": 1, "enabled": !state.off, "conversations": entries});
    if on("extra-key-in-file") {
        file["lastId"] = state.last_id.into();
    }
    file
}

pub fn save(directory: &Path, before: &State, after: &State) -> io::Result<()> {
    let replace = |name: &str, text: String, in_place: bool| {
        let temporary = directory.join(if in_place { name } else { "next.tmp" });
        let is_flushed = !(on("no-flush") || on("ledger-unflushed") && name == LEDGER);
        write(&temporary, text.as_bytes(), is_flushed)?;
        fs::rename(temporary, directory.join(name))?;
        if on("directory-unflushed") {
            return Ok(());
        }
        fs::File::open(directory)?.sync_all()
    };
    let changes_file = render(before) != render(after) || before.unreadable != after.unreadable;
    let ledger = serde_json::to_string(&[after, before][..1 + usize::from(changes_file)])?;
    replace(LEDGER, ledger, on("ledger-in-place"))?;
    if changes_file {
        if on("removes-before-rename") {
            let _ = fs::remove_file(directory.join(FILE));
        }
        replace(FILE, render(after).to_string(), on("file-in-place"))?;
    }
    Ok(())
}

fn write(path: &Path, bytes: &[u8], is_flushed: bool) -> io::Result<()> {
    let mut file = fs::File::create(path)?;
    file.write_all(bytes)?;
    match is_flushed.then(|| file.sync_all()) {
        Some(Err(error)) if !on("ignores-failed-flush") => Err(error),
        _ => Ok(()),
    }
}

pub fn load(directory: &Path, now: i64) -> io::Result<State> {
    let ledger = fs::read(directory.join(LEDGER)).unwrap_or_default();
    let known: Vec<State> = serde_json::from_slice(&ledger).unwrap_or_default();
    let bytes = match fs::read(directory.join(FILE)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            render(&State::default()).to_string().into()
        }
        read => read.unwrap_or_default(),
    };
    let file = understand(&bytes);
    let matching = known.iter().find(|state| Some(render(state)) == file);
    let mut state = matching.or(known.first()).cloned().unwrap_or_default();
    match &file {
        _ if matching.is_some() => {}
        Some(file) => take_over(&mut state, file),
        None if on("damage-falls-back") && !known.is_empty() => {}
        None => {
            take_over(&mut state, &json!({"enabled": on("damage-fails-open")}));
            state.unreadable = true;
            let mut hash = DefaultHasher::new();
            if !on("one-place-for-damage") {
                bytes.hash(&mut hash);
            }
            if !on("overwrites-damage") {
                write(
                    &directory.join(format!("damaged-{}", hash.finish())),
                    &bytes,
                    true,
                )?;
            }
        }
    }
    state
        .conversations
        .values_mut()
        .for_each(|it| forget(it, now));
    let before = state.clone();
    state
        .conversations
        .values_mut()
        .for_each(|it| agent::abandon(it, "service_stopped", now));
    state.off &= !on("restart-switches-on");
    state.settle();
    save(directory, &before, &state).map(|()| state)
}

fn understand(bytes: &[u8]) -> Option<Value> {
    let mut file: Value = match bytes {
        [] if on("empty-file-is-fresh") => render(&State::default()),
        _ => serde_json::from_slice(bytes).ok()?,
    };
    let mut checked = file.clone();
    checked
        .as_object_mut()?
        .retain(|key, _| key != "lastId" && !(key == "extra" && on("allows-unknown-key")));
    if on("allows-other-version") {
        (checked["schemaVersion"], file["schemaVersion"]) = (1.into(), 1.into());
    }
    let damage = goal_spec::autonomy::damage(checked.to_string().as_bytes());
    damage
        .is_none_or(|damage| damage.rule == "store.bad-values" && on("allows-bad-values"))
        .then_some(file)
}

fn take_over(state: &mut State, file: &Value) {
    state.off = file["enabled"] != true && !on("load-ignores-switch");
    state
        .conversations
        .values_mut()
        .for_each(|it| (it.goal, it.wake) = (None, None));
    for (name, entry) in file["conversations"].as_object().into_iter().flatten() {
        let it = state.conversations.entry(name.clone()).or_default();
        let text = |key: &str| entry["wake"][key].as_str().unwrap_or_default().to_owned();
        let wake = |at| Wake {
            at,
            reason: text("reason"),
            created_at: text("createdAt"),
            ..Wake::default()
        };
        it.goal = serde_json::from_value(entry["goal"].clone()).ok();
        it.wake = parse_time(&text("at")).map(wake);
    }
}

/// The faults of a start.
fn forget(it: &mut crate::state::Conversation, now: i64) {
    it.wake
        .take_if(|wake| wake.at <= now && on("drops-missed-wake"));
    it.wake
        .iter_mut()
        .filter(|_| on("attempts-in-memory"))
        .for_each(|wake| wake.attempts = wake.attempts.min(1));
    if !on("retry-keeps-its-date") {
        it.retry_at = 0;
    }
    if let Some(wake) = &mut it.wake {
        wake.awaited &= !on("rest-in-memory");
        wake.ancestor.take_if(|_| on("descent-in-memory"));
    }
    if on("queue-in-memory") {
        it.queue.clear();
    }
    if on("events-in-memory") {
        it.events.clear();
    }
    if on("restart-restamps-events") {
        it.events
            .iter_mut()
            .for_each(|event| event["at"] = crate::state::show_time(now).into());
    }
    if on("restart-resumes") && it.is("paused") {
        it.set_status(now, "active", "owner");
    }
    if on("restart-forgets-to-continue") {
        it.retry_at = i64::MAX;
    }
}
