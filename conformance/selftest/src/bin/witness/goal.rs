//! The commands that start, change and retire a goal.

use crate::args::Args;
use crate::json::Json;
use crate::retire::{archive, retire};
use crate::store::{CURRENT, Store};
use crate::switches::{defect, habit, within};
use crate::validate::{self, GOAL_KEYS};
use crate::values::{self, now};
use crate::{Result, refuse, require, write};

#[rustfmt::skip]
const EDITABLE: [&str; 12] = [
    "title", "status", "agent", "run_id", "stop_reason", "objective", "criteria", "constraints", "progress",
    "next_action", "blocker", "extensions",
];

pub fn start(store: &Store, input: &Json) -> Result<Json> {
    let replaceable = |goal: &Json| {
        defect("start-overwrites")
            || defect("start-over-completed") && goal["status"] == *"completed"
    };
    require(
        store.current()?.is_none_or(|goal| replaceable(&goal)),
        "there is a goal already",
    )?;
    first(store, input)
}

fn first(store: &Store, input: &Json) -> Result<Json> {
    let previous = match store.previous() {
        _ if defect("predecessor-forgotten") => None,
        Ok(Some(goal))
            if defect("predecessor-must-be-cleared") && goal["archive_reason"] != *"cleared" =>
        {
            None
        }
        Err(crate::Stop::Refused(_)) if defect("damaged-archive-means-no-predecessor") => None,
        previous => previous?,
    };
    let goal = successor(store, input, &Json::from(previous)["id"])?;
    store.save(CURRENT, &goal)?;
    Ok(goal)
}

fn successor(store: &Store, input: &Json, predecessor: &Json) -> Result<Json> {
    let mut goal = fresh(store, input)?;
    goal.set("previous_goal_id", predecessor.clone());
    if defect("start-status-overridden") {
        goal.set("status", "active");
    }
    require(
        goal["status"] == *"active" || defect("starts-in-any-status"),
        "a goal starts active",
    )?;
    require(
        input.get("status").is_none() || !defect("start-status-refused"),
        "the status is not editable yet",
    )?;
    check(store, &goal)?;
    Ok(goal)
}

/// A goal at revision 1, still to be checked.
pub fn fresh(store: &Store, input: &Json) -> Result<Json> {
    let mut goal = Json::object(GOAL_KEYS.map(|key| (key, Json::Null)));
    goal.set("schema_version", 1);
    goal.set("kind", "goal");
    goal.set("id", values::fresh_id(&store.workspace));
    goal.set("status", "active");
    goal.set(
        "started",
        if defect("started-left-null") {
            Json::Null
        } else {
            now()
        },
    );
    goal.set("revision", 1);
    goal.set("workspace", store.workspace.as_str());
    goal.set("constraints", Json::Array(Vec::new()));
    goal.set("progress", Json::Array(Vec::new()));
    goal.set("extensions", Json::object([]));
    for key in ["title", "objective", "next_action"] {
        if within(key, || defect("required-key-defaulted")) {
            goal.set(key, "Untitled");
        }
    }
    within("input", || edit(&mut goal, input))?;
    Ok(goal)
}

fn edit(goal: &mut Json, input: &Json) -> Result {
    let passes = input.is_null() && defect("null-input-is-object")
        || *input == Json::Array(Vec::new()) && defect("list-input-is-object");
    require(
        matches!(input, Json::Object(_)) || passes,
        "the input is not an object",
    )?;
    for (key, value) in input.members() {
        let key = if defect("input-keys-case-blind") {
            key.to_lowercase()
        } else {
            key.clone()
        };
        within(&key, || {
            match (
                EDITABLE.contains(&key.as_str()),
                GOAL_KEYS.contains(&key.as_str()),
            ) {
                (true, _) => {
                    goal.set(&key, replacement(&goal[&key], value));
                    Ok(())
                }
                (false, true) if defect("managed-key-ignored") => Ok(()),
                (false, false) if defect("unknown-input-key-ignored") => Ok(()),
                _ => refuse(&format!("\"{key}\" is not editable")),
            }
        })?;
    }
    if !defect("updated-not-set") || goal["updated"].is_null() {
        let ahead = defect("clock-never-goes-back") && goal["updated"].text() > now().text();
        goal.set(
            "updated",
            if ahead {
                goal["updated"].clone()
            } else {
                now()
            },
        );
    }
    goal.set("criteria_done", validate::done_count(goal));
    goal.set("criteria_total", goal["criteria"].items().len() as i128);
    if goal["status"] == *"completed" {
        goal.set("finished", now());
    }
    Ok(())
}

