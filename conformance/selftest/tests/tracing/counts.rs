//! How many faults are tried, and what a failure shows.

use goal_selftest::{Run, conform};

use crate::{only, witness};

const ONE_OF_EACH: [&str; 4] = [
    "crash/checkpoint",
    "io/read",
    "power/checkpoint",
    "race/checkpoint-vs-checkpoint",
];
const COUNTERS: [&str; 4] = ["crash points", "faults", "disk states", "schedules"];

fn count(run: &Run, counter: &str) -> u64 {
    run.report["counters"][counter]
        .as_u64()
        .unwrap_or_else(|| panic!("no {counter} in:\n{}", run.output))
}

#[test]
fn the_summary_and_the_report_count_what_was_tried_whatever_the_jobs() {
    let run = conform(&only(&ONE_OF_EACH), witness(&[]));
    assert_eq!(run.exit_code, 0, "{}", run.output);
    for counter in COUNTERS {
        assert!(
            run.output
                .contains(&format!("{} {counter}", count(&run, counter))),
            "{}",
            run.output
        );
    }
    // The temporary file is created, written and renamed.
    assert_eq!(count(&run, "crash points"), 3);
    // It is empty, partly written, zero-filled, whole or renamed; and one disk is left after the exit.
    assert_eq!(count(&run, "disk states"), 6);

    let serial = conform(
        &[only(&ONE_OF_EACH), vec!["--jobs", "1"]].concat(),
        witness(&[]),
    );
    assert_eq!(serial.report["counters"], run.report["counters"]);
    assert_eq!(serial.report["invocations"], run.report["invocations"]);
}

#[test]
fn a_long_series_of_writes_is_sampled_and_its_states_are_judged_once() {
    let run = conform(
        &only(&["crash/checkpoint", "power/checkpoint"]),
        witness(&["--habit", "small-chunks"]),
    );
    assert_eq!(run.exit_code, 0, "{}", run.output);
    assert_eq!(count(&run, "crash points"), 2 + 5);
    assert_eq!(count(&run, "disk states"), 6);
}

#[test]
fn thorough_adds_second_crashes_and_more_schedules() {
    let cases = only(&["crash/checkpoint", "race/read-vs-checkpoint"]);
    let usual = conform(&cases, witness(&[]));
    let thorough = conform(&[cases, vec!["--thorough"]].concat(), witness(&[]));
    assert_eq!(thorough.exit_code, 0, "{}", thorough.output);
    // Two of the three kills leave the retry something to do, at three points each.
    assert_eq!(
        count(&thorough, "crash points"),
        count(&usual, "crash points") + 2 * 3
    );
    assert!(count(&thorough, "schedules") > count(&usual, "schedules"));
}

#[test]
fn a_failure_marks_where_the_fault_fell_and_says_what_was_lost() {
    let run = conform(
        &only(&["crash/new"]),
        witness(&["--fault", "current-before-archive"]),
    );
    assert_eq!(run.exit_code, 1);
    assert!(
        run.output.contains("the old goal is lost"),
        "{}",
        run.output
    );
    assert!(
        run.output
            .contains("rename .tmp-* -> current.md  <- kill after"),
        "{}",
        run.output
    );
}

#[test]
fn a_missing_directory_flush_breaks_no_must() {
    let arguments = ["run", "--only", "power/clear-first-archive"];
    let run = conform(&arguments, witness(&["--fault", "no-directory-flush"]));
    assert_eq!(run.exit_code, 0, "{}", run.output);
    assert_eq!(run.rules("warn"), ["power.directories", "power.durable"]);
}
