//! What a call shows of the helper, with the particulars left out, so that like calls look alike.

use std::sync::LazyLock;

use goal_spec::state::{Call, Command, Symptom, Violation};
use regex_lite::Regex;

use crate::suites::state::Judged;
use crate::text::visible;

const MESSAGE_WORDS: usize = 8;

/// The command, how it ended, its message and, if it was traced, the kinds of its system calls in order.
pub(super) fn of(call: &Call, judged: &Judged) -> String {
    let stderr = visible::tail(&judged.output.stderr, 500);
    let mut calls = judged.output.ops.clone();
    calls.dedup();
    let command = call.command().map_or("", Command::name);
    format!(
        "{command} {} {} {calls:?}",
        judged.output.exit,
        wording(stderr.lines().next_back().unwrap_or_default())
    )
}

/// Tells two defects under one rule apart: by the kind of edit that turns the right text into the helper's,
/// or else by what the model says. `None` where the helper's own message is the better guide.
pub(super) fn signature(violation: &Violation) -> Option<String> {
    if violation.symptom == Symptom::WronglyFailed {
        return None;
    }
    let detail = match &violation.diff {
        Some((expected, actual)) if violation.rule.starts_with("format.") => edit(expected, actual),
        // Any of a record's values may be the first to differ.
        Some(_) => String::new(),
        None => wording(&violation.message),
    };
    Some(format!("{} {detail}", violation.rule))
}

/// The first few words that quote nothing.
fn wording(message: &str) -> String {
    static QUOTED: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r#"^\{\s*"error"\s*:\s*"|`[^`]*`|'[^']*'|\\"(?:\\\\.|[^\\])*\\"|"[^"]*"|\S*[^a-zA-Z\s.,:;"}]\S*"#).ok()
    });
    let plain: String = QUOTED
        .iter()
        .map(|quoted| quoted.replace_all(message, " "))
        .collect();
    Vec::from_iter(plain.split_whitespace().take(MESSAGE_WORDS)).join(" ")
}

/// The kinds of character at which two texts first part.
fn edit(expected: &str, actual: &str) -> String {
    let same = expected
        .chars()
        .zip(actual.chars())
        .take_while(|(a, b)| a == b)
        .count();
    let kind = |text: &str| {
        let mut rest = text.chars().skip(same);
        match rest.next() {
            Some('\\') => format!("\\{}", rest.next().unwrap_or_default()),
            Some('0'..='9') => "digit".into(),
            Some('a'..='z' | 'A'..='Z') => "letter".into(),
            Some(sign @ ('.' | '+' | '-' | ' ' | '\n')) => sign.into(),
            Some('!'..='~') => "sign".into(),
            Some('\0'..='\u{9f}') => "control".into(),
            Some(_) => "wide".into(),
            None => "end".into(),
        }
    };
    format!("{} {}", kind(expected), kind(actual))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_the_same_whatever_it_quotes() {
        let first = wording(r#"{"error": "/tmp/1/current.md: unknown key \"a b\" at line 3"}"#);
        assert_eq!(
            first,
            wording(r#"{"error": "/tmp/22/memory.md: unknown key \"é\" at line 14"}"#)
        );
        assert_ne!(
            first,
            wording(r#"{"error": "/tmp/1/current.md: missing key \"a b\" at line 3"}"#)
        );
    }
}
