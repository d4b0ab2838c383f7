//! The reference helper for the goal state contract.
//!
//! A [`Store`] executes [`Command`]s on one state directory and answers in JSON. It reaches files only
//! through a [`Disk`], and takes times and ids only from an [`Environment`]; [`Os`] is the real one of each.
//!
//! ```
//! use goal_state::{Command, Os, Store};
//!
//! let directory = tempfile::tempdir()?;
//! let workspace = directory.path().canonicalize()?;
//! let store = Store::new(Os, Os, workspace.to_str().ok_or("not UTF-8")?, ".use-goal".as_ref());
//! assert_eq!(store.execute(Command::Read)?, "null");
//!
//! let input = br#"{"title": "Ship", "objective": "Release it", "next_action": "Tag it",
//!                  "criteria": [{"text": "Tagged", "done": false, "evidence": []}]}"#;
//! let goal = store.execute(Command::Start { input })?;
//! assert_eq!(store.execute(Command::Read)?, goal);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cli;
mod command;
mod error;
mod host;
mod json;
mod limits;
mod os;
mod record;
mod store;
mod stream;
mod transition;

pub use cli::run;
pub use command::{Command, ExpectedRevision};
pub use error::Error;
pub use host::{Disk, EntryKind, Environment};
pub use os::Os;
pub use record::reencode;
pub use store::Store;
