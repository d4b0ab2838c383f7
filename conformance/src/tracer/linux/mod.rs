//! Tracing by ptrace, with a seccomp filter so that only file calls stop.

mod arch;
mod decode;
mod session;
#[allow(unsafe_code)]
mod sys;
mod syscalls;
mod task;

pub(super) use session::start;
