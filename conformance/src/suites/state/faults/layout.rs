//! Where the state directory is.
//!
//! The judges see every state as if it were in the default place. Only the disk and the calls differ.

use std::path::Path;

use goal_spec::state::{Call, Entry, Files};

use super::normalize::{STATE_DIRS, matters};
use crate::suites::state::scenes::{STATE_DIR, WORKSPACE};

/// Where the judges see a default state directory that the helper should not have made.
const STRAY: &str = "ws/.use-goal (not the --state-dir)";

/// The state directory's path from the workspace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Layout(pub &'static str);

impl Layout {
    pub const DEFAULT: Layout = Layout(STATE_DIRS[0]);
    pub const ELSEWHERE: Layout = Layout(STATE_DIRS[1]);

    pub fn holds(self, path: &Path) -> bool {
        path.starts_with(self.0)
    }

    /// Whether `path` lies in the state directory, and is not that itself.
    pub fn is_inside(self, path: &Path) -> bool {
        self.holds(path) && path != Path::new(self.0)
    }

    pub fn is_lock(self, path: &Path) -> bool {
        path.strip_prefix(self.0) == Ok(Path::new(".lock"))
    }

    pub fn is_record(self, path: &Path) -> bool {
        let Ok(inside) = path.strip_prefix(self.0) else {
            return false;
        };
        let is_archive = inside.parent() == Some(Path::new("history"))
            && inside
                .extension()
                .is_some_and(|extension| extension == "md")
            && inside.file_name().is_some_and(matters);
        is_archive || inside == Path::new("current.md") || inside == Path::new("memory.md")
    }

    pub fn call(self, call: &Call) -> Call {
        let mut call = call.clone();
        if self != Layout::DEFAULT {
            call.args.splice(..0, ["--state-dir".into(), self.0.into()]);
        }
        call
    }

    pub fn to_disk(self, files: &Files) -> Files {
        self.moved(files, [(STATE_DIR, &self.path()), (STRAY, STATE_DIR)])
    }

    pub fn as_judged(self, files: &Files) -> Files {
        self.moved(files, [(&self.path(), STATE_DIR), (STATE_DIR, STRAY)])
    }

    fn path(self) -> String {
        format!("{WORKSPACE}/{}", self.0)
    }

    fn moved(self, files: &Files, moves: [(&str, &str); 2]) -> Files {
        let mut moved = files.clone();
        if self == Layout::DEFAULT {
            return moved;
        }
        moved.entries.clear();
        for (path, entry) in &files.entries {
            let found = moves
                .iter()
                .find(|(from, _)| Path::new(path).starts_with(from));
            let path = found.map_or(path.clone(), |(from, to)| path.replacen(from, to, 1));
            moved.put(&path, Entry::clone(entry));
        }
        moved
    }

    /// Adds the directories above the state directory, which no command is then left to make.
    pub fn make_parents(self, files: &mut Files) {
        if let Some((parent, _)) = self.path().rsplit_once('/') {
            files.put(parent, Entry::Directory);
        }
    }
}
