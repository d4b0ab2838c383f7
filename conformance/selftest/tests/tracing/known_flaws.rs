//! Faults go on past a flaw that shows without them, and each kind of case finds its own defect.

use goal_selftest::conform;

use crate::{only, witness};

fn with_defects(defects: &[&str]) -> Vec<String> {
    witness(&Vec::from_iter(
        defects.iter().flat_map(|defect| ["--fault", defect]),
    ))
}

#[test]
fn a_harmless_flaw_hides_no_loss_and_makes_no_echo() {
    // One leaves a stray file, and the other writes records that the model cannot read.
    for flaw in ["keeps-bak-file", "now-in-milliseconds"] {
        let cases = only(&[
            "crash/new",
            "io/checkpoint",
            "power/new",
            "power/migrate-then-clear",
        ]);
        let alone = conform(&cases, with_defects(&[flaw]));
        let is_of_a_fault = |rule: &&str| {
            ["crash.", "io.", "power."]
                .iter()
                .any(|area| rule.starts_with(area))
        };
        assert!(
            !alone.rules("fail").is_empty() && alone.cases("not_run").is_empty(),
            "{}",
            alone.output
        );
        assert!(
            !alone.rules("fail").iter().any(is_of_a_fault),
            "{}",
            alone.output
        );

        let worse = conform(
            &cases,
            with_defects(&[
                flaw,
                "current-before-archive",
                "no-fsync",
                "rename-error-ignored",
            ]),
        );
        for rule in ["crash.atomic", "power.ordered", "io.honest"] {
            assert!(
                worse.rules("fail").contains(&rule),
                "{flaw} hides {rule}:\n{}",
                worse.output
            );
        }
    }
}

#[test]
fn a_command_that_never_works_leaves_its_cases_not_run_under_a_baseline() {
    let place = tempfile::tempdir().unwrap();
    let baseline = place.path().join("known");
    let broken =
        r#"case " $* " in *" new "*) echo '{"error": "no"}' >&2; exit 1;; esac; exec "$0" "$@""#;
    let helper = [
        &["sh".into(), "-c".into(), broken.into()],
        &witness(&[])[..],
    ]
    .concat();
    let with = |option| {
        [
            only(&["crash/new", "race/new-vs-new"]),
            vec![option, baseline.to_str().unwrap()],
        ]
        .concat()
    };
    conform(&with("--write-baseline"), &helper);
    let run = conform(&with("--baseline"), &helper);
    assert_eq!(
        (run.exit_code, run.cases("not_run").len()),
        (3, 2),
        "{}",
        run.output
    );
    assert!(
        run.output.contains("no fault was injected"),
        "{}",
        run.output
    );
}

#[test]
fn a_second_fault_or_a_larger_state_shows_what_one_fault_does_not() {
    for (defect, blind, case) in [
        (
            "failed-cleanup-empties-directory",
            "io/checkpoint",
            "io/checkpoint-two-errors",
        ),
        (
            "listing-ends-at-later-error",
            "io/history",
            "io/history-many-archives",
        ),
        (
            "large-write-error-ignored",
            "io/remember",
            "io/remember-large",
        ),
        (
            "existing-directory-trusted",
            "power/new-first-archive",
            "power/new-retried",
        ),
        (
            "history-made-last",
            "power/start-first",
            "power/start-then-new-then-remember-then-clear",
        ),
        (
            "only-usual-directories-flushed",
            "power/remember",
            "power/remember-elsewhere",
        ),
        (
            "undoes-after-unlock",
            "race/checkpoint-vs-checkpoint",
            "race/failing-checkpoint-vs-checkpoint",
        ),
    ] {
        let run = conform(&only(&[blind, case]), with_defects(&[defect]));
        let failed = Vec::from_iter(run.cases("fail").into_iter().map(|case| &case["id"]));
        assert!(failed.contains(&&case.into()), "{defect}:\n{}", run.output);
        assert!(
            defect == "history-made-last" || failed.len() == 1,
            "{defect}:\n{}",
            run.output
        );
    }
}
