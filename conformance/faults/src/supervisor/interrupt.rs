//! Kills every supervised program when this process is told to stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::time::Duration;

use rustix::process::Pid;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use super::group;
use crate::error::{Error, Result};
use crate::sys::{self, guardian};

/// How long the process gets to wind down by itself once its programs are gone.
const GRACE: Duration = Duration::from_secs(3);

static RECEIVED: AtomicI32 = AtomicI32::new(0);

pub fn received() -> bool {
    RECEIVED.load(SeqCst) != 0
}

/// Takes over SIGINT, SIGTERM and SIGHUP. After one of them, every start and wait fails with
/// [`Error::Interrupted`]. If the process is still there a few seconds later, it calls `last_resort` and dies.
pub fn watch(last_resort: impl FnOnce() + Send + 'static) -> Result<()> {
    // With a handler, a write past `ulimit -f` is an error that can be reported. Children do not inherit it.
    signal_hook::flag::register(SIGXFSZ, Arc::default())
        .map_err(Error::machine("watch for signals"))?;
    let mut wanted = vec![SIGINT, SIGTERM];
    // Under nohup it must stay ignored.
    if !sys::is_ignored(SIGHUP) {
        wanted.push(SIGHUP);
    }
    let mut signals = Signals::new(wanted).map_err(Error::machine("watch for signals"))?;
    let started = std::thread::Builder::new().spawn(move || {
        if let Some(signal) = signals.forever().next() {
            RECEIVED.store(signal, SeqCst);
            for leader in guardian::leaders().into_iter().filter_map(Pid::from_raw) {
                group::kill(leader);
            }
            std::thread::sleep(GRACE);
            last_resort();
            die_if_received();
        }
    });
    started.map(drop).map_err(Error::machine("start a thread"))
}

/// Dies of the signal itself, which tells a calling shell to stop as well.
pub fn die_if_received() {
    if received() {
        let signal = RECEIVED.load(SeqCst);
        // A container's first process cannot die of its own signal.
        if std::process::id() == 1 {
            std::process::exit(128 + signal);
        }
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
}

pub(super) fn check() -> Result<()> {
    if received() {
        Err(Error::Interrupted)
    } else {
        Ok(())
    }
}
