//! Holds the state suite against the `witness` helper: every defect is caught, and no habit is.

mod catalogue;
mod defects;
mod habits;
mod hidden;

use goal_selftest::{Run, TRACED, conform};

/// Runs `goal-conform ARGUMENTS` on the witness, with `flag` before each of the switches.
fn judge(arguments: &[&str], flag: &str, switches: &[&str]) -> Run {
    let switches = switches.iter().flat_map(|switch| [flag, switch]);
    conform(
        arguments,
        [env!("CARGO_BIN_EXE_witness")].into_iter().chain(switches),
    )
}

/// `run`, without the groups that cannot run on this system.
fn run_here() -> Vec<&'static str> {
    let skipped = if cfg!(target_os = "linux") {
        &[][..]
    } else {
        &TRACED
    };
    ["run"]
        .into_iter()
        .chain(skipped.iter().flat_map(|group| ["--skip", group]))
        .collect()
}
