//! The `remember` command.

use crate::args::Args;
use crate::json::Json;
use crate::store::{CURRENT, MEMORY, Store};
use crate::switches::{defect, within};
use crate::validate::{self, ENTRY_KEYS};
use crate::values::{self, now};
use crate::{Result, goal, refuse, require};

pub fn remember(store: &Store, args: &Args, input: &Json) -> Result<Json> {
    let Some(mut goal) = store.current()? else {
        return refuse("there is no goal");
    };
    within(goal["status"].text(), || goal::guard_id(args, &goal))?;
    require(
        !(defect("completed-cannot-remember") && goal["status"] == *"completed"),
        "the goal is completed",
    )?;
    require(
        !(defect("paused-cannot-remember") && goal["status"] == *"paused"),
        "the goal is paused",
    )?;
    let old = Json::from(store.memory()?);
    if !(old.is_null() && defect("first-memory-unguarded")) {
        goal::guard_revision(
            args,
            if defect("memory-uses-goal-revision") {
                &goal
            } else {
                &old
            },
        )?;
    }
    let sent = within("input", || entries(input, &goal))?;
    let mut memory = Json::object([
        ("schema_version", 1.into()),
        ("kind", "memory".into()),
        ("revision", goal::next_revision(&old)),
        ("workspace", store.workspace.as_str().into()),
        (
            "updated",
            old.get("updated")
                .filter(|_| defect("memory-updated-not-set"))
                .map_or_else(now, Json::clone),
        ),
        (
            "entries",
            Json::Array(merge(old["entries"].items().to_vec(), &sent, &goal)),
        ),
    ]);
    if defect("revision-raised-per-entry") {
        sent.iter()
            .skip(1)
            .for_each(|_| memory.set("revision", goal::next_revision(&memory)));
    }
    within("input", || validate::memory(&memory, &store.workspace))?;
    if defect("entries-saved-one-by-one") {
        let mut partial = memory.clone();
        partial.set(
            "entries",
            Json::Array(merge(old["entries"].items().to_vec(), &sent[..1], &goal)),
        );
        store.save(MEMORY, &partial)?;
    }
    store.save(MEMORY, &memory)?;
    if defect("remember-touches-goal") {
        goal.set("updated", now());
        store.save(CURRENT, &goal)?;
    }
    Ok(if defect("remember-prints-entries") {
        memory["entries"].clone()
    } else {
        memory
    })
}

/// The input's entries, with their provenance.
fn entries(input: &Json, goal: &Json) -> Result<Vec<Json>> {
    let mut entries = match input {
        Json::Array(entries) if !entries.is_empty() || defect("no-entries-accepted") => {
            entries.clone()
        }
        Json::Object(_) if defect("lone-entry-accepted") => vec![input.clone()],
        _ => return refuse("the input is no list of entries"),
    };
    validate::distinct(&entries)?;
    for entry in &mut entries {
        if defect("verified-optional") && entry.get("verified").is_none() {
            entry.set("verified", Json::Null);
        }
        if !(defect("provenance-in-input-ignored") && entry.members().len() > 6) {
            validate::exact_keys(entry, &ENTRY_KEYS[..6])?;
        }
        if defect("verified-respelled") && values::is_time(entry["verified"].text()) {
            entry.set(
                "verified",
                format!("{}Z", values::instant(entry["verified"].text())).as_str(),
            );
        }
        entry.set("source_goal_id", goal["id"].clone());
        entry.set("recorded", now());
    }
    Ok(entries)
}

fn merge(mut entries: Vec<Json>, sent: &[Json], goal: &Json) -> Vec<Json> {
    if defect("other-entries-dropped") {
        entries.clear();
    }
    if defect("every-entry-restamped") {
        entries
            .iter_mut()
            .for_each(|entry| entry.set("recorded", now()));
    }
    if defect("every-entry-adopted") {
        entries
            .iter_mut()
            .for_each(|entry| entry.set("source_goal_id", goal["id"].clone()));
    }
    for entry in sent {
        let mut entry = entry.clone();
        let same_id = |old: &Json| match old["id"].text() {
            id if defect("entry-matched-by-prefix") => id.starts_with(entry["id"].text()),
            id => entry["id"] == *id,
        };
        match entries.iter().position(same_id) {
            Some(at) if defect("replaced-entry-moves") => {
                entries.remove(at);
                entries.push(entry);
            }
            Some(at)
                if defect("unchanged-entry-skipped")
                    && ENTRY_KEYS[..6]
                        .iter()
                        .all(|key| entries[at][key] == entry[key]) => {}
            Some(at) => {
                if defect("first-source-kept") {
                    entry.set("source_goal_id", entries[at]["source_goal_id"].clone());
                }
                if defect("old-verified-kept") && entry["verified"].is_null() {
                    entry.set("verified", entries[at]["verified"].clone());
                }
                entries[at] = entry;
            }
            None => entries.push(entry),
        }
    }
    match () {
        () if defect("entries-sorted") => {
            entries.sort_by(|a, b| a["id"].text().cmp(b["id"].text()))
        }
        () if defect("numeric-ids-first") => {
            entries.sort_by_key(|entry| entry["id"].text().parse().unwrap_or(u32::MAX))
        }
        () if defect("memory-cut-at-100") => {
            drop(entries.drain(..entries.len().saturating_sub(100)))
        }
        () => {}
    }
    entries
}
