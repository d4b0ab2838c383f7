//! Starting a helper: its command, its sandbox, its world and its limits.

mod args;
pub(crate) mod context;
mod locales;
pub(crate) mod machine;
pub(crate) mod probes;
pub(crate) mod process;
pub(crate) mod sandbox;
pub(crate) mod timeouts;
pub(crate) mod world;

pub(crate) use args::{DEFAULT_TIMEOUT, HelperArgs, Words, anchored};
pub(crate) use fs_faults::interrupt;
