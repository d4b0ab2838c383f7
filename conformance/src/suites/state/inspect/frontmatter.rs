//! Reads a frontmatter that a formatter has laid out in any YAML, to exactly the values that it had.

use goal_spec::state::{Json, Object};
use saphyr_parser::{Event, Parser, ScalarStyle};

/// The model reads no deeper.
const DEEPEST: usize = 255;

/// Words that some version of YAML reads as no string.
const RESERVED: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];

/// The lines of one top-level key.
pub(super) struct Member<'a> {
    pub line: usize,
    pub text: &'a str,
}

/// Splits a frontmatter, whose first line has the given number, so that one bad key does not hide the others.
pub(super) fn members(frontmatter: &str, first_line: usize) -> Vec<Member<'_>> {
    let mut starts = Vec::new();
    let mut offset = 0;
    for (text, line) in frontmatter.split_inclusive('\n').zip(first_line..) {
        let continues = text.starts_with([' ', '\t', '\n', '-', ']', '}']);
        if (starts.is_empty() || !continues) && !text.trim().is_empty() {
            starts.push((offset, line));
        }
        offset += text.len();
    }
    let ends = starts.iter().skip(1).map(|&(start, _)| start);
    let spans = starts.iter().zip(ends.chain([frontmatter.len()]));
    spans
        .map(|(&(start, line), end)| Member {
            line,
            text: &frontmatter[start..end],
        })
        .collect()
}

impl Member<'_> {
    /// The key as far as it can be told without reading the value.
    pub(super) fn name(&self) -> &str {
        self.text.split([':', '\n']).next().unwrap_or_default()
    }

    pub(super) fn read(&self) -> Result<(String, Json), String> {
        let name = self.name();
        let is_plain_key = name
            .bytes()
            .all(|byte| byte.is_ascii_lowercase() || byte == b'_');
        // JSON comes first, because YAML cannot carry all that a record may hold (`open.yaml-values`).
        if let Some(spelled) = self.text[name.len()..].strip_prefix(':')
            && is_plain_key
            && let Ok(value) = Json::parse(spelled.as_bytes())
        {
            return Ok((name.to_owned(), value));
        }
        // The parser would take a NUL for the end of the text.
        if self.text.contains('\0') {
            return Err("it holds a NUL".into());
        }
        let events = Parser::new_from_str(self.text).map(|event| event.map(|(event, _)| event));
        let events = events
            .collect::<Result<Vec<_>, _>>()
            .map_err(|error| format!("it is neither JSON nor YAML ({})", error.info()))?
            .into_iter();
        let mut reader = Reader {
            events,
            is_free_form: name.contains("extensions"),
            hashes: 0,
        };
        // The first two events open the stream and the document.
        reader.events.nth(1);
        let read = reader.value(0);
        let is_whole = reader.events.as_slice() == [Event::DocumentEnd, Event::StreamEnd];
        let member = match read? {
            Some(Json::Object(mut members)) if members.len() == 1 && is_whole => members.pop(),
            _ => None,
        };
        // The parser skips comments, and their words would be lost.
        if self.text.matches('#').count() != reader.hashes {
            return Err("it holds a comment, which a record cannot keep".into());
        }
        member.ok_or_else(|| "it is not `key: value`".into())
    }
}

struct Reader<'a> {
    events: std::vec::IntoIter<Event<'a>>,
    /// Whether the contract leaves the types open, so that it cannot settle what a bare word is.
    is_free_form: bool,
    /// How many `#` the scalars hold.
    hashes: usize,
}

