//! Ends every live helper, and removes every sandbox, when the runner is told to stop.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::process::{Pid, Signal};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::helper::sandbox;

/// How long the cases get to wind down by themselves once their helpers are gone.
const GRACE: Duration = Duration::from_secs(3);

static RECEIVED: AtomicI32 = AtomicI32::new(0);
static LIVE_GROUPS: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

pub(crate) fn received() -> bool {
    RECEIVED.load(Ordering::SeqCst) != 0
}

/// Starts to watch for signals, on behalf of a run whose sandboxes are under `scratch`.
pub(crate) fn watch(scratch: PathBuf) -> io::Result<()> {
    // Under nohup stderr is no terminal, and SIGHUP must stay ignored.
    let hangup = io::stderr().is_terminal().then_some(SIGHUP);
    let mut signals = Signals::new([SIGINT, SIGTERM].into_iter().chain(hangup))?;
    std::thread::Builder::new().spawn(move || {
        if let Some(signal) = signals.forever().next() {
            RECEIVED.store(signal, Ordering::SeqCst);
            live_groups().iter().copied().for_each(kill);
            std::thread::sleep(GRACE);
            let _ = sandbox::remove(&scratch);
            die_if_received();
        }
    })?;
    Ok(())
}

/// Dies of the signal itself, which tells a calling shell to stop as well.
pub(crate) fn die_if_received() {
    if received() {
        let _ = signal_hook::low_level::emulate_default_handler(RECEIVED.load(Ordering::SeqCst));
    }
}

/// While this lives, an interrupt kills the process group. Drop it before its leader is reaped, after which
/// the id may be someone else's.
#[derive(Debug)]
pub(crate) struct LiveGroup(Option<Pid>);

impl LiveGroup {
    pub fn register(leader: u32) -> Self {
        let group = Self(i32::try_from(leader).ok().and_then(Pid::from_raw));
        live_groups().extend(group.0);
        if received() {
            group.kill();
        }
        group
    }

    pub fn kill(&self) {
        self.0.into_iter().for_each(kill);
    }
}

impl Drop for LiveGroup {
    fn drop(&mut self) {
        live_groups().retain(|&leader| Some(leader) != self.0);
    }
}

fn live_groups() -> MutexGuard<'static, Vec<Pid>> {
    LIVE_GROUPS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn kill(leader: Pid) {
    // The leader may have left its group, or not have made it yet. An error means that it is gone.
    let _ = rustix::process::kill_process_group(leader, Signal::KILL);
    let _ = rustix::process::kill_process(leader, Signal::KILL);
}
