//! Scripts that carry many hard values of one kind through every way of writing and reading them.

use goal_spec::state::Command::{
    Checkpoint, Clear, History, Memory, New, Previous, Read, Remember, Start,
};
use goal_spec::state::record::Kind;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::record::{self, Filling, holding};
use super::text::{self, Strings};
use super::{Scripts, bare, call, concat, number, store};
use crate::suites::state::generators::form::Form;

use crate::suites::state::generators::value::Value;

/// What every helper accepts, less the input, its `extensions` and the innermost value.
const DEEPEST: usize = 32 - 3;

/// Just past 64 bits, as far as the golden cases take a revision.
const REVISION_DIGITS: usize = 20;

pub(super) fn floats() -> Scripts {
    numbers(number::floats())
}

pub(super) fn integers() -> Scripts {
    let revision = || {
        number::positive().prop_map(|digits| Value::Number(format!("{digits:.REVISION_DIGITS$}")))
    };
    let goal = revision().prop_map(|revision| Form::Goal.plain().with("revision", revision));
    let memory = revision().prop_map(|revision| Form::Memory.plain().with("revision", revision));
    let revisions = vec![
        store(Kind::Current, goal.boxed()),
        store(Kind::Memory, memory.boxed()),
        call(Checkpoint, Just(Form::Edits.plain()).boxed()),
        call(Remember, Filling::plain().entries(Form::SentEntry)),
    ];
    concat(vec![
        numbers(vec(number::integer(), 100).boxed()),
        revisions.boxed(),
    ])
}

pub(super) fn unicode() -> Scripts {
    texts(prop_oneof![60 => text::unicode(), 1 => text::long()].boxed())
}

pub(super) fn markup() -> Scripts {
    texts(text::markup())
}

pub(super) fn structure() -> Scripts {
    let deep = record::nested(record::keyword(), DEEPEST - 4..=DEEPEST);
    let held = prop_oneof![12 => record::structure(), 1 => deep];
    goals(&Filling::new(
        text::plain(),
        record::map(text::key(), held, 8..24),
        1,
    ))
}

/// Values that a helper may refuse. One that it takes has to read back, and to be retired.
pub(super) fn open_points() -> Scripts {
    let long_key = (
        select(&["k", "é", "\n", "😀"][..]),
        prop_oneof![509..513_usize, 1020..1026_usize],
    );
    let extensions = prop_oneof![
        select(&["\u{fffe}", "a\u{ffff}"][..]).prop_map(|text| holding(Value::text(text))),
        long_key
            .prop_map(|(piece, count)| Value::Map(vec![(piece.repeat(count), Value::token(1))])),
        prop_oneof![number::of_length(41..=400), number::of_length(3990..=4010)]
            .prop_map(|digits| holding(Value::Number(digits))),
        record::nested(record::keyword(), DEEPEST..=130).prop_map(holding),
    ];
    let input =
        extensions.prop_map(|extensions| Form::FirstEdits.plain().with("extensions", extensions));
    vec![
        call(Start, input.boxed()),
        bare(Read),
        bare(Clear),
        bare(Previous),
    ]
    .boxed()
}

fn numbers(tokens: BoxedStrategy<Vec<String>>) -> Scripts {
    let list =
        |tokens: Vec<String>| holding(Value::List(tokens.into_iter().map(Value::Number).collect()));
    goals(&Filling::new(
        text::plain(),
        tokens.prop_map(list).boxed(),
        1,
    ))
}

fn texts(strings: Strings) -> Scripts {
    let keys = strings
        .clone()
        .prop_map(|key| key.chars().take(40).collect());
    let filling = Filling::new(
        strings.clone(),
        record::map(keys, strings.prop_map(Value::Text), 0..8),
        5,
    );
    let memory = vec![
        call(Remember, filling.entries(Form::SentEntry)),
        store(Kind::Memory, filling.memory()),
        call(Remember, filling.entries(Form::SentEntry)),
        bare(Memory),
    ];
    concat(vec![goals(&filling), memory.boxed()])
}

/// The helper writes goals and reads them back, and then meets goals that another wrote. One is left current.
fn goals(filling: &Filling) -> Scripts {
    let first = || filling.goal(Form::FirstEdits, "active");
    let script = vec![
        call(Start, first()),
        call(Checkpoint, filling.goal_in_any_status(Form::Edits)),
        call(New, first()),
        store(Kind::Current, filling.goal(Form::Goal, "active")),
        store(Kind::Archive, filling.goal_in_any_status(Form::Archive)),
        bare(History),
        prop_oneof![
            bare(Read),
            call(Checkpoint, Just(Form::Edits.plain()).boxed())
        ]
        .boxed(),
    ];
    script.boxed()
}
