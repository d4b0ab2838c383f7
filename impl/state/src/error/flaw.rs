//! What is wrong with a document, and where in it.

use jiter::{Jiter, JiterError};

use crate::record::GoalId;

/// Boxed, so that the results of the many small decoding steps stay small.
#[derive(Debug)]
pub(crate) struct Flaw(pub(super) Box<Located>);

#[derive(Debug)]
pub(super) struct Located {
    pub(super) problem: Problem,
    /// Such as `.criteria[1].evidence`.
    pub(super) path: String,
    pub(super) line: Option<usize>,
    /// In JSON input: the column, and the text around it.
    pub(super) column: Option<(usize, Excerpt)>,
}

#[derive(Debug)]
pub(crate) enum Problem {
    InputTooLarge,
    NotUtf8,
    Syntax(JiterError),
    TooDeep,
    TooManyDigits,
    FloatOverflow,
    KeyTooLong,
    Noncharacter,
    DuplicateKey(Excerpt),
    UnknownKey {
        key: Excerpt,
        known: &'static [&'static str],
    },
    Missing,
    Unexpected {
        expected: Expected,
        found: Excerpt,
    },
    Empty,
    DoneWithoutEvidence,
    BlockedWithoutBlocker,
    SetWhenCompleted,
    OpenWhenCompleted,
    RepeatedId(Excerpt),
    NoFrontmatter(Excerpt),
    UnclosedFrontmatter,
    NotAMember(Excerpt),
    Misspelled {
        found: Excerpt,
        expected: Excerpt,
    },
    BodyDiffers {
        found: Excerpt,
        expected: Excerpt,
        /// Whether only spacing and punctuation differ.
        same_words: bool,
    },
    OtherWorkspace {
        found: String,
        in_use: String,
    },
    FinishedDisagrees,
    WrongCount(usize),
    OwnPredecessor,
    SetWhenCurrent,
    Misnamed(GoalId),
    NoLegacyTitle,
    WrongHeading {
        found: Excerpt,
        expected: Option<&'static str>,
    },
    MissingHeading(&'static str),
    NoLegacyStatus(Excerpt),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Expected {
    Object,
    Array,
    Boolean,
    Count,
    Text,
    Time,
    GoalId,
    EntryId,
    Revision,
    Version,
    Path,
    Kind(&'static str),
    OneOf(&'static [&'static str]),
}

/// The start of a text from outside, short enough for a message.
#[derive(Debug)]
pub(crate) struct Excerpt(pub(super) String);

impl From<&str> for Excerpt {
    fn from(text: &str) -> Self {
        Self(match text.char_indices().nth(80) {
            Some((end, _)) => format!("{}...", &text[..end]),
            None => text.to_owned(),
        })
    }
}

/// How many bytes two texts share before the first character in which they differ.
fn shared_length(first: &str, second: &str) -> usize {
    first
        .chars()
        .zip(second.chars())
        .take_while(|(a, b)| a == b)
        .map(|(a, _)| a.len_utf8())
        .sum()
}

fn letters(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|character| character.is_alphabetic())
}

impl Problem {
    pub(crate) fn misspelled(found: &str, expected: &str) -> Self {
        let start = found.floor_char_boundary(shared_length(found, expected).saturating_sub(20));
        Self::Misspelled {
            found: found[start..].into(),
            expected: expected[start..].into(),
        }
    }
}

impl From<Problem> for Flaw {
    fn from(problem: Problem) -> Self {
        Self(Box::new(Located {
            problem,
            path: String::new(),
            line: None,
            column: None,
        }))
    }
}

impl From<JiterError> for Flaw {
    fn from(error: JiterError) -> Self {
        Problem::from(error).into()
    }
}

impl Flaw {
    /// `found` is the end of `file`, where `expected` should be.
    pub(crate) fn body_differs(file: &str, found: &str, expected: &str) -> Self {
        let start = found[..shared_length(found, expected)]
            .rfind('\n')
            .map_or(0, |end| end + 1);
        let line = |body: &str| {
            body[start..]
                .split_inclusive('\n')
                .next()
                .unwrap_or_default()
                .into()
        };
        Self::from(Problem::BodyDiffers {
            found: line(found),
            expected: line(expected),
            same_words: letters(found).eq(letters(expected)),
        })
        .before(&found[start..], file)
    }

    pub(crate) fn under(mut self, key: &str) -> Self {
        self.0
            .path
            .insert_str(0, &format!(".{}", Excerpt::from(key).0));
        self
    }

    pub(crate) fn at(mut self, index: usize) -> Self {
        self.0.path.insert_str(0, &format!("[{index}]"));
        self
    }

    pub(crate) fn on_line(mut self, line: usize) -> Self {
        self.0.line = Some(line);
        self
    }

    /// Places the flaw where the bytes that were `read` end.
    pub(crate) fn after(self, read: &[u8]) -> Self {
        self.on_line(read.split(|byte| *byte == b'\n').count())
    }

    /// Places the flaw where `rest`, the end of `file`, starts.
    pub(crate) fn before(self, rest: &str, file: &str) -> Self {
        self.after(&file.as_bytes()[..file.len() - rest.len()])
    }

    /// Places a flaw in JSON input where the parser met it.
    pub(crate) fn near(mut self, parser: &Jiter, text: &str) -> Self {
        let index = match &self.0.problem {
            Problem::Syntax(error) => error.index,
            _ => parser.current_index(),
        };
        let position = parser.error_position(index);
        let around = &text[text.floor_char_boundary(index.saturating_sub(16))
            ..text.ceil_char_boundary(index + 16)];
        self.0.column = Some((position.column, around.into()));
        self.on_line(position.line)
    }
}
