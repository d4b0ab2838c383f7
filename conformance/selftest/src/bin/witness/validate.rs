//! What a goal and a memory record must look like, in input and on disk alike.

use std::collections::HashSet;

use crate::json::Json;
use crate::switches::{defect, within};
use crate::values::{self, is_text};
use crate::{Result, require};

#[rustfmt::skip]
pub const GOAL_KEYS: [&str; 25] = [
    "schema_version", "kind", "id", "previous_goal_id", "title", "status", "started", "updated", "finished",
    "revision", "workspace", "agent", "run_id", "stop_reason", "criteria_done", "criteria_total", "objective",
    "criteria", "constraints", "progress", "next_action", "blocker", "extensions", "archived", "archive_reason",
];
pub const STATUSES: [&str; 4] = ["active", "paused", "blocked", "completed"];
pub const ENTRY_KEYS: [&str; 8] = [
    "id",
    "kind",
    "text",
    "evidence",
    "valid_when",
    "verified",
    "source_goal_id",
    "recorded",
];

fn field(object: &Json, key: &str, valid: impl FnOnce(&Json) -> bool) -> Result {
    within(key, || {
        require(
            valid(&object[key]) || defect("field-unchecked"),
            &format!("\"{key}\" is invalid"),
        )
    })
}

pub fn exact_keys(object: &Json, keys: &[&str]) -> Result {
    let known = object
        .members()
        .iter()
        .all(|(key, _)| keys.contains(&key.as_str()));
    let present =
        |key: &&str| object.get(key).is_some() || within(key, || defect("missing-key-is-null"));
    require(matches!(object, Json::Object(_)), "not an object")?;
    require(known || defect("unknown-key-kept"), "unknown key")?;
    require(keys.iter().all(present), "missing key")
}

fn nullable(valid: impl Fn(&Json) -> bool) -> impl Fn(&Json) -> bool {
    move |value| value.is_null() || valid(value)
}

fn one_of(names: &[&str]) -> impl Fn(&Json) -> bool {
    |value| {
        let name = value.text();
        if defect("unhashable-value-uncaught") && matches!(value, Json::Array(_) | Json::Object(_))
        {
            eprintln!("Traceback (most recent call last):\nTypeError: unhashable type");
            std::process::exit(1);
        }
        let inherited = name == "constructor" && defect("inherited-name-accepted");
        let part =
            defect("part-of-name-accepted") && !name.is_empty() && names.join(" ").contains(name);
        inherited
            || part
            || names.contains(&name)
            || defect("names-any-case") && names.contains(&name.to_lowercase().as_str())
    }
}

fn is_list(value: &Json, valid: impl Fn(&Json) -> bool) -> bool {
    let checked = if defect("first-item-only") {
        1
    } else {
        usize::MAX
    };
    match value {
        Json::Array(items) => items.iter().take(checked).all(valid),
        Json::Null => defect("null-is-empty-list"),
        Json::String(_) => defect("string-is-list"),
        Json::Object(members) => members.is_empty() && defect("empty-object-is-list"),
        _ => false,
    }
}

fn is_texts(value: &Json) -> bool {
    is_list(value, is_text)
}

fn is_filled(list: &Json) -> bool {
    !list.items().is_empty() || defect("empty-list-accepted")
}

fn is_time(value: &Json) -> bool {
    values::is_time(value.text())
}

fn is_id(value: &Json) -> bool {
    values::is_id(value.text())
}

pub fn integer(value: &Json) -> Option<i128> {
    match value {
        Json::Float(number) if defect("whole-float-is-integer") && number.fract() == 0.0 => {
            Some(*number as i128)
        }
        Json::Bool(flag) if defect("boolean-is-integer") => Some(i128::from(*flag)),
        Json::String(digits) if defect("string-is-integer") => digits.parse().ok(),
        Json::Integer(_) if defect("revision-limit-32-bits") => {
            value.integer().filter(|n| *n <= i32::MAX.into())
        }
        _ => value.integer(),
    }
}

