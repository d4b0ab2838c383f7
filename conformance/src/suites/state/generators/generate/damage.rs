//! Scripts of inputs and stored files that are nearly valid. One flaw decides a call, so each call has one.

use goal_spec::state::Command::{
    self, Checkpoint, Clear, History, Memory, New, Previous, Read, Remember, Start,
};
use goal_spec::state::record::Kind;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::record::{self, Filling, Values, holding};
use super::{Actions, Scripts, bare, call, concat, flaw, store, text};
use crate::helper::world::World;
use crate::suites::state::generators::form::{Form, SANDBOX, STORED_GOAL_ID};
use crate::suites::state::generators::script::{Action, Input, Manner, Request, Stored};
use crate::suites::state::generators::splice::{self, Splice};
use crate::suites::state::generators::value::Value;

const CALLS: usize = 10;

pub(super) fn json() -> Scripts {
    let edits = |value| Form::Edits.plain().with("extensions", holding(value));
    let token = record::nested(flaw::malformed(), 0..=2).prop_map(edits);
    let valid = record::thinned(Filling::plain().goal(Form::Edits, "active"));
    let spliced = (valid, record::style(), flaw::splices(), any::<bool>()).prop_map(
        |(value, style, splices, from_file)| {
            let input = Input::Bytes(splice::apply(&splices, value.spelled(style).into_bytes()));
            Action::Call(Request {
                command: Checkpoint,
                input,
                manner: Manner {
                    from_file,
                    ..Manner::default()
                },
                world: World::default(),
            })
        },
    );
    after_a_start(prop_oneof![call(Checkpoint, token.boxed()), spliced].boxed())
}

pub(super) fn payloads() -> Scripts {
    let plain = Filling::plain();
    let entry = |key: &'static str, values: Values| {
        values
            .prop_map(move |value| Value::List(vec![Form::SentEntry.plain().with(key, value)]))
            .boxed()
    };
    // The other values do not suit the status.
    let incoherent = (
        plain.goal_in_any_status(Form::Edits),
        select(record::STATUSES),
    )
        .prop_map(|(edits, status)| edits.with("status", Value::word(status)));
    let calls = prop_oneof![
        3 => call(Checkpoint, flaw::in_input(plain.goal(Form::Edits, "active"))),
        3 => call(New, flaw::in_input(plain.goal(Form::FirstEdits, "active"))),
        1 => call(Checkpoint, incoherent.boxed()),
        2 => call(Remember, flaw::in_input(plain.entries(Form::SentEntry))),
        1 => call(Remember, entry("verified", flaw::time())),
        1 => call(Remember, entry("id", flaw::entry_id())),
    ];
    after_a_start(calls.boxed())
}

fn after_a_start(calls: Actions) -> Scripts {
    concat(vec![
        Just(vec![Action::call(Start, Form::FirstEdits.plain())]).boxed(),
        vec(calls, CALLS).boxed(),
    ])
}

/// The body is kept in step, so that only the values can give the file away.
pub(super) fn stored_values() -> Scripts {
    stored(|place, records| {
        let flawed = match place {
            Kind::Memory => flaw::in_stored(records),
            _ => prop_oneof![2 => flaw::in_stored(records.clone()), 1 => with_odd_member(records)]
                .boxed(),
        };
        store(place, flawed)
    })
}

pub(super) fn stored_bytes() -> Scripts {
    stored(|place, records| {
        (records, flaw::splices())
            .prop_map(move |(record, splices)| {
                Action::Store(Stored {
                    place,
                    record,
                    order: 0,
                    splices,
                })
            })
            .boxed()
    })
}

/// What a YAML parser would take, and a strict reader of `key: JSON` lines does not, among files that are valid.
pub(super) fn frontmatter() -> Scripts {
    #[rustfmt::skip]
    const YAML: &[&str] = &[
        "a", "'a'", "~", "", "Null", "yes", "0o1", "1_0", "&x \"a\"", "*x", "!!str \"a\"", "|\n  a", ">-\n  a", "\n  - \"a\"",
        "[a]", "{a: 1}", "[\"a\",\n  \"b\"]", "\"a\" # b", "\"a\n  b\"", "\"\\x41\"", "\"\\e\"", "2020-01-01T00:00:00Z",
    ];
    const LINES: usize = 28;
    stored(|place, records| {
        let in_frontmatter = |mut splices: Vec<Splice>| {
            splices.iter_mut().for_each(|splice| splice.line %= LINES);
            splices
        };
        let spliced = (
            records.clone(),
            record::order(),
            flaw::splices().prop_map(in_frontmatter),
        )
            .prop_map(move |(record, order, splices)| {
                Action::Store(Stored {
                    place,
                    record,
                    order,
                    splices,
                })
            });
        let as_yaml = (records.clone(), any::<Index>(), select(YAML)).prop_map(
            |(record, which, spelling)| {
                let (key, _) = which.get(&record.members(0)).clone();
                record.with(&key, Value::token(spelling))
            },
        );
        let markup = Filling::new(
            text::markup(),
            record::map(text::key(), text::markup().prop_map(Value::Text), 0..4),
            2,
        );
        let valid = match place {
            Kind::Current => markup.goal_in_any_status(Form::Goal),
            Kind::Archive => markup.goal_in_any_status(Form::Archive),
            Kind::Memory => markup.memory(),
        };
        prop_oneof![3 => spliced, 2 => store(place, as_yaml.boxed()), 1 => store(place, valid)]
            .boxed()
    })
}

