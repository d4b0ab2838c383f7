//! Exact JSON values: the strict reading of `input.*`, and the one spelling of `format.*`.

use std::fmt::{self, Write};
use std::ops::Index;

use indexmap::IndexMap;
use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};

use super::{Refusal, refuse, require};

/// Past this depth the model gives no verdict, rather than overflow its stack.
const DEEPEST: usize = 256;

/// Keeps its keys in order, and compares without regard to it.
pub type Object = IndexMap<String, Json>;

/// A JSON value. `Display` gives the spelling of the byte format.
#[derive(Clone, Debug)]
pub enum Json {
    Null,
    Bool(bool),
    /// Plain decimal digits, so that no size is special.
    Integer(String),
    Float(f64),
    String(String),
    Array(Vec<Json>),
    Object(Object),
}

impl Json {
    pub fn parse(bytes: &[u8]) -> Result<Json, Refusal> {
        require(
            str::from_utf8(bytes).is_ok(),
            "input.unicode",
            "the text is not UTF-8",
        )?;
        let mut parser = Jiter::new(bytes);
        let first = parser.peek()?;
        let value = parse_value(&mut parser, first, 1)?;
        parser.finish()?;
        Ok(value)
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Json::String(string) = self {
            Some(string)
        } else {
            None
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Json::Null)
    }

    /// The items of an array; none for any other value.
    pub fn items(&self) -> &[Json] {
        if let Json::Array(items) = self {
            items
        } else {
            &[]
        }
    }

    /// The members of an object; none for any other value.
    pub fn members(&self) -> impl Iterator<Item = (&String, &Json)> {
        if let Json::Object(members) = self {
            Some(members)
        } else {
            None
        }
        .into_iter()
        .flatten()
    }

    pub fn get(&self, key: &str) -> Option<&Json> {
        if let Json::Object(members) = self {
            members.get(key)
        } else {
            None
        }
    }

    /// Sets a member of an object, where it stands or else at the end.
    pub fn set(&mut self, key: &str, value: impl Into<Json>) {
        if let Json::Object(members) = self {
            members.insert(key.to_owned(), value.into());
        }
    }

    /// Whether `test` holds for this value or any inside it, given its level (this one's is 1).
    pub(super) fn contains(&self, test: &impl Fn(&Json, usize) -> bool) -> bool {
        fn search(value: &Json, level: usize, test: &impl Fn(&Json, usize) -> bool) -> bool {
            let mut inner = value
                .items()
                .iter()
                .chain(value.members().map(|(_, member)| member));
            test(value, level) || inner.any(|item| search(item, level + 1, test))
        }
        search(self, 1, test)
    }

    pub(super) fn object<const N: usize>(members: [(&str, Json); N]) -> Json {
        Json::Object(
            members
                .into_iter()
                .map(|(key, value)| (key.to_owned(), value))
                .collect(),
        )
    }
}

fn parse_value(parser: &mut Jiter<'_>, first: Peek, level: usize) -> Result<Json, Refusal> {
    require(
        level <= DEEPEST,
        "open.limits",
        "the value is nested too deeply to judge",
    )?;
    match first {
        Peek::Null => Ok(parser.known_null().map(|()| Json::Null)?),
        Peek::True | Peek::False => Ok(Json::Bool(parser.known_bool(first)?)),
        Peek::String => Ok(parser.known_str()?.into()),
        Peek::NaN | Peek::Infinity => refuse("input.finite", "NaN and Infinity are not JSON"),
        Peek::Array => {
            let mut items = Vec::new();
            let mut next = parser.known_array()?;
            while let Some(first) = next {
                items.push(parse_value(parser, first, level + 1)?);
                next = parser.array_step()?;
            }
            Ok(Json::Array(items))
        }
        Peek::Object => {
            let mut members = Object::new();
            let mut next = parser.known_object()?.map(str::to_owned);
            while let Some(key) = next {
                if members.contains_key(&key) {
                    return refuse(
                        "input.duplicate-key",
                        format!("the key {key:?} is repeated"),
                    );
                }
                let first = parser.peek()?;
                members.insert(key, parse_value(parser, first, level + 1)?);
                next = parser.next_key()?.map(str::to_owned);
            }
            Ok(Json::Object(members))
        }
        _ => parse_number(&String::from_utf8_lossy(parser.known_number_bytes(first)?)),
    }
}

fn parse_number(token: &str) -> Result<Json, Refusal> {
    if !token.contains(['.', 'e', 'E']) {
        return Ok(Json::Integer(
            if token == "-0" { "0" } else { token }.to_owned(),
        ));
    }
    match token.parse::<f64>() {
        Ok(float) if float.is_finite() => Ok(Json::Float(float)),
        _ => refuse("input.finite", "a float overflows a double"),
    }
}