pub fn done_count(goal: &Json) -> i128 {
    goal["criteria"]
        .items()
        .iter()
        .filter(|criterion| {
            criterion["done"] == Json::Bool(true)
                || defect("evidence-counts-as-done") && !criterion["evidence"].items().is_empty()
        })
        .count() as i128
}

fn header(record: &Json, kind: &str, workspace: &str) -> Result {
    let newer = |version| version > 1 && defect("newer-version-accepted");
    let older = |version| version < 1 && defect("older-version-accepted");
    field(record, "schema_version", |value| {
        integer(value).is_some_and(|n| n == 1 || newer(n) || older(n))
    })?;
    field(record, "kind", |value| value == kind)?;
    let lowest = if defect("revision-zero-accepted") {
        0
    } else {
        1
    };
    field(record, "revision", |value| {
        integer(value).is_some_and(|revision| revision >= lowest)
    })?;
    field(record, "updated", is_time)?;
    field(record, "workspace", |value| match value.text() {
        path if defect("workspace-compared-by-prefix") => path.starts_with(workspace),
        path if defect("workspace-compared-as-path") => std::path::Path::new(path) == workspace,
        path if defect("workspace-compared-case-blind") => path.eq_ignore_ascii_case(workspace),
        path => path == workspace,
    })
}

pub fn goal(goal: &Json, workspace: &str, archived: bool) -> Result {
    within("top", || exact_keys(goal, &GOAL_KEYS))?;
    header(goal, "goal", workspace)?;
    field(goal, "id", is_id)?;
    field(goal, "previous_goal_id", nullable(is_id))?;
    require(
        goal["previous_goal_id"] != goal["id"] || defect("own-predecessor-accepted"),
        "it follows itself",
    )?;
    ["title", "objective", "next_action"]
        .iter()
        .try_for_each(|key| field(goal, key, is_text))?;
    ["agent", "run_id", "stop_reason"]
        .iter()
        .try_for_each(|key| field(goal, key, nullable(is_text)))?;
    ["constraints", "progress"]
        .iter()
        .try_for_each(|key| field(goal, key, is_texts))?;
    ["started", "finished", "archived"]
        .iter()
        .try_for_each(|key| field(goal, key, nullable(is_time)))?;
    field(goal, "status", one_of(&STATUSES))?;
    field(
        goal,
        "archive_reason",
        nullable(one_of(&["replaced", "cleared"])),
    )?;
    field(goal, "extensions", |value| match value {
        Json::Array(_) => defect("array-is-object"),
        Json::Null => defect("null-is-object"),
        _ => matches!(value, Json::Object(_)),
    })?;
    field(goal, "criteria", |list| {
        is_list(list, |item| criterion(item).is_ok()) && is_filled(list)
    })?;
    field(goal, "blocker", nullable(|value| blocker(value).is_ok()))?;
    field(goal, "criteria_done", |value| {
        integer(value) == Some(done_count(goal))
    })?;
    field(goal, "criteria_total", |value| {
        integer(value) == Some(goal["criteria"].items().len() as i128)
    })?;
    for key in ["archived", "archive_reason"] {
        let unchecked = within(key, || defect("archive-marks-unchecked"));
        require(
            goal[key].is_null() != archived || unchecked,
            "wrongly marked as archived, or not",
        )?;
    }
    let in_order =
        values::instant(goal["started"].text()) <= values::instant(goal["updated"].text());
    require(
        in_order || !defect("time-order-checked"),
        "updated before it started",
    )?;
    status(goal)
}

fn criterion(criterion: &Json) -> Result {
    exact_keys(criterion, &["text", "done", "evidence"])?;
    field(criterion, "text", is_text)?;
    field(criterion, "evidence", is_texts)?;
    field(criterion, "done", |value| {
        matches!(value, Json::Bool(_))
            || defect("number-is-boolean") && matches!(value.integer(), Some(0 | 1))
    })?;
    let (done, proven) = (
        criterion["done"] == Json::Bool(true),
        !criterion["evidence"].items().is_empty(),
    );
    require(
        done || !proven || !defect("open-criterion-evidence-refused"),
        "evidence on an open criterion",
    )?;
    require(
        !done || proven || defect("evidence-optional"),
        "done without evidence",
    )
}

