//! Judges any goal state helper or autonomy service against its contract.

mod cli;
mod fuzz;
mod helper;
mod report;
mod run;
mod suites;
mod text;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use fs_faults::interrupt;

use crate::text::visible;

const BAD_ARGUMENTS: u8 = 2;

fn main() -> ExitCode {
    fs_faults::release_large_blocks();
    let result = cli::Cli::parse().run();
    interrupt::die_if_received();
    result.unwrap_or_else(|error| match error.downcast_ref::<io::Error>() {
        // As in `goal-conform list | head`.
        Some(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            report::Verdict::Incomplete.into()
        }
        _ => {
            let _ = writeln!(
                io::stderr(),
                "error: {}",
                visible::lines(format!("{error:#}"))
            );
            ExitCode::from(BAD_ARGUMENTS)
        }
    })
}
