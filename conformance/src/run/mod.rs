//! Cases, and the way from them to a report: select, execute, grade. It knows no particular suite.

pub(crate) mod baseline;
pub(crate) mod case;
pub(crate) mod confirm;
pub(crate) mod execute;
pub(crate) mod finding;
pub(crate) mod grade;
pub(crate) mod last_failed;
pub(crate) mod order;
mod progress;
pub(crate) mod releases;
pub(crate) mod replay;
pub(crate) mod repro;
pub(crate) mod select;

/// As much as a main thread has, for the deeply nested values that cases hold.
pub(crate) const STACK_SIZE: usize = 8 << 20;
