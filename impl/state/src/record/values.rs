//! The contract's simple values.

use std::cmp::Ordering;
use std::ops::Deref;

use crate::error::{Expected, Flaw, Problem};
use crate::json::{Decode, Encode, Node};
use crate::limits;

/// Gives a string newtype its JSON form, from its `parse` and its `as_str`.
macro_rules! string_value {
    ($name:ident, $expected:expr) => {
        impl $crate::json::Decode for $name {
            fn decode(node: $crate::json::Node) -> Result<Self, $crate::error::Flaw> {
                node.string($expected, Self::parse)
            }
        }

        impl $crate::json::Encode for $name {
            fn encode(&self, out: &mut String) {
                $crate::json::Encode::encode(self.as_str(), out);
            }
        }
    };
}

/// Declares an enum that is stored as one of a few words.
macro_rules! words {
    ($name:ident { $($variant:ident = $word:literal),+ }) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub(crate) enum $name { $($variant),+ }

        impl $name {
            pub(crate) fn parse(word: &str) -> Option<Self> {
                match word { $($word => Some(Self::$variant),)+ _ => None }
            }

            pub(crate) fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }
        }

        $crate::record::values::string_value!($name, $crate::error::Expected::OneOf(&[$($word),+]));
    };
}

pub(super) use {string_value, words};

/// A string that is not blank.
pub(crate) struct Text(Box<str>);

impl Text {
    fn parse(text: &str) -> Option<Self> {
        let blank =
            |character: char| character.is_whitespace() || ('\x1c'..='\x1f').contains(&character);
        (!text.chars().all(blank)).then(|| Self(text.into()))
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }
}

string_value!(Text, Expected::Text);

/// A UUID in lower case with hyphens.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct GoalId(Box<str>);

impl GoalId {
    pub(crate) fn from_random(bytes: [u8; 16]) -> Self {
        Self(
            uuid::Builder::from_random_bytes(bytes)
                .into_uuid()
                .to_string()
                .into(),
        )
    }

    fn parse(text: &str) -> Option<Self> {
        let uuid = uuid::Uuid::try_parse(text).ok()?;
        (uuid
            .hyphenated()
            .encode_lower(&mut uuid::Uuid::encode_buffer())
            == text)
            .then(|| Self(text.into()))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

string_value!(GoalId, Expected::GoalId);

/// An integer from 1, kept as its digits because the contract sets no upper bound.
#[derive(PartialEq, Eq)]
pub(crate) struct Revision(String);

impl Revision {
    pub(crate) fn first() -> Self {
        Self("1".to_owned())
    }

    /// `None` if the result would be too long to read back.
    pub(crate) fn next(&self) -> Option<Self> {
        let kept = self.0.trim_end_matches('9');
        let zeros = "0".repeat(self.0.len() - kept.len());
        let mut digits = kept.to_owned();
        let raised = digits
            .pop()
            .map_or('1', |digit| char::from(digit as u8 + 1));
        let next = format!("{digits}{raised}{zeros}");
        (next.len() <= limits::STORED_DIGITS).then_some(Self(next))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl Ord for Revision {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.0.len(), &self.0).cmp(&(other.0.len(), &other.0))
    }
}

impl PartialOrd for Revision {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Decode for Revision {
    fn decode(node: Node) -> Result<Self, Flaw> {
        let digits = node.spelled();
        if digits == "0" || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(node.is_not(Expected::Revision));
        }
        Ok(Self(digits.to_owned()))
    }
}

impl Encode for Revision {
    fn encode(&self, out: &mut String) {
        out.push_str(&self.0);
    }
}

pub(crate) struct NonEmpty<T>(Vec<T>);

impl<T> NonEmpty<T> {
    pub(super) fn into_vec(self) -> Vec<T> {
        self.0
    }
}

impl<T> Deref for NonEmpty<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T: Decode> Decode for NonEmpty<T> {
    fn decode(node: Node) -> Result<Self, Flaw> {
        let items = Vec::decode(node)?;
        if items.is_empty() {
            Err(Problem::Empty.into())
        } else {
            Ok(Self(items))
        }
    }
}

impl<T: Encode> Encode for NonEmpty<T> {
    fn encode(&self, out: &mut String) {
        self.0.encode(out);
    }
}

/// Any JSON object, kept as it is spelled.
pub(crate) struct Extensions(String);

impl Extensions {
    pub(super) fn empty() -> Self {
        Self("{}".to_owned())
    }

    /// Sets `key`, after the other keys.
    pub(super) fn with(&self, key: &str, value: &(impl Encode + ?Sized)) -> Result<Self, Flaw> {
        let mut out = String::from("{");
        crate::json::parse_stored(&self.0, &mut String::new())?.each_member(|other, value| {
            if other != key {
                other.encode(&mut out);
                out.extend([": ", value.spelled(), ", "]);
            }
            Ok(())
        })?;
        key.encode(&mut out);
        out.push_str(": ");
        value.encode(&mut out);
        out.push('}');
        Ok(Self(out))
    }
}

impl Decode for Extensions {
    fn decode(node: Node) -> Result<Self, Flaw> {
        if !node.spelled().starts_with('{') {
            return Err(node.is_not(Expected::Object));
        }
        Ok(Self(node.spelled().to_owned()))
    }
}

impl Encode for Extensions {
    fn encode(&self, out: &mut String) {
        out.push_str(&self.0);
    }
}
