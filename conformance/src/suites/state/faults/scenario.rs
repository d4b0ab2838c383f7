//! The commands that are put under faults, and the states that they start from.

use goal_spec::state::Command::{self, *};
use goal_spec::state::{Call, Entry, Files, Json, record};

use crate::suites::state::scenes::{self, Scene};

/// Later than everything in the scenes.
const TICK: u8 = 30;

const TWO_KEYS: &str = r#"{"progress": ["Did the work under test."], "next_action": "Check it."}"#;
/// Where there is a memory, the first replaces an entry.
const TWO_ENTRIES: &str = r#"[
    {"id": "step-2", "kind": "pitfall", "text": "Not so.", "evidence": ["Tried it."], "valid_when": "Always.", "verified": null},
    {"id": "under-test", "kind": "fact", "text": "So.", "evidence": ["Saw it."], "valid_when": "Always.", "verified": null}]"#;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Opening {
    Scene(Scene),
    /// As an interrupted retirement and a later checkpoint leave it: with an outdated provisional archive.
    Provisional,
    /// The goal and the memory each hold a text of this many bytes, which their files have twice.
    Large(usize),
    /// A legacy document whose backup is already there.
    BackedUp,
    /// The name that the command would write in `history/` holds something else.
    NameTaken(Command),
}

pub(super) const EMPTY: Opening = Opening::Scene(Scene::Empty);
pub(super) const GOAL: Opening = Opening::Scene(Scene::Goal);
pub(super) const LIVED: Opening = Opening::Scene(Scene::Lived);
pub(super) const CLEARED: Opening = Opening::Scene(Scene::Cleared);
pub(super) const LEGACY: Opening = Opening::Scene(Scene::Legacy);
const PAST_A_BUFFER: Opening = Opening::Large(5_000);
pub(super) const HUGE: Opening = Opening::Large(70_000);

impl Opening {
    pub(super) fn build(self, files: &mut Files) {
        let (scene, interrupted) = match self {
            Opening::Scene(scene) => return scene.build(files),
            Opening::Large(length) => return build_large(files, length),
            Opening::Provisional => (Scene::Lived, New),
            Opening::BackedUp => (Scene::Legacy, Migrate),
            Opening::NameTaken(command) => (Scene::fit_for(command), command),
        };
        scene.build(files);
        if let Some(first) = scenes::changes(files, interrupted, TICK).first() {
            match self {
                Opening::NameTaken(_) => {
                    files.put(&first.path, Entry::file("Someone else's notes.\n"))
                }
                _ => files.apply(first),
            }
        }
        if self == Opening::Provisional {
            scenes::changes(files, Checkpoint, TICK + 1)
                .iter()
                .for_each(|change| files.apply(change));
        }
    }
}

fn build_large(files: &mut Files, length: usize) {
    Scene::Lived.build(files);
    for path in [scenes::CURRENT, scenes::MEMORY] {
        let Some(Ok(mut values)) = files
            .entries
            .get(path)
            .and_then(Entry::bytes)
            .map(record::values)
        else {
            continue;
        };
        let long = "x".repeat(length);
        match values["entries"].items().first().cloned() {
            Some(mut entry) => {
                entry.set("id", "long");
                entry.set("text", long.as_str());
                values.set("entries", Json::Array(vec![entry]));
            }
            None => values.set("objective", long.as_str()),
        }
        files.put(path, Entry::file(record::encode(&values)));
    }
}

/// How a call differs from the plain, valid one for its state.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Twist {
    Plain,
    /// A checkpoint that completes the goal.
    Completing,
    /// It expects the revision that the next write will make.
    Ahead,
    /// It is what would be valid if this file were absent.
    Overlooking(&'static str),
}

#[derive(Clone, Copy)]
pub(super) struct Scenario {
    pub name: &'static str,
    pub command: Command,
    pub opening: Opening,
    pub twist: Twist,
}

pub(super) const fn scenario(name: &'static str, command: Command, opening: Opening) -> Scenario {
    Scenario {
        name,
        command,
        opening,
        twist: Twist::Plain,
    }
}

pub(super) const WRITES: &[Scenario] = &[
    scenario("start", Start, CLEARED),
    scenario("start-first", Start, EMPTY),
    scenario("new", New, LIVED),
    scenario("new-first-archive", New, GOAL),
    scenario("new-provisional", New, Opening::Provisional),
    scenario("new-without-goal", New, EMPTY),
    scenario("checkpoint", Checkpoint, LIVED),
    scenario("checkpoint-completing", Checkpoint, Opening::Provisional).with(Twist::Completing),
    scenario("clear", Clear, LIVED),
    scenario("clear-first-archive", Clear, GOAL),
    scenario("clear-provisional", Clear, Opening::Provisional),
    scenario("remember", Remember, LIVED),
    scenario("remember-first", Remember, GOAL),
    scenario("migrate", Migrate, LEGACY),
    scenario("migrate-backed-up", Migrate, Opening::BackedUp),
];

/// A buffered stream treats these differently, and may be left holding their ends.
pub(super) const LARGE_WRITES: &[Scenario] = &[
    scenario("clear-large", Clear, PAST_A_BUFFER),
    scenario("checkpoint-large", Checkpoint, PAST_A_BUFFER),
    scenario("remember-large", Remember, PAST_A_BUFFER),
];

pub(super) const READS: &[Scenario] = &[
    scenario("read", Read, LIVED),
    scenario("memory", Memory, LIVED),
    scenario("history", History, Opening::Provisional),
    scenario("previous", Previous, Opening::Provisional),
];

/// Writers that are refused because of a file, and would overwrite it if they took it for absent.
pub(super) const REFUSALS: &[Scenario] = &[
    scenario("start-refused", Start, GOAL),
    scenario("new-refused", New, GOAL).with(Twist::Overlooking(scenes::CURRENT)),
    scenario("new-name-taken", New, Opening::NameTaken(New)),
    scenario("clear-name-taken", Clear, Opening::NameTaken(Clear)),
    scenario("remember-refused", Remember, LIVED).with(Twist::Overlooking(scenes::MEMORY)),
    scenario("migrate-name-taken", Migrate, Opening::NameTaken(Migrate)),
];

impl Scenario {
    pub(super) const fn with(self, twist: Twist) -> Scenario {
        Scenario { twist, ..self }
    }

    pub(super) fn call(&self, files: &Files) -> Call {
        let mut files = files.clone();
        if let Twist::Overlooking(path) = self.twist {
            files.entries.remove(path);
        }
        let mut call = scenes::call(&files, self.command, "under-test");
        // Several keys or entries, in case they are saved one by one.
        match self.command {
            Checkpoint => call.stdin = TWO_KEYS.into(),
            Remember => call.stdin = TWO_ENTRIES.into(),
            _ => {}
        }
        let revision = call
            .args
            .iter()
            .position(|word| word == "--expected-revision");
        let revision = revision.and_then(|option| call.args.get_mut(option + 1));
        match (self.twist, revision) {
            (Twist::Completing, _) => call.with_stdin(
                r#"{"status": "completed", "criteria": [{"text": "It ships.", "done": true, "evidence": ["It did."]}]}"#,
            ),
            (Twist::Ahead, Some(revision)) => {
                *revision = (revision.parse().unwrap_or(0u64) + 1).to_string();
                call
            }
            _ => call,
        }
    }
}
