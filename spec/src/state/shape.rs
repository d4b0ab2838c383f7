//! What makes a goal, a memory record and the inputs valid.

use std::collections::HashSet;

use super::values::{instant, is_blank, is_entry_id, is_id};
use super::{Json, Refusal, refuse, require, require_of};

type Checked = Result<(), Refusal>;
type Fields = [(&'static str, Shape)];

enum Shape {
    Text,
    Time,
    Id,
    EntryId,
    /// An integer whose value is checked elsewhere.
    Integer,
    Revision,
    Done,
    AnyObject,
    OneOf(&'static [&'static str], &'static str),
    OrNull(&'static Shape),
    List(&'static Shape, &'static str),
    NonEmpty(&'static Shape, &'static str),
    Exactly(&'static Fields, &'static str),
}
use Shape::*;

pub(super) const STATUSES: [&str; 4] = ["active", "paused", "blocked", "completed"];
const REQUIRED: [&str; 4] = ["title", "objective", "criteria", "next_action"];
const OPTIONAL: [&str; 8] = [
    "status",
    "agent",
    "run_id",
    "stop_reason",
    "constraints",
    "progress",
    "blocker",
    "extensions",
];

const TEXTS: Shape = List(&Text, "record.types");
const CRITERION: Shape = Exactly(
    &[("text", Text), ("done", Done), ("evidence", TEXTS)],
    "record.criteria",
);
const BLOCKER: Shape = Exactly(
    &[
        ("reason", Text),
        ("attempts", NonEmpty(&Text, "record.blocker")),
        ("unblock_action", Text),
    ],
    "record.blocker",
);

const GOAL: &Fields = &[
    ("schema_version", Integer),
    ("kind", OneOf(&["goal"], "damage.version")),
    ("id", Id),
    ("previous_goal_id", OrNull(&Id)),
    ("title", Text),
    ("status", OneOf(&STATUSES, "record.types")),
    ("started", OrNull(&Time)),
    ("updated", Time),
    ("finished", OrNull(&Time)),
    ("revision", Revision),
    ("workspace", Text),
    ("agent", OrNull(&Text)),
    ("run_id", OrNull(&Text)),
    ("stop_reason", OrNull(&Text)),
    ("criteria_done", Integer),
    ("criteria_total", Integer),
    ("objective", Text),
    ("criteria", NonEmpty(&CRITERION, "record.criteria")),
    ("constraints", TEXTS),
    ("progress", TEXTS),
    ("next_action", Text),
    ("blocker", OrNull(&BLOCKER)),
    ("extensions", AnyObject),
    ("archived", OrNull(&Time)),
    (
        "archive_reason",
        OrNull(&OneOf(&["replaced", "cleared"], "record.archived")),
    ),
];

const ENTRY: &Fields = &[
    ("id", EntryId),
    (
        "kind",
        OneOf(
            &["fact", "decision", "preference", "pitfall"],
            "memory.entry",
        ),
    ),
    ("text", Text),
    ("evidence", NonEmpty(&Text, "memory.entry")),
    ("valid_when", Text),
    ("verified", OrNull(&Time)),
    ("source_goal_id", Id),
    ("recorded", Time),
];
const SENT_ENTRY: &Fields = ENTRY.split_at(6).0;

const MEMORY: &Fields = &[
    ("schema_version", Integer),
    ("kind", OneOf(&["memory"], "damage.version")),
    ("revision", Revision),
    ("workspace", Text),
    ("updated", Time),
    (
        "entries",
        List(&Exactly(ENTRY, "memory.entry"), "record.types"),
    ),
];

/// A goal's keys in the order of the table.
pub(super) fn goal_keys() -> impl Iterator<Item = &'static str> {
    GOAL.iter().map(|(key, _)| *key)
}

pub(super) fn stored_goal(goal: &Json) -> Checked {
    stored(goal, "goal", GOAL)?;
    require_of(
        "previous_goal_id",
        goal["previous_goal_id"] != goal["id"],
        "record.predecessor",
        "the goal follows itself",
    )?;
    let (done, total) = counts(goal);
    let counted =
        goal["criteria_done"] == Json::from(done) && goal["criteria_total"] == Json::from(total);
    require_of(
        "criteria_done",
        counted,
        "record.counts",
        "the counts are not those of the criteria",
    )?;
    let finished = !goal["finished"].is_null();
    require_of(
        "finished",
        finished == (goal["status"] == *"completed"),
        "record.finished",
        "`finished` belies the status",
    )?;
    let paired = goal["archived"].is_null() == goal["archive_reason"].is_null();
    require_of(
        "archived",
        paired,
        "record.archived",
        "only one of `archived` and `archive_reason` is set",
    )?;
    coherent_goal(goal)
}

pub(super) fn stored_memory(memory: &Json) -> Checked {
    stored(memory, "memory", MEMORY)?;
    distinct(&memory["entries"])
}

/// The rules that tie a goal's editable values together.
pub(super) fn coherent_goal(goal: &Json) -> Checked {
    let unproven =
        |criterion: &Json| is_done(criterion) && criterion["evidence"].items().is_empty();
    require_of(
        "criteria",
        !goal["criteria"].items().iter().any(unproven),
        "record.evidence",
        "a done criterion has no evidence",
    )?;
    let (done, total) = counts(goal);
    match goal["status"].as_str() {
        Some("blocked") => require_of(
            "status",
            !goal["blocker"].is_null(),
            "record.blocked",
            "the blocked goal has no blocker",
        ),
        Some("completed") => {
            require_of(
                "status",
                done == total,
                "record.completed",
                "the completed goal has an open criterion",
            )?;
            require_of(
                "status",
                goal["blocker"].is_null(),
                "record.completed",
                "the completed goal has a blocker",
            )?;
            require_of(
                "status",
                goal["stop_reason"].is_null(),
                "record.completed",
                "the completed goal has a stop reason",
            )
        }
        _ => Ok(()),
    }
}

pub(super) fn edits(input: &Json) -> Checked {
    require(
        matches!(input, Json::Object(_)),
        "input.editable",
        "the input is not an object",
    )?;
    input.members().try_for_each(|(key, value)| {
        let editable = REQUIRED.iter().chain(&OPTIONAL).any(|name| name == key);
        match GOAL.iter().find(|(name, _)| editable && name == key) {
            Some((_, shape)) => check(value, shape, &|| key.clone()),
            None => refuse("input.editable", format!("{key:?} is not an editable key")),
        }
    })
}

pub(super) fn first_edits(input: &Json) -> Checked {
    edits(input)?;
    match REQUIRED.iter().find(|key| input.get(key).is_none()) {
        Some(key) => refuse("input.required", format!("the input lacks `{key}`")),
        None => Ok(()),
    }
}

pub(super) fn sent_entries(input: &Json) -> Checked {
    check(
        input,
        &NonEmpty(&Exactly(SENT_ENTRY, "memory.entry"), "memory.entry"),
        &|| "input".into(),
    )?;
    distinct(input)
}

pub(super) fn is_done(criterion: &Json) -> bool {
    criterion["done"] == Json::Bool(true)
}

/// How many criteria are done, and how many there are.
pub(super) fn counts(goal: &Json) -> (usize, usize) {
    let criteria = goal["criteria"].items();
    (
        criteria
            .iter()
            .filter(|criterion| is_done(criterion))
            .count(),
        criteria.len(),
    )
}

fn stored(record: &Json, kind: &str, fields: &'static Fields) -> Checked {
    let other_kind = record.get("kind").is_some_and(|found| found != kind);
    require_of(
        "kind",
        !other_kind,
        "damage.version",
        "the record is of another kind",
    )?;
    check(record, &Exactly(fields, "damage.keys"), &|| kind.into())?;
    require_of(
        "schema_version",
        record["schema_version"] == Json::from(1),
        "damage.version",
        "the record is of another version",
    )
}

fn distinct(entries: &Json) -> Checked {
    let ids: HashSet<_> = entries
        .items()
        .iter()
        .map(|entry| entry["id"].as_str())
        .collect();
    require_of(
        "entries",
        ids.len() == entries.items().len(),
        "memory.distinct",
        "two entries have the same id",
    )
}

fn check(value: &Json, shape: &Shape, place: &dyn Fn() -> String) -> Checked {
    let must_be = |holds: bool, rule: &'static str, what: &str| {
        if holds {
            Ok(())
        } else {
            refuse(rule, format!("`{}` is not {what}", place()))
        }
    };
    let string = value.as_str();
    match *shape {
        Text => must_be(
            string.is_some_and(|text| !text.chars().all(is_blank)),
            "value.text",
            "a text",
        ),
        Time => must_be(string.and_then(instant).is_some(), "value.time", "a time"),
        Id => must_be(string.is_some_and(is_id), "value.id", "an id"),
        EntryId => must_be(
            string.is_some_and(is_entry_id),
            "memory.entry-id",
            "an entry id",
        ),
        Integer => must_be(
            matches!(value, Json::Integer(_)),
            "value.integer",
            "an integer",
        ),
        Revision => {
            check(value, &Integer, place)?;
            must_be(
                !value.to_string().starts_with(['-', '0']),
                "record.types",
                "1 or more",
            )
        }
        Done => must_be(
            matches!(value, Json::Bool(_)),
            "record.criteria",
            "a boolean",
        ),
        AnyObject => must_be(
            matches!(value, Json::Object(_)),
            "record.types",
            "an object",
        ),
        OneOf(words, rule) => must_be(
            string.is_some_and(|word| words.contains(&word)),
            rule,
            "a known word",
        ),
        OrNull(_) if value.is_null() => Ok(()),
        OrNull(shape) => check(value, shape, place),
        List(item, rule) => {
            must_be(matches!(value, Json::Array(_)), rule, "an array")?;
            let mut items = value.items().iter().enumerate();
            items.try_for_each(|(index, value)| {
                check(value, item, &|| format!("{}[{index}]", place()))
            })
        }
        NonEmpty(item, rule) => {
            must_be(!value.items().is_empty(), rule, "a non-empty array")?;
            check(value, &List(item, rule), place)
        }
        Exactly(fields, rule) => {
            must_be(matches!(value, Json::Object(_)), rule, "an object")?;
            if let Some((key, _)) = value
                .members()
                .find(|(key, _)| fields.iter().all(|(name, _)| name != key))
            {
                return Err(Refusal::new(
                    rule,
                    format!("`{}` has the unknown key {key:?}", place()),
                )
                .at_key(key));
            }
            fields
                .iter()
                .try_for_each(|(key, shape)| match value.get(key) {
                    Some(member) => check(member, shape, &|| format!("{}.{key}", place()))
                        .map_err(|refusal| refusal.at_key(key)),
                    None => refuse(rule, format!("`{}` lacks `{key}`", place())),
                })
        }
    }
}
