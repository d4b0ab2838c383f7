//! Legacy `# Current Goal` documents.

use sha2::{Digest, Sha256};

use super::shape::STATUSES;
use super::values::is_blank;
use super::{Refusal, refuse, require};

pub(super) const FIRST_LINE: &str = "# Current Goal";
const HEADINGS: [&str; 8] = [
    "## Objective",
    "## Status",
    "## Definition of done",
    "## Constraints",
    "## Progress",
    "## Evidence",
    "## Next action",
    "## Blocker",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Document {
    pub status: &'static str,
    /// Whether it is spelled so that a helper may refuse it (`open.legacy-spelling`).
    pub open: bool,
}

pub fn read(bytes: &[u8]) -> Result<Document, Refusal> {
    let Ok(text) = str::from_utf8(bytes) else {
        return refuse("migrate.document", "it is not UTF-8");
    };
    let exact: Vec<&str> = text.split('\n').collect();
    let lenient = text.trim_start_matches('\u{feff}');
    let tidy = |breaks: &[char]| {
        lenient
            .split(breaks)
            .map(|line| line.trim_end_matches(is_blank))
            .collect()
    };
    let readings: [Vec<&str>; 2] = [tidy(&['\n']), tidy(&['\n', '\r'])];
    match status(&exact, |line| line) {
        Ok(status) => {
            let open = text.contains('\r');
            Ok(Document { status, open })
        }
        Err(refusal) => readings
            .iter()
            .find_map(|lines| status(lines, |line| line.trim_start_matches(is_blank)).ok())
            .map(|status| Document { status, open: true })
            .ok_or(refusal),
    }
}

/// The SHA-256 in lower-case hex.
pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

fn status(lines: &[&str], unindent: fn(&str) -> &str) -> Result<&'static str, Refusal> {
    require(
        lines.first() == Some(&FIRST_LINE),
        "migrate.document",
        "its first line is not `# Current Goal`",
    )?;
    let known = lines
        .iter()
        .filter(|line| line.starts_with("## "))
        .eq(&HEADINGS);
    require(
        known,
        "migrate.document",
        "its headings are not the eight known ones, in order",
    )?;
    let mut under_status = lines
        .iter()
        .skip_while(|line| **line != "## Status")
        .skip(1);
    let word = under_status
        .find(|line| !line.is_empty())
        .map(|line| unindent(line));
    let status = STATUSES.into_iter().find(|status| word == Some(status));
    status.map_or_else(
        || refuse("migrate.document", "its status is not one of the four"),
        Ok,
    )
}
