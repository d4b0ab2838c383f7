//! The service: the state machine with a clock, a disk and two sockets around it.

mod clock;
mod connection;
mod database;
mod host;
mod mark;
mod schema;
mod server;
mod state_file;

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use goal_autonomy::{Role, Time};
use rustix::fs::Mode;

use self::clock::Clock;
use self::host::Host;
pub use self::server::Server;
use self::state_file::flush_directory;
use crate::processes::Badge;
use crate::signals;
use crate::state_dir::StateDir;

/// Another service holds the directory.
#[derive(Debug)]
pub struct Taken(PathBuf);

impl std::fmt::Display for Taken {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "another service is running in {}", self.0.display())
    }
}

impl std::error::Error for Taken {}

/// Takes over the directory, recovers its state and listens. Call it before starting any thread.
pub fn start(dir: &StateDir, manual_clock: Option<Time>) -> Result<Server> {
    let (owner, agent) = (dir.socket(Role::Owner)?, dir.socket(Role::Agent)?);
    let clock = manual_clock.map_or(Clock::Real, Clock::Manual);
    Ok(Server {
        host: Host::open(dir.path(), claim(dir.path())?, clock)?,
        badge: Badge::of_service(dir)?,
        owner: listen(&owner)?,
        agent: listen(&agent)?,
    })
}

/// Says that both sockets accept connections.
pub fn announce(dir: &StateDir) {
    // Nobody may be reading, which is no reason to stop.
    let _ = writeln!(std::io::stdout(), "listening in {:?}", dir.path());
}

/// Runs the service until a signal comes. Whatever was acknowledged is on disk, so that may be any signal.
pub fn serve(dir: &StateDir, manual_clock: Option<Time>) -> Result<()> {
    let server = start(dir, manual_clock)?;
    signals::runtime()?.block_on(async {
        let ending = signals::ending()?;
        announce(dir);
        server.run(ending).await
    })
}

/// Makes the directory and its missing parents, so that they outlast a power cut.
fn create(path: &Path) -> std::io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing = Vec::from_iter(path.ancestors().take_while(|dir| !dir.exists()));
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&path)?;
    let mut parents = missing.iter().filter_map(|dir| dir.parent());
    parents.try_for_each(|parent| flush_directory(&File::open(parent)?))
}

/// Locks the directory itself: there is no lock file to delete, and the lock ends with the process.
fn claim(path: &Path) -> Result<File> {
    let opened = create(path).and_then(|()| File::open(path));
    let dir =
        opened.with_context(|| format!("cannot use {} as the state directory", path.display()))?;
    match dir.try_lock() {
        Ok(()) => Ok(dir),
        Err(TryLockError::WouldBlock) => Err(Taken(path.to_owned()).into()),
        Err(TryLockError::Error(error)) => {
            Err(error).with_context(|| format!("cannot lock {}", path.display()))
        }
    }
}

fn listen(path: &Path) -> Result<UnixListener> {
    let context = || format!("cannot listen on {}", path.display());
    if let Err(error) = fs::remove_file(path)
        && error.kind() != ErrorKind::NotFound
    {
        return Err(error).with_context(context);
    }
    // The socket is born with mode 0600. A chmod after the bind would leave a moment in which others can connect.
    let usual = rustix::process::umask(Mode::from_raw_mode(0o177));
    let listener = UnixListener::bind(path);
    rustix::process::umask(usual);
    listener
        .and_then(|listener| listener.set_nonblocking(true).map(|()| listener))
        .with_context(context)
}
