//! An autonomy service for testing the suite: `service-witness [--with SWITCH]... --state-dir DIR serve`.
//!
//! Without a switch it conforms, and takes the other choice than the reference at the Open points. Each switch
//! turns on one fault or one legal habit; `catalogue/service.txt` lists them.

mod agent;
mod owner;
mod server;
mod state;
mod store;
mod tools;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::LazyLock;

static ARGUMENTS: LazyLock<Vec<String>> = LazyLock::new(|| std::env::args().collect());

fn values_of(option: &str) -> impl Iterator<Item = &'static str> {
    ARGUMENTS
        .windows(2)
        .filter(move |pair| pair[0] == option)
        .map(|pair| pair[1].as_str())
}

fn on(switch: &str) -> bool {
    values_of("--with").any(|given| given == switch)
}

fn main() -> ExitCode {
    let directory = PathBuf::from(values_of("--state-dir").next().unwrap_or("."));
    let clock = values_of("--manual-clock")
        .next()
        .and_then(state::parse_time);
    match server::serve(&directory, clock) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
