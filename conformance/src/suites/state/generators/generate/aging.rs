//! What only long use brings: goals with a long past, very long values, and the same thing said twice.

use goal_spec::state::Command::{
    self, Checkpoint, Clear, History, Memory, New, Previous, Read, Remember, Start,
};
use goal_spec::state::record::Kind;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::record::{self, Filling, Values, thinned};
use super::{Actions, Scripts, bare, call, concat, store, text};
use crate::suites::state::generators::form::Form;
use crate::suites::state::generators::script::Action;
use crate::suites::state::generators::value::Value;

/// Just below, at or just above a count at which a program might change its ways.
fn near_round(most: usize) -> impl Strategy<Value = usize> + Clone {
    let powers_of_two = (3..20).map(|power| 1 << power);
    let decimal = (1..6).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_usize.pow(power)));
    let rounds: Vec<usize> = powers_of_two
        .chain(decimal)
        .filter(|&round| round <= most)
        .collect();
    // A count past a limit shows most defects that one at it does, so the highest gets its share.
    let round = prop_oneof![3 => select(rounds), 1 => Just(most)];
    (round, 0..4_usize).prop_map(|(round, offset)| round + offset - 1)
}

fn numbered(most: usize, item: fn(usize) -> Value) -> Values {
    near_round(most)
        .prop_map(move |count| Value::List((0..count).map(item).collect()))
        .boxed()
}

fn line(number: usize) -> Value {
    Value::Text(format!("s{number}"))
}

fn done_criterion(number: usize) -> Value {
    Value::record(
        Form::Criterion,
        [
            ("text", line(number)),
            ("done", Value::token(!number.is_multiple_of(7))),
        ],
    )
}

/// A goal in which two of the lists, or the count of its keys, have grown.
fn grown(form: Form) -> Values {
    let evidence = |items| Value::List(vec![Form::Criterion.plain().with("evidence", items)]);
    let keys = |count| {
        Value::Map(
            (0..count)
                .map(|number| (format!("k{number}"), Value::token(number)))
                .collect(),
        )
    };
    let member = prop_oneof![
        3 => (Just("progress"), numbered(1_024, line)),
        1 => (Just("constraints"), numbered(256, line)),
        2 => (Just("criteria"), numbered(256, done_criterion)),
        1 => (Just("criteria"), numbered(256, line).prop_map(evidence)),
        1 => (Just("blocker"), numbered(256, line).prop_map(|items| Form::Blocker.plain().with("attempts", items))),
        1 => (Just("extensions"), near_round(1_024).prop_map(keys)),
    ];
    let fill = move |members: Vec<(&str, Value)>| {
        members
            .into_iter()
            .fold(form.plain(), |goal, (key, value)| goal.with(key, value))
    };
    vec(member, 2).prop_map(fill).boxed()
}

fn entries(form: Form, most: usize) -> Values {
    let entry = move |number| form.plain().with("id", Value::word(&format!("e{number}")));
    near_round(most)
        .prop_map(move |count| Value::List((0..count).map(entry).collect()))
        .boxed()
}

fn with_revision(records: Values) -> Values {
    let revised = |(record, revision): (Value, usize)| {
        record.with("revision", Value::Number(revision.to_string()))
    };
    (records, near_round(131_072)).prop_map(revised).boxed()
}

pub(super) fn long_lived() -> Scripts {
    let plain = Filling::plain();
    let memory = entries(Form::StoredEntry, 512)
        .prop_map(|entries| Form::Memory.plain().with("entries", entries));
    let small_edit = || call(Checkpoint, thinned(plain.goal(Form::Edits, "active")));
    let script = vec![
        near_round(256).prop_map(Action::Archives).boxed(),
        store(Kind::Current, with_revision(grown(Form::Goal))),
        store(Kind::Memory, with_revision(memory.boxed())),
        call(Checkpoint, Just(Form::Edits.plain()).boxed()),
        call(Checkpoint, grown(Form::Edits)),
        small_edit(),
        call(Remember, plain.entries(Form::SentEntry)),
        call(Remember, entries(Form::SentEntry, 128)),
        prop_oneof![call(New, grown(Form::FirstEdits)), bare(Clear)].boxed(),
        bare(History),
        prop_oneof![
            bare(Previous),
            call(Start, Just(Form::FirstEdits.plain()).boxed())
        ]
        .boxed(),
    ];
    script.boxed()
}

/// Gives a few of the record's texts a length at which a buffer, a column or a line limit might end.
fn lengthened(records: Values) -> Values {
    let piece = select(&["a", "a", "a ", "é", "€", "😀", "\"", "\n", "line\n"][..]);
    let long = |most| {
        let text =
            (piece.clone(), 0..4_usize, near_round(most)).prop_map(|(piece, offset, length)| {
                "x".repeat(offset + 1) + &piece.repeat(length.div_ceil(piece.len()))
            });
        (any::<Index>(), text)
    };
    let plant = |(mut record, texts): (Value, Vec<(Index, String)>)| {
        let mut count = 0;
        record.visit(&mut |value| count += usize::from(matches!(value, Value::Text(_))));
        let mut position = 0;
        record.visit(&mut |value| {
            if let Value::Text(text) = value {
                if let Some((_, long)) = texts
                    .iter()
                    .find(|(place, _)| place.index(count) == position)
                {
                    text.clone_from(long);
                }
                position += 1;
            }
        });
        record
    };
    // Even with every character escaped, these stay within `input.capacity`.
    (records, vec![long(131_072), long(16_384), long(4_096)])
        .prop_map(plant)
        .boxed()
}

pub(super) fn long_values() -> Scripts {
    let plain = Filling::plain();
    let first = || lengthened(plain.goal(Form::FirstEdits, "active"));
    let script = vec![
        call(Start, first()),
        call(Checkpoint, lengthened(plain.goal(Form::Edits, "blocked"))),
        call(Remember, lengthened(plain.entries(Form::SentEntry))),
        call(Remember, lengthened(plain.entries(Form::SentEntry))),
        call(New, first()),
        bare(Read),
        bare(History),
        bare(Memory),
    ];
    script.boxed()
}

/// Every text is one of two, and later calls repeat earlier ones to the letter.
pub(super) fn repeats() -> Scripts {
    vec(prop_oneof![text::plain(), text::markup()], 2)
        .prop_flat_map(|texts| {
            let texts = select(texts).boxed();
            let held = vec(texts.clone().prop_map(Value::Text), 0..4).prop_map(Value::List);
            let filling = Filling::new(texts.clone(), record::map(texts, held, 0..3), 3);
            let first = filling.goal(Form::FirstEdits, "active");
            let any_call: Actions = prop_oneof![
                3 => call(Checkpoint, thinned(filling.goal(Form::Edits, "active"))),
                1 => call(Checkpoint, filling.goal_in_any_status(Form::Edits)),
                3 => call(Remember, filling.entries(Form::SentEntry)),
            ]
            .boxed();
            (first, vec(any_call, 3)).prop_flat_map(|(first, mut calls)| {
                let again = |command: Command| Action::call(command, first.clone());
                calls.extend([again(New), again(Checkpoint)]);
                let twice = select(calls)
                    .prop_flat_map(|call| vec(Just(call), 1..=2))
                    .boxed();
                let end = vec![Action::bare(Clear), again(Start), Action::bare(History)];
                let middle = concat(vec![twice; 7]);
                concat(vec![
                    Just(vec![again(Start)]).boxed(),
                    middle,
                    Just(end).boxed(),
                ])
            })
        })
        .boxed()
}
