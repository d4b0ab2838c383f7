//! The tracer from outside: what it shows, what it counts, and when it declines to give a verdict.
#![cfg(test)]
#![cfg(target_os = "linux")]

mod counts;
mod known_flaws;
mod peer;
mod replay;
mod trace;
mod untraceable;

use goal_selftest::binary;

/// The witness's command, with these switches.
fn witness(switches: &[&str]) -> Vec<String> {
    let program = binary("witness").to_str().unwrap().to_owned();
    [program]
        .into_iter()
        .chain(switches.iter().map(|&switch| switch.to_owned()))
        .collect()
}

/// The arguments of a strict run of some cases.
fn only<'a>(cases: &[&'a str]) -> Vec<&'a str> {
    ["run", "--strict"]
        .into_iter()
        .chain(cases.iter().flat_map(|&case| ["--only", case]))
        .collect()
}
