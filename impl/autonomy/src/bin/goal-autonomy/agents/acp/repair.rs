//! Makes an agent's line into JSON that a strict parser reads, so that one odd value does not lose the message.

use std::iter::Peekable;
use std::str::Chars;

/// Deeper values become `null`, since the parser refuses a depth of 128.
const MAX_DEPTH: usize = 100;

type Input<'a> = Peekable<Chars<'a>>;

/// The message in a line, or `None` if it holds none, as when the agent logs to its standard output.
pub fn message(line: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(line);
    // Output with no line feed of its own, such as a progress bar, ends up in front of the message.
    let mut starts = text.match_indices('{').take(4);
    starts.find_map(|(start, _)| {
        let object = object(text.split_at(start).1);
        let value: serde_json::Value = serde_json::from_str(&object).ok()?;
        value.get("jsonrpc").map(|_| object)
    })
}

/// The first object of the text, mended.
fn object(text: &str) -> String {
    let (mut input, mut output, mut depth) = (text.chars().peekable(), String::new(), 0);
    while let Some(c) = input.next() {
        let (start, too_deep) = (output.len(), depth > MAX_DEPTH);
        match c {
            '"' => string(&mut input, &mut output),
            '{' | '[' => {
                depth += 1;
                if depth > MAX_DEPTH {
                    output.push_str("null");
                } else {
                    output.push(c);
                }
            }
            '}' | ']' => {
                depth -= 1;
                output.push(c);
            }
            _ if is_in_word(c) => word(c, &mut input, &mut output),
            _ => output.push(c),
        }
        if too_deep {
            output.truncate(start);
        }
        if depth == 0 {
            break;
        }
    }
    output
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || "+-.".contains(c)
}

/// `NaN`, `Infinity` and a number too large for a double become `null`.
fn word(first: char, input: &mut Input<'_>, output: &mut String) {
    let mut word = String::from(first);
    word.extend(std::iter::from_fn(|| input.next_if(|c| is_in_word(*c))));
    let is_valid = serde_json::from_str::<serde_json::Value>(&word).is_ok();
    output.push_str(if is_valid { &word } else { "null" });
}

/// Copies a string after its opening quote. Half of a surrogate pair becomes U+FFFD.
fn string(input: &mut Input<'_>, output: &mut String) {
    output.push('"');
    let mut units = Vec::new();
    while let Some(c) = input.next() {
        if c == '\\'
            && let Some(unit) = code_unit(input)
        {
            units.push(unit);
            continue;
        }
        for c in char::decode_utf16(units.drain(..)) {
            push_escaped(c.unwrap_or(char::REPLACEMENT_CHARACTER), output);
        }
        match c {
            '"' => return output.push(c),
            '\\' => match input.next_if(|c| "\"\\/bfnrt".contains(*c)) {
                Some(escaped) => output.extend([c, escaped]),
                None => push_escaped(c, output),
            },
            _ => push_escaped(c, output),
        }
    }
}

/// Takes the `uXXXX` after a backslash, if that is what follows.
fn code_unit(input: &mut Input<'_>) -> Option<u16> {
    let mut ahead = input.clone();
    ahead.next_if_eq(&'u')?;
    let mut unit = 0;
    for _ in 0..4 {
        unit = unit * 16 + ahead.next()?.to_digit(16)?;
    }
    *input = ahead;
    u16::try_from(unit).ok()
}

fn push_escaped(c: char, output: &mut String) {
    if c < ' ' || c == '"' || c == '\\' {
        output.push_str(&format!("\\u{:04x}", u32::from(c)));
    } else {
        output.push(c);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    fn read(line: &[u8]) -> Option<Value> {
        super::message(line).map(|text| serde_json::from_str(&text).unwrap())
    }

    #[test]
    fn an_odd_value_is_mended_and_the_rest_is_kept() {
        for (odd, mended) in [
            (&br#""a \ud83d""#[..], json!("a \u{fffd}")),
            (
                br#""\ude00\ud83d\ude00\ud83d\n""#,
                json!("\u{fffd}😀\u{fffd}\n"),
            ),
            (br#""\\ud83d \" \u0022 }""#, json!("\\ud83d \" \" }")),
            (b"\"\xf0\x9f \t\x1b\"", json!("\u{fffd} \t\u{1b}")),
            (br#""C:\users\x""#, json!("C:\\users\\x")),
            (
                b"[NaN,-Infinity,1e999,-1.5e3,true]",
                json!([null, null, null, -1500.0, true]),
            ),
        ] {
            let line = [br#"{"jsonrpc":"2.0","a":"#, odd, b",\"z\":1}\r\n"].concat();
            assert_eq!(
                read(&line),
                Some(json!({"jsonrpc": "2.0", "a": mended, "z": 1}))
            );
        }
    }

    #[test]
    fn a_value_that_is_too_deep_is_cut() {
        let deep = format!("{}\"]\"{}", "[".repeat(5000), "]".repeat(5000));
        let line = format!(r#"{{"jsonrpc":"2.0","a":{deep},"z":1}}"#);
        assert_eq!(read(line.as_bytes()).unwrap()["z"], 1);
    }

    #[test]
    fn a_message_is_found_among_other_output() {
        let found = read("\u{feff}50% {done} {\"jsonrpc\":\"2.0\"} ok\n".as_bytes());
        assert_eq!(found, Some(json!({"jsonrpc": "2.0"})));
        for line in [
            "",
            "starting",
            "{\"level\":\"info\"}",
            "{\"jsonrpc\":\"2.0\",\"a\":\"cut",
        ] {
            assert_eq!(read(line.as_bytes()), None, "{line}");
        }
    }
}
