//! A plain conforming helper that commits any of the catalogue's slips, or takes up its odd habits, on request.
//!
//!     witness [--fault NAME[@SCOPE]...]... [--habit NAME]... HELPER-ARGS
//!
//! It shares no code with the model or the reference. With no switch it takes, at each Open point, the choice
//! that the reference does not.

mod args;
mod body;
mod disk;
mod goal;
mod history;
mod input;
mod json;
#[cfg(target_os = "linux")]
mod linux;
mod lock;
mod memory;
mod migrate;
mod output;
mod parse;
mod record;
mod retire;
mod signals;
mod spell;
mod store;
mod streams;
mod surroundings;
mod switches;
mod validate;
mod values;
mod write;

use std::process::{Command, ExitCode};
use std::time::Duration;
use std::{env, io, thread};

use args::Args;
use json::Json;
use store::Store;
use switches::{defect, habit, within};

/// Why a command has no answer.
enum Stop {
    Usage(String),
    Refused(String),
    Failed(io::Error),
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Stop::Failed(error)
    }
}

impl From<rustix::io::Errno> for Stop {
    fn from(error: rustix::io::Errno) -> Self {
        Stop::Failed(error.into())
    }
}

type Result<T = ()> = std::result::Result<T, Stop>;

fn refuse<T>(reason: &str) -> Result<T> {
    Err(Stop::Refused(reason.to_owned()))
}

fn require(condition: bool, reason: &str) -> Result {
    if condition { Ok(()) } else { refuse(reason) }
}

fn main() -> ExitCode {
    let words = match switches::take(env::args_os().skip(1).collect()) {
        Ok(words) => words,
        Err(stop) => return output::report(Err(stop)),
    };
    if defect("home-unwrapped") && env::var_os("HOME").is_none() {
        return ExitCode::from(101);
    }
    if habit("slow-start") {
        thread::sleep(Duration::from_millis(15));
    }
    if habit("child-process") && env::var_os("WITNESS_CHILD").is_none() {
        return run_in_child().unwrap_or_else(|error| output::report(Err(error.into())));
    }
    let run = move || match args::parse(words) {
        Ok(args) => within(&args.command, || output::report(answer(&args))),
        Err(stop) => output::report(Err(stop)),
    };
    if habit("another-thread") {
        thread::spawn(run).join().unwrap_or(ExitCode::FAILURE)
    } else {
        run()
    }
}

fn run_in_child() -> io::Result<ExitCode> {
    let mut child = Command::new(env::current_exe()?);
    let status = child
        .args(env::args_os().skip(1))
        .env("WITNESS_CHILD", "1")
        .status()?;
    Ok(status
        .code()
        .map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)))
}

fn answer(args: &Args) -> Result<Json> {
    surroundings::before(args)?;
    signals::install()?;
    let store = Store::open(args)?;
    let read_input = || within("input", || input::read(args, &store.workspace));
    if args.is_reader() {
        store.begin_reading()?;
        return Ok(match args.command.as_str() {
            "read" => store.read()?.into(),
            "memory" => store.memory()?.into(),
            "history" => store.list()?,
            _ => store.previous()?.into(),
        });
    }
    if habit("checks-before-and-after-lock") && args.command == "checkpoint" {
        store.current()?;
    }
    let early_input = if habit("input-under-lock") {
        None
    } else {
        Some(read_input()?)
    };
    store.begin_writing()?;
    let input = early_input.map_or_else(read_input, Ok)?;
    if defect("clock-must-advance")
        && let Ok(Some(goal)) = store.current()
    {
        require(
            goal["started"].text() <= values::now().text(),
            "the clock has stepped back",
        )?;
    }
    let answer = match args.command.as_str() {
        "start" => goal::start(&store, &input),
        "new" => goal::new(&store, args, &input),
        "checkpoint" => goal::checkpoint(&store, args, &input),
        "clear" => goal::clear(&store, args),
        "remember" => memory::remember(&store, args, &input),
        _ => migrate::migrate(&store, args, &input),
    };
    surroundings::after_writing(&store, &answer)?;
    if switches::defect("history-made-last") {
        let _ = std::fs::create_dir(store.history_directory());
    }
    store.lock.release(answer.is_ok());
    answer
}
