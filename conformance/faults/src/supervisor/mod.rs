//! Starts programs, traced or not, and sees each one and all that it starts to their end.

mod ends;
mod group;
pub mod interrupt;
mod linger;
mod output;
mod pipes;
mod running;
mod stops;
mod watch;

use std::sync::Arc;

pub use output::{Exit, OUTPUT_CAP, Output};
pub use running::Running;
pub use stops::{Event, Performed};
pub use watch::wait_all;

use crate::error::Result;
use crate::launch::Launch;

/// Use one for all the runs of a program, since it learns whether the program's children are worth waiting for.
#[derive(Clone, Default)]
pub struct Supervisor {
    linger: Arc<linger::Linger>,
}

impl Supervisor {
    pub fn start(&self, launch: &Launch) -> Result<Running> {
        crate::sys::keep_exit_statuses();
        Running::start(launch, Arc::clone(&self.linger))
    }
}
