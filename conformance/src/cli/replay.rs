//! `goal-conform replay`: brings a kept finding's faults, pauses and rivals about again.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, bail};
use fs_faults::{Exit, Launch, Output, Running, Site, Supervisor, Trace, interrupt};
use goal_spec::state::record;
use rustix::fs::{FlockOperation, flock};

use crate::run::replay::{Act, CURRENT_GOAL, Saved};
use crate::text::{shell, visible};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The replay.json beside a repro.sh, which lays the files down and then runs this
    file: PathBuf,

    /// Leave the command stopped at the fault's call, for a debugger
    #[arg(long)]
    stop: bool,

    /// Words to put in front of the command under test
    #[arg(
        trailing_var_arg = true,
        allow_hyphen_values = true,
        value_name = "WRAPPER"
    )]
    wrapper: Vec<OsString>,
}

/// Exits as the command under test did.
pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let unreadable = || format!("cannot read {}", args.file.display());
    let text = fs::read(&args.file).with_context(unreadable)?;
    let saved: Saved = serde_json::from_slice(&text).with_context(unreadable)?;
    interrupt::watch(|| {})?;
    let mut player = Player {
        args,
        supervisor: Supervisor::default(),
        goal_file: saved.goal_file,
        paused: VecDeque::new(),
        locks: Vec::new(),
        has_begun: false,
        exit: None,
    };
    saved
        .acts
        .into_iter()
        .try_for_each(|act| player.play(act))?;
    while !player.paused.is_empty() {
        player.play(Act::Resume)?;
    }
    Ok(ExitCode::from(match player.exit {
        Some(Exit::Code(code)) => code as u8,
        Some(Exit::Signal(number)) => 128 + number as u8,
        // As `timeout` does.
        _ => 124,
    }))
}

struct Player<'a> {
    args: &'a Args,
    supervisor: Supervisor,
    goal_file: PathBuf,
    paused: VecDeque<Started>,
    locks: Vec<File>,
    has_begun: bool,
    /// How the command under test ended.
    exit: Option<Exit>,
}

struct Started {
    running: Running,
    is_under_test: bool,
    faults: usize,
}

impl Player<'_> {
    fn play(&mut self, act: Act<Launch>) -> anyhow::Result<()> {
        match act {
            Act::Hold(path) => {
                let lock =
                    File::open(&path).with_context(|| format!("cannot open {}", path.display()))?;
                flock(&lock, FlockOperation::NonBlockingLockExclusive)?;
                self.locks.push(lock);
                say(format!("holding the lock on {}", path.display()))
            }
            Act::Run(launch) => {
                let mut started = self.start(launch)?;
                if started.is_under_test && self.args.stop {
                    self.stop_at_fault(&mut started)?;
                }
                self.finish(started)
            }
            Act::Pause(launch, site) => {
                let mut started = self.start(launch)?;
                run_to(&mut started.running, &site)?;
                self.paused.push_back(started);
                say(format!("paused before `{site}`"))
            }
            Act::Resume => {
                let mut started = self.paused.pop_front().context("no command is paused")?;
                say("the paused command goes on")?;
                if started.is_under_test && self.args.stop {
                    started.running.perform(None)?;
                    hand_over(&mut started.running)?;
                }
                self.finish(started)
            }
        }
    }

    fn start(&mut self, mut launch: Launch) -> anyhow::Result<Started> {
        let is_under_test = !std::mem::replace(&mut self.has_begun, true);
        for word in launch.argv.iter_mut().filter(|word| *word == CURRENT_GOAL) {
            *word = current_goal(&self.goal_file).into();
        }
        if is_under_test {
            launch.argv.splice(..0, self.args.wrapper.iter().cloned());
        }
        if is_under_test && self.args.stop {
            launch
                .trace
                .get_or_insert_with(|| Trace::new(&launch.cwd))
                .detachable = true;
        }
        say(shell::join(&launch.argv))?;
        let faults = launch.trace.as_ref().map_or(&[][..], |trace| &trace.faults);
        faults
            .iter()
            .try_for_each(|fault| say(format!("injecting `{fault}`")))?;
        Ok(Started {
            running: self.supervisor.start(&launch)?,
            is_under_test,
            faults: faults.len(),
        })
    }

    /// With no fault to stop at, the call at fault is the attempt at a held lock.
    fn stop_at_fault(&self, started: &mut Started) -> anyhow::Result<()> {
        while let Some(call) = started.running.next_call()? {
            let has_struck = started.running.perform(None)?.fault.is_some();
            if has_struck || started.faults == 0 && call.op == fs_faults::Op::Lock {
                started.faults = started.faults.min(1);
                return hand_over(&mut started.running);
            }
        }
        Ok(())
    }

    fn finish(&mut self, started: Started) -> anyhow::Result<()> {
        let Output {
            exit,
            stdout,
            stderr,
            faults_fired,
            ..
        } = started.running.wait()?;
        io::stdout().write_all(&stdout)?;
        io::stderr().write_all(&stderr)?;
        if started.is_under_test {
            self.exit = Some(exit);
            if faults_fired < started.faults {
                say("the fault never met its call")?;
            }
        }
        say(format!("it {exit}"))
    }
}

fn run_to(running: &mut Running, site: &Site) -> anyhow::Result<()> {
    let mut seen = 0;
    while let Some(call) = running.next_call()? {
        seen += usize::from(site.fits(&call));
        if seen == site.nth {
            return Ok(());
        }
    }
    bail!("the command ended without the call `{site}`")
}

fn hand_over(running: &mut Running) -> anyhow::Result<()> {
    let pid = running
        .detach()
        .context("the command ended before it could be stopped")?;
    say(format!(
        "process {pid} is stopped as that call returns: attach with `gdb -p {pid}`, or `kill -CONT {pid}`"
    ))
}

fn current_goal(file: &Path) -> String {
    let values = fs::read(file)
        .ok()
        .and_then(|bytes| record::values(&bytes).ok());
    let id = values.as_ref().and_then(|values| values["id"].as_str());
    id.unwrap_or("00000000-0000-4000-8000-000000000000")
        .to_owned()
}

fn say(what: impl AsRef<[u8]>) -> anyhow::Result<()> {
    Ok(writeln!(io::stderr(), "replay: {}", visible::line(what))?)
}
