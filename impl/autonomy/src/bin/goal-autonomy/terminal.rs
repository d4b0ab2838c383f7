//! Writes other people's text so that it stays text on a terminal.

use std::fmt::Display;
use std::io::Write;

/// Controls, line separators, and the marks that reorder what is shown.
fn is_active(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes what a terminal would act on. Further lines are marked, so that none can pose as a line of ours.
pub fn inert(text: &str) -> String {
    let mut shown = String::new();
    for c in text.trim_end().chars() {
        match c {
            '\n' => shown.push_str("\n    | "),
            '\t' => shown.push(c),
            _ if is_active(c) => shown.extend(c.escape_default()),
            _ => shown.push(c),
        }
    }
    shown
}

/// The value as one line of JSON, with the active characters that JSON allows escaped as well.
pub fn inert_json(value: &serde_json::Value) -> String {
    let mut shown = String::new();
    for c in value.to_string().chars() {
        if is_active(c) {
            shown.push_str(&format!("\\u{:04x}", u32::from(c)))
        } else {
            shown.push(c)
        }
    }
    shown
}

/// Writes to stderr, and carries on if that is closed or on a full disk.
pub fn warn(message: impl Display) {
    let _ = writeln!(
        std::io::stderr(),
        "goal-autonomy: {}",
        inert(&message.to_string())
    );
}

/// The text, or about `limit` bytes of its start and its end.
#[cfg(feature = "agents")]
pub fn shortened(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let (start, _) = text.split_at(text.floor_char_boundary(limit / 2));
    let (_, end) = text.split_at(text.ceil_char_boundary(text.len() - limit / 2));
    format!("{start}\n[the middle is left out]\n{end}")
}

#[cfg(all(test, feature = "agents"))]
mod tests {
    #[test]
    fn a_long_text_keeps_both_ends() {
        assert_eq!(
            super::shortened("aé🎯🎯éz", 8),
            "aé\n[the middle is left out]\néz"
        );
    }
}
