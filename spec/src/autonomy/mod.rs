//! The autonomy contract (`autonomy.md`) as a pure model.
//!
//! For each request the model lists the *outcomes* that a service may show: one where the contract is fixed,
//! several where it is Open, and the known wrong ones, each marked with the rule that it breaks. A [`Judge`]
//! compares that list with what a service answered and showed afterwards, and follows the outcome that fits.

mod delay;
mod file;
mod journal;
mod judge;
mod observed;
mod outcome;
mod owner;
mod protocol;
mod queue;
mod state;
#[cfg(test)]
mod tests;
mod tools;
mod turns;
mod violation;

pub use file::damage;
pub use journal::Journal;
pub use judge::{Action, Judge, Snapshot};
pub use protocol::{Reply, Request, Socket};
pub use violation::Violation;
