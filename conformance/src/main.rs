//! Judges any goal state helper or autonomy service against its contract.

mod autonomy;
mod baseline;
mod case;
mod commands;
mod context;
mod diff;
mod execute;
mod faults;
mod finding;
mod fuzz;
mod grade;
mod helper;
mod inspection;
mod interrupt;
mod last_failed;
mod patience;
mod process;
mod report;
mod repro;
mod sandbox;
mod select;
mod shell;
mod smoke;
mod state;
mod suite;
mod text_file;
mod timeline;
mod tracer;
mod trial;
mod version;
mod visible;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

const BAD_ARGUMENTS: u8 = 2;

fn main() -> ExitCode {
    let result = commands::Cli::parse().run();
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
