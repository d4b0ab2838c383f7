//! The group's cases: which command meets which errors, at which of its calls.

use fs_faults::Op;
use goal_spec::state::Command::{self, *};

use super::plan::{Errors, Filter, Plan, any, looks_for_record};
use crate::suites::state::faults::scenario::{
    self, CLEARED, EMPTY, GOAL, HUGE, LEGACY, LIVED, Scenario, StartingState, scenario,
};

const READING_RULES: &[&str] = &["io.read-error", "output.refusal"];
const READER_RULES: &[&str] = &["io.read-error", "output.refusal", "files.read-only"];
const WRITING_RULES: &[&str] = &[
    "io.atomic",
    "io.honest",
    "io.no-fallback",
    "io.flush",
    "io.directory-flush",
    "io.short-write",
    "io.read-error",
    "output.refusal",
    "power.durable",
    "write.atomic",
];
const RARE_RULES: &[&str] = &[
    "io.honest",
    "lock.exclusive",
    "io.atomic",
    "io.flush",
    "io.read-error",
    "output.refusal",
];
const TWICE_RULES: &[&str] = &["io.atomic", "io.honest", "output.refusal"];
const LARGE_RULES: &[&str] = &["io.honest", "io.short-write", "io.read-error", "io.atomic"];
const PARTIAL_RULES: &[&str] = &["io.honest", "io.atomic", "output.refusal"];

pub(super) struct Scope {
    pub name: String,
    pub scenario: Scenario,
    pub rules: &'static [&'static str],
    pub plan: Plan,
}

/// `new` makes nearly every kind of call, so it meets each rare error at the first of each. The others add what it lacks.
const RARE: [(&str, Command, StartingState, &[&str], Filter); 7] = [
    ("new", New, LIVED, RARE_RULES, |_, call| {
        let is_repeat = call.site.nth > 1 || call.site.name.contains("history/.tmp-");
        !is_repeat && call.site.op != Op::Fstat
    }),
    ("start-first", Start, EMPTY, PARTIAL_RULES, |_, call| {
        call.site.op == Op::Mkdir || call.site.name == "."
    }),
    ("clear", Clear, LIVED, PARTIAL_RULES, |_, call| {
        call.site.op == Op::Remove
    }),
    ("remember", Remember, LIVED, READING_RULES, |clean, call| {
        looks_for_record(clean, call) && call.site.name.ends_with("memory.md")
    }),
    ("migrate", Migrate, LEGACY, PARTIAL_RULES, |_, call| {
        matches!(call.site.op, Op::Link | Op::Mkdir | Op::Rename)
    }),
    ("read", Read, LIVED, READING_RULES, any),
    ("history", History, CLEARED, READING_RULES, |_, call| {
        call.site.name.contains("history")
            && call.site.nth == 1
            && matches!(call.site.op, Op::Open | Op::List)
    }),
];

pub(super) fn all(thorough: bool) -> Vec<Scope> {
    let mut all = Vec::new();
    let mut add = |scenario: Scenario, suffix: &str, rules, errors, calls: Filter| {
        all.push(Scope {
            name: format!("{}{suffix}", scenario.name),
            scenario,
            rules,
            plan: Plan {
                calls: if thorough { any } else { calls },
                errors: if thorough && errors == Errors::Few {
                    Errors::Usual
                } else {
                    errors
                },
            },
        });
    };
    for (scenarios, rules, calls) in [
        (scenario::WRITES, WRITING_RULES, any as Filter),
        (scenario::READS, READER_RULES, any),
        (scenario::REFUSALS, READING_RULES, looks_for_record),
    ] {
        scenarios
            .iter()
            .for_each(|&scenario| add(scenario, "", rules, Errors::Usual, calls));
    }
    for (name, command, start, rules, calls) in RARE {
        add(
            scenario(name, command, start),
            "-rare-errors",
            rules,
            Errors::Rare,
            calls,
        );
    }
    for &scenario in scenario::EACH_WRITER {
        add(
            scenario,
            "-two-errors",
            TWICE_RULES,
            Errors::Twice,
            |clean, call| match clean.call.command() {
                // The others clean up after a failed write or flush as `checkpoint` does.
                Some(Checkpoint) => call.site.op != Op::Create,
                _ => matches!(call.site.op, Op::Rename | Op::Link | Op::Remove),
            },
        );
    }
    let moves_bytes: Filter = |_, call| matches!(call.site.op, Op::Read | Op::Write);
    add(
        scenario("clear", Clear, HUGE),
        "-large",
        LARGE_RULES,
        Errors::Few,
        moves_bytes,
    );
    add(
        scenario("remember", Remember, HUGE),
        "-large",
        LARGE_RULES,
        Errors::Few,
        moves_bytes,
    );
    add(
        scenario("read", Read, HUGE),
        "-large",
        READING_RULES,
        Errors::Few,
        moves_bytes,
    );
    let listers = [
        ("history", History),
        ("start", Start),
        ("previous", Previous),
    ];
    for &(name, command) in if thorough {
        &listers[..]
    } else {
        &listers[..2]
    } {
        let scenario = scenario(name, command, StartingState::ManyArchives);
        add(
            scenario,
            "-many-archives",
            READING_RULES,
            Errors::Few,
            |_, call| call.site.op == Op::List,
        );
    }
    add(
        scenario("new", New, GOAL).elsewhere(),
        "-elsewhere",
        PARTIAL_RULES,
        Errors::Few,
        |_, call| !Op::PASSIVE.contains(&call.site.op),
    );
    if thorough {
        add(
            scenario("checkpoint", Checkpoint, LIVED),
            "-rare-errors",
            RARE_RULES,
            Errors::Rare,
            any,
        );
        add(
            scenario("previous", Previous, CLEARED),
            "-rare-errors",
            READING_RULES,
            Errors::Rare,
            any,
        );
        add(
            scenario("memory", Memory, LIVED),
            "-rare-errors",
            READING_RULES,
            Errors::Rare,
            any,
        );
    }
    all
}
