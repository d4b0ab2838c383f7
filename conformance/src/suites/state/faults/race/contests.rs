//! Who races whom.

use goal_spec::state::Command::{self, *};

use crate::suites::state::faults::scenario::{
    CLEARED, EMPTY, GOAL, HUGE, LEGACY, LIVED, Scenario, StartingState, Variation, scenario,
};

pub(super) struct Contest {
    pub paused: Scenario,
    /// Run one after another during the pause, each with the guards that are then valid.
    pub rivals: &'static [Command],
    pub mishap: Option<Mishap>,
}

/// A fault that comes on top of the race.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mishap {
    /// The rival is killed once it has written its archive.
    RivalKilled,
    /// The first command meets an error, and is paused in what it does about it.
    PausedFails,
}

impl Contest {
    pub(super) fn name(&self) -> String {
        let rivals: Vec<_> = self.rivals.iter().map(|rival| rival.name()).collect();
        let (own, rival) = match self.mishap {
            None => ("", ""),
            Some(Mishap::RivalKilled) => ("", "killed-"),
            Some(Mishap::PausedFails) => ("failing-", ""),
        };
        format!("{own}{}-vs-{rival}{}", self.paused.name, rivals.join("-"))
    }

    const fn with(self, mishap: Mishap) -> Contest {
        Contest {
            mishap: Some(mishap),
            ..self
        }
    }

    const fn elsewhere(self) -> Contest {
        Contest {
            paused: self.paused.elsewhere(),
            ..self
        }
    }
}

const fn race(
    name: &'static str,
    command: Command,
    start: StartingState,
    rivals: &'static [Command],
) -> Contest {
    Contest {
        paused: scenario(name, command, start),
        rivals,
        mishap: None,
    }
}

/// The paused writer is valid only after its rival, so it shows stale data that a fresh guard would hide.
const fn ahead(name: &'static str, command: Command, rivals: &'static [Command]) -> Contest {
    Contest {
        paused: scenario(name, command, LIVED).with(Variation::Ahead),
        rivals,
        mishap: None,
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
        StartingState::Provisional,
        &[New, Clear],
    ),
    race("previous", Previous, LIVED, &[New, New]),
    race(
        "previous-provisional",
        Previous,
        StartingState::Provisional,
        &[Clear],
    ),
    race("read-large", Read, HUGE, &[Checkpoint]),
    race("checkpoint-elsewhere", Checkpoint, GOAL, &[Checkpoint]).elsewhere(),
    race("clear", Clear, LIVED, &[New]).with(Mishap::RivalKilled),
    race("history", History, LIVED, &[New]).with(Mishap::RivalKilled),
    race("new", New, LIVED, &[New]).with(Mishap::PausedFails),
    race("checkpoint", Checkpoint, LIVED, &[Checkpoint]).with(Mishap::PausedFails),
];

pub(super) const LONG: &[Contest] = &[
    race("start", Start, CLEARED, &[New, New, Clear]),
    race("new", New, LIVED, &[Clear, Start, Checkpoint]),
    race(
        "new-provisional",
        New,
        StartingState::Provisional,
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
