//! Tracing by ptrace, with a seccomp filter so that only file calls stop.

mod confine;
mod decode;
mod filter;
mod inject;
mod session;
mod syscalls;
mod task;
mod whims;

pub(super) use session::start;
