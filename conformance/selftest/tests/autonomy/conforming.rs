//! No conforming service is failed.

use crate::{assert_passes, catalogue, conform, faults, witness};

fn reference() -> Vec<std::ffi::OsString> {
    vec![goal_selftest::binary("goal-autonomy").into()]
}

fn habits() -> Vec<&'static str> {
    catalogue()
        .filter(|(id, _)| *id == "habits")
        .flat_map(|(_, habits)| habits)
        .collect()
}

#[test]
fn the_reference_passes_strictly() {
    assert_passes(&conform("run", &["--strict"], reference()));
}

#[test]
fn services_with_the_other_choices_pass_strictly() {
    assert_passes(&conform("run", &["--strict"], witness(&[])));
    assert_passes(&conform(
        "run",
        &[
            "--strict", "--skip", "crash", "--skip", "power", "--skip", "io",
        ],
        witness(&habits()),
    ));
}

#[test]
fn fuzzing_finds_nothing_in_a_conforming_service() {
    let findings = tempfile::tempdir().unwrap();
    let options = [
        "--strict",
        "--seed",
        "2",
        "--max-cases",
        "25",
        "--save",
        findings.path().to_str().unwrap(),
    ];
    for service in [reference(), witness(&[]), witness(&habits())] {
        assert_passes(&conform("fuzz", &options, service));
    }
}

#[test]
fn a_service_that_ignores_every_should_only_gets_warnings() {
    let run = conform(
        "run",
        &["--skip", "crash", "--skip", "power", "--skip", "io"],
        witness(&faults::should_faults()),
    );
    assert_passes(&run);
    assert!(run.rules("warn").len() > 5, "{}", run.output);
}

#[test]
fn names_of_its_own_cost_a_service_only_the_rules_on_names() {
    let foreign = witness(&["foreign-codes", "foreign-events", "bare-tool-results"]);
    let run = conform(
        "run",
        &[
            "--skip", "crash", "--skip", "power", "--skip", "io", "--skip", "restart", "--skip",
            "model",
        ],
        foreign,
    );
    assert_passes(&run);
    assert_eq!(
        run.rules("warn"),
        ["events.kinds", "rpc.error-codes", "rpc.tool-results"]
    );
}

#[test]
fn a_temporary_directory_too_long_for_a_socket_is_no_obstacle() {
    let scratch = tempfile::tempdir().unwrap();
    let long = scratch.path().join("long".repeat(40));
    assert_passes(&conform(
        "run",
        &["--only", "service", "--tmp-dir", long.to_str().unwrap()],
        reference(),
    ));
}

#[test]
fn the_time_limit_is_for_each_page_of_events_and_not_for_all() {
    let options = ["--timeout", "1s", "--only", "events/kinds-of-messages"];
    assert_passes(&conform("run", &options, witness(&["slow-pages"])));
}

#[test]
fn a_command_that_is_no_service_is_explained_once() {
    let run = conform("run", &[], vec!["true".into()]);
    assert_eq!(
        (run.exit_code, run.rules("fail"), run.cases("fail").len()),
        (1, vec!["service.start"], 1)
    );
}
