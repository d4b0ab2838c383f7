//! What could have happened to a recorded run: the disks that a kill or a power cut leaves, and the errors that
//! its calls can meet. Judging them is up to the caller.

mod errors;
mod states;

pub use errors::{Likelihood, possible_faults, sample_series};
pub use states::{Search, State, States};
