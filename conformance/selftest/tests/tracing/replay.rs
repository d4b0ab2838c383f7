//! A kept script brings a finding about again, with its fault.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use goal_selftest::conform;
use rustix::process::{Pid, Signal, kill_process};

use crate::{only, witness};

/// The script of the case's finding under `rule`.
fn kept(place: &Path, case: &str, rule: &str, defect: &str) -> Command {
    let arguments = [only(&[case]), vec!["--keep", place.to_str().unwrap()]].concat();
    let run = conform(&arguments, witness(&["--fault", defect]));
    let findings = run.cases("fail")[0]["findings"].as_array().unwrap();
    let finding = findings.iter().find(|finding| finding["rule"] == rule);
    let finding = finding.unwrap_or_else(|| panic!("{}", run.output));
    assert!(
        finding["timeline"].to_string().contains(r#""held":false"#),
        "{finding}"
    );
    Command::new(finding["script"].as_str().unwrap())
}

/// The exit code, and stdout followed by stderr.
fn replay(case: &str, rule: &str, defect: &str) -> (i32, String) {
    let place = tempfile::tempdir().unwrap();
    let output = kept(place.path(), case, rule, defect).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[test]
fn an_error_is_injected_again() {
    let (code, printed) = replay("io/read", "io.read-error", "unreadable-is-absent");
    assert!(code == 0 && printed.starts_with("null"), "{printed}");
    let (code, printed) = replay("io/checkpoint", "io.atomic", "cleanup-removes-target");
    assert!(code == 1 && printed.starts_with("null"), "{printed}");
}

#[test]
fn a_kill_is_repeated_and_then_the_commands_that_went_wrong() {
    let (code, printed) = replay("crash/checkpoint", "crash.atomic", "remove-before-rename");
    assert!(code == 137 && printed.starts_with("null"), "{printed}");
    let (code, printed) = replay(
        "crash/checkpoint",
        "crash.recovers",
        "fixed-temporary-blocks",
    );
    assert!(
        code == 137 && printed.ends_with("it exited 1\n"),
        "{printed}"
    );
}

#[test]
fn a_race_is_run_again_in_the_same_order() {
    let (code, printed) = replay("race/checkpoint-vs-checkpoint", "race.serial", "no-lock");
    // Both writers succeed with the same guard, and the last word is the paused one's.
    assert_eq!(
        (code, printed.matches("it exited 0").count()),
        (0, 3),
        "{printed}"
    );
    let stored = printed.lines().nth(2).unwrap();
    assert!(
        printed.contains("Did rival-0.") && !stored.contains("rival"),
        "{printed}"
    );
}

#[test]
fn the_lock_is_held_again() {
    let (code, printed) = replay("race/new-vs-held-lock", "lock.no-wait", "lock-polled");
    assert!(
        code != 0 && printed.contains("holding the lock"),
        "{printed}"
    );
}

#[test]
fn the_command_can_be_left_stopped_at_the_call_for_a_debugger() {
    let place = tempfile::tempdir().unwrap();
    let mut script = kept(
        place.path(),
        "io/read",
        "io.read-error",
        "unreadable-is-absent",
    );
    let mut replay = script
        .arg("--stop")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(replay.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let pid = lines.find_map(|line| {
        line.strip_prefix("replay: process ")?
            .split(' ')
            .next()?
            .parse()
            .ok()
    });
    let pid: i32 = pid.unwrap();
    let status = || std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    while !(status().contains("State:\tT") && status().contains("TracerPid:\t0\n")) {
        std::thread::yield_now();
    }
    kill_process(Pid::from_raw(pid).unwrap(), Signal::CONT).unwrap();
    assert!(
        replay
            .wait_with_output()
            .unwrap()
            .stdout
            .starts_with(b"null")
    );
}

#[test]
fn a_saved_case_holds_its_fault() {
    let place = tempfile::tempdir().unwrap();
    let path = place.path().join("saved.toml");
    let goal = r#"{"title": "t", "objective": "o", "next_action": "n", "criteria": [{"text": "c", "done": false, "evidence": []}]}"#;
    for (fault, defect, rule) in [
        (
            "kill at create .use-goal/*.md",
            "write-in-place",
            "crash.atomic",
        ),
        (
            "ENOSPC at write .use-goal/.tmp-*",
            "write-error-ignored",
            "io.honest",
        ),
    ] {
        let case = format!(
            "format = 1\n[[case]]\nid = 'fuzz/saved'\nrules = ['{rule}']\nrun = 'start --input -'\n\
             fault = '{fault}'\nstdin = '{goal}'\nexit = 'any'\n"
        );
        std::fs::write(&path, case).unwrap();
        let arguments = ["run", "--cases", path.to_str().unwrap()];
        let run = conform(&arguments, witness(&["--fault", defect]));
        assert_eq!(run.rules("fail"), [rule], "{}", run.output);
        assert_eq!(conform(&arguments, witness(&[])).exit_code, 0);
    }
}
