//! What brings a finding about again, as plain data: commands, their faults, pauses and a held lock.

use std::path::PathBuf;

use fs_faults::{Launch, Site};
use serde::{Deserialize, Serialize};

use crate::helper::process::Call;
use crate::helper::sandbox::Tree;

/// As a whole argument, it stands for the id of the goal that is current when the command starts.
pub(crate) const CURRENT_GOAL: &str = "<current goal>";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Act<C = Call> {
    /// Runs a command to its end, with any faults that it carries.
    Run(C),
    /// Runs a traced command up to one of its calls.
    Pause(C, Site),
    /// Lets the command that has been paused longest run to its end.
    Resume,
    /// Takes an exclusive `flock` on this file, for the rest of the replay.
    Hold(PathBuf),
}

/// The first command is the one under test.
#[derive(Clone, Debug, Default)]
pub(crate) struct Replay {
    /// A sandbox's path, and what it holds before the first act.
    pub root: PathBuf,
    pub files: Tree,
    /// The record to read for [`CURRENT_GOAL`].
    pub goal_file: PathBuf,
    pub acts: Vec<Act>,
}

impl Replay {
    /// Commands that come after a fault, which the caller puts before them.
    pub fn following(acts: Vec<Act>) -> Replay {
        Replay {
            acts,
            ..Replay::default()
        }
    }
}

/// A replay as `repro.sh` hands it to `goal-conform replay`, with the sandbox already laid down.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Saved {
    pub goal_file: PathBuf,
    pub acts: Vec<Act<Launch>>,
}
