//! A command's system calls with the faults that were tried at each, as plain data for reports.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Timeline {
    /// Such as `new`.
    pub command: String,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Step {
    /// Such as `rename .tmp-1 current.md`.
    pub call: String,
    pub marks: Vec<Mark>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mark {
    /// Such as `kill before` or `ENOSPC`.
    pub fault: String,
    /// Whether every rule held under that fault.
    pub held: bool,
}

impl Step {
    pub fn failed(&self) -> bool {
        self.marks.iter().any(|mark| !mark.held)
    }
}
