//! Texts, times, ids and revisions.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use regex::bytes::{Regex, RegexBuilder};

use super::Json;

/// Allows for a helper whose clock ticks once a second.
const CLOCK_SLACK: Duration = Duration::from_secs(2);

/// Compiles a pattern in which `\d` and `\s` are ASCII only.
#[expect(
    clippy::expect_used,
    reason = "the patterns are literals, and the tests use each"
)]
pub(super) fn pattern(source: &'static str) -> Regex {
    RegexBuilder::new(source)
        .unicode(false)
        .build()
        .expect("a valid pattern")
}

pub(super) fn is_blank(character: char) -> bool {
    matches!(character,
        '\x09'..='\x0d' | '\x1c'..='\x20' | '\u{85}' | '\u{a0}' | '\u{1680}' | '\u{2000}'..='\u{200a}'
        | '\u{2028}' | '\u{2029}' | '\u{202f}' | '\u{205f}' | '\u{3000}')
}

pub(super) fn is_id(string: &str) -> bool {
    static ID: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"\A[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\z"));
    ID.is_match(string.as_bytes())
}

pub(super) fn is_version_4(id: &str) -> bool {
    id.get(14..15) == Some("4") && matches!(id.get(19..20), Some("8" | "9" | "a" | "b"))
}

pub(super) fn is_entry_id(string: &str) -> bool {
    static ENTRY_ID: LazyLock<Regex> = LazyLock::new(|| pattern(r"\A[a-z0-9][a-z0-9-]{0,79}\z"));
    ENTRY_ID.is_match(string.as_bytes())
}

/// A time with all six digits, which sorts as its instant does; `None` if the string is no time.
pub(super) fn instant(time: &str) -> Option<String> {
    static TIME: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"\A\d{4}-\d\d-\d\dT([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?Z\z")
    });
    TIME.find(time.as_bytes())?;
    let number = |from: usize, to: usize| time.get(from..to)?.parse::<u32>().ok();
    let (year, month, day) = (number(0, 4)?, number(5, 7)?, number(8, 10)?);
    let days = match month {
        2 if year % 4 == 0 && (year % 100 != 0 || year % 400 == 0) => 29,
        2 => 28,
        4 | 6 | 9 | 11 => 30,
        1..=12 => 31,
        _ => 0,
    };
    let (seconds, rest) = time.split_at_checked(19)?;
    let fraction = rest.trim_matches(['.', 'Z']);
    (year >= 1 && (1..=days).contains(&day)).then(|| format!("{seconds}.{fraction:0<6}Z"))
}

pub(super) fn spell_time(moment: SystemTime) -> String {
    humantime::format_rfc3339_micros(moment.max(UNIX_EPOCH)).to_string()
}

/// Whether a helper that ran from `began` to `ended` may have made this time (`value.now`).
pub fn is_current_time(time: &str, began: SystemTime, ended: SystemTime) -> bool {
    let window = spell_time(began - CLOCK_SLACK)..=spell_time(ended + CLOCK_SLACK);
    instant(time).is_some_and(|instant| instant == time && window.contains(&instant))
}

/// The revision after this one, however many digits it has.
pub(super) fn next_revision(revision: &Json) -> Json {
    let digits = revision.to_string();
    let kept = digits.trim_end_matches('9');
    let zeros = "0".repeat(digits.len() - kept.len());
    let mut next = kept.to_owned();
    let last = next.pop().and_then(|digit| digit.to_digit(10)).unwrap_or(0);
    Json::Integer(format!("{next}{}{zeros}", last + 1))
}
