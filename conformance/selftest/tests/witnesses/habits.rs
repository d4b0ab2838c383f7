//! Legal variety passes: a few helpers that between them have every habit.

use std::collections::BTreeSet;

use goal_selftest::catalogue;

use crate::{judge, run_here};

/// Takes the choice that the reference does not at each Open point, and the least that the contract allows.
#[rustfmt::skip]
const FRUGAL: &[&str] = &[
    "minimum-limits", "second-clock", "terse-output", "silent-usage", "malformed-guard-is-usage", "sorted-keys",
    "input-under-lock", "o-sync", "writev", "reports-short-writes", "leaves-temporaries",
    "fixed-temporary-name", "private-directories", "appends", "lists-before-reading-goal", "changes-directory", "unlocks-before-last-flush",
];

/// Takes the reference's choice at each Open point, and spells and writes everything its own way.
#[rustfmt::skip]
const LENIENT: &[&str] = &[
    "reads-bom", "loose-legacy", "any-case-guards", "any-revision-spelling", "clear-ignores-guards",
    "loose-options", "refuses-empty-paths", "follows-parent-symlinks", "refuses-lock-symlink",
    "ignores-hidden-files", "skips-damaged-provisional", "refuses-yaml-values", "pretty-output", "warnings-first",
    "odd-wording", "reversed-keys", "millisecond-clock", "another-thread", "directory-descriptors", "pwrite",
    "fdatasync", "pid-in-lock", "unlocks", "retries", "tidies-temporaries", "removes-by-rename",
    "rewrites-after-failed-flush", "finishes-despite-signals",
    "does-without-directory-flush",
];

/// Makes many more system calls than it needs.
#[rustfmt::skip]
const BUSY: &[&str] = &[
    "slow-start", "child-process", "makes-history-early", "sets-mode", "rewrites-backup", "preallocates",
    "duplicates-descriptors", "small-chunks", "reopens-to-flush", "reads-back", "flushes-twice",
    "copies-into-place", "probes-directory", "rolls-back", "verbose-stderr", "checks-lock-identity",
    "checks-before-and-after-lock",
];

/// Uses calls that only Linux has. They matter to the traced groups alone.
const EXOTIC: &[&str] = &["unnamed-temporary", "sendfile", "exchanges", "syncfs"];

const MAPPING: &[&str] = &["maps-file"];

fn passes(habits: &[&str]) {
    // More jobs than cores, since a slow start is spent asleep.
    let suite = judge(
        &[run_here(), vec!["--strict", "--jobs", "8"]].concat(),
        "--habit",
        habits,
    );
    assert_eq!(suite.exit_code, 0, "{}", suite.output);
    let fuzz = judge(
        &[
            "fuzz",
            "--seed",
            "7",
            "--strict",
            "--max-cases",
            "100",
            "--jobs",
            "8",
        ],
        "--habit",
        habits,
    );
    assert_eq!(fuzz.exit_code, 0, "{}", fuzz.output);
}

#[test]
fn a_frugal_helper_passes() {
    passes(FRUGAL);
}

#[test]
fn a_lenient_helper_passes() {
    passes(LENIENT);
}

#[test]
fn a_busy_helper_passes() {
    passes(BUSY);
}

#[test]
#[cfg(target_os = "linux")]
fn an_exotic_helper_passes_the_traced_groups() {
    // In memory, so that flushing the whole file system costs nothing.
    let run = ["run", "--strict", "--tmp-dir", "/dev/shm"].into_iter();
    let arguments: Vec<_> = run
        .chain(
            crate::TRACED
                .into_iter()
                .flat_map(|group| ["--only", group]),
        )
        .collect();
    let run = judge(&arguments, "--habit", EXOTIC);
    assert_eq!(run.exit_code, 0, "{}", run.output);
}

#[test]
#[cfg(target_os = "linux")]
fn a_helper_that_writes_through_a_mapping_passes() {
    let cases = [
        "crash/new*",
        "power/new*",
        "power/*-large",
        "io/checkpoint",
        "race/new-vs-new",
    ];
    let arguments = ["run", "--strict"]
        .into_iter()
        .chain(cases.into_iter().flat_map(|case| ["--only", case]));
    let run = judge(&Vec::from_iter(arguments), "--habit", MAPPING);
    assert_eq!(run.exit_code, 0, "{}", run.output);
}

/// Archives of one second sort by their random ids, so a judge that guessed their times would fail half the schedules.
#[test]
#[cfg(target_os = "linux")]
fn a_coarse_clock_passes_races_with_several_retirements() {
    let arguments = [
        "run",
        "--strict",
        "--thorough",
        "--only",
        "race/start-vs-new-new-clear",
    ];
    let run = judge(&arguments, "--habit", &["second-clock"]);
    assert_eq!(run.exit_code, 0, "{}", run.output);
}

#[test]
fn together_they_have_every_habit() {
    let used = BTreeSet::from_iter([FRUGAL, LENIENT, BUSY, EXOTIC, MAPPING].concat());
    assert_eq!(
        used,
        catalogue::habits().map(|habit| habit.switch).collect()
    );
}

#[test]
#[ignore = "runs the whole suite once for each habit"]
fn each_passes_alone() {
    passes(&[]);
    catalogue::habits().for_each(|habit| passes(&[habit.switch]));
}
