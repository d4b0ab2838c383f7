//! Holds the autonomy suite against services that conform and services that do not.
#![cfg(test)]

mod conforming;
mod faults;
mod fuzz;

use std::ffi::OsString;

use goal_selftest::Run;
use goal_selftest::catalogue::service as catalogue;

fn witness(switches: &[&str]) -> Vec<OsString> {
    let options = switches.iter().flat_map(|switch| ["--with", switch]);
    [env!("CARGO_BIN_EXE_service-witness")]
        .into_iter()
        .chain(options)
        .map(Into::into)
        .collect()
}

/// Runs a subcommand on the autonomy suite. Unless the options say otherwise, the time limit is one that no
/// load on the machine can reach.
fn conform(subcommand: &str, options: &[&str], service: Vec<OsString>) -> Run {
    let patient: &[&str] = if options.contains(&"--timeout") {
        &[]
    } else {
        &["--timeout", "2m"]
    };
    goal_selftest::conform(
        &[&[subcommand, "--suite", "autonomy"], patient, options].concat(),
        service,
    )
}

/// Whether all that the run left out is the cases that need the tracer, on a machine that has none.
fn lacks_tracing(run: &Run) -> bool {
    let left_out = run.cases("not_run");
    let is_traced = |case: &&serde_json::Value| {
        case["message"]
            .as_str()
            .is_some_and(|message| message.contains("where tracing works"))
    };
    run.exit_code == 3 && !left_out.is_empty() && left_out.iter().all(is_traced)
}

#[track_caller]
fn assert_passes(run: &Run) {
    assert!(run.exit_code == 0 || lacks_tracing(run), "{}", run.output);
}
