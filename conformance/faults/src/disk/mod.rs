//! What a program's calls did to a directory, and what a power cut could undo.

mod access;
mod cache;
mod content;
mod journal;
mod losses;
mod mirror;
mod restore;
mod tree;

pub use cache::Cache;
pub use content::Content;
pub use journal::{Journal, Step};
pub(crate) use losses::Cut;
pub use losses::{Directories, Lost};
pub use mirror::Mirror;
pub use tree::{Changes, Disk, FileId, Kind, Node};