fn replacement(old: &Json, new: &Json) -> Json {
    match (old, new) {
        (_, Json::Null) if defect("null-means-unchanged") => old.clone(),
        (_, Json::Array(items)) if items.is_empty() && defect("empty-means-unchanged") => {
            old.clone()
        }
        (_, Json::Object(members)) if members.is_empty() && defect("empty-means-unchanged") => {
            old.clone()
        }
        (Json::Array(old), Json::Array(new)) if defect("lists-appended") => {
            Json::Array([&old[..], new].concat())
        }
        (Json::Object(_), Json::Object(members)) if defect("objects-merged") => {
            let mut merged = old.clone();
            members
                .iter()
                .for_each(|(key, value)| merged.set(key, value.clone()));
            merged
        }
        _ if defect("input-key-dropped") => old.clone(),
        _ => new.clone(),
    }
}

pub fn check(store: &Store, goal: &Json) -> Result {
    within("input", || validate::goal(goal, &store.workspace, false))
}

pub fn guard_id(args: &Args, goal: &Json) -> Result {
    let matches = match args.hex("--goal-id") {
        _ if defect("id-unguarded") => true,
        None => defect("absent-id-matches") || defect("required-option-unchecked"),
        Some(id) if id.is_empty() && defect("empty-id-matches") => true,
        Some(id) if defect("id-prefix-matches") && !id.is_empty() => {
            goal["id"].text().starts_with(&id)
        }
        Some(id) if defect("id-compared-by-first-part") => {
            id.get(..8) == goal["id"].text().get(..8)
        }
        Some(id) if defect("predecessor-id-matches") && goal["previous_goal_id"] == *id => true,
        Some(id) => goal["id"] == *id,
    };
    require(matches, "that is not the current goal")
}

/// Checks the revision of a record, which is null if there is none yet.
pub fn guard_revision(args: &Args, record: &Json) -> Result {
    let stored = validate::integer(&record["revision"]).unwrap_or(0);
    let matches = match args.revision.as_ref().and_then(Json::integer) {
        _ if defect("revision-unguarded") => true,
        None if args.get("--expected-revision").is_some() => defect("negative-revision-is-unset"),
        None => defect("absent-revision-matches"),
        Some(0) if defect("zero-revision-matches") => true,
        Some(given) if given > stored && defect("later-revision-matches") => true,
        Some(given) if (1..stored).contains(&given) && defect("earlier-revision-matches") => true,
        Some(given) if defect("revisions-compared-as-doubles") => given as f64 == stored as f64,
        Some(i128::MAX) => args.revision.as_ref() == record.get("revision"),
        Some(given) => given == stored,
    };
    require(matches, "the revision is stale")
}

pub fn next_revision(record: &Json) -> Json {
    match (
        &record["revision"],
        validate::integer(&record["revision"]).unwrap_or(0),
    ) {
        (Json::Integer(digits), i128::MAX) => {
            let padded = format!("0{digits}");
            let (head, rest) = padded.split_at(padded.trim_end_matches('9').len() - 1);
            let raised = format!(
                "{head}{}{}",
                rest.as_bytes()[0] - b'0' + 1,
                "0".repeat(rest.len() - 1)
            );
            Json::Integer(raised.trim_start_matches('0').to_owned())
        }
        (_, 9) if defect("revision-is-one-digit") => 1.into(),
        (_, revision) if defect("revision-raised-as-double") => {
            ((revision as f64 + 1.0) as i128).into()
        }
        (_, revision) => (revision + 1).into(),
    }
}

fn guard(args: &Args, goal: &Json) -> Result {
    within(goal["status"].text(), || {
        guard_id(args, goal).and_then(|()| guard_revision(args, goal))
    })
}

