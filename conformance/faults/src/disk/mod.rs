//! What a program's calls did to a directory, and what a power cut could undo.

mod cache;
mod journal;
mod tree;

pub use cache::{Cache, Ordering, Remains};
pub use journal::{Journal, Step};
pub use tree::Disk;
