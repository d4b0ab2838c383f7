//! Turns any bytes into short text in which every character shows and none acts on a terminal.

use std::fmt::Write;

/// Escapes whatever cannot be seen, line breaks too. Text that is already visible stays as it is.
pub(crate) fn line(bytes: impl AsRef<[u8]>) -> String {
    let mut shown = String::new();
    for chunk in bytes.as_ref().utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                ' '..='~' => shown.push(character),
                _ => shown.extend(character.escape_debug()),
            }
        }
        for byte in chunk.invalid() {
            let _ = write!(shown, "\\x{byte:02x}");
        }
    }
    // GitHub's and Azure's runners obey these anywhere in a line of a log.
    shown
        .replace("##[", r"##\u{5b}")
        .replace("##vso[", r"##vso\u{5b}")
}

/// As [`line`], but keeps line feeds.
pub(crate) fn lines(bytes: impl AsRef<[u8]>) -> String {
    bytes
        .as_ref()
        .split(|&byte| byte == b'\n')
        .map(line)
        .collect::<Vec<_>>()
        .join("\n")
}

/// The last `limit` bytes, since an error comes after its warnings.
pub(crate) fn tail(bytes: &[u8], limit: usize) -> String {
    let bytes = bytes.trim_ascii_end();
    match bytes.len().saturating_sub(limit) {
        0 => lines(bytes),
        cut => format!("…{}", lines(&bytes[cut..])),
    }
}

/// The first `limit` characters.
pub(crate) fn clip(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text.to_owned(),
    }
}

/// "1 case", "2 cases".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn invisible_characters_and_invalid_bytes_show() {
        assert_eq!(
            line("\u{feff}a\r\n\x1b[0m\u{202e}\u{a0}é😀"),
            r"\u{feff}a\r\n\u{1b}[0m\u{202e}\u{a0}é😀"
        );
        assert_eq!(line(b"\xff\0\"\\"), r#"\xff\0"\"#);
        assert_eq!(line("a ##[error]b"), r"a ##\u{5b}error]b");
        assert_eq!(lines("a\r\nb"), "a\\r\nb");
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        assert_eq!(clip("ééé", 2), "éé…");
        assert_eq!(clip("éé", 2), "éé");
        assert_eq!(tail(b"warning\nerror\n", 5), "…error");
    }
}
