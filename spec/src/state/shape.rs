//! What makes a goal, a memory record and the inputs valid.

use std::collections::HashSet;

use super::record::Kind;
use super::values::{instant, is_blank, is_entry_id, is_id};
use super::{Json, Refusal, refuse, require};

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

/// A rule that ties values together. It reads `keys`, and blames the first.
struct Tie {
    keys: &'static [&'static str],
    rule: &'static str,
    broken: &'static str,
    holds: fn(&Json) -> bool,
}

const VERSION: Tie = Tie {
    keys: &["schema_version"],
    rule: "damage.version",
    broken: "the record is of another version",
    holds: |record| record["schema_version"] == Json::from(1),
};

const DERIVED: &[Tie] = &[
    Tie {
        keys: &["previous_goal_id", "id"],
        rule: "record.predecessor",
        broken: "the goal follows itself",
        holds: |goal| goal["previous_goal_id"] != goal["id"],
    },
    Tie {
        keys: &["criteria_done", "criteria_total", "criteria"],
        rule: "record.counts",
        broken: "the counts are not those of the criteria",
        holds: |goal| {
            let (done, total) = counts(goal);
            goal["criteria_done"] == Json::from(done) && goal["criteria_total"] == Json::from(total)
        },
    },
    Tie {
        keys: &["finished", "status"],
        rule: "record.finished",
        broken: "`finished` belies the status",
        holds: |goal| goal["finished"].is_null() != is_completed(goal),
    },
    Tie {
        keys: &["archived", "archive_reason"],
        rule: "record.archived",
        broken: "only one of `archived` and `archive_reason` is set",
        holds: |goal| goal["archived"].is_null() == goal["archive_reason"].is_null(),
    },
];

const EDITABLE: &[Tie] = &[
    Tie {
        keys: &["criteria"],
        rule: "record.evidence",
        broken: "a done criterion has no evidence",
        holds: |goal| {
            let unproven =
                |criterion| is_done(criterion) && criterion["evidence"].items().is_empty();
            !goal["criteria"].items().iter().any(unproven)
        },
    },
    Tie {
        keys: &["status", "blocker"],
        rule: "record.blocked",
        broken: "the blocked goal has no blocker",
        holds: |goal| goal["status"] != *"blocked" || !goal["blocker"].is_null(),
    },
    Tie {
        keys: &["status", "criteria"],
        rule: "record.completed",
        broken: "the completed goal has an open criterion",
        holds: |goal| !is_completed(goal) || goal["criteria"].items().iter().all(is_done),
    },
    Tie {
        keys: &["status", "blocker"],
        rule: "record.completed",
        broken: "the completed goal has a blocker",
        holds: |goal| !is_completed(goal) || goal["blocker"].is_null(),
    },
    Tie {
        keys: &["status", "stop_reason"],
        rule: "record.completed",
        broken: "the completed goal has a stop reason",
        holds: |goal| !is_completed(goal) || goal["stop_reason"].is_null(),
    },
];

const CURRENT: Tie = Tie {
    keys: &["archived"],
    rule: "record.archived",
    broken: "`archived` belies where the file is",
    holds: |goal| goal["archived"].is_null(),
};

const ARCHIVED: Tie = Tie {
    holds: |goal| !goal["archived"].is_null(),
    ..CURRENT
};

const DISTINCT: Tie = Tie {
    keys: &["entries"],
    rule: "memory.distinct",
    broken: "two entries have the same id",
    holds: |memory| are_distinct(&memory["entries"]),
};

impl Tie {
    fn check(&self, record: &Json) -> Checked {
        require((self.holds)(record), self.rule, self.broken)
            .map_err(|refusal| refusal.at_key(self.keys[0]))
    }
}

