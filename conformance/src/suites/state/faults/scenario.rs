//! The commands that are put under faults, and the states that they start from.

use goal_spec::state::Command::{self, *};
use goal_spec::state::{Call, Entry, Files, Json, record};

use super::layout::Layout;
use crate::suites::state::scenes::{self, Scene};

/// Later than everything in the scenes.
const TICK: u8 = 30;
/// The C library lists 511 such names at a time.
const MANY_ARCHIVES: usize = 700;

const TWO_KEYS: &str = r#"{"progress": ["Did the work under test."], "next_action": "Check it."}"#;
/// Where there is a memory, the first replaces an entry.
const TWO_ENTRIES: &str = r#"[
    {"id": "step-2", "kind": "pitfall", "text": "Not so.", "evidence": ["Tried it."], "valid_when": "Always.", "verified": null},
    {"id": "under-test", "kind": "fact", "text": "So.", "evidence": ["Saw it."], "valid_when": "Always.", "verified": null}]"#;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum StartingState {
    Scene(Scene),
    /// As an interrupted retirement and a later checkpoint leave it: with an outdated provisional archive.
    Provisional,
    /// The goal and the memory each hold a text of this many bytes, which their files have twice.
    Large(usize),
    /// So many archives that listing them takes several calls, and no goal.
    ManyArchives,
    /// A legacy document whose backup is already there.
    BackedUp,
    /// The name that the command would write in `history/` holds something else.
    NameTaken(Command),
}

pub(super) const EMPTY: StartingState = StartingState::Scene(Scene::Empty);
pub(super) const GOAL: StartingState = StartingState::Scene(Scene::Goal);
pub(super) const LIVED: StartingState = StartingState::Scene(Scene::Lived);
pub(super) const CLEARED: StartingState = StartingState::Scene(Scene::Cleared);
pub(super) const LEGACY: StartingState = StartingState::Scene(Scene::Legacy);
const PAST_A_BUFFER: StartingState = StartingState::Large(5_000);
/// Enough to set off a garbage collector, which may close a lock that nothing refers to.
pub(super) const VAST: StartingState = StartingState::Large(900_000);
pub(super) const HUGE: StartingState = StartingState::Large(70_000);

