//! What cannot be traced is never passed.

use std::path::Path;
use std::process::Command;
use std::{fs, thread};

use goal_selftest::{binary, conform};
use serde_json::Value;

use crate::{only, witness};

const ONE_OF_EACH: [&str; 5] = [
    "crash/new",
    "io/read",
    "power/new",
    "race/new-vs-new",
    "race/new-vs-held-lock",
];

/// A process has one tracer at most, so a run that is itself traced is refused ptrace.
fn run_without_ptrace(arguments: &[&str]) -> (Value, String) {
    let directory = tempfile::tempdir().unwrap();
    let mut outer = Command::new(binary("goal-conform"));
    outer
        .args(["trace", "--timeout", "5m", "--"])
        .arg(binary("goal-conform"))
        .args(arguments);
    outer
        .args(["--json", "report.json", "--"])
        .args(witness(&[]));
    let printed =
        String::from_utf8(outer.current_dir(directory.path()).output().unwrap().stdout).unwrap();
    let report =
        fs::read(directory.path().join("report.json")).unwrap_or_else(|_| panic!("{printed}"));
    (serde_json::from_slice(&report).unwrap(), printed)
}

#[test]
fn where_ptrace_is_forbidden_the_verdict_is_incomplete_unless_the_cases_are_skipped() {
    let selection = only(&[&ONE_OF_EACH[..], &["cli/trial"]].concat());
    let (report, printed) = run_without_ptrace(&selection);
    assert_eq!(report["verdict"], "incomplete");
    assert!(printed.contains("The command exited 3."), "{printed}");
    for id in ONE_OF_EACH {
        let case = report["cases"]
            .as_array()
            .unwrap()
            .iter()
            .find(|case| case["id"] == id)
            .unwrap();
        assert_eq!(case["outcome"], "not_run");
        let message = case["message"].as_str().unwrap();
        assert!(
            message.contains("ptrace is not allowed") && message.contains("--skip"),
            "{message}"
        );
    }

    let skips = ["crash/*", "io/*", "power/*", "race/*"]
        .into_iter()
        .flat_map(|group| ["--skip", group]);
    let (report, _) = run_without_ptrace(&selection.into_iter().chain(skips).collect::<Vec<_>>());
    assert_eq!(report["verdict"], "pass");
}

/// Runs one case on a shell script that can have `serve` act, outside the traced tree, on its workspace.
fn run_with_server(case: &str, script: &str, serve: fn(&Path)) -> goal_selftest::Run {
    let directory = tempfile::tempdir().unwrap();
    let [request, reply] = ["request", "reply"].map(|name| directory.path().join(name));
    assert!(
        Command::new("mkfifo")
            .args([&request, &reply])
            .status()
            .unwrap()
            .success()
    );
    let script = format!(
        "ask() {{ printf %s \"$1\" > '{}'; read -r _ < '{}'; }}; {script}",
        request.display(),
        reply.display()
    );
    thread::spawn(move || {
        while let Ok(workspace) = fs::read_to_string(&request) {
            serve(Path::new(&workspace));
            fs::write(&reply, "\n").unwrap();
        }
    });
    conform(
        &only(&[case]),
        [&["sh".into(), "-c".into(), script], &witness(&[])[..]].concat(),
    )
}

#[test]
fn a_change_that_no_call_accounts_for_is_not_passed() {
    let run = run_with_server("crash/new", r#""$0" "$@" && ask "$2""#, |workspace| {
        let _ = fs::write(workspace.join(".use-goal/.lock"), "unseen");
    });
    assert_eq!(run.exit_code, 3, "{}", run.output);
    assert!(
        run.output
            .contains(r#"".use-goal/.lock" changed without a call"#),
        "{}",
        run.output
    );
}

#[test]
fn a_client_that_leaves_the_reading_to_a_server_is_not_passed() {
    let run = run_with_server(
        "io/read",
        r#"test -d "$2/.use-goal"; ask "$2"; cat "$2.answer"; rm "$2.answer""#,
        |workspace| {
            let answer = Command::new(binary("witness"))
                .arg("--workspace")
                .arg(workspace)
                .arg("read")
                .output();
            fs::write(workspace.with_extension("answer"), answer.unwrap().stdout).unwrap();
        },
    );
    assert_eq!(run.exit_code, 3, "{}", run.output);
    assert!(
        run.output.contains("without a file call of its own"),
        "{}",
        run.output
    );
}

#[test]
fn a_wrapper_that_fails_under_a_tracer_is_not_failed() {
    let script = r#"grep -q '^TracerPid:.0$' /proc/$$/status || { echo traced already >&2; exit 1; }; "$0" "$@""#;
    let run = conform(
        &only(&[&ONE_OF_EACH[..], &["io/world-reads-short"]].concat()),
        [
            &["sh".into(), "-c".into(), script.into()],
            &witness(&[])[..],
        ]
        .concat(),
    );
    assert_eq!(
        (run.exit_code, run.cases("not_run").len()),
        (3, 6),
        "{}",
        run.output
    );
    assert!(run.output.contains("traced already"), "{}", run.output);
}
