//! Who races whom.

use goal_spec::state::Command::{self, *};

use crate::suites::state::faults::scenario::{
    CLEARED, EMPTY, GOAL, LEGACY, LIVED, Opening, Scenario, Twist, scenario,
};

pub(super) struct Contest {
    pub paused: Scenario,
    /// Run one after another during the pause, each with the guards that are then valid.
    pub rivals: &'static [Command],
}

impl Contest {
    pub(super) fn name(&self) -> String {
        let rivals: Vec<_> = self.rivals.iter().map(|rival| rival.name()).collect();
        format!("{}-vs-{}", self.paused.name, rivals.join("-"))
    }
}

const fn race(
    name: &'static str,
    command: Command,
    opening: Opening,
    rivals: &'static [Command],
) -> Contest {
    Contest {
        paused: scenario(name, command, opening),
        rivals,
    }
}

/// The paused writer is valid only after its rival, so it shows stale data that a fresh guard would hide.
const fn ahead(name: &'static str, command: Command, rivals: &'static [Command]) -> Contest {
    Contest {
        paused: scenario(name, command, LIVED).with(Twist::Ahead),
        rivals,
    }
}

pub(super) const USUAL: &[Contest] = &[
    race("start", Start, CLEARED, &[Start, Clear]),
    race("start-first", Start, EMPTY, &[Start]),
    race("start-first", Start, EMPTY, &[Clear]),
    race("new", New, LIVED, &[New]),
    race("new", New, LIVED, &[Checkpoint]),
    race("new-without-goal", New, CLEARED, &[Start]),
    race("checkpoint", Checkpoint, LIVED, &[Checkpoint]),
    race("checkpoint", Checkpoint, GOAL, &[New]),
    race("clear", Clear, LIVED, &[Checkpoint]),
    race("clear", Clear, GOAL, &[New]),
    race("remember", Remember, LIVED, &[Remember]),
    race("remember", Remember, LIVED, &[Clear]),
    race("remember-first", Remember, GOAL, &[Remember]),
    race("migrate", Migrate, LEGACY, &[Migrate]),
    ahead("new-ahead", New, &[Checkpoint]),
    ahead("checkpoint-ahead", Checkpoint, &[Checkpoint]),
    ahead("clear-ahead", Clear, &[Checkpoint]),
    ahead("remember-ahead", Remember, &[Remember]),
    ahead("remember-ahead", Remember, &[New, Remember]),
    race("new", New, LIVED, &[Read, History]),
    race("read", Read, LIVED, &[Checkpoint]),
    race("read", Read, LIVED, &[Clear]),
    race("memory", Memory, LIVED, &[Remember]),
    race("history", History, GOAL, &[New, New]),
    race("history", History, LIVED, &[Clear]),
    race("history", History, CLEARED, &[Start, Clear]),
    race(
        "history-provisional",
        History,
        Opening::Provisional,
        &[New, Clear],
    ),
    race("previous", Previous, LIVED, &[New, New]),
    race(
        "previous-provisional",
        Previous,
        Opening::Provisional,
        &[Clear],
    ),
];

pub(super) const LONG: &[Contest] = &[
    race("start", Start, CLEARED, &[New, New, Clear]),
    race("new", New, LIVED, &[Clear, Start, Checkpoint]),
    race(
        "new-provisional",
        New,
        Opening::Provisional,
        &[Checkpoint, Clear],
    ),
    race("checkpoint", Checkpoint, GOAL, &[Clear, Start]),
    race("clear", Clear, GOAL, &[Clear, Start, Clear]),
    race("remember", Remember, LIVED, &[Remember, New, Remember]),
    race("migrate", Migrate, LEGACY, &[Migrate, Checkpoint, Clear]),
    race("read", Read, LIVED, &[Clear, Start, New]),
    race("history", History, LIVED, &[New, Clear, Start, New]),
    race("previous", Previous, CLEARED, &[Start, New, Clear]),
];