pub fn checkpoint(store: &Store, args: &Args, input: &Json) -> Result<Json> {
    let Some(old) = store.current()? else {
        return refuse("there is no goal");
    };
    if defect("checkpoint-loads-history") {
        store.previous()?;
    }
    guard(args, &old)?;
    if let Ok(archive) = store.archive(&format!("{}.md", old["id"].text())) {
        crate::retire::keep_newer(archive.as_ref(), &old)?;
    }
    let empty = input.members().is_empty();
    require(
        !(empty && defect("empty-checkpoint-refused")),
        "nothing to change",
    )?;
    let mut goal = old.clone();
    for key in EDITABLE.into_iter().chain(["previous_goal_id", "started"]) {
        if within(key, || defect("unnamed-key-reset")) {
            goal.set(key, Json::Null);
        }
    }
    if defect("resuming-clears-blocker") && input["status"] == *"active" {
        goal.set("blocker", Json::Null);
    }
    if defect("resuming-clears-stop-reason") && input["status"] == *"active"
        || defect("completing-clears-stop-reason") && input["status"] == *"completed"
    {
        goal.set("stop_reason", Json::Null);
    }
    if defect("null-started-filled") && goal["started"].is_null() {
        goal.set("started", now());
    }
    within("input", || edit(&mut goal, input))?;
    if old["status"] == *"completed" && goal["status"] != *"completed" {
        goal.set("finished", Json::Null);
    }
    transition(old["status"].text(), goal["status"].text())?;
    let idle = defect("idle-checkpoint-keeps-revision")
        && EDITABLE.iter().all(|key| goal[key] == old[key]);
    let fifth = defect("fifth-write-keeps-revision") && store.lock.writes_so_far() >= 4;
    if !idle && !fifth {
        goal.set("revision", next_revision(&old));
    }
    if defect("saved-before-check") {
        store.save(CURRENT, &goal)?;
    }
    check(store, &goal)?;
    store.save(CURRENT, &goal)?;
    store.drop_provisional()?;
    Ok(if defect("prints-old-goal") { old } else { goal })
}

fn transition(from: &str, to: &str) -> Result {
    let allowed = match (from, to) {
        ("completed", "completed") => defect("completed-takes-checkpoint"),
        ("completed", _) => defect("completed-reopens"),
        ("paused", "blocked") => defect("paused-to-blocked"),
        ("paused", "completed") => defect("paused-to-completed"),
        ("paused", "paused") => !defect("paused-takes-no-checkpoint"),
        ("blocked", "completed") => !defect("blocked-cannot-complete"),
        ("blocked", "paused") => !defect("blocked-cannot-pause"),
        _ => true,
    };
    require(allowed, "the status cannot change that way")
}

pub fn new(store: &Store, args: &Args, input: &Json) -> Result<Json> {
    let Some(old) = store.current()? else {
        let id = args.get("--goal-id").is_some() && !defect("stray-id-ignored");
        let revision = args.revision.as_ref().is_some_and(|revision| {
            revision.integer() != Some(0) || !defect("stray-zero-revision-ignored")
        });
        require(
            !(id || revision && !defect("stray-revision-ignored")),
            "there is no goal to replace",
        )?;
        return first(store, input);
    };
    guard(args, &old)?;
    if defect("archive-before-check") {
        archive(store, &old, "replaced")?;
    }
    let mut goal = successor(
        store,
        input,
        &old[if defect("successor-skips-a-link") {
            "previous_goal_id"
        } else {
            "id"
        }],
    )?;
    for key in EDITABLE.into_iter().chain(["revision"]) {
        if input.get(key).is_none() && within(key, || defect("successor-inherits")) {
            goal.set(key, old[key].clone());
        }
    }
    retire(store, &old, "replaced", || {
        if defect("new-is-clear-then-start") {
            write::remove(&store.directory.join(CURRENT))?;
        }
        store.save(CURRENT, &goal)
    })?;
    Ok(goal)
}

pub fn clear(store: &Store, args: &Args) -> Result<Json> {
    let Some(goal) = store.current()? else {
        let well_formed = args.hex("--goal-id").is_none_or(|id| values::is_id(&id))
            && args
                .revision
                .as_ref()
                .is_none_or(|revision| revision.integer() >= Some(0));
        require(
            well_formed || habit("clear-ignores-guards"),
            "a guard is malformed",
        )?;
        return if defect("clear-needs-goal") {
            refuse("there is no goal")
        } else {
            Ok(Json::Null)
        };
    };
    guard(args, &goal)?;
    let archived = retire(store, &goal, "cleared", || {
        within(CURRENT, || write::remove(&store.directory.join(CURRENT)))
    })?;
    Ok(if defect("clear-prints-archive") {
        archived
    } else {
        goal
    })
}