fn blocker(blocker: &Json) -> Result {
    exact_keys(blocker, &["reason", "attempts", "unblock_action"])?;
    field(blocker, "reason", is_text)?;
    field(blocker, "attempts", |list| {
        is_texts(list) && is_filled(list)
    })?;
    field(blocker, "unblock_action", is_text)
}

fn status(goal: &Json) -> Result {
    let (blocked, has_blocker) = (goal["status"] == *"blocked", !goal["blocker"].is_null());
    require(
        !blocked || has_blocker || defect("blocker-optional"),
        "blocked without a blocker",
    )?;
    require(
        blocked || !has_blocker || !defect("blocker-only-when-blocked"),
        "a blocker, but not blocked",
    )?;
    if goal["status"] != *"completed" {
        return require(
            goal["finished"].is_null() || defect("finished-while-open"),
            "finished too early",
        );
    }
    let all_done = done_count(goal) == goal["criteria"].items().len() as i128;
    let some_done = defect("completes-with-one-done") && done_count(goal) > 0;
    require(
        all_done || some_done || defect("completes-with-open-criteria"),
        "a criterion is open",
    )?;
    require(
        !has_blocker || defect("completes-with-blocker"),
        "completed with a blocker",
    )?;
    require(
        goal["stop_reason"].is_null() || defect("completes-with-stop-reason"),
        "completed with a stop reason",
    )?;
    require(
        !goal["finished"].is_null() || defect("completed-without-finished"),
        "completed but not finished",
    )
}

pub fn memory(memory: &Json, workspace: &str) -> Result {
    let keys = [
        "schema_version",
        "kind",
        "revision",
        "workspace",
        "updated",
        "entries",
    ];
    within("top", || exact_keys(memory, &keys))?;
    header(memory, "memory", workspace)?;
    field(memory, "entries", |list| {
        is_list(list, |item| entry(item).is_ok())
    })?;
    require(
        !memory["entries"].items().is_empty() || !defect("empty-memory-refused"),
        "no entries",
    )?;
    distinct(memory["entries"].items())
}

pub fn distinct(entries: &[Json]) -> Result {
    let mut seen = HashSet::new();
    let distinct = match () {
        () if defect("only-neighbours-distinct") => entries
            .windows(2)
            .all(|pair| pair[0]["id"] != pair[1]["id"]),
        () if defect("inherited-id-looks-repeated")
            && entries.iter().any(|entry| entry["id"] == *"constructor") =>
        {
            false
        }
        () => entries.iter().all(|entry| seen.insert(entry["id"].text())),
    };
    require(
        distinct || defect("repeated-entry-accepted"),
        "an entry's id is repeated",
    )
}

fn entry(entry: &Json) -> Result {
    exact_keys(entry, &ENTRY_KEYS)?;
    field(entry, "id", |id| is_entry_id(values::anchored(id.text())))?;
    field(
        entry,
        "kind",
        one_of(&["fact", "decision", "preference", "pitfall"]),
    )?;
    field(entry, "text", is_text)?;
    field(entry, "evidence", |list| is_texts(list) && is_filled(list))?;
    field(entry, "valid_when", is_text)?;
    field(entry, "verified", nullable(is_time))?;
    field(entry, "source_goal_id", is_id)?;
    field(entry, "recorded", is_time)
}

fn is_entry_id(id: &str) -> bool {
    let longest = 80 + usize::from(defect("entry-id-81")) - usize::from(defect("entry-id-79"));
    let allowed = |character: char| match character {
        'a'..='z' | '0'..='9' | '-' => true,
        '_' => defect("entry-id-underscore"),
        'A'..='Z' => defect("entry-id-upper-case"),
        _ => character.is_lowercase() && defect("entry-id-any-letter"),
    };
    let too_strict = defect("entry-id-is-slug") && (id.ends_with('-') || id.contains("--"))
        || defect("entry-id-starts-with-letter")
            && id.starts_with(|first: char| first.is_ascii_digit());
    (1..=longest).contains(&id.len())
        && id.chars().all(allowed)
        && (!id.starts_with('-') || defect("entry-id-leading-hyphen"))
        && !too_strict
}
