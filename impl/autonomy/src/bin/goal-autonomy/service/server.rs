//! Accepts clients on both sockets. One thread serves them all.

use std::cell::RefCell;
use std::convert::Infallible;
use std::os::unix::net;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use goal_autonomy::Role;
use rustix::process::{Resource, getrlimit};
use tokio::net::UnixListener;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{sleep, timeout};

use super::connection;
use super::host::Host;
use crate::processes::Badge;

/// How soon to accept again after the table of descriptors was full.
const RETRY: Duration = Duration::from_secs(1);

pub struct Server {
    pub(super) host: Host,
    pub(super) badge: Badge,
    pub(super) owner: net::UnixListener,
    pub(super) agent: net::UnixListener,
}

/// What every task of the service holds.
pub(super) struct Shared {
    pub host: RefCell<Host>,
    pub badge: Badge,
    fatal: mpsc::UnboundedSender<anyhow::Error>,
}

impl Shared {
    /// Starts a task whose error ends the service.
    pub fn spawn(&self, task: impl Future<Output = Result<()>> + 'static) {
        let fatal = self.fatal.clone();
        spawn_local(async move {
            if let Err(error) = task.await {
                let _ = fatal.send(error);
            }
        });
    }
}

impl Server {
    /// Serves until `stop` resolves, and then closes the store.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<()> {
        let (fatal, mut failure) = mpsc::unbounded_channel();
        let shared = Rc::new(Shared {
            host: RefCell::new(self.host),
            badge: self.badge,
            fatal,
        });
        let tasks = LocalSet::new();
        let serving = async {
            tokio::select! {
                biased;
                Some(error) = failure.recv() => Err(error),
                () = stop => Ok(()),
                Err(error) = accept(&shared, Role::Owner, self.owner) => Err(error),
                Err(error) = accept(&shared, Role::Agent, self.agent) => Err(error),
                Err(error) = keep_time(&shared) => Err(error),
            }
        };
        tasks.run_until(serving).await?;
        shared.host.borrow_mut().close()
    }
}

async fn accept(
    shared: &Rc<Shared>,
    role: Role,
    listener: net::UnixListener,
) -> Result<Infallible> {
    let listener = UnixListener::from_std(listener)?;
    // Each socket gets half of the descriptors, so that the agent's clients cannot lock the owner out.
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let share = usize::try_from(descriptors.saturating_sub(32) / 2).unwrap_or(usize::MAX);
    let places = Arc::new(Semaphore::new(share.clamp(1, Semaphore::MAX_PERMITS)));
    loop {
        let place = places.clone().acquire_owned().await?;
        let Ok((stream, _)) = listener.accept().await else {
            sleep(RETRY).await;
            continue;
        };
        let serving = connection::serve(shared.clone(), role, stream);
        shared.spawn(async {
            let _place = place;
            serving.await
        });
    }
}

/// Has the host and all who wait look again when time alone may have changed something.
async fn keep_time(shared: &Shared) -> Result<Infallible> {
    let mut changed = shared.host.borrow().changed.subscribe();
    loop {
        let idle = shared.host.borrow().idle_time().unwrap_or(Duration::MAX);
        if timeout(idle, changed.changed()).await.is_err() {
            let mut host = shared.host.borrow_mut();
            host.catch_up()?;
            host.changed.send_replace(());
        }
    }
}
