//! Handlers for the signals that a command can catch, and children that outlive it.

use std::fs::File;
use std::path::Path;
use std::process::{self, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::flag;

use crate::Result;
use crate::switches::{defect, habit};

static CAUGHT: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

pub fn install() -> Result {
    if defect("termination-exits-zero") {
        flag::register_conditional_shutdown(SIGTERM, 0, Arc::new(true.into()))?;
    }
    for (signal, defective) in [
        (SIGINT, defect("interrupt-rolls-back")),
        (SIGHUP, defect("hangup-removes-lock")),
        (SIGTERM, false),
    ] {
        if defective || habit("finishes-despite-signals") {
            flag::register(signal, Arc::clone(&CAUGHT))?;
        }
    }
    Ok(())
}

pub fn caught() -> bool {
    CAUGHT.load(Ordering::SeqCst)
}

/// Leaves a child behind that runs `script` once this process has exited. `$1` is `path`.
pub fn leave_child(script: &str, path: &Path, inherited: Option<&File>) -> Result {
    let stdin = inherited.map(File::try_clone).transpose()?;
    let script = format!("while kill -0 {}; do :; done; {script}", process::id());
    Command::new("sh")
        .args(["-c", &script, "sh"])
        .arg(path)
        .stdin(stdin.map_or(Stdio::null(), Stdio::from))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    Ok(())
}
