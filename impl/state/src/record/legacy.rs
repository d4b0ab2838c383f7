//! The Markdown document that held a goal before records had frontmatter.

use sha2::{Digest, Sha256};

use super::content::Status;
use crate::error::{Flaw, Problem};

const TITLE: &str = "# Current Goal";

#[rustfmt::skip]
const HEADINGS: [&str; 8] = [
    "## Objective", "## Status", "## Definition of done", "## Constraints", "## Progress", "## Evidence",
    "## Next action", "## Blocker",
];

pub(crate) struct Legacy {
    pub(crate) status: Status,
}

impl Legacy {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, Flaw> {
        let text = str::from_utf8(bytes).map_err(|_| Problem::NotUtf8)?;
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        // Trimmed, a bare `## ` is no longer a heading.
        let mut lines = text.lines().map(|line| line.trim_end_matches(' ')).zip(1..);
        if lines.next() != Some((TITLE, 1)) {
            return Err(Problem::NoLegacyTitle.into());
        }
        let lines = lines.filter(|(line, _)| !line.is_empty());

        let mut expected = HEADINGS.into_iter();
        for (heading, number) in lines.clone().filter(|(line, _)| line.starts_with("## ")) {
            let expected = expected.next();
            if expected != Some(heading) {
                return Err(Flaw::from(Problem::WrongHeading {
                    found: heading.into(),
                    expected,
                })
                .on_line(number));
            }
        }
        if let Some(missing) = expected.next() {
            return Err(Problem::MissingHeading(missing).into());
        }

        let (word, number) = lines
            .skip_while(|(line, _)| *line != "## Status")
            .nth(1)
            .unwrap_or_default();
        match Status::parse(word.trim_start_matches(' ')) {
            Some(status) => Ok(Self { status }),
            None => Err(Flaw::from(Problem::NoLegacyStatus(word.into())).on_line(number)),
        }
    }
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}
