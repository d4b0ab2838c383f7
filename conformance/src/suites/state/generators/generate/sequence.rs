//! Long scripts of ordinary commands, some with stale guards and some killed.

use goal_spec::state::Command::{self, Checkpoint, Clear, New, Remember, Start};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::Union;

use super::record::{Filling, STATUSES, thinned};
use super::{Actions, Scripts, bare, call, concat};
use crate::suites::state::generators::form::Form;
use crate::suites::state::generators::script::{Action, IdGuard, Manner, RevisionGuard};
use crate::suites::state::generators::value::Value;

const LENGTH: usize = 24;

/// Each script has its own mix of commands. One that lacks some of them goes where an even mix seldom does,
/// such as a dozen checkpoints in a row, and a fault in one command cannot spoil them all.
pub(super) fn sequences() -> Scripts {
    let weights = vec(select(&[1_u32, 10, 10, 40][..]), moves().len());
    let commands = (
        weights,
        select(&[0.0, 0.1, 0.3][..]),
        select(&[0.0, 0.2][..]),
    )
        .prop_flat_map(|(weights, stale, killed)| {
            let moves = Union::new_weighted(weights.into_iter().zip(moves()).collect());
            let mishap = (
                proptest::option::weighted(stale + f64::EPSILON, guards()),
                proptest::option::weighted(killed + f64::EPSILON, 0..10_usize),
            );
            vec(
                (moves, mishap)
                    .prop_map(|(action, (guards, fault))| troubled(action, guards, fault)),
                LENGTH,
            )
        });
    concat(vec![
        Just(vec![Action::call(Start, Form::FirstEdits.plain())]).boxed(),
        commands.boxed(),
    ])
}

fn moves() -> Vec<Actions> {
    let plain = Filling::plain();
    let first = || thinned(plain.goal(Form::FirstEdits, "active"));
    let status =
        select(STATUSES).prop_map(|status| Form::Edits.plain().with("status", Value::word(status)));
    vec![
        prop_oneof![call(Start, first()), bare(Clear), call(New, first())].boxed(),
        call(New, first()),
        call(Checkpoint, thinned(plain.goal(Form::Edits, "active"))),
        call(
            Checkpoint,
            prop_oneof![plain.goal_in_any_status(Form::Edits), status].boxed(),
        ),
        call(Remember, plain.entries(Form::SentEntry)),
        select(&Command::READERS[..]).prop_map(Action::bare).boxed(),
    ]
}

fn guards() -> impl Strategy<Value = (IdGuard, RevisionGuard)> {
    let id = prop_oneof![3 => (0..3_usize).prop_map(IdGuard::Earlier), 1 => select(&[IdGuard::LastDigitOff, IdGuard::Missing][..])];
    let revision = prop_oneof![
        4 => select(&[-1, -1, -2, 1][..]).prop_map(RevisionGuard::Off),
        2 => select(&[RevisionGuard::OfTheOtherRecord, RevisionGuard::Missing][..]),
        1 => select(&["0", "1", "abc", "1.5", "4294967297", "18446744073709551617"][..]).prop_map(RevisionGuard::Word),
    ];
    prop_oneof![
        3 => (id, Just(RevisionGuard::Current)),
        4 => (Just(IdGuard::Current), revision),
        1 => Just((IdGuard::Missing, RevisionGuard::Missing)),
    ]
}

fn troubled(
    mut action: Action,
    guards: Option<(IdGuard, RevisionGuard)>,
    fault: Option<usize>,
) -> Action {
    if let Action::Call(request) = &mut action
        && request.command.is_writer()
    {
        let (id, revision) = guards.unwrap_or_default();
        request.manner = Manner {
            id,
            revision,
            fault,
            ..request.manner
        };
    }
    action
}
