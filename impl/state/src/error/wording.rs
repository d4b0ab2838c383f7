//! The words for each refusal and failure: what is wrong, where, and what to do next.

use std::fmt::{Display, Formatter, Result};
use std::io::{self, ErrorKind};
use std::path::Path;

use super::{Action, Cause, Error, Irregular, Subject};
use crate::limits::{STORED_BYTES, STORED_DIGITS};

const STORED_MIB: usize = STORED_BYTES >> 20;

impl Display for Error {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match &self.0 {
            Cause::RevisionNotInteger => write!(f, "a revision is an integer, such as 3"),
            Cause::EmptyOption(option) => {
                write!(
                    f,
                    "{option} is empty. Give a directory, or leave the option out."
                )
            }
            Cause::WorkspaceNotUtf8(path) => write!(
                f,
                "The workspace path {} is not UTF-8, so a record cannot hold it. Rename the directory.",
                path.display()
            ),
            Cause::Input(flaw) => {
                write!(
                    f,
                    "Invalid input: {flaw}. Nothing was changed; correct the input and retry."
                )
            }
            Cause::Damaged {
                path,
                flaw,
                likely,
                inspect,
            } => {
                write!(f, "Cannot use {}: {flaw}. ", path.display())?;
                likely.advise(f, inspect)
            }
            Cause::ArchiveAhead {
                path,
                archived,
                current,
                inspect,
            } => write!(
                f,
                "{} holds work that the current goal lacks: it was archived at revision {}, and current.md is \
                 another copy at revision {}. Likely cause: a merge or a restore brought a retired goal back. \
                 Nothing was changed. `{inspect}` shows both; ask the goal's owner which to keep.",
                path.display(),
                archived.0,
                current.0
            ),
            Cause::PathTooLong(path) => write!(
                f,
                "The path of {} leaves no room for the name of an archive. Give a shorter --state-dir.",
                path.display()
            ),
            Cause::NotADirectory(path) => write!(
                f,
                "{} is a symlink or not a directory. Put a real directory there, or give another --state-dir.",
                path.display()
            ),
            Cause::NoGoal => {
                write!(
                    f,
                    "There is no current goal. Create one with `start`, or see `history`."
                )
            }
            Cause::GoalExists { id, revision } => write!(
                f,
                "There is a current goal. Continue it with `checkpoint`, or replace it with \
                 `new --goal-id {} --expected-revision {revision}`.",
                id.as_str()
            ),
            Cause::OtherGoal { given, current } => write!(
                f,
                "--goal-id is {given}, but the current goal is {}. Run `read`, and check that the change is meant for that goal.",
                current.as_str()
            ),
            Cause::OtherRevision {
                subject: Subject::Goal,
                given,
                current,
            } => write!(
                f,
                "--expected-revision is {given}, but the goal is at revision {current}. Run `read`, and redo the change on what it shows."
            ),
            Cause::OtherRevision {
                subject: Subject::Memory,
                given,
                current,
            } => write!(
                f,
                "--expected-revision is {given}, but the memory is at revision {current} (`remember` takes the \
                 memory's revision, 0 while there is none). Run `memory`, and redo the change on what it shows."
            ),
            Cause::StartNotActive(status) => write!(
                f,
                "Invalid input: status: a goal starts active, not {}. Leave status out, then change it with `checkpoint`.",
                status.as_str()
            ),
            Cause::AlreadyCompleted => {
                write!(
                    f,
                    "The goal is completed and takes no checkpoint. Replace it with `new`, or `clear` it."
                )
            }
            Cause::StillPaused(status) => write!(
                f,
                "A paused goal cannot become {}. Resume it first, with a checkpoint that sets status to active.",
                status.as_str()
            ),
            Cause::LastRevision => write!(
                f,
                "The next revision would be over the limit of {STORED_DIGITS} digits. Replace the goal with `new`, or move memory.md aside."
            ),
            Cause::RecordTooLarge => write!(
                f,
                "The record or its archive would be over the limit of {STORED_MIB} MiB. Nothing was changed; shorten its longest texts."
            ),
            Cause::NeedsMigration {
                path,
                sha256,
                status,
            } => write!(
                f,
                "{} is a legacy document. Read it, put its contents into a goal input with status {}, and run \
                 `migrate --expected-sha256 {sha256} --input FILE`.",
                path.display(),
                status.as_str()
            ),
            Cause::NothingToMigrate => {
                write!(
                    f,
                    "There is no current.md to migrate. Create a goal with `start`."
                )
            }
            Cause::NotLegacy { path, flaw } => write!(
                f,
                "{} is not a legacy document: {flaw}. It was left as it is; if `read` accepts it, it needs no migration.",
                path.display()
            ),
            Cause::OtherSha256 { given, actual } => write!(
                f,
                "--expected-sha256 is {given}, but current.md has {actual}. Read the document again, and check the input against it."
            ),
            Cause::LegacyStatusDiffers { given, document } => write!(
                f,
                "Invalid input: status: the legacy document is {0}, but the input makes the goal {1}. Set status to {0}.",
                document.as_str(),
                given.as_str()
            ),
            Cause::BackupDiffers(path) => {
                write!(
                    f,
                    "{} exists, and differs from current.md. Move it aside and retry.",
                    path.display()
                )
            }
            Cause::Io {
                action,
                path,
                error,
            } => disk_error(f, *action, path, error),
            Cause::Answer(error) => write!(
                f,
                "Cannot write the answer: {error}. The command itself succeeded; read the state before repeating it."
            ),
            Cause::Clock => write!(
                f,
                "The system clock is outside the years 1 to 9999. Set it and retry."
            ),
            Cause::Random(error) => {
                write!(
                    f,
                    "Cannot get random bytes for a goal id: {error}. Nothing was changed."
                )
            }
        }
    }
}

fn disk_error(f: &mut Formatter<'_>, action: Action, path: &Path, error: &io::Error) -> Result {
    const RETRY: &str = "The goal and the memory are as they were; remove the cause and retry.";
    let path = path.display();
    let (verb, advice) = match (action, error.kind()) {
        (Action::Lock, ErrorKind::WouldBlock) => {
            return write!(
                f,
                "Another writer holds {path}. Retry in a moment, and never delete the lock file."
            );
        }
        (Action::Read, ErrorKind::FileTooLarge) => {
            return write!(
                f,
                "{path} is over the limit of {STORED_MIB} MiB. It was left as it is; move it aside."
            );
        }
        (Action::FindWorkspace, _) => (
            "use the workspace",
            "Give --workspace an existing directory.",
        ),
        (Action::ReadInput, _) => (
            "read the input",
            "Give --input a JSON file, or `-` for standard input.",
        ),
        (Action::Read | Action::Lock, ErrorKind::PermissionDenied) => (
            "open",
            "Nothing was changed. If another user wrote here, as root in a container does, give the state \
             directory back with `chown -R`; never delete the lock file.",
        ),
        (Action::Read, _) => ("read", RETRY),
        (Action::Create, _) => ("create", RETRY),
        (Action::Lock, _) => ("lock", RETRY),
        (Action::Write, _) => ("write", RETRY),
        (Action::Remove, _) => ("remove", RETRY),
        (Action::Flush, _) => ("flush", RETRY),
        (Action::Confirm, _) => (
            "flush",
            "The change was made, but may not survive a power loss; read the state before repeating it.",
        ),
    };
    write!(f, "Cannot {verb} {path}: {error}. {advice}")
}

impl Display for Irregular {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str("it is a symlink or not a regular file")
    }
}
