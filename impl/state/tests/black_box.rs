//! The one test that `.ci/mutants` gives cargo-mutants: the suite, run on this helper from outside.
#![cfg(test)]

#[test]
fn the_suite_passes_strictly() {
    let runner =
        std::env::var_os("GOAL_CONFORM").expect("GOAL_CONFORM names the runner; see .ci/mutants");
    let status = std::process::Command::new(runner)
        .args([
            "run",
            "--strict",
            "--fail-fast",
            "--",
            env!("CARGO_BIN_EXE_goal-state"),
        ])
        .status()
        .unwrap();
    // Only a verdict of `fail` catches a mutant. One that leaves the run incomplete has got away.
    assert_ne!(status.code(), Some(1));
}
