//! A failure can be had again: by its line, by its script, and by `--last-failed`.

use crate::{MEMORY_CASE, MEMORY_IS_WRONG, NO_DEFECT, Port, assert_exit, ids};

#[test]
fn the_rerun_line_repeats_one_case_from_anywhere() {
    let port = Port::with(MEMORY_IS_WRONG);
    let run = port.run_readers(&["--seed", "7", "--timeout", "1m 30s", "--tmp-dir", "scratch"]);
    let line = run.cases("fail")[0]["rerun"].as_str().unwrap();
    assert!(run.output.contains(line));

    let again = port.shell(line);
    let summary = String::from_utf8(again.stdout).unwrap();
    assert_eq!(again.status.code(), Some(1));
    assert!(
        summary.contains("0 passed, 1 failed") && summary.contains("seed 7"),
        "{summary}"
    );
}

#[test]
fn a_kept_script_repeats_the_command_without_the_runner() {
    let port = Port::with(
        r#"case " $* " in *" checkpoint "*) [ -n "$FIXED" ] || { echo 'bad $(day)' >&2; exit 9; };; esac"#,
    );
    let options = [
        "--only",
        "lock/leftover-empty-lets-checkpoint-through",
        "--keep",
        r#"kept "here""#,
    ];
    port.run(&options);
    let run = port.run(&options);
    let script = run.cases("fail")[0]["findings"][0]["script"]
        .as_str()
        .unwrap();

    let failing = port.shell(script);
    assert_eq!(
        (failing.status.code(), &failing.stderr[..]),
        (Some(9), &b"bad $(day)\n"[..])
    );
    // The checkpoint succeeds only on the right files, workspace and stdin, and twice only if they are restored.
    for _ in 0..2 {
        let fixed = port.shell(&format!("{script} env FIXED=1"));
        assert!(fixed.status.success(), "{fixed:?}");
    }
}

#[test]
fn last_failed_takes_a_case_until_it_passes() {
    let port = Port::with(MEMORY_IS_WRONG);
    assert_exit(&port.run(&["--last-failed"]), 3);
    port.run_readers(&[]);
    port.run(&["--only", "cli/trial"]);
    let run = port.run(&["--last-failed"]);
    assert_eq!(
        (ids(&run, "fail"), ids(&run, "pass")),
        (vec![MEMORY_CASE], vec![])
    );

    port.change(NO_DEFECT);
    let run = port.run(&["--last-failed"]);
    assert_eq!((run.exit_code, ids(&run, "pass")), (0, vec![MEMORY_CASE]));
    assert!(
        port.run(&["--last-failed"])
            .output
            .contains("no failure is on record")
    );
}

#[test]
fn last_failed_repeats_a_failure_with_its_options() {
    let port = Port::with(r#"case " $* " in *" history "*) echo '{}'; exit;; esac"#);
    port.run(&["--only", "model/1-floats", "--seed", "7"]);
    let again = port.run(&["--last-failed"]);
    assert_eq!((again.exit_code, &again.report["seed"]), (1, &7.into()));

    port.change(NO_DEFECT);
    port.run(&["--only", "model/1-floats"]);
    let other_seed = port.run(&["--last-failed", "--seed", "8"]);
    assert_exit(&other_seed, 3);
    assert!(
        other_seed.output.contains("--last-failed --seed 7"),
        "{}",
        other_seed.output
    );
    assert_exit(&port.run(&["--last-failed"]), 0);

    port.change(r#"case " $* " in *" start "*) echo '{"error": "busy"}' >&2; exit 7;; esac"#);
    port.run(&["--only", "lock/held-stops-start", "--strict"]);
    assert_exit(&port.run(&["--last-failed"]), 1);
}

#[test]
fn keeping_again_leaves_the_notes_of_the_user() {
    let port = Port::with(MEMORY_IS_WRONG);
    port.run_readers(&["--keep", "kept"]);
    let notes = port
        .path("kept")
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path()
        .join("NOTES.md");
    std::fs::write(&notes, "mine").unwrap();
    port.run_readers(&["--keep", "kept"]);
    assert!(notes.exists());
}

#[test]
fn runs_that_overlap_keep_each_others_failures() {
    // The second run begins and ends during a call of the first.
    let port = Port::with(&format!(
        r#"case " $* " in
            *" history "*) echo '{{}}'; exit;;
            *" memory "*)
                mkdir "${{0%/*}}/once" 2>/dev/null && '{}' run --only lock/held-lets-history-through \
                    --write-baseline "${{0%/*}}/known" -- sh "$0" "$reference" >/dev/null 2>&1
                echo '{{}}'; exit;;
        esac"#,
        goal_selftest::binary("goal-conform").display()
    ));
    assert_exit(
        &port.run(&["--only", crate::MEMORY_CASE, "--write-baseline", "known"]),
        1,
    );
    assert_eq!(port.run(&["--last-failed"]).cases("fail").len(), 2);
    assert_exit(&port.run_readers(&["--baseline", "known"]), 0);
}

#[test]
fn shards_of_the_last_failures_leave_none_out() {
    let port = Port::with(r#"case " $* " in *" read "*) ;; *) echo '{}'; exit;; esac"#);
    assert_eq!(port.run_readers(&[]).cases("fail").len(), 3);
    port.change(crate::NO_DEFECT);
    let passed = |shard| {
        port.run(&["--last-failed", "--shard", shard])
            .cases("pass")
            .len()
    };
    assert_eq!(passed("1/2") + passed("2/2"), 3);
}

#[test]
fn last_failed_names_a_failure_whose_case_is_gone() {
    let port = Port::with(MEMORY_IS_WRONG);
    let write = |names: [&str; 2]| {
        let case = |name| {
            format!(
                "[[case]]\nid = 'mine/{name}'\nrules = 'read.goal'\nrun = 'memory'\nexit = 'any'\n"
            )
        };
        std::fs::write(
            port.path("mine.toml"),
            format!("format = 1\n{}", names.map(case).concat()),
        )
        .unwrap();
    };
    write(["kept", "old"]);
    assert_exit(&port.run(&["--cases", "mine.toml"]), 1);
    port.change(NO_DEFECT);
    write(["kept", "new"]);
    let run = port.run(&["--last-failed"]);
    assert_exit(&run, 3);
    assert!(run.output.contains("mine/old"), "{}", run.output);
    assert_exit(&port.run(&["--cases", "mine.toml"]), 0);
    assert!(!port.run(&["--last-failed"]).output.contains("mine/old"));
}
