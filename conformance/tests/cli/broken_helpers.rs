//! Commands that are no helper at all get a short, correct verdict, and leave nothing behind.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use assert_cmd::assert::OutputAssertExt;
use predicates::str::contains;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::{Desk, RUNNER, stdout};

/// Holds the helper's pipes, and speaks up if it is left to live.
const STRAGGLER: &str = "(sleep 100; echo survived >&9) &";

/// Every descendant has the test's pipe as descriptor 9, so the pipe ends only when the last of them has.
fn watched(desk: &Desk, options: &[&str], helper: &str) -> Command {
    let mut command = desk.command("sh");
    command.args([
        "-c",
        r#"exec "$@" 9>&1"#,
        "sh",
        RUNNER,
        "run",
        "--tmp-dir",
        "tmp",
        "--json",
        "report.json",
    ]);
    command.args(options).args(["--", "sh", "-c", helper]);
    command
}

fn assert_tidy(desk: &Desk, output: &str) {
    assert!(
        !output.lines().any(|line| line == "survived"),
        "a process was left behind"
    );
    assert_eq!(
        desk.0.path().join("tmp").read_dir().unwrap().count(),
        0,
        "a sandbox was left behind"
    );
}

fn assert_fails_the_trial(options: &[&str], helper: &str, rule: &str, words: &str) {
    let desk = Desk::new();
    let output = stdout(
        &watched(&desk, options, helper)
            .assert()
            .code(1)
            .stdout(contains(words)),
    );
    assert!(output.lines().count() < 28, "{output}");
    assert_tidy(&desk, &output);

    let report = desk.json("report.json");
    assert_eq!(report["verdict"], "fail");
    // The trial, again as typed, and for each a read outside the sandbox.
    assert!(report["invocations"].as_u64().unwrap() <= 4);
    let (trial, rest) = report["cases"].as_array().unwrap().split_first().unwrap();
    assert_eq!(
        (&trial["outcome"], &trial["rules"]),
        (&json!("fail"), &json!([rule]))
    );
    assert!(!rest.is_empty() && rest.iter().all(|case| case["outcome"] == "not_run"));
}

#[test]
fn true_and_false_fail() {
    assert_fails_the_trial(&[], "true", "output.success", "printed nothing");
    assert_fails_the_trial(&[], "false", "output.success", "exited 1");
}

#[test]
fn a_stack_trace_is_shown_once() {
    assert_fails_the_trial(
        &[],
        "seq 5000 >&2; echo KeyError: 1$((1+1)) >&2; exit 1",
        "output.success",
        "KeyError: 12",
    );
}

#[test]
fn a_hang_fails_and_its_whole_group_is_ended() {
    let helper = format!("trap '' TERM; {STRAGGLER} wait");
    assert_fails_the_trial(
        &["--timeout", "300ms"],
        &helper,
        "output.finishes",
        "did not end within 300ms",
    );
}

#[test]
fn a_flood_on_either_stream_fails() {
    assert_fails_the_trial(
        &["--timeout", "5m"],
        "yes",
        "output.finishes",
        "printed more than",
    );
    assert_fails_the_trial(
        &["--timeout", "5m"],
        "yes >&2",
        "output.finishes",
        "printed more than",
    );
}

#[test]
fn death_by_a_signal_fails_even_after_the_right_answer() {
    assert_fails_the_trial(
        &[],
        "echo null; kill -KILL $$",
        "output.finishes",
        "died of SIGKILL",
    );
}

#[test]
fn the_trial_counts_even_when_it_is_not_selected() {
    assert_fails_the_trial(&["--only", "lock"], "true", "output.success", "cli/trial");
}

#[test]
fn a_command_that_cannot_start_is_explained_once() {
    let desk = Desk::new();
    desk.write("script", "#!/bin/sh\n");
    for (helper, way_out) in [
        ("./missing", "check the path"),
        ("./script", "make it executable"),
    ] {
        let run = desk
            .conform(&["run", "--json", "report.json", "--", helper])
            .code(3)
            .stdout(contains(way_out));
        assert_eq!(stdout(&run).lines().count(), 2);
        assert_eq!(desk.json("report.json")["verdict"], "incomplete");
        assert_eq!(desk.json("report.json")["invocations"], 0);
    }
}

#[test]
fn a_wrapper_that_cannot_find_its_program_gives_no_verdict() {
    let desk = Desk::new();
    desk.conform(&["run", "--", "env", "/nowhere/port"])
        .code(3)
        .stdout(contains("before the helper began"));
    desk.write("mine", "echo null");
    let elsewhere = contains("has to start it in other directories");
    desk.conform(&["run", "--", "sh", "-c", "sh mine"])
        .code(3)
        .stdout(elsewhere);
}

#[test]
fn a_child_that_keeps_the_pipes_neither_stalls_nor_survives() {
    let desk = Desk::new();
    let helper = format!("{STRAGGLER} echo null");
    let run = watched(&desk, &["--only", "cli/trial", "--timeout", "5m"], &helper)
        .assert()
        .success();
    assert_tidy(&desk, &stdout(&run));
}

#[test]
fn a_very_long_answer_is_no_flood() {
    let helper = "head -c 42000000 /dev/zero | tr '\\0' ' '; echo null";
    watched(
        &Desk::new(),
        &["--only", "cli/trial", "--timeout", "5m"],
        helper,
    )
    .assert()
    .success();
}

#[test]
fn an_interrupt_reports_what_was_found_and_leaves_no_process_or_sandbox() {
    // The trial passes, so that the signal finds several cases at work.
    let helper = format!(
        "[ -e ../tried ] || {{ : >../tried; echo null; exit; }}; {STRAGGLER} echo ready >&9; wait"
    );
    for signal in [Signal::INT, Signal::TERM] {
        let desk = Desk::new();
        desk.write("report.json", r#"{"verdict": "pass"}"#);
        let options = ["--timeout", "5m", "--jobs", "3", "--only", "lock/held-*"];
        let mut runner = watched(&desk, &options, &helper)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (mut pipe, mut output) = (BufReader::new(runner.stdout.take().unwrap()), String::new());
        pipe.read_line(&mut output).unwrap();
        assert_eq!(output, "ready\n");

        kill_process(Pid::from_child(&runner), signal).unwrap();
        pipe.read_to_string(&mut output).unwrap();
        assert_eq!(runner.wait().unwrap().signal(), Some(signal.as_raw()));
        assert_tidy(&desk, &output);
        let report = desk.json("report.json");
        assert_eq!(
            (&report["verdict"], &report["complete"]),
            (&json!("incomplete"), &json!(false))
        );
        assert!(output.contains("interrupted"), "{output}");
    }
}