/// A member that is valid in itself, or nearly so, and may not suit the rest of the goal.
fn with_odd_member(goals: Values) -> Values {
    let member = |keys: &'static [&'static str], values: Values| (select(keys), values);
    let words = |words: &'static [&'static str]| select(words).prop_map(Value::word).boxed();
    let times = prop_oneof![flaw::time(), record::time(), Just(Value::token("null"))];
    let counts = select(&["0", "1", "2", "3", "-1", "1.0", "true"][..]).prop_map(Value::token);
    let workspaces = select(&["", "/ws/", "/ws/.", "//ws", "/WS", "/ws/../ws", "/ws2"][..]);
    let members = prop_oneof![
        3 => member(&["started", "updated", "finished", "archived"], times.boxed()),
        3 => member(&["schema_version", "revision", "criteria_done", "criteria_total"], counts.boxed()),
        3 => member(&["extensions"], prop_oneof![3 => flaw::misspelled(), 1 => flaw::malformed()].prop_map(holding).boxed()),
        1 => member(&["previous_goal_id"], prop_oneof![record::id(), words(&[STORED_GOAL_ID])].boxed()),
        1 => member(&["status"], words(record::STATUSES)),
        1 => member(&["archive_reason", "kind"], words(&["replaced", "cleared", "completed", "memory"])),
        1 => member(&["workspace"], workspaces.prop_map(|rest| Value::word(&format!("{SANDBOX}{rest}"))).boxed()),
    ];
    (goals, members)
        .prop_map(|(goal, (key, value))| goal.with(key, value))
        .boxed()
}

/// Each damaged file is laid in a fresh directory, and met by a command: mostly one that needs it.
fn stored(damage: fn(Kind, Values) -> Actions) -> Scripts {
    let plain = Filling::plain();
    let episode = |place, records, commands: &'static [Command]| {
        let goal = Just(Action::store(Kind::Current, Form::Goal.plain())).boxed();
        let goal = (place != Kind::Current).then_some(goal);
        let meeting = select(commands).prop_map(plain_call).boxed();
        [Just(Action::Wipe).boxed()]
            .into_iter()
            .chain(goal)
            .chain([damage(place, records), meeting])
            .collect::<Vec<_>>()
    };
    let episodes = prop_oneof![
        3 => episode(Kind::Current, plain.goal_in_any_status(Form::Goal), &[Read, Read, Read, Checkpoint, Clear, New, Remember, History, Memory]),
        1 => episode(Kind::Archive, plain.goal_in_any_status(Form::Archive), &[History, History, Previous, Previous, New]),
        2 => episode(Kind::Memory, plain.memory(), &[Memory, Memory, Remember, Remember, Read]),
    ];
    concat(vec![episodes.boxed(); CALLS])
}

fn plain_call(command: Command) -> Action {
    match command {
        Start | New => Action::call(command, Form::FirstEdits.plain()),
        Checkpoint => Action::call(command, Form::Edits.plain()),
        Remember => Action::call(command, Value::List(vec![Form::SentEntry.plain()])),
        _ => Action::bare(command),
    }
}

/// Archives whose times tie, or differ only in their last digits, among files that are no archives.
pub(super) fn history() -> Scripts {
    let time = prop_oneof![
        record::time(),
        (0..2, 0..3).prop_map(|(second, micros)| Value::word(&format!(
            "2021-05-05T10:00:0{second}.00000{micros}Z"
        ))),
    ];
    let archive = (record::id(), time, record::time()).prop_map(|(id, archived, updated)| {
        Form::Archive
            .plain()
            .with("id", id)
            .with("archived", archived)
            .with("updated", updated)
    });
    let others = [
        "history/notes.txt",
        "history/a.md.bak",
        "history/.tmp-a",
        "history/legacy-a.md",
        "notes.md",
    ];
    let other = select(others.to_vec()).prop_map(|name| Action::Put(name, b"---\n".to_vec()));
    let files = vec(
        prop_oneof![6 => store(Kind::Archive, archive.boxed()), 1 => other],
        1..12,
    );
    concat(vec![
        files.boxed(),
        vec![
            bare(History),
            bare(Previous),
            Just(plain_call(Start)).boxed(),
        ]
        .boxed(),
    ])
}
