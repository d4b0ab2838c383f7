//! The commands that connect real agents: `mcp`, `drive` and `run`. They use the agent's socket alone.

mod agent;
mod driver;
mod link;
mod mcp;
mod permission;
mod process;
mod transcript;
mod turn;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use goal_autonomy::Role;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use crate::service;
use crate::state_dir::StateDir;

#[derive(Subcommand)]
pub enum Command {
    /// Run the service and drive an agent with it
    Run(Options),
    /// Drive an agent that speaks the Agent Client Protocol, beside a running service
    Drive(Options),
    /// Serve the agent's five tools over the Model Context Protocol, on standard input and output
    Mcp,
}

#[derive(Args)]
pub struct Options {
    /// The agent's working directory
    #[arg(long, value_name = "DIR", default_value = ".")]
    cwd: PathBuf,
    /// Deny a request for permission that the owner has not answered in this time
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = duration)]
    permission_timeout: Duration,
    /// Take an agent that is silent for this long to have hung
    #[arg(long, value_name = "TIME", default_value = "15m", value_parser = duration)]
    hang_timeout: Duration,
    /// Fail a turn that takes longer than this
    #[arg(long, value_name = "TIME", default_value = "2h", value_parser = duration)]
    turn_timeout: Duration,
    /// Keep at most this many agents running; each conversation has its own
    #[arg(long, value_name = "COUNT", default_value = "16")]
    max_agents: NonZeroUsize,
    /// The agent's command line
    #[arg(last = true, required = true, value_name = "AGENT")]
    agent: Vec<OsString>,
}

/// What every turn needs. The paths are absolute, since the agent runs elsewhere.
struct Setup {
    dir: StateDir,
    program: PathBuf,
    options: Options,
}

impl Setup {
    fn new(dir: &StateDir, mut options: Options) -> Result<Self> {
        let dir = StateDir::choose(Some(std::path::absolute(dir.path())?))?;
        dir.socket(Role::Agent)?;
        ensure!(
            dir.path().to_str().is_some(),
            "the state directory's path must be UTF-8 to be passed to an agent"
        );
        ensure!(
            options.cwd.is_dir(),
            "--cwd {} is not a directory",
            options.cwd.display()
        );
        options.cwd = options.cwd.canonicalize()?;
        if let Some(command) = options
            .agent
            .first_mut()
            .filter(|command| command.as_encoded_bytes().contains(&b'/'))
        {
            *command = std::path::absolute(&*command)?.into();
        }
        Ok(Self {
            dir,
            program: std::env::current_exe().context("cannot find this program")?,
            options,
        })
    }
}

pub fn run(command: Command, dir: StateDir, conversation: Option<String>) -> Result<()> {
    match command {
        Command::Mcp => until_signal(mcp::serve(dir, conversation)),
        Command::Drive(options) => until_signal(driver::drive(Setup::new(&dir, options)?)),
        Command::Run(options) => {
            let setup = Setup::new(&dir, options)?;
            let server = service::start(&dir, None)?;
            let (report, failure) = oneshot::channel();
            std::thread::spawn(move || report.send(server.run()));
            until_signal(async {
                tokio::select! {
                    result = driver::drive(setup) => result,
                    result = failure => match result.context("the service stopped")?? {},
                }
            })
        }
    }
}

/// Runs `work` until it ends or a signal comes. Its tasks are dropped either way, which stops the agents.
fn until_signal(work: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let result = runtime.block_on(async {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            result = work => result,
            _ = interrupt.recv() => Ok(()),
            _ = terminate.recv() => Ok(()),
        }
    });
    // A read of standard input cannot be cancelled, so it is not waited for.
    runtime.shutdown_background();
    result
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 60 * 60);
    let parsed = text
        .parse::<jiff::SignedDuration>()
        .ok()
        .and_then(|time| Duration::try_from(time).ok());
    parsed
        .filter(|time| !time.is_zero() && *time <= YEAR)
        .ok_or("write a time such as 30s, 5m or 2h, up to a year")
}
