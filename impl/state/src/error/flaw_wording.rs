//! The words for what is wrong with a document.

use std::fmt::{Display, Formatter, Result};

use super::flaw::{Excerpt, Expected, Flaw, Located, Problem};
use crate::limits;

impl Display for Flaw {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let Located {
            problem,
            path,
            line,
            column,
        } = &*self.0;
        match (line, column) {
            (Some(line), Some((column, around))) => {
                write!(f, "line {line}, column {column}, near {around}: ")?
            }
            (Some(line), None) => write!(f, "line {line}: ")?,
            (None, _) => {}
        }
        if !path.is_empty() {
            write!(f, "{}: ", path.trim_start_matches('.'))?;
        }
        problem.fmt(f)
    }
}

impl Display for Excerpt {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "`{}`", self.0)
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        use limits::{
            INPUT_BYTES, INPUT_DIGITS, INPUT_KEY_CHARACTERS, INPUT_LEVELS, STORED_DIGITS,
            STORED_LEVELS,
        };
        match self {
            Self::InputTooLarge => write!(f, "it is over the limit of {} MiB", INPUT_BYTES >> 20),
            Self::NotUtf8 => write!(f, "the text is not valid UTF-8"),
            Self::Syntax(error) => write!(f, "malformed JSON ({})", error.error_type),
            Self::TooDeep => {
                write!(
                    f,
                    "nesting is over the limit of {INPUT_LEVELS} levels in input, {STORED_LEVELS} in a stored file"
                )
            }
            Self::TooManyDigits => {
                write!(
                    f,
                    "a number is over the limit of {INPUT_DIGITS} digits in input, {STORED_DIGITS} in a stored file"
                )
            }
            Self::FloatOverflow => write!(f, "a number is too large for a double"),
            Self::KeyTooLong => {
                write!(
                    f,
                    "a key is over the limit of {INPUT_KEY_CHARACTERS} characters that YAML sets"
                )
            }
            Self::Noncharacter => write!(
                f,
                "a string holds U+FFFE or U+FFFF, which YAML cannot carry"
            ),
            Self::DuplicateKey(key) => write!(f, "duplicate key {key}"),
            Self::UnknownKey { key, known } => {
                write!(f, "the key {key} is not one of {}", known.join(", "))
            }
            Self::Missing => write!(f, "this key is required"),
            Self::Unexpected { expected, found } => write!(f, "expected {expected}, found {found}"),
            Self::Empty => write!(f, "the array needs at least one item"),
            Self::DoneWithoutEvidence => {
                write!(
                    f,
                    "a criterion that is done needs at least one item of evidence"
                )
            }
            Self::BlockedWithoutBlocker => {
                write!(
                    f,
                    "a blocked goal needs a blocker with reason, attempts and unblock_action"
                )
            }
            Self::SetWhenCompleted => write!(f, "a completed goal needs this set to null"),
            Self::OpenWhenCompleted => {
                write!(
                    f,
                    "a completed goal needs every criterion done, and this one is not"
                )
            }
            Self::RepeatedId(id) => write!(f, "an earlier entry has the id {id} too"),
            Self::NoFrontmatter(start) => instead_of_frontmatter(f, &start.0),
            Self::UnclosedFrontmatter => {
                write!(
                    f,
                    "the file ends before the `---` that closes its frontmatter"
                )
            }
            Self::NotAMember(line) => write!(f, "expected `key: value` or `---`, found {line}"),
            Self::Misspelled { found, expected } => {
                write!(
                    f,
                    "the value is spelled {found} where the format has {expected}"
                )
            }
            Self::BodyDiffers {
                found, expected, ..
            } => {
                write!(
                    f,
                    "the body has {found} where the frontmatter gives {expected}"
                )
            }
            Self::OtherWorkspace { found, in_use } => {
                write!(
                    f,
                    "the record belongs to {found}, but the workspace in use is {in_use}"
                )
            }
            Self::FinishedDisagrees => write!(
                f,
                "must be a time if the goal is completed, and null if not"
            ),
            Self::WrongCount(count) => write!(f, "the criteria give {count}"),
            Self::OwnPredecessor => write!(f, "must differ from id"),
            Self::SetWhenCurrent => write!(
                f,
                "must be null in the current goal; this looks like an archive"
            ),
            Self::Misnamed(id) => write!(
                f,
                "an archive of this goal must be named {}.md",
                id.as_str()
            ),
            Self::NoLegacyTitle => write!(f, "its first line is not `# Current Goal`"),
            Self::WrongHeading {
                found,
                expected: Some(expected),
            } => {
                write!(f, "expected `{expected}`, found {found}")
            }
            Self::WrongHeading {
                found,
                expected: None,
            } => {
                write!(f, "{found} follows the last heading, `## Blocker`")
            }
            Self::MissingHeading(heading) => write!(f, "the heading `{heading}` is missing"),
            Self::NoLegacyStatus(found) => {
                write!(
                    f,
                    "expected active, paused, blocked or completed under `## Status`, found {found}"
                )
            }
        }
    }
}

fn instead_of_frontmatter(f: &mut Formatter<'_>, start: &str) -> Result {
    const SIGNS: [(&str, &str); 5] = [
        (
            "\u{feff}",
            "the file starts with a byte order mark (BOM), which a record may not have",
        ),
        (
            "---\r",
            "the file has CRLF or CR line ends, and a record has LF",
        ),
        (
            "\0",
            "the file starts with NUL bytes, as after a power loss",
        ),
        ("<<<<<<<", "the file holds merge conflict markers"),
        (
            "# Current Goal",
            "the file starts like a legacy document, but is not one (`migrate` says why)",
        ),
    ];
    match SIGNS.iter().find(|(sign, _)| start.starts_with(sign)) {
        Some((_, meaning)) => f.write_str(meaning),
        None if start.is_empty() => f.write_str("the file is empty"),
        None => write!(
            f,
            "the first line is `{}`, not `---`",
            start.lines().next().unwrap_or_default()
        ),
    }
}

impl Display for Expected {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(match self {
            Self::Object => "an object",
            Self::Array => "an array",
            Self::Boolean => "true or false",
            Self::Count => "a count of criteria",
            Self::Text => "a string that is not blank",
            Self::Time => "a real UTC time such as 2026-01-31T09:30:00Z, with up to 6 decimals",
            Self::GoalId => "a UUID in lower case with hyphens",
            Self::EntryId => "1 to 80 of a-z, 0-9 and `-`, the first not `-`",
            Self::Revision => "an integer from 1",
            Self::Version => "1, the only version that this helper knows",
            Self::Path => "an absolute path",
            Self::Kind(kind) => return write!(f, "a {kind} record"),
            Self::OneOf(words) => return write!(f, "one of {}", words.join(", ")),
        })
    }
}
