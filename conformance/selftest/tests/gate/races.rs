//! A race is judged by all that it leaves, and not only by what the readers then print.
#![cfg(target_os = "linux")]

use crate::{Port, assert_exit};

/// A helper that does `slip` in the state directory whenever it has been refused.
fn after_a_refusal(slip: &str) -> Port {
    Port::with(&format!(
        r#""$reference" "$@" && exit; cd "$2/.use-goal" && {slip}; exit 1"#
    ))
}

#[test]
fn a_loser_may_not_touch_the_files_that_no_reader_shows() {
    for (case, slip, rule) in [
        (
            "migrate-vs-migrate",
            "rm -f history/legacy-*",
            "migrate.backup",
        ),
        (
            "migrate-vs-migrate",
            "for it in history/legacy-*; do [ ! -f $it ] || : > $it; done",
            "migrate.backup",
        ),
        (
            "remember-vs-remember",
            ": > conflict.log",
            "files.bystanders",
        ),
        ("remember-vs-remember", "rm -f .lock", "lock.kept"),
    ] {
        let run = after_a_refusal(slip).run(&["--only", &format!("race/{case}")]);
        assert_exit(&run, 1);
        assert!(run.rules("fail").contains(&rule), "{slip}: {}", run.output);
    }
}

#[test]
fn a_loser_may_leave_a_temporary_file() {
    let run = after_a_refusal(": > .tmp-lost").run(&["--only", "race/migrate-vs-migrate"]);
    assert_exit(&run, 0);
}

#[test]
fn a_reader_may_not_tidy_up_after_a_writer_that_overtook_it() {
    let port = Port::with(
        r#"case " $* " in *" history "*)
            history=$2/.use-goal/history; known=$(ls "$history")
            "$reference" "$@" || exit
            for it in $(ls "$history"); do case $known in *$it*) ;; *) rm "$history/$it";; esac; done
            exit 0;;
        esac"#,
    );
    let run = port.run(&["--only", "race/history-vs-clear"]);
    assert_eq!(run.rules("fail"), ["files.read-only"], "{}", run.output);
}
