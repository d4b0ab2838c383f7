//! `goal-conform trace`.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use goal_selftest::binary;

use crate::witness;

const GOAL: &str = r#"{"title": "t", "objective": "o", "next_action": "n",
    "criteria": [{"text": "c", "done": false, "evidence": []}]}"#;

/// The exit code, and stdout followed by stderr.
fn trace(
    directory: &Path,
    options: &[&str],
    command: &[impl AsRef<str>],
    stdin: Stdio,
) -> (i32, String) {
    let mut tracer = Command::new(binary("goal-conform"));
    tracer
        .arg("trace")
        .args(options)
        .arg("--")
        .args(command.iter().map(AsRef::as_ref));
    let output = tracer.current_dir(directory).stdin(stdin).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

fn shell(options: &[&str], script: &str) -> String {
    let directory = tempfile::tempdir().unwrap();
    let (code, printed) = trace(
        directory.path(),
        options,
        &["sh", "-c", script],
        Stdio::null(),
    );
    assert_eq!(code, 0, "{printed}");
    printed
}

#[track_caller]
fn assert_in_order(printed: &str, beginnings: &[&str]) {
    let mut lines = printed.lines();
    for beginning in beginnings {
        assert!(
            lines.any(|line| line.starts_with(beginning)),
            "no {beginning:?} in its place:\n{printed}"
        );
    }
}

#[test]
fn equivalent_calls_read_alike_across_threads_and_children() {
    for habit in [
        "pwrite",
        "writev",
        "directory-descriptors",
        "fdatasync",
        "another-thread",
        "child-process",
    ] {
        let directory = tempfile::tempdir().unwrap();
        fs::create_dir(directory.path().join("project")).unwrap();
        fs::write(directory.path().join("goal.json"), GOAL).unwrap();
        let command = witness(&[
            "--habit",
            habit,
            "--workspace",
            "project",
            "start",
            "--input",
            "-",
        ]);
        let stdin = fs::File::open(directory.path().join("goal.json")).unwrap();

        let (code, printed) = trace(directory.path(), &[], &command, stdin.into());
        assert_eq!(code, 0, "{printed}");
        let calls = [
            "mkdir .use-goal",
            "flock .use-goal/.lock",
            "create .use-goal/.tmp-",
            "write .use-goal/.tmp-",
            "flush .use-goal/.tmp-",
            "rename .use-goal/.tmp-",
            "flush .use-goal",
            "The command exited 0.",
            "stdout: {",
        ];
        assert_in_order(&printed, &calls);
        assert!(
            directory
                .path()
                .join("project/.use-goal/current.md")
                .is_file()
        );
    }
}

#[test]
fn paths_are_followed_through_symlinks_and_changes_of_directory() {
    let printed = shell(
        &[],
        "mkdir a && ln -s a b && cd b && printf hello > x && mv x ../y && rm ../y; cat gone",
    );
    let calls = [
        "mkdir a",
        "symlink b",
        "create a/x",
        "write a/x (5 bytes)",
        "rename a/x -> y",
        "remove y",
        "open a/gone = ENOENT",
    ];
    assert_in_order(&printed, &calls);
    assert!(printed.contains("The command exited 1."), "{printed}");
}

#[test]
fn repeats_are_folded_and_names_stay_text() {
    let printed = shell(
        &[],
        r#"{ printf a; printf b; printf c; } > "$(printf 'x\033y')""#,
    );
    assert_in_order(&printed, &[r"write x\u{1b}y (3 bytes in 3 calls)"]);
}

#[test]
fn signals_reach_the_command() {
    assert_in_order(
        &shell(&[], "kill -TERM $$"),
        &["The command died of SIGTERM."],
    );
}

#[test]
fn a_command_that_hangs_is_ended_with_its_children() {
    let printed = shell(&["--timeout", "200ms"], "sleep 1000 & sleep 1000");
    assert_in_order(&printed, &["The command did not end within 200ms."]);
}

#[test]
fn a_program_that_cannot_start_gives_no_timeline() {
    let directory = tempfile::tempdir().unwrap();
    let (code, printed) = trace(directory.path(), &[], &["./absent"], Stdio::null());
    assert_eq!(code, 3);
    assert!(printed.contains("No such file"), "{printed}");
}
