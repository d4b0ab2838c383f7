//! Why a command was refused or failed, as data. The words are in the modules below.

mod damage;
mod flaw;
mod flaw_wording;
mod wording;

use std::io;
use std::path::{Path, PathBuf};

pub(crate) use damage::{InspectCommand, LikelyCause};
pub(crate) use flaw::{Excerpt, Expected, Flaw, Problem};

use crate::record::{Goal, GoalId, Status};

/// A refusal or a failure. Its text says what is wrong, where, and what to do next.
#[derive(Debug)]
pub struct Error(Cause);

impl std::error::Error for Error {}

impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        Self(cause)
    }
}

#[derive(Debug)]
pub(crate) enum Cause {
    RevisionNotInteger,
    EmptyOption(&'static str),
    WorkspaceNotUtf8(PathBuf),
    Input(Flaw),
    Damaged {
        path: PathBuf,
        flaw: Flaw,
        likely: LikelyCause,
        inspect: InspectCommand,
    },
    ArchiveAhead {
        path: PathBuf,
        archived: Excerpt,
        current: Excerpt,
        inspect: Box<InspectCommand>,
    },
    PathTooLong(PathBuf),
    NotADirectory(PathBuf),
    NoGoal,
    GoalExists {
        id: GoalId,
        revision: String,
    },
    OtherGoal {
        given: Excerpt,
        current: GoalId,
    },
    OtherRevision {
        subject: Subject,
        given: Excerpt,
        current: String,
    },
    StartNotActive(Status),
    AlreadyCompleted,
    StillPaused(Status),
    LastRevision,
    RecordTooLarge,
    NeedsMigration {
        path: PathBuf,
        sha256: String,
        status: Status,
    },
    NothingToMigrate,
    NotLegacy {
        path: PathBuf,
        flaw: Flaw,
    },
    OtherSha256 {
        given: Excerpt,
        actual: String,
    },
    LegacyStatusDiffers {
        given: Status,
        document: Status,
    },
    BackupDiffers(PathBuf),
    Io {
        action: Action,
        path: PathBuf,
        error: io::Error,
    },
    Answer(io::Error),
    Clock,
    Random(io::Error),
}

impl Cause {
    /// Whether the disk failed, as opposed to holding something that this helper cannot use.
    pub(crate) fn is_disk_failure(&self) -> bool {
        use io::ErrorKind::{FileTooLarge, NotADirectory, PermissionDenied};
        matches!(self, Self::Io { error, .. }
            if error.raw_os_error().is_some()
                && !matches!(error.kind(), FileTooLarge | NotADirectory | PermissionDenied))
    }

    pub(crate) fn goal_exists(goal: &Goal) -> Self {
        Self::GoalExists {
            id: goal.id.clone(),
            revision: goal.revision.as_str().to_owned(),
        }
    }
}

/// Whose revision is meant.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Subject {
    Goal,
    Memory,
}

/// What was being done to a path when the disk said no.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Action {
    FindWorkspace,
    ReadInput,
    Read,
    Create,
    Lock,
    Write,
    Remove,
    Flush,
    /// The last flush, when the change can be seen already.
    Confirm,
}

impl Action {
    pub(crate) fn on(self, path: &Path) -> impl FnOnce(io::Error) -> Cause {
        move |error| Cause::Io {
            action: self,
            path: path.to_owned(),
            error,
        }
    }
}

/// A symlink, or anything else that is no regular file, where a state file belongs.
#[derive(Debug)]
pub(crate) struct Irregular;

impl std::error::Error for Irregular {}
