//! Guesses what happened to a damaged file, and says what to do about it.

use std::fmt::{Display, Formatter, Result};
use std::path::{Path, PathBuf};

use super::{Flaw, Problem};

#[derive(Clone, Copy, Debug)]
pub(crate) enum LikelyCause {
    Merge,
    LineEnds,
    Editor,
    Formatter,
    BodyEdited,
    CutOff,
    Moved,
    Copy,
    OtherHelper,
    HandEdit,
}

impl LikelyCause {
    pub(crate) fn of(bytes: &[u8], flaw: &Flaw) -> Self {
        let mut lines = bytes.split(|&byte| byte == b'\n');
        let marks = [&b"\xef\xbb\xbf"[..], b"\xff\xfe", b"\xfe\xff"];
        match &flaw.0.problem {
            Problem::Misnamed(_) => Self::Copy,
            _ if lines.any(|line| line.starts_with(b"<<<<<<<")) => Self::Merge,
            _ if bytes.starts_with(b"---\r") => Self::LineEnds,
            _ if marks.iter().any(|mark| bytes.starts_with(mark)) => Self::Editor,
            Problem::OtherWorkspace { .. } => Self::Moved,
            Problem::UnclosedFrontmatter => Self::CutOff,
            _ if bytes.last().is_none_or(|&last| last == 0) => Self::CutOff,
            Problem::BodyDiffers {
                same_words: false, ..
            } => Self::BodyEdited,
            Problem::BodyDiffers { .. } if !bytes.ends_with(b"\n") => Self::Editor,
            Problem::BodyDiffers { .. }
            | Problem::Misspelled { .. }
            | Problem::NotAMember(_)
            | Problem::Syntax(_) => Self::Formatter,
            Problem::Unexpected { .. } if flaw.0.path == ".schema_version" => Self::OtherHelper,
            _ => Self::HandEdit,
        }
    }

    pub(super) fn advise(self, f: &mut Formatter<'_>, inspect: &InspectCommand) -> Result {
        let cause = match self {
            Self::Merge => "a merge left its conflict markers",
            Self::LineEnds => "Git's autocrlf or an editor changed the line ends",
            Self::Editor => "an editor saved it",
            Self::Formatter => "a formatter such as Prettier, or an edit by hand, rewrote it",
            Self::BodyEdited => "the body was edited by hand or cut short",
            Self::CutOff => "a copy or a write was cut off",
            Self::Moved => "the project was moved or cloned, or --workspace is wrong",
            Self::Copy => "a sync client or a person made a copy",
            Self::OtherHelper => "a newer helper wrote it",
            Self::HandEdit => "it was edited by hand",
        };
        write!(f, "Likely cause: {cause}. The file was left as it is. ")?;
        match self {
            Self::LineEnds | Self::Editor | Self::Formatter => {
                write!(
                    f,
                    "`{inspect} --fix` mends it where nothing is in doubt, and keeps the original."
                )
            }
            Self::Moved => write!(
                f,
                "If this is the same project, `{inspect} --adopt` takes its records over and keeps the originals."
            ),
            Self::OtherHelper => write!(f, "Use that helper; `{inspect}` shows the details."),
            _ => write!(
                f,
                "`{inspect}` shows the choices; do not start over without asking its owner."
            ),
        }
    }
}

/// The command that examines one state directory, spelled for a shell.
#[derive(Debug)]
pub(crate) struct InspectCommand {
    pub(crate) directory: PathBuf,
    pub(crate) workspace: PathBuf,
}

impl Display for InspectCommand {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "goal-conform inspect {}", quoted(&self.directory))?;
        if self.directory != self.workspace.join(".use-goal") {
            write!(f, " --workspace {}", quoted(&self.workspace))?;
        }
        Ok(())
    }
}

fn quoted(path: &Path) -> String {
    let path = path.to_string_lossy();
    // Only a NUL cannot be quoted, and no path that was opened has one.
    shlex::try_quote(&path).unwrap_or_default().into_owned()
}
