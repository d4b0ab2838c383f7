//! Runs an unmodified program one file-system call at a time.
//!
//! A [`Tracee`] stops before each call that any of its threads or children makes under one directory. The
//! caller then lets the call through, fails it, shortens it, does something else first, or kills the lot.
//! A [`Journal`] records what the calls did to the directory, and [`Cache`] what a power cut could undo.

mod cache;
// Only the Linux tracer makes calls.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
mod call;
mod disk;
mod journal;
mod site;
mod tracee;

#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
#[path = "linux/mod.rs"]
mod platform;
#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
#[path = "unsupported.rs"]
mod platform;

pub(crate) use cache::{Cache, Ordering, Remains};
pub(crate) use call::{Errno, Fault, FileCall, Op, Outcome};
pub(crate) use disk::{Disk, Inode};
pub(crate) use journal::{Journal, Step};
pub(crate) use site::{Site, Sites};
pub(crate) use tracee::{Killer, Tracee, Untraceable};
