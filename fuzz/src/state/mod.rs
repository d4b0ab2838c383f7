//! The targets for `goal-state`.

mod differential;
mod disk;
mod mutator;
mod parsers;
mod records;
mod request;
mod script;
pub mod seeds;
mod sequences;
mod tally;
mod values;

pub use differential::differential;
pub use mutator::Mutator;
pub use parsers::parsers;
pub use records::records;
pub use sequences::sequences;

/// The imagined directory that holds everything.
const ROOT: &str = "/fuzz";
const WORKSPACE: &str = "/fuzz/ws";
