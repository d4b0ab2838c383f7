//! The commands that are put under faults, and the states that they start from.

use goal_spec::state::Command::{self, *};
use goal_spec::state::{Call, Entry, Json, World, record};

use crate::state::scenes::{self, Scene};

/// Later than everything in the scenes.
const TICK: u8 = 30;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Opening {
    Scene(Scene),
    /// As an interrupted retirement and a later checkpoint leave it: with an outdated provisional archive.
    Provisional,
    /// The goal and the memory are each longer than a runtime's output buffer.
    Large,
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

impl Opening {
    pub(super) fn build(self, world: &mut World) {
        let (scene, interrupted) = match self {
            Opening::Scene(scene) => return scene.build(world),
            Opening::Large => return build_large(world),
            Opening::Provisional => (Scene::Lived, New),
            Opening::BackedUp => (Scene::Legacy, Migrate),
            Opening::NameTaken(command) => (Scene::fit_for(command), command),
        };
        scene.build(world);
        if let Some(first) = scenes::changes(world, interrupted, TICK).first() {
            match self {
                Opening::NameTaken(_) => world.put(&first.path, Entry::file("Someone else's notes.\n")),
                _ => world.apply(first),
            }
        }
        if self == Opening::Provisional {
            scenes::changes(world, Checkpoint, TICK + 1).iter().for_each(|change| world.apply(change));
        }
    }
}

fn build_large(world: &mut World) {
    Scene::Lived.build(world);
    for path in [scenes::CURRENT, scenes::MEMORY] {
        let Some(Ok(mut values)) = world.entries.get(path).and_then(Entry::bytes).map(record::values) else {
            continue;
        };
        let long = "A long text. ".repeat(400);
        match values["entries"].items().first().cloned() {
            Some(mut entry) => {
                entry.set("text", long.as_str());
                values.set("entries", Json::Array(vec![entry]));
            }
            None => values.set("objective", long.as_str()),
        }
        world.put(path, Entry::file(record::encode(&values)));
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
    Scenario { name, command, opening, twist: Twist::Plain }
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
    scenario("clear-large", Clear, Opening::Large),
    scenario("checkpoint-large", Checkpoint, Opening::Large),
    scenario("remember-large", Remember, Opening::Large),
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

    pub(super) fn call(&self, world: &World) -> Call {
        let mut world = world.clone();
        if let Twist::Overlooking(path) = self.twist {
            world.entries.remove(path);
        }
        let mut call = scenes::call(&world, self.command, "under-test");
        let revision = call.args.iter().position(|word| word == "--expected-revision");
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