impl Reader<'_> {
    /// The next value, or `None` at the end of a collection.
    fn value(&mut self, depth: usize) -> Result<Option<Json>, String> {
        if depth > DEEPEST {
            return Err(format!("it is nested more than {DEEPEST} deep"));
        }
        Ok(Some(match self.events.next() {
            Some(Event::Scalar(text, style, 0, None)) => {
                self.hashes += text.matches('#').count();
                match style {
                    ScalarStyle::Plain => self.unquoted(&text)?,
                    _ => Json::from(&*text),
                }
            }
            Some(Event::SequenceStart(0, None)) => {
                let mut items = Vec::new();
                while let Some(item) = self.value(depth + 1)? {
                    items.push(item);
                }
                Json::Array(items)
            }
            Some(Event::MappingStart(0, None)) => Json::Object(self.object(depth + 1)?),
            Some(Event::SequenceEnd | Event::MappingEnd) | None => return Ok(None),
            Some(_) => return Err("it uses a YAML anchor, alias or tag".into()),
        }))
    }

    fn object(&mut self, depth: usize) -> Result<Object, String> {
        let mut members = Object::new();
        while let Some(key) = self.value(depth)? {
            let Json::String(key) = key else {
                return Err(format!("the key {key} is not a string"));
            };
            let value = self.value(depth)?.unwrap_or(Json::Null);
            if members.contains_key(&key) {
                return Err(format!("the key {key:?} is repeated"));
            }
            members.insert(key, value);
        }
        Ok(members)
    }

    /// Numbers go through the JSON reader, which keeps every digit.
    fn unquoted(&self, text: &str) -> Result<Json, String> {
        if matches!(text, "" | "~" | "Null" | "NULL") {
            return Ok(Json::Null);
        }
        if let Ok(value) = Json::parse(text.as_bytes()) {
            return Ok(value);
        }
        let is_surely_a_string = text
            .starts_with(|first: char| first.is_alphabetic() || first == '/')
            && !RESERVED.iter().any(|word| word.eq_ignore_ascii_case(text));
        if self.is_free_form && !is_surely_a_string {
            return Err(format!(
                "`{text}` has no quotes, and may or may not be a string"
            ));
        }
        Ok(text.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<String, String> {
        let (key, value) = Member { line: 2, text }.read()?;
        Ok(format!("{key}: {value}"))
    }

    #[test]
    fn any_layout_gives_the_exact_values() {
        for (yaml, json) in [
            (
                "a:\n  [\n    1.0,\n    -0.0, 1e3,\n  ]\n",
                "a: [1.0, -0.0, 1000.0]",
            ),
            (
                "a: { 'b\"': 123456789012345678901234567890 }\n",
                r#"a: {"b\"": 123456789012345678901234567890}"#,
            ),
            ("a:\n  'it''s #1\n  folded'\n", r#"a: "it's #1 folded""#),
            (
                "a:\n- b: 2024-01-01T00:00:00Z\n  c:\n",
                r#"a: [{"b": "2024-01-01T00:00:00Z", "c": null}]"#,
            ),
            ("a: |\n  b\n", r#"a: "b\n""#),
            ("a: \"\\ud83d\\ude00\"\n", "a: \"😀\""),
        ] {
            assert_eq!(read(yaml).as_deref(), Ok(json));
        }
    }

    #[test]
    fn whatever_has_two_readings_or_would_be_lost_is_refused() {
        for (yaml, reason) in [
            ("extensions: {a: no}\n", "may or may not"),
            ("extensions: {a: 010}\n", "may or may not"),
            ("extensions: {a: 1e999}\n", "may or may not"),
            ("extensions: {1: 2}\n", "not a string"),
            ("a: {b: 1, 'b': 2}\n", "repeated"),
            ("a: 1 # why\n", "comment"),
            ("# why\n", "comment"),
            ("a: &x [1]\n", "anchor"),
            ("a: !!str 1\n", "tag"),
            ("a: b\0c\n", "NUL"),
            (&format!("a:\n{}1\n", "- ".repeat(100_000)), "nested"),
        ] {
            let read = read(yaml);
            assert!(
                read.as_ref().is_err_and(|why| why.contains(reason)),
                "{yaml:.40}: {read:?}"
            );
        }
    }
}
