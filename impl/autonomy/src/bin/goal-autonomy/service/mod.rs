//! The service: the state machine with a clock, a disk and two sockets around it.

mod clock;
mod connection;
mod database;
mod host;
mod server;
mod state_file;

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixListener;
use std::path::Path;

use anyhow::{Context, Result, bail};
use goal_autonomy::{Role, Time};
use rustix::fs::Mode;

use self::clock::Clock;
use self::host::Host;
pub use self::server::Server;
use crate::state_dir::StateDir;

/// Takes over the directory, recovers its state and listens. Call it before starting any thread.
///
/// There is no shutdown to match: whatever was acknowledged is on disk, so any signal may end the process.
pub fn start(dir: &StateDir, manual_clock: Option<Time>) -> Result<Server> {
    let (owner, agent) = (dir.socket(Role::Owner)?, dir.socket(Role::Agent)?);
    let path = dir.path();
    let host = Host::open(path, claim(path)?, Clock::new(manual_clock)?)?;
    let server = Server::new(
        host,
        [
            (Role::Owner, listen(&owner)?),
            (Role::Agent, listen(&agent)?),
        ],
    );
    // Nobody may be reading, which is no reason to stop.
    let _ = writeln!(std::io::stdout(), "listening in {path:?}");
    Ok(server)
}

/// Locks the directory itself: there is no lock file to delete, and the lock ends with the process.
fn claim(path: &Path) -> Result<File> {
    let opened = DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .and_then(|()| File::open(path));
    let dir =
        opened.with_context(|| format!("cannot use {} as the state directory", path.display()))?;
    match dir.try_lock() {
        Ok(()) => Ok(dir),
        Err(TryLockError::WouldBlock) => bail!("another service is running in {}", path.display()),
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
