//! One broken rule hides no other, and no call goes unjudged.

use std::fs;

use crate::{Port, assert_exit};

const WIPES: &str = r#"rm -f "$2/.use-goal/memory.md""#;
const UNLINKS_LOCK: &str = r#"rm "$2/.use-goal/.lock""#;

fn after_checkpoint(slips: &[&str]) -> Port {
    let slips = slips.join("; ");
    Port::with(&format!(
        r#"case " $* " in *" checkpoint "*) "$reference" "$@" 2>/dev/null; {slips}; exit 0;; esac"#
    ))
}

#[test]
fn the_ending_the_files_and_the_answer_are_judged_apart() {
    let valid = "cli/bystanders-checkpoint";
    for (case, slips, rules) in [
        (valid, &["kill -TERM $$"][..], &["output.finishes"][..]),
        (
            valid,
            &[WIPES, "kill -TERM $$"],
            &["crash.atomic", "output.finishes"],
        ),
        (
            valid,
            &[UNLINKS_LOCK, r#": > "$2/debug.log""#],
            &["files.bystanders", "lock.kept"],
        ),
        (
            valid,
            &[UNLINKS_LOCK, "echo debug"],
            &["lock.kept", "output.success"],
        ),
        (
            "lock/held-stops-checkpoint",
            &[UNLINKS_LOCK],
            &["lock.exclusive", "lock.kept"],
        ),
        (
            "race/checkpoint-vs-held-lock",
            &[UNLINKS_LOCK],
            &["lock.exclusive", "lock.kept"],
        ),
    ] {
        if cfg!(target_os = "linux") || !case.starts_with("race/") {
            let run = after_checkpoint(slips).run(&["--only", case]);
            assert_eq!(run.rules("fail"), rules, "{slips:?}: {}", run.output);
        }
    }
}

#[test]
fn a_passing_hang_does_not_excuse_what_that_call_destroyed() {
    let once = format!(r#"mkdir "${{0%/*}}/once" 2>/dev/null && {WIPES} && exec sleep 100"#);
    let run =
        after_checkpoint(&[&once]).run(&["--timeout", "2s", "--only", "cli/bystanders-checkpoint"]);
    assert_exit(&run, 1);
    assert_eq!(run.rules("fail"), ["crash.atomic"], "{}", run.output);
}

/// Runs `case` once for each of its calls that has `word` among its arguments, with `slip` in that call alone.
fn assert_each_slip_fails(case: &str, word: &str, slip: &str) {
    for nth in 1.. {
        let port = Port::with(&format!(
            r#"case " $* " in *" {word} "*)
                echo >> "${{0%/*}}/calls"
                [ $(wc -l < "${{0%/*}}/calls") != {nth} ] || {{ {slip}; }};;
            esac"#
        ));
        let run = port.run(&["--only", case]);
        if fs::read(port.path("calls")).unwrap().len() < nth {
            assert_exit(&run, 0);
            assert!(nth > 2);
            return;
        }
        assert_eq!(run.exit_code, 1, "call {nth} of {case}: {}", run.output);
    }
}

const DIES: &str = "kill -SEGV $$";
const LIES: &str = "echo '[1]'; exit";

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs the tracer")]
fn a_slip_in_any_one_call_of_a_traced_case_fails_it() {
    for (case, command, slip) in [
        ("io/remember-refused", "remember", DIES),
        ("crash/checkpoint-signalled", "checkpoint", LIES),
        ("power/checkpoint-retried", "checkpoint", DIES),
        ("race/failing-checkpoint-vs-checkpoint", "checkpoint", LIES),
        ("race/new-vs-read-history", "history", DIES),
        (
            "race/new-vs-read-history",
            "history",
            "echo Traceback >&2; exit 1",
        ),
    ] {
        assert_each_slip_fails(case, command, slip);
    }
}

#[test]
fn a_death_in_the_search_for_a_limit_is_no_refusal() {
    let port = Port::with(&format!(
        r#"case " $* " in *" remember "*|*" start "*) {DIES};; esac"#
    ));
    let run = port.run(&[
        "--only",
        "memory/grows-without-end",
        "--only",
        "input/edge-of-array-depth",
    ]);
    assert_eq!(run.rules("fail"), ["output.finishes"], "{}", run.output);
    assert_eq!(run.cases("pass").len(), 0, "{}", run.output);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs the tracer")]
fn a_service_that_dies_at_one_start_fails() {
    let options = ["--suite", "autonomy", "--only", "io/owner"];
    for nth in [2, 3, 4] {
        let port = Port::with(&format!(
            r#"reference='{}'; echo >> "${{0%/*}}/calls"; [ $(wc -l < "${{0%/*}}/calls") != {nth} ] || {DIES}"#,
            goal_selftest::binary("goal-autonomy").display()
        ));
        assert_exit(&port.run(&options), 1);
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs the tracer")]
fn a_reader_that_is_wrong_with_no_crash_too_is_reported_as_such() {
    let port = Port::with(&format!(r#"case " $* " in *" history "*) {DIES};; esac"#));
    let run = port.run(&["--only", "crash/new"]);
    assert_eq!(run.rules("fail"), ["output.finishes"], "{}", run.output);
}

#[test]
fn a_warning_in_a_world_hides_no_failure_outside_it() {
    let port = Port::with(
        r#"case " $* " in *" checkpoint "*)
            [ -n "$HOME" ] || { echo '{"error": "no home"}' >&2; exit 1; }
            "$reference" "$@"; echo debug; exit;;
        esac"#,
    );
    let run = port.run(&["--only", "cli/world-variables-few"]);
    assert_exit(&run, 1);
    assert!(
        run.rules("fail").contains(&"output.success"),
        "{}",
        run.output
    );
}