impl From<JiterError> for Refusal {
    fn from(error: JiterError) -> Refusal {
        let rule = match error.error_type {
            JiterErrorType::JsonError(JsonErrorType::NumberOutOfRange) => "open.limits",
            JiterErrorType::JsonError(
                JsonErrorType::LoneLeadingSurrogateInHexEscape
                | JsonErrorType::UnexpectedEndOfHexEscape
                | JsonErrorType::InvalidUnicodeCodePoint,
            ) => "input.unicode",
            _ => "input.syntax",
        };
        Refusal::new(rule, format!("malformed JSON: {error}"))
    }
}

impl fmt::Display for Json {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = |index: usize| if index == 0 { "" } else { ", " };
        match self {
            Json::Null => out.write_str("null"),
            Json::Bool(truth) => write!(out, "{truth}"),
            Json::Integer(digits) => out.write_str(digits),
            Json::Float(float) => spell_float(*float, out),
            Json::String(string) => spell_string(string, out),
            Json::Array(items) => {
                out.write_char('[')?;
                for (index, item) in items.iter().enumerate() {
                    write!(out, "{}{item}", separator(index))?;
                }
                out.write_char(']')
            }
            Json::Object(members) => {
                out.write_char('{')?;
                for (index, (key, value)) in members.iter().enumerate() {
                    out.write_str(separator(index))?;
                    spell_string(key, out)?;
                    write!(out, ": {value}")?;
                }
                out.write_char('}')
            }
        }
    }
}

fn spell_string(string: &str, out: &mut fmt::Formatter<'_>) -> fmt::Result {
    let escaped = |c: char| matches!(c, '"' | '\\' | '\0'..='\x1f' | '\x7f'..='\u{9f}' | '\u{2028}' | '\u{2029}');
    out.write_char('"')?;
    for piece in string.split_inclusive(escaped) {
        out.write_str(piece.strip_suffix(escaped).unwrap_or(piece))?;
        match piece.chars().next_back().filter(|&last| escaped(last)) {
            Some('"') => out.write_str("\\\"")?,
            Some('\\') => out.write_str("\\\\")?,
            Some('\x08') => out.write_str("\\b")?,
            Some('\x0c') => out.write_str("\\f")?,
            Some('\n') => out.write_str("\\n")?,
            Some('\r') => out.write_str("\\r")?,
            Some('\t') => out.write_str("\\t")?,
            Some(other) => write!(out, "\\u{:04x}", u32::from(other))?,
            None => {}
        }
    }
    out.write_char('"')
}

fn spell_float(float: f64, out: &mut fmt::Formatter<'_>) -> fmt::Result {
    // The standard library rounds an exact tie up; ryu takes the even digit, as the contract does.
    let mut buffer = ryu::Buffer::new();
    let shortest = buffer.format(float.abs());
    out.write_str(if float.is_sign_negative() { "-" } else { "" })?;
    if float == 0.0 || (1e-4..1e16).contains(&float.abs()) {
        return out.write_str(shortest);
    }
    // Ryu stays positional for one more decade than the contract.
    let (digits, exponent) = shortest
        .split_once('e')
        .unwrap_or((shortest.trim_start_matches(['0', '.']), "-5"));
    let digits = digits.replace('.', "");
    let (first, rest) = digits.split_at_checked(1).ok_or(fmt::Error)?;
    let exponent: i32 = exponent.parse().map_err(|_| fmt::Error)?;
    write!(out, "{first}.{rest:0<1}e{exponent:+03}")
}

impl PartialEq for Json {
    fn eq(&self, other: &Json) -> bool {
        match (self, other) {
            (Json::Null, Json::Null) => true,
            (Json::Bool(a), Json::Bool(b)) => a == b,
            (Json::Integer(a), Json::Integer(b)) | (Json::String(a), Json::String(b)) => a == b,
            // By bits, because `-0.0` is not `0.0`.
            (Json::Float(a), Json::Float(b)) => a.to_bits() == b.to_bits(),
            (Json::Array(a), Json::Array(b)) => a == b,
            (Json::Object(a), Json::Object(b)) => a == b,
            _ => false,
        }
    }
}

impl Eq for Json {}

impl PartialEq<str> for Json {
    fn eq(&self, other: &str) -> bool {
        self.as_str() == Some(other)
    }
}

/// A missing member reads as null.
impl Index<&str> for Json {
    type Output = Json;

    fn index(&self, key: &str) -> &Json {
        self.get(key).unwrap_or(&Json::Null)
    }
}

impl From<&str> for Json {
    fn from(string: &str) -> Json {
        Json::String(string.to_owned())
    }
}

impl From<usize> for Json {
    fn from(count: usize) -> Json {
        Json::Integer(count.to_string())
    }
}
