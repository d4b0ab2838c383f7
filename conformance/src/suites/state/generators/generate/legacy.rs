//! Scripts that migrate legacy documents, whole and damaged.

use goal_spec::state::Command::{Clear, History, Migrate, Read};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::record::{self, Filling, STATUSES};
use super::{Scripts, bare, concat, flaw, text};
use crate::helper::world::World;
use crate::suites::state::generators::form::Form;
use crate::suites::state::generators::script::{Action, IdGuard, Input, Manner, Request};
use crate::suites::state::generators::splice;

const DOCUMENTS: usize = 6;
const HEADINGS: [&str; 8] = [
    "Objective",
    "Status",
    "Definition of done",
    "Constraints",
    "Progress",
    "Evidence",
    "Next action",
    "Blocker",
];
const BACKUP: &str = "history/legacy-HASH.md";

pub(super) fn migrations() -> Scripts {
    concat(vec![
        select(STATUSES).prop_flat_map(migration).boxed();
        DOCUMENTS
    ])
}

fn migration(status: &'static str) -> Scripts {
    let filling = Filling::new(
        text::plain(),
        record::map(text::key(), record::keyword(), 0..6),
        1,
    );
    let input = prop_oneof![7 => filling.goal(Form::FirstEdits, status), 1 => filling.goal_in_any_status(Form::FirstEdits)];
    let id = prop_oneof![9 => Just(IdGuard::Current), 1 => Just(IdGuard::LastDigitOff)];
    let fault = proptest::option::weighted(0.1, 0..8_usize);
    // What is added to the document to make a backup that is already there.
    let backup = proptest::option::weighted(0.25, select(vec![&b""[..], b"\n"]));
    let next = proptest::option::weighted(0.4, prop_oneof![bare(Read), bare(Clear), bare(History)]);
    (
        document(status),
        input,
        record::style(),
        id,
        fault,
        backup,
        next,
    )
        .prop_map(|(document, input, style, id, fault, backup, next)| {
            let request = Request {
                command: Migrate,
                input: Input::Json(input, style),
                manner: Manner {
                    id,
                    ..Manner::default()
                },
                world: World::default(),
            };
            let mut script = vec![Action::Wipe, Action::Put("current.md", document.clone())];
            script.extend(backup.map(|more| Action::Put(BACKUP, [&document, more].concat())));
            if fault.is_some() {
                script.push(Action::Call(Request {
                    manner: Manner {
                        fault,
                        ..request.manner
                    },
                    ..request.clone()
                }));
            }
            script.push(Action::Call(request));
            script.extend(next);
            script
        })
        .boxed()
}

fn document(status: &'static str) -> BoxedStrategy<Vec<u8>> {
    let like_headings = select(
        &[
            "",
            "paused",
            "### Status",
            "##Status",
            " ## Status",
            "# Notes",
            "a ## b",
        ][..],
    );
    let section = prop_oneof![6 => text::plain(), 4 => like_headings.prop_map(str::to_owned), 2 => text::unicode(), 1 => text::markup()];
    let splices = prop_oneof![Just(Vec::new()), flaw::splices()];
    (
        vec(section, HEADINGS.len()),
        select(&["\n", "\n\n"][..]),
        splices,
    )
        .prop_map(move |(sections, gap, splices)| {
            let mut document = format!("# Current Goal{gap}");
            for (heading, section) in HEADINGS.into_iter().zip(sections) {
                let word = if heading == "Status" {
                    format!("{status}\n")
                } else {
                    String::new()
                };
                document += &format!("## {heading}{gap}{word}{section}\n");
            }
            splice::apply(&splices, document.into_bytes())
        })
        .boxed()
}
