//! One broken rule hides no other in the same call.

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
