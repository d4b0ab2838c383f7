//! Checks a JSON document against the contract and the limits, and respells it.

use std::ops::Range;

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};

use super::node::Node;
use super::spell::{self, Encode};
use crate::error::{Flaw, Problem};
use crate::limits;

/// A checked document in the contract's spelling.
pub(crate) struct Document(String);

impl Document {
    pub(crate) fn root(&self) -> Node<'_> {
        Node(&self.0)
    }
}

pub(crate) fn parse_input(bytes: &[u8]) -> Result<Document, Flaw> {
    if bytes.len() > limits::INPUT_BYTES {
        return Err(Problem::InputTooLarge.into());
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        return Err(Problem::NotUtf8.into());
    }
    let mut out = String::with_capacity(text.len());
    let mut walk = Walk {
        parser: Jiter::new(text.as_bytes()),
        out: &mut out,
        origin: Origin::Input,
    };
    walk.document(limits::INPUT_LEVELS)
        .map_err(|problem| Flaw::from(problem).near(&walk.parser, &text))?;
    Ok(Document(out))
}

/// Takes the value on one frontmatter line, which must be in the contract's spelling already.
pub(crate) fn parse_stored<'a>(text: &'a str, scratch: &mut String) -> Result<Node<'a>, Problem> {
    scratch.clear();
    let mut walk = Walk {
        parser: Jiter::new(text.as_bytes()),
        out: scratch,
        origin: Origin::Stored,
    };
    // The frontmatter itself is the first level.
    walk.document(limits::STORED_LEVELS - 1)?;
    if scratch != text {
        return Err(Problem::misspelled(text, scratch));
    }
    Ok(Node(text))
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Input,
    Stored,
}

struct Walk<'a> {
    parser: Jiter<'a>,
    out: &'a mut String,
    origin: Origin,
}

impl Walk<'_> {
    fn document(&mut self, levels: usize) -> Result<(), Problem> {
        let first = self.parser.peek()?;
        self.value(first, levels)?;
        Ok(self.parser.finish()?)
    }

    fn value(&mut self, peek: Peek, levels: usize) -> Result<(), Problem> {
        match peek {
            Peek::Null => {
                self.parser.known_null()?;
                self.out.push_str("null");
            }
            Peek::True | Peek::False => self.parser.known_bool(peek)?.encode(self.out),
            Peek::String => string(self.parser.known_str()?, self.origin, self.out)?,
            Peek::Array => self.array(levels.checked_sub(1).ok_or(Problem::TooDeep)?)?,
            Peek::Object => self.object(levels.checked_sub(1).ok_or(Problem::TooDeep)?)?,
            _ => self.number(peek)?,
        }
        Ok(())
    }

    fn array(&mut self, levels: usize) -> Result<(), Problem> {
        self.out.push('[');
        let mut separator = "";
        let mut next = self.parser.known_array()?;
        while let Some(item) = next {
            self.out.push_str(separator);
            separator = ", ";
            self.value(item, levels)?;
            next = self.parser.array_step()?;
        }
        self.out.push(']');
        Ok(())
    }

    fn object(&mut self, levels: usize) -> Result<(), Problem> {
        self.out.push('{');
        let mut separator = "";
        let mut keys = Vec::new();
        let mut next = self.parser.known_object()?;
        while let Some(key) = next {
            self.out.push_str(separator);
            separator = ", ";
            let start = self.out.len();
            string(key, self.origin, self.out)?;
            if self.origin == Origin::Input && !fits_yaml_key(&self.out[start..]) {
                return Err(Problem::KeyTooLong);
            }
            keys.push(start..self.out.len());
            self.out.push_str(": ");
            let value = self.parser.peek()?;
            self.value(value, levels)?;
            next = self.parser.next_key()?;
        }
        self.out.push('}');
        distinct(keys, self.out)
    }

    fn number(&mut self, peek: Peek) -> Result<(), Problem> {
        let text = String::from_utf8_lossy(self.parser.known_number_bytes(peek)?);
        if text.contains(['.', 'e', 'E']) {
            let value = text.parse().ok().filter(|value: &f64| value.is_finite());
            spell::float(value.ok_or(Problem::FloatOverflow)?, self.out);
        } else if self.origin == Origin::Input
            && text.trim_start_matches('-').len() > limits::INPUT_DIGITS
        {
            return Err(Problem::TooManyDigits);
        } else {
            self.out.push_str(if text == "-0" { "0" } else { &text });
        }
        Ok(())
    }
}

fn string(text: &str, origin: Origin, out: &mut String) -> Result<(), Problem> {
    if origin == Origin::Input && text.contains(['\u{fffe}', '\u{ffff}']) {
        return Err(Problem::Noncharacter);
    }
    text.encode(out);
    Ok(())
}

fn fits_yaml_key(quoted: &str) -> bool {
    quoted.chars().count() - 2 <= limits::INPUT_KEY_CHARACTERS
}

/// Keys have one spelling each, so comparing them where they were written needs no copies.
fn distinct(mut keys: Vec<Range<usize>>, written: &str) -> Result<(), Problem> {
    let spelled = |key: &Range<usize>| &written[key.clone()];
    keys.sort_unstable_by_key(spelled);
    match keys
        .array_windows()
        .find(|[first, second]| spelled(first) == spelled(second))
    {
        Some([key, _]) => Err(Problem::DuplicateKey(spelled(key).trim_matches('"').into())),
        None => Ok(()),
    }
}

impl From<JiterError> for Problem {
    fn from(error: JiterError) -> Self {
        match error.error_type {
            JiterErrorType::JsonError(JsonErrorType::NumberOutOfRange) => Self::TooManyDigits,
            _ => Self::Syntax(error),
        }
    }
}
