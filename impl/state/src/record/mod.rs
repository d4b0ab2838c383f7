//! The records as types that hold only valid states, and their bytes.

mod body;
mod content;
mod file;
mod goal;
mod legacy;
mod memory;
mod time;
mod values;

pub(crate) use content::{Content, Edits, Status};
pub(crate) use file::{Record, decode, encode};
pub(crate) use goal::{Archive, Goal, Reason};
pub(crate) use legacy::{Legacy, sha256};
pub(crate) use memory::{Entries, Memory, Notes};
pub(crate) use time::Time;
pub(crate) use values::{GoalId, Revision};

/// Reads a goal, archive or memory file of `workspace`, and gives it as this helper would write it: the
/// same bytes but for the order of keys. Gives `None` for anything that is not a valid record.
pub fn reencode(bytes: &[u8], workspace: &str) -> Option<String> {
    fn as_kind<R: Record>(bytes: &[u8], workspace: &str) -> Option<String> {
        Some(encode(&decode::<R>(bytes, workspace).ok()?))
    }
    as_kind::<Goal>(bytes, workspace)
        .or_else(|| as_kind::<Archive>(bytes, workspace))
        .or_else(|| as_kind::<Memory>(bytes, workspace))
}
