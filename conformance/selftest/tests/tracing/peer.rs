//! `--peer`: two implementations in one directory.

use goal_selftest::{Run, binary, conform};

use crate::{only, witness};

fn reference_with_peer(cases: &[&str], switches: &[&str]) -> Run {
    let peer: Vec<_> = witness(switches)
        .iter()
        .map(|word| format!("'{word}'"))
        .collect();
    conform(
        &[only(cases), vec!["--peer", &peer.join(" ")]].concat(),
        [binary("goal-state")],
    )
}

fn failed(run: &Run) -> Vec<&str> {
    run.cases("fail")
        .iter()
        .filter_map(|case| case["id"].as_str())
        .collect()
}

#[test]
fn without_a_peer_there_are_no_such_cases() {
    let run = conform(&only(&["*/peer-*"]), witness(&[]));
    assert_eq!(run.exit_code, 3, "{}", run.output);
}

#[test]
fn conforming_helpers_take_turns_recover_and_race() {
    let cases = [
        "lifecycle/peer-*-migrate",
        "crash/peer-*-checkpoint",
        "race/peer-first-checkpoint-vs-checkpoint",
        "race/peer-second-checkpoint-vs-checkpoint",
    ];
    let run = reference_with_peer(&cases, &[]);
    assert_eq!(
        (run.exit_code, run.cases("pass").len()),
        (0, 6),
        "{}",
        run.output
    );
}

#[test]
fn a_peer_that_spells_a_value_differently_fails_in_its_turn() {
    let run = reference_with_peer(
        &["lifecycle/peer-second-start"],
        &["--fault", "integer-through-double"],
    );
    assert_eq!(run.exit_code, 1, "{}", run.output);
    assert!(run.output.contains("in the peer's turn"), "{}", run.output);
}

#[test]
fn a_peer_that_trips_over_the_helpers_leftovers_fails_to_recover() {
    let cases = ["crash/checkpoint", "crash/peer-*-checkpoint"];
    let run = reference_with_peer(&cases, &["--fault", "leftover-stops-writer"]);
    assert_eq!(
        failed(&run),
        ["crash/peer-second-checkpoint"],
        "{}",
        run.output
    );
    assert_eq!(run.rules("fail"), ["crash.recovers"]);
}

#[test]
fn a_peer_with_another_kind_of_lock_loses_an_update() {
    let cases = [
        "race/checkpoint-vs-checkpoint",
        "race/peer-second-checkpoint-vs-checkpoint",
    ];
    let run = reference_with_peer(&cases, &["--fault", "fcntl-lock"]);
    assert_eq!(
        failed(&run),
        ["race/peer-second-checkpoint-vs-checkpoint"],
        "{}",
        run.output
    );
    assert_eq!(run.rules("fail"), ["race.serial"]);
}

#[test]
fn a_peer_that_is_no_helper_gives_no_verdict() {
    for peer in ["true", "false"] {
        let options = [only(&["lifecycle/peer-*-start"]), vec!["--peer", peer]].concat();
        let run = conform(&options, [binary("goal-state")]);
        assert_eq!(run.exit_code, 3, "{}", run.output);
        assert!(run.output.contains("check --peer"), "{}", run.output);
    }
}
