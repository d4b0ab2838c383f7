//! The keeper: a process between the driver and an agent, which ends everything that the agent has started.
//!
//! It adopts whatever detaches itself, and it outlives a driver that is killed. Its standard error is a socket, and
//! the end of that socket's input is its order to act.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, wait};

use crate::{processes, signals};

/// How long processes get to tidy up, such as to remove a lock file, before they are killed.
const GRACE: Duration = Duration::from_millis(150);
/// A process that is stuck in the kernel, or is root's, is not waited for longer than this.
const GIVE_UP_AFTER: Duration = Duration::from_secs(2);
const SWEEP_EVERY: Duration = Duration::from_millis(10);

pub fn keep(command: &[OsString]) -> Result<()> {
    // Signals from the terminal are for the driver, which stops in good order.
    rustix::process::setsid()?;
    #[cfg(target_os = "linux")]
    {
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        // Whoever kills the service by its name leaves the keeper to clean up.
        rustix::thread::set_name(c"agent-keeper")?;
    }
    let runtime = signals::runtime()?;
    let ending = runtime.block_on(async { signals::ending() })?;
    let mut lifeline = File::from(io::stderr().as_fd().try_clone_to_owned()?);

    let (program, arguments) = command.split_first().context("no agent was named")?;
    let mut agent = Command::new(program)
        .args(arguments)
        .process_group(0)
        .stderr(Stdio::piped())
        .spawn()
        .with_context(|| program.display().to_string())?;
    let group = Pid::from_child(&agent);
    // The driver must see the end of the output when the agent closes it.
    rustix::stdio::dup2_stdout(File::open("/dev/null")?)?;
    let mut errors = agent.stderr.take().context("the agent has no stderr")?;
    let (copying, copied) = mpsc::channel();
    thread::spawn(move || copying.send(io::copy(&mut errors, &mut io::stderr())));

    let (exit, exited) = tokio::sync::oneshot::channel();
    let (reaping, childless) = mpsc::channel::<()>();
    thread::spawn(move || {
        reap(group, exit);
        drop(reaping);
    });
    let ordered = runtime.spawn_blocking(move || io::copy(&mut lifeline, &mut io::sink()));
    runtime.block_on(async {
        tokio::select! {
            () = ending => {}
            _ = ordered => {}
            _ = exited => {}
        }
    });
    runtime.shutdown_background();

    let is_over = |wait| childless.recv_timeout(wait) != Err(mpsc::RecvTimeoutError::Timeout);
    let signal_all = |signals: &[Signal]| {
        // Without `/proc`, the group is all that can be found.
        if !signal_below(|pid| pid.cast_unsigned() == std::process::id(), signals) {
            signals
                .iter()
                .for_each(|signal| _ = kill_process_group(group, *signal));
        }
    };
    // An interactive shell ignores the first of these.
    signal_all(&[Signal::TERM, Signal::HUP]);
    is_over(GRACE);
    let since = Instant::now();
    loop {
        signal_all(&[Signal::KILL]);
        if is_over(SWEEP_EVERY) || since.elapsed() > GIVE_UP_AFTER {
            break;
        }
    }
    // The agent's last words say why it exited.
    let _ = copied.recv_timeout(GRACE);
    Ok(())
}

/// Waits until no child is left, and tells when the agent itself has exited.
fn reap(agent: Pid, exit: tokio::sync::oneshot::Sender<()>) {
    let mut exit = Some(exit);
    loop {
        match wait(WaitOptions::empty()) {
            Ok(Some((pid, _))) if pid == agent => drop(exit.take()),
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => return,
        }
    }
}

/// Signals the processes that `is_root` picks and all below them, except this one. Returns whether it found any.
///
/// Parents come first, or a shell would go on to its next command.
pub fn signal_below(is_root: impl Fn(i32) -> bool, signals: &[Signal]) -> bool {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut children: HashMap<i32, Vec<i32>> = HashMap::new();
    let mut pending = Vec::new();
    for pid in entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()) {
        match processes::parent(pid) {
            Ok(parent) if is_root(pid) && !is_root(parent) => pending.push(pid),
            Ok(parent) => children.entry(parent).or_default().push(pid),
            Err(_) => {}
        }
    }
    let mut found = false;
    while let Some(pid) = pending.pop() {
        pending.extend(children.remove(&pid).unwrap_or_default());
        if let Some(pid) = Pid::from_raw(pid)
            && pid != rustix::process::getpid()
        {
            for signal in signals {
                found |= kill_process(pid, *signal).is_ok();
            }
        }
    }
    found
}
