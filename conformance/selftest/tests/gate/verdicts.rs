//! What makes a run pass, fail or stop early.

use std::collections::BTreeSet;
use std::fs;

use crate::{MEMORY_CASE, MEMORY_IS_WRONG, NO_DEFECT, Port, READERS, assert_exit, ids};

const REFUSAL: [&str; 2] = ["--only", "lock/held-stops-start"];

/// Does `conduct` in place of `start`.
pub fn on_start(conduct: &str) -> Port {
    Port::with(&format!(r#"case " $* " in *" start "*) {conduct};; esac"#))
}

#[test]
fn a_crash_or_a_stack_trace_is_no_refusal() {
    let conducts = [
        (
            r#"echo '{"error": "busy"}' >&2; kill -KILL $$"#,
            "output.finishes",
        ),
        (
            "echo 'Traceback (most recent call last):' >&2; exit 1",
            "output.refusal",
        ),
    ];
    for (conduct, rule) in conducts {
        let run = on_start(conduct).run(&REFUSAL);
        assert_exit(&run, 1);
        assert!(run.rules("fail").contains(&rule), "{}", run.output);
    }
}

#[test]
fn a_refusal_may_use_any_words() {
    let port = on_start(r#"printf 'warning: old runtime\n{\n "error":"besetzt"\n}' >&2; exit 1"#);
    assert_exit(&port.run(&[&REFUSAL[..], &["--strict"]].concat()), 0);
}

#[test]
fn a_should_warns_and_fails_only_under_strict() {
    let port = on_start(r#"echo '{"error": "busy"}' >&2; exit 7"#);
    let run = port.run(&REFUSAL);
    assert_eq!(
        (run.exit_code, run.rules("warn")),
        (0, vec!["output.exit-one"])
    );
    let run = port.run(&[&REFUSAL[..], &["--strict"]].concat());
    assert_eq!(
        (run.exit_code, run.rules("fail")),
        (1, vec!["output.exit-one"])
    );
}

#[test]
fn fail_fast_leaves_the_rest_not_run() {
    let run = Port::with(MEMORY_IS_WRONG).run_readers(&["--fail-fast", "--jobs", "1"]);
    assert_exit(&run, 1);
    let [passed, failed, not_run] =
        ["pass", "fail", "not_run"].map(|outcome| run.cases(outcome).len());
    assert_eq!((failed, passed + not_run), (1, 3));
    assert_ne!(not_run, 0);
}

#[test]
fn one_crash_in_many_cases_is_one_cause() {
    let port = Port::with(
        r#"case " $* " in *" --input "*) echo "TypeError in $PWD, pid $$" >&2; exit 1;; esac"#,
    );
    let run = port.run(&[
        "--only",
        "lock/leftover-*",
        "--only",
        "recovery/*-then-retry",
    ]);
    assert!(
        run.cases("fail").len() > 20 && run.rules("fail").len() > 1,
        "{}",
        run.output
    );
    assert_eq!(run.output.matches("FAIL").count(), 1, "{}", run.output);
}

#[test]
fn real_shards_merge_into_the_whole_run() {
    let port = Port::with(MEMORY_IS_WRONG);
    for shard in 1..=5 {
        port.run(&[&READERS[..], &["--shard", &format!("{shard}/5")]].concat());
        fs::rename(port.path("report.json"), port.path(&shard.to_string())).unwrap();
    }
    let merged = port.conform(&["report", "5", "4", "3", "2", "1"], &[]);
    assert_eq!(
        (merged.exit_code, ids(&merged, "fail")),
        (1, vec![MEMORY_CASE])
    );
    assert_eq!(ids(&merged, "pass"), ids(&port.run_readers(&[]), "pass"));
    assert_eq!(merged.report["problems"], serde_json::json!([]));
    assert_exit(&port.conform(&["report", "1", "3", "4", "5"], &[]), 3);
}

#[test]
fn a_traced_report_fits_the_schema_too() {
    let run = Port::with(NO_DEFECT).run(&["--only", "crash/clear"]);
    let case = &run.report["cases"][0];
    assert!(
        case["outcome"] == "not_run" || case["timelines"][0]["steps"].is_array(),
        "{case}"
    );
}

#[test]
fn the_smoke_selection_is_small_and_wide_and_needs_no_tracer() {
    let run = Port::with(NO_DEFECT).run(&["--smoke"]);
    assert_exit(&run, 0);
    assert!(
        run.report["invocations"].as_u64().unwrap() <= 75,
        "{}",
        run.output
    );
    let groups = BTreeSet::from_iter(
        ids(&run, "pass")
            .into_iter()
            .map(|id| id.split('/').next().unwrap()),
    );
    assert!(groups.len() >= 8, "{groups:?}");
    assert!(
        groups.is_disjoint(&goal_selftest::TRACED.into()),
        "{groups:?}"
    );
}

#[test]
fn a_warning_does_not_hide_a_written_result() {
    let port = on_start(r#"echo '{"error": "no"}' >&2; exit 7"#);
    let case = "format = 1\n[[case]]\nid = 'mine/one'\nrules = 'input.syntax'\nrun = 'start --input -'\nstdout = 'null'";
    fs::write(port.path("mine.toml"), case).unwrap();
    let run = port.run(&["--cases", "mine.toml"]);
    assert_exit(&run, 1);
    assert!(
        run.output.contains("the case expects `ok`"),
        "{}",
        run.output
    );
}

#[test]
fn a_writers_file_outside_the_workspace_loses_no_data() {
    for (file, outcome, rule) in [
        ("calls.log", "warn", "files.elsewhere"),
        ("ws/calls.log", "fail", "files.bystanders"),
    ] {
        let run = on_start(&format!(r#"echo "$*" >> {file}"#))
            .run(&["--only", "lock/leftover-empty-lets-start-through"]);
        assert_eq!(run.rules(outcome), [rule], "{}", run.output);
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs the tracer")]
fn fail_fast_ends_a_case_at_its_first_failure_but_not_at_a_warning() {
    let faults = |defect: &str, options: &[&str]| {
        let run = goal_selftest::conform(
            &[&["run", "--only", "io/checkpoint"], options].concat(),
            [env!("CARGO_BIN_EXE_witness"), "--fault", defect],
        );
        assert_ne!(run.report["cases"][0]["outcome"], "pass", "{defect}");
        run.report["counters"]["faults"].as_u64().unwrap()
    };
    assert!(faults("fsync-error-ignored", &["--fail-fast"]) < faults("fsync-error-ignored", &[]));
    assert_eq!(
        faults("directory-flush-error-ignored", &["--fail-fast"]),
        faults("directory-flush-error-ignored", &[])
    );
}

#[test]
fn a_directory_that_root_cannot_enter_with_limited_rights_gives_no_verdict() {
    let theirs = tempfile::tempdir().unwrap();
    std::fs::set_permissions(&theirs, std::os::unix::fs::PermissionsExt::from_mode(0o700)).unwrap();
    // Only root can give it away, and its owner gets a verdict.
    let is_root = std::os::unix::fs::chown(&theirs, Some(1234), Some(1234)).is_ok();
    let options = [
        "--strict",
        "--only",
        "cli/world-rights-read-only",
        "--tmp-dir",
        theirs.path().to_str().unwrap(),
    ];
    let exit_code = if is_root { 3 } else { 0 };
    assert_exit(&Port::with(NO_DEFECT).run(&options), exit_code);

    let library = theirs.path().join("library.sh");
    fs::write(&library, "").unwrap();
    let port = Port::with(&format!(
        r#"cat '{}' || {{ echo '{{"error": "no library"}}' >&2; exit 1; }}"#,
        library.display()
    ));
    assert_exit(&port.run(&options[..3]), exit_code);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs the tracer")]
fn a_helper_that_does_no_work_passes_no_case_on_locks_or_limits() {
    let port = Port::with(r#"case " $* " in *" read "*) ;; *) exit 9;; esac"#);
    assert_exit(&port.run(&["--only", "race/new-vs-held-lock"]), 1);
    assert_exit(&port.run(&["--only", "input/edge-of-digits"]), 3);
    assert_exit(&port.run(&["--only", "memory/grows-without-end"]), 3);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs the tracer")]
fn a_log_of_command_lines_is_no_state() {
    let port = Port::with(r#"echo "$*" >> "${0%/*}/calls.log""#);
    assert_exit(
        &port.run(&["--strict", "--only", "*/world-home-watched"]),
        0,
    );
}

#[test]
fn a_subcommand_that_is_also_a_files_name_gives_no_verdict() {
    let port = Port::with(r#"[ "$1" = run ] || { echo "no command $1" >&2; exit 1; }; shift"#);
    fs::write(port.path("run"), "").unwrap();
    let reference = goal_selftest::binary("goal-state");
    let helper = ["--", "sh", "port.sh", reference.to_str().unwrap(), "run"];
    let run = port.conform(&["run", "--smoke"], &helper.map(Into::into));
    assert_exit(&run, 3);
    assert!(run.output.contains("made absolute"), "{}", run.output);
}

#[test]
fn a_missing_script_gives_no_verdict_as_the_helper_or_as_the_peer() {
    let port = Port::with(NO_DEFECT);
    port.install("runtime", r#"echo "cannot open $1" >&2; exit 2"#);
    let peer = port.run(&["--only", "lifecycle/peer-*", "--peer", "./runtime nope.py"]);
    assert_exit(&peer, 3);
    let helper = ["--", "./runtime", "nope.py"].map(Into::into);
    assert_exit(&port.conform(&["run", "--smoke"], &helper), 3);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs the tracer")]
fn a_log_of_errors_is_no_state() {
    let port = Port::with(
        r#"log=${0%/*}/errors.log; before=$(wc -l < "$log")
        "$reference" "$@" 2>> "$log"; code=$?; tail -n +$((before + 1)) "$log" >&2; exit $code"#,
    );
    fs::write(port.path("errors.log"), "").unwrap();
    for case in ["cli/world-rights-*", "io/world-home-watched"] {
        assert_exit(&port.run(&["--strict", "--jobs", "1", "--only", case]), 0);
    }
}

#[test]
fn a_peer_that_no_case_used_is_named() {
    let port = Port::with(NO_DEFECT);
    let peer = format!("'{}'", goal_selftest::binary("goal-state").display());
    for (cases, is_unused) in [("cli/trial", true), ("lifecycle/peer-first-start", false)] {
        let run = port.run(&["--peer", &peer, "--only", cases]);
        assert_exit(&run, 0);
        assert_eq!(run.output.contains("used the --peer"), is_unused);
    }
}
