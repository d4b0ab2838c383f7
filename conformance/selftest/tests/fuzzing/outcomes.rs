//! Verdicts and exit codes of a search.

use goal_selftest::{binary, conform};

use super::{Search, reference, witness};

/// Two turns of every theme, the second with worlds.
const ROUND: u32 = 44;

/// The witness takes the other choice at every Open point, so between them these two meet both.
#[test]
fn conforming_helpers_pass_and_nothing_is_saved() {
    let peer = format!("'{}'", binary("goal-state").display());
    for (helper, options) in [
        (reference(), &["--strict"][..]),
        (witness(&[]), &["--strict", "--peer", &peer]),
    ] {
        let search = Search::of(&helper, ROUND, options);
        assert_eq!(search.run.exit_code, 0, "{}", search.run.output);
        assert_eq!(search.run.report["counters"]["generated cases"], ROUND);
        assert_eq!(search.saved_cases(), [""; 0]);
    }
}

#[test]
fn a_broken_should_fails_only_when_strict() {
    let helper = witness(&["default-mode"]);
    let search = Search::of(&helper, 1, &[]);
    assert_eq!(
        (search.run.exit_code, search.run.rules("warn")),
        (0, vec!["files.mode"]),
        "{}",
        search.run.output
    );
    assert_eq!(Search::of(&helper, 1, &["--strict"]).run.exit_code, 1);
}

#[test]
fn a_defect_of_the_peer_is_called_so_and_its_case_is_for_the_peer() {
    let peer = format!("'{}' --fault default-mode", binary("witness").display());
    let search = Search::of(&reference(), 1, &["--strict", "--peer", &peer]);
    let failed = search.run.cases("fail");
    assert!(
        failed.len() == 1
            && failed[0]["message"]
                .as_str()
                .unwrap()
                .starts_with("the peer: "),
        "{}",
        search.run.output
    );
    assert_eq!(
        search.replay(&witness(&["default-mode"])).rules("fail"),
        ["files.mode"]
    );
}

#[test]
fn a_helper_that_cannot_start_gives_no_verdict() {
    let search = Search::of(&vec!["/nowhere/helper".into()], ROUND, &[]);
    assert_eq!(
        (search.run.exit_code, &search.run.report["invocations"]),
        (3, &0.into())
    );
    assert!(
        search.run.output.contains("cannot start /nowhere/helper"),
        "{}",
        search.run.output
    );
}

#[test]
fn the_group_model_runs_the_same_cases() {
    let run = conform(
        &["run", "--timeout", "2m", "--only", "model/1-floats"],
        witness(&["small-floats-positional"]),
    );
    assert!(
        run.rules("fail").contains(&"format.float"),
        "{}",
        run.output
    );
    assert!(
        run.output.contains("fuzz --seed 1 --max-cases 1"),
        "{}",
        run.output
    );
}
