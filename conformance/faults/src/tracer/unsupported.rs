//! Stands in for the tracer on systems that it does not know.

use super::link::Link;
use crate::error::{Result, Untraceable};
use crate::launch::Trace;
use crate::sys::spawn::Tracing;

pub(super) fn start(_: &Trace, _: Link) -> Result<Tracing> {
    Err(Untraceable::Unsupported.into())
}