/// Everything that is wrong with a stored record, its workspace aside.
pub(super) fn stored(record: &Json, kind: Kind) -> Vec<Refusal> {
    let (word, fields, ties): (_, _, [&[Tie]; 4]) = match kind {
        Kind::Current => ("goal", GOAL, [&[VERSION], DERIVED, EDITABLE, &[CURRENT]]),
        Kind::Archive => ("goal", GOAL, [&[VERSION], DERIVED, EDITABLE, &[ARCHIVED]]),
        Kind::Memory => ("memory", MEMORY, [&[VERSION], &[DISTINCT], &[], &[]]),
    };
    if record.get("kind").is_some_and(|found| found != word) {
        return vec![
            Refusal::new("damage.version", "the record is of another kind").at_key("kind"),
        ];
    }
    let mut found = Vec::new();
    check(
        record,
        &Exactly(fields, "damage.keys"),
        &|| word.into(),
        &mut found,
    );
    let broken: Vec<Refusal> = (ties.into_iter().flatten())
        .filter(|tie| are_valid(tie.keys, &found))
        .filter_map(|tie| tie.check(record).err())
        .collect();
    found.extend(broken);
    found
}

pub(super) fn are_valid(keys: &[&str], found: &[Refusal]) -> bool {
    !found
        .iter()
        .filter_map(Refusal::key)
        .any(|key| keys.contains(&key))
}

/// The rules that tie a goal's editable values together.
pub(super) fn coherent_goal(goal: &Json) -> Checked {
    EDITABLE.iter().try_for_each(|tie| tie.check(goal))
}

fn is_completed(goal: &Json) -> bool {
    goal["status"] == *"completed"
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
            Some((_, shape)) => check_input(value, shape, key),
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
    let entries = NonEmpty(&Exactly(SENT_ENTRY, "memory.entry"), "memory.entry");
    check_input(input, &entries, "input")?;
    require(are_distinct(input), DISTINCT.rule, DISTINCT.broken)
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

fn are_distinct(entries: &Json) -> bool {
    let ids: HashSet<_> = entries
        .items()
        .iter()
        .map(|entry| entry["id"].as_str())
        .collect();
    ids.len() == entries.items().len()
}

fn check_input(value: &Json, shape: &Shape, name: &str) -> Checked {
    let mut found = Vec::new();
    check(value, shape, &|| name.to_owned(), &mut found);
    found.into_iter().next().map_or(Ok(()), Err)
}

/// Adds to `found` each place in which the value has another shape.
fn check(value: &Json, shape: &Shape, place: &dyn Fn() -> String, found: &mut Vec<Refusal>) {
    let mut must_be = |holds: bool, rule: &'static str, what: &str| {
        if !holds {
            found.push(Refusal::new(rule, format!("`{}` is not {what}", place())));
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
        Revision => match value {
            Json::Integer(digits) => {
                must_be(!digits.starts_with(['-', '0']), "record.types", "1 or more")
            }
            _ => check(value, &Integer, place, found),
        },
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
        OrNull(_) if value.is_null() => {}
        OrNull(shape) => check(value, shape, place, found),
        NonEmpty(_, rule) if value.items().is_empty() => must_be(false, rule, "a non-empty array"),
        List(item, rule) | NonEmpty(item, rule) => {
            must_be(matches!(value, Json::Array(_)), rule, "an array");
            for (index, value) in value.items().iter().enumerate() {
                check(value, item, &|| format!("{}[{index}]", place()), found);
            }
        }
        Exactly(_, rule) if !matches!(value, Json::Object(_)) => must_be(false, rule, "an object"),
        Exactly(fields, rule) => {
            for (key, _) in value.members() {
                if fields.iter().all(|(name, _)| name != key) {
                    let reason = format!("`{}` has the unknown key {key:?}", place());
                    found.push(Refusal::new(rule, reason).at_key(key));
                }
            }
            for (key, shape) in fields {
                let before = found.len();
                match value.get(key) {
                    Some(member) => check(member, shape, &|| format!("{}.{key}", place()), found),
                    None => found.push(Refusal::new(rule, format!("`{}` lacks `{key}`", place()))),
                }
                for refusal in &mut found[before..] {
                    refusal.key = Some((*key).to_owned());
                }
            }
        }
    }
}
