//! Finds what a kill, an I/O error, a power cut or a rival does to any program's files.

mod args;
mod crash;
mod errors;
mod names;
mod observe;
mod power;
mod race;
mod report;
mod scratch;
mod subject;
mod text;
mod trials;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use fs_faults::interrupt;

use crate::args::Args;
use crate::report::Report;
use crate::scratch::Stop;
use crate::subject::Subject;
use crate::trials::Trials;

const BAD_ARGUMENTS: u8 = 2;

fn main() -> ExitCode {
    let args = Args::parse();
    if let Err(problem) = args.check_outputs() {
        return complain(&problem);
    }
    let mut report = Report::new(args.seed);
    if let Err(stop) = examine(&args, &mut report) {
        report.message = Some(text::visible(stop.to_string()));
    }
    report.conclude();
    // Nobody may be reading, as in `fs-faults ... | head -1`. The exit code still holds.
    let _ = io::stdout().write_all(text::render(&report).as_bytes());
    let written = args
        .json
        .as_deref()
        .map_or(Ok(()), |path| report.write(path));
    interrupt::die_if_received();
    match written {
        Ok(()) => report.verdict.into(),
        Err(error) => complain(&format!("cannot write the report: {error}")),
    }
}

fn examine(args: &Args, report: &mut Report) -> Result<(), Stop> {
    let mut trials = Trials::new(args, Subject::prepare(args)?, report);
    if args.stop {
        return errors::stop_for_debugger(&mut trials);
    }
    crash::try_kills(&mut trials)?;
    power::try_cuts(&mut trials)?;
    errors::try_errors(&mut trials)?;
    race::try_rival(&mut trials)?;
    trials.finish()
}

fn complain(problem: &str) -> ExitCode {
    let _ = writeln!(io::stderr(), "error: {}", text::visible(problem));
    ExitCode::from(BAD_ARGUMENTS)
}
