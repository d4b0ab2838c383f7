//! The commands that connect real agents: `mcp`, `drive` and `run`. They use the agent's socket alone.

mod acp;
mod driver;
mod keeper;
mod link;
mod mcp;
mod meter;
mod preset;
mod process;
mod setup;
mod turn;

use std::ffi::OsString;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use clap::Subcommand;
use tokio::sync::oneshot;

use self::setup::{Options, Setup};
use crate::client::Refused;
use crate::service::{self, Server};
use crate::signals;
use crate::state_dir::StateDir;

#[derive(Subcommand)]
pub enum Command {
    /// Run the service and drive an agent with it
    Run(Options),
    /// Drive an agent that speaks the Agent Client Protocol, beside a running service
    Drive(Options),
    /// Serve the agent's five tools over the Model Context Protocol, on standard input and output
    Mcp,
    /// Run an agent for the driver, and end everything that it starts
    #[command(hide = true)]
    Keep {
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
}

pub fn run(command: Command, dir: StateDir, conversation: Option<String>) -> Result<()> {
    match command {
        Command::Keep { command } => keeper::keep(&command),
        Command::Mcp => block_on(mcp::serve(dir, conversation)),
        Command::Drive(options) => {
            let setup = Setup::new(&dir, conversation, options)?;
            block_on(async {
                end_on_signal(&setup)?;
                match setup
                    .ending
                    .run_until_cancelled(driver::claim(&setup))
                    .await
                {
                    Some(link) => driver::drive(setup, &mut link?).await,
                    None => Ok(()),
                }
            })
        }
        Command::Run(options) => {
            let setup = Setup::new(&dir, conversation, options)?;
            match service::start(&dir, None) {
                Ok(server) => block_on(serve_and_drive(server, setup)),
                Err(error) => Err(explain_rival(error, &setup)),
            }
        }
    }
}

/// The service has a thread of its own, so that a flush never holds up a model's stream.
async fn serve_and_drive(server: Server, setup: Arc<Setup>) -> Result<()> {
    end_on_signal(&setup)?;
    let (stop, stopped) = oneshot::channel::<()>();
    let ending = setup.ending.clone().drop_guard();
    let serving = tokio::task::spawn_blocking(move || {
        let _ending = ending;
        let stopped = async { drop(stopped.await) };
        signals::runtime()?.block_on(server.run(stopped))
    });
    let mut claimed = setup
        .ending
        .run_until_cancelled(driver::claim(&setup))
        .await
        .transpose();
    let mut driven = Ok(());
    if let Ok(Some(link)) = &mut claimed {
        service::announce(&setup.dir);
        driven = driver::drive(setup, link).await;
    }
    // The link stays open until here, so that its turns end as those of a service that stopped.
    drop(stop);
    serving.await??;
    claimed.and(driven)
}

/// If the service that is in the way has a driver, that is what its owner needs to hear.
fn explain_rival(error: anyhow::Error, setup: &Setup) -> anyhow::Error {
    if !error.is::<service::Taken>() {
        return error;
    }
    match block_on(async { driver::claim(setup).await.map(drop) }) {
        Ok(()) => anyhow!("{error}; to give it an agent, use `goal-autonomy drive`"),
        Err(refusal) if refusal.is::<Refused>() => anyhow!("{error}: {refusal}"),
        Err(_) => error,
    }
}

fn end_on_signal(setup: &Setup) -> Result<()> {
    let (signal, ending) = (signals::ending()?, setup.ending.clone());
    tokio::spawn(async move {
        signal.await;
        ending.cancel();
    });
    Ok(())
}

fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = signals::runtime()?;
    let result = runtime.block_on(work);
    // A read of standard input cannot be cancelled, so it is not waited for.
    runtime.shutdown_background();
    result
}

/// 128 bits that nobody can guess.
fn random_hex() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)?;
    Ok(format!("{:032x}", u128::from_ne_bytes(bytes)))
}
