//! The helper and a peer take turns in one directory, each reading and extending what the other wrote.

use anyhow::Result;
use goal_spec::state::Command::{self, *};

use crate::helper::context::Context;
use crate::run::case::{Case, CaseResult, Settings};
use crate::run::finding::Finding;
use crate::suites::state::Session;
use crate::suites::state::scenes::{self, Scene};

const RULES: [&str; 4] = [
    "format.layout",
    "format.any-order",
    "format.string",
    "format.float",
];

/// Each writer follows a different command of the other side in the two stories, or with the turns swapped.
const STORIES: [(&str, Scene, &[Command]); 2] = [
    (
        "start",
        Scene::Empty,
        &[
            Start, Checkpoint, Remember, Remember, New, Checkpoint, Clear, Start, New, Clear,
        ],
    ),
    (
        "migrate",
        Scene::Legacy,
        &[Migrate, Remember, Checkpoint, New, Remember, Clear, New],
    ),
];

/// Values that implementations are apt to spell differently.
const AWKWARD_CHECKPOINT: &str = r#"{"title": "a --- b <&/> \"é\" \ud83d\ude00", "progress": ["x\n---\ny\r\n", "\u2028\u007f\u0085\t."],
    "extensions": {"b": [1e20, 1e-5, -0.0, 0.1, 5e-324, 9007199254740993], "1": {}, "a": [[], null]}}"#;

pub(crate) fn cases(settings: &Settings) -> Vec<Case> {
    let mut cases = Vec::new();
    if !settings.has_peer {
        return cases;
    }
    for (name, scene, story) in STORIES {
        for (order, peer_first) in [("first", true), ("second", false)] {
            let id = format!("lifecycle/peer-{order}-{name}");
            cases.push(Case::new(id, RULES, move |context| {
                take_turns(context, scene, story, peer_first)
            }));
        }
    }
    cases
}

fn take_turns(
    context: &Context,
    scene: Scene,
    story: &[Command],
    peer_first: bool,
) -> Result<CaseResult> {
    let mut session = Session::new(context)?;
    session.edit(|files| scene.build(files))?;
    for (turn, &writer) in story.iter().enumerate() {
        let peer_writes = peer_first == (turn % 2 == 0);
        let readers = Command::READERS.map(|reader| (reader, !peer_writes));
        for (command, peer) in [(writer, peer_writes)].into_iter().chain(readers) {
            let mut call = scenes::call(session.files(), command, &format!("turn-{turn}"));
            if command == Checkpoint {
                call = call.with_stdin(AWKWARD_CHECKPOINT);
            }
            let judged = session.run_adjusted(&call, |process| process.peer = peer)?;
            if judged.breaks_a_must() {
                let side = if peer { "peer" } else { "helper" };
                let placed = |found: Finding| Finding {
                    message: format!("in the {side}'s turn, {}", found.message),
                    ..found
                };
                return Ok(judged
                    .findings()
                    .into_iter()
                    .map(placed)
                    .collect::<Vec<_>>()
                    .into());
            }
        }
    }
    Ok(CaseResult::default())
}
