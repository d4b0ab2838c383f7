//! Stands in for the tracer on systems that it does not know.

use std::env::consts::{ARCH, OS};
use std::os::fd::OwnedFd;
use std::process::Command;

use super::Untraceable;
use super::tracee::Link;

pub(super) fn start(_: &Command, _: [OwnedFd; 3], _: Link) -> Result<(), Untraceable> {
    Err(Untraceable(format!(
        "tracing needs Linux on x86_64 or aarch64, and this is {OS} on {ARCH}"
    )))
}
