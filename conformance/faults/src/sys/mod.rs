//! The raw calls: the only unsafe code in the project.
//!
//! The standard library cannot start a child that waits to be seized, or prepare one without a costly `fork`.
//! The safe ptrace wrappers cannot pass on the real-time signals that runtimes use.

#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
pub(crate) mod arch;
pub(crate) mod guardian;
#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
pub(crate) mod ptrace;
pub(crate) mod spawn;

use std::ffi::c_int;
use std::{io, mem, ptr};

use rustix::process::Pid;

/// Whether this process ignores `signal`, as it does SIGHUP under `nohup`.
pub(crate) fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and without a new action the call only fills in the old one.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// With SIGCHLD ignored, as a caller may leave it, the kernel discards how each child ended.
pub(crate) fn keep_exit_statuses() {
    if is_ignored(libc::SIGCHLD) {
        // SAFETY: the call takes numbers, and installs no handler.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    }
}

/// Has large blocks go back to the system when they are freed. Left alone, glibc learns to keep them, in each thread.
pub fn release_large_blocks() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: the call takes numbers.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
    }
}

/// The group of a process. A kernel thread has none, which `rustix` does not allow for.
pub(crate) fn group_of(process: Pid) -> Option<Pid> {
    // SAFETY: the call takes a number.
    Pid::from_raw(unsafe { libc::getpgid(process.as_raw_pid()) }.max(0))
}

/// It allocates nothing, so a child may use it.
fn checked(result: impl Into<i64>) -> io::Result<()> {
    if result.into() == -1 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}