impl StartingState {
    pub(super) fn build(self, files: &mut Files) {
        let (scene, interrupted) = match self {
            StartingState::Scene(scene) => return scene.build(files),
            StartingState::Large(length) => return build_large(files, length),
            StartingState::ManyArchives => return build_many(files),
            StartingState::Provisional => (Scene::Lived, New),
            StartingState::BackedUp => (Scene::Legacy, Migrate),
            StartingState::NameTaken(command) => (Scene::fit_for(command), command),
        };
        scene.build(files);
        if let Some(first) = scenes::changes(files, interrupted, TICK).first() {
            match self {
                StartingState::NameTaken(_) => {
                    files.put(&first.path, Entry::file("Someone else's notes.\n"))
                }
                _ => files.apply(first),
            }
        }
        if self == StartingState::Provisional {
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

fn build_many(files: &mut Files) {
    Scene::Cleared.build(files);
    let history = format!("{}/history/", scenes::STATE_DIR);
    let archive = files
        .entries
        .iter()
        .find(|(path, _)| path.starts_with(&history));
    let Some(Ok(mut values)) = archive
        .and_then(|(_, entry)| entry.bytes())
        .map(record::values)
    else {
        return;
    };
    for number in 0..MANY_ARCHIVES {
        let id = format!("a2c41fe0-0000-4000-8000-{number:012}");
        let time = format!(
            "2024-04-01T{:02}:{:02}:00.000000Z",
            number / 60,
            number % 60
        );
        values.set("id", id.as_str());
        values.set("archived", time.as_str());
        files.put(
            &format!("{history}{id}.md"),
            Entry::file(record::encode(&values)),
        );
    }
}

/// How a call differs from the plain, valid one for its state.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Variation {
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
    pub start: StartingState,
    pub variation: Variation,
    pub layout: Layout,
}

pub(super) const fn scenario(
    name: &'static str,
    command: Command,
    start: StartingState,
) -> Scenario {
    Scenario {
        name,
        command,
        start,
        variation: Variation::Plain,
        layout: Layout::DEFAULT,
    }
}

pub(super) const WRITES: &[Scenario] = &[
    scenario("start", Start, CLEARED),
    scenario("start-first", Start, EMPTY),
    scenario("new", New, LIVED),
    scenario("new-first-archive", New, GOAL),
    scenario("new-provisional", New, StartingState::Provisional),
    scenario("new-without-goal", New, EMPTY),
    scenario("checkpoint", Checkpoint, LIVED),
    scenario(
        "checkpoint-completing",
        Checkpoint,
        StartingState::Provisional,
    )
    .with(Variation::Completing),
    scenario("clear", Clear, LIVED),
    scenario("clear-first-archive", Clear, GOAL),
    scenario("clear-provisional", Clear, StartingState::Provisional),
    scenario("remember", Remember, LIVED),
    scenario("remember-first", Remember, GOAL),
    scenario("migrate", Migrate, LEGACY),
    scenario("migrate-backed-up", Migrate, StartingState::BackedUp),
];

/// A buffered stream treats these differently, and may be left holding their ends.
pub(super) const LARGE_WRITES: &[Scenario] = &[
    scenario("clear-large", Clear, PAST_A_BUFFER),
    scenario("checkpoint-large", Checkpoint, PAST_A_BUFFER),
    scenario("remember-large", Remember, PAST_A_BUFFER),
];

/// With `--state-dir`.
pub(super) const WRITES_ELSEWHERE: &[Scenario] = &[
    scenario("start-first-elsewhere", Start, EMPTY).elsewhere(),
    scenario("new-elsewhere", New, GOAL).elsewhere(),
    scenario("clear-elsewhere", Clear, LIVED).elsewhere(),
    scenario("remember-elsewhere", Remember, LIVED).elsewhere(),
    scenario("migrate-elsewhere", Migrate, LEGACY).elsewhere(),
];

/// Each writer once, from the state in which it has the most to make.
pub(super) const EACH_WRITER: &[Scenario] = &[
    scenario("start-first", Start, EMPTY),
    scenario("new", New, GOAL),
    scenario("checkpoint", Checkpoint, LIVED),
    scenario("clear", Clear, GOAL),
    scenario("remember", Remember, LIVED),
    scenario("migrate", Migrate, LEGACY),
];

pub(super) const READS: &[Scenario] = &[
    scenario("read", Read, LIVED),
    scenario("memory", Memory, LIVED),
    scenario("history", History, StartingState::Provisional),
    scenario("previous", Previous, StartingState::Provisional),
];

/// Writers that are refused because of a file, and would overwrite it if they took it for absent.
pub(super) const REFUSALS: &[Scenario] = &[
    scenario("start-refused", Start, GOAL),
    scenario("new-refused", New, GOAL).with(Variation::Overlooking(scenes::CURRENT)),
    scenario("new-name-taken", New, StartingState::NameTaken(New)),
    scenario("clear-name-taken", Clear, StartingState::NameTaken(Clear)),
    scenario("remember-refused", Remember, LIVED).with(Variation::Overlooking(scenes::MEMORY)),
    scenario(
        "migrate-name-taken",
        Migrate,
        StartingState::NameTaken(Migrate),
    ),
];

impl Scenario {
    pub(super) const fn with(self, variation: Variation) -> Scenario {
        Scenario { variation, ..self }
    }

    pub(super) const fn elsewhere(self) -> Scenario {
        Scenario {
            layout: Layout::ELSEWHERE,
            ..self
        }
    }

    pub(super) fn call(&self, files: &Files) -> Call {
        let mut files = files.clone();
        if let Variation::Overlooking(path) = self.variation {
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
        match (self.variation, revision) {
            (Variation::Completing, _) => call.with_stdin(
                r#"{"status": "completed", "criteria": [{"text": "It ships.", "done": true, "evidence": ["It did."]}]}"#,
            ),
            (Variation::Ahead, Some(revision)) => {
                *revision = (revision.parse().unwrap_or(0u64) + 1).to_string();
                call
            }
            _ => call,
        }
    }
}
