//! Spells words for a POSIX shell.

use std::ffi::OsStr;

use crate::text::visible;

/// One word, in visible text on one line, that a shell reads back as the same bytes.
pub(crate) fn quote(word: impl AsRef<OsStr>) -> String {
    let bytes = word.as_ref().as_encoded_bytes();
    let text = visible::line(bytes);
    if !bytes.is_empty()
        && bytes
            .iter()
            .all(|byte| byte.is_ascii_alphanumeric() || b"%+,-./:=@_".contains(byte))
    {
        return text;
    }
    if text.as_bytes() == bytes {
        return format!("'{}'", text.replace('\'', r"'\''"));
    }
    // `$(...)` drops final line feeds, so those are spelled apart, in the newer `$'...'` form.
    let feeds = bytes
        .iter()
        .rev()
        .take_while(|&&byte| byte == b'\n')
        .count();
    let octal: String = bytes[..bytes.len() - feeds]
        .iter()
        .map(|&byte| match byte {
            b'/' | b'.' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(byte).to_string(),
            _ => format!("\\{byte:03o}"),
        })
        .collect();
    format!("\"$(printf '{octal}')\"{}", r"$'\n'".repeat(feeds))
}

pub(crate) fn join(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> String {
    words.into_iter().map(quote).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    #[test]
    fn a_shell_reads_back_every_word() {
        let words: [&[u8]; 8] = [
            b"",
            b"a-b/c",
            b"it's $(x) `y` \\",
            b"~",
            b"a\nb",
            b"\x1b[0m%s\\1",
            b"\xff7",
            "é *".as_bytes(),
        ];
        for word in words {
            let quoted = quote(OsStr::from_bytes(word));
            assert!(!quoted.contains(char::is_control), "{quoted}");
            let script = format!("printf '[%s]' {quoted}");
            let output = std::process::Command::new("sh")
                .args(["-c", &script])
                .output()
                .unwrap();
            assert_eq!(output.stdout, [b"[", word, b"]"].concat(), "{quoted}");
        }
    }
}
