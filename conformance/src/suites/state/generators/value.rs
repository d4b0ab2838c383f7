//! JSON as the generators see it: perhaps invalid, and with the parts that may be shrunk set apart.

use std::fmt::Write;

use goal_spec::state::Json;

use super::form::Form;

pub(super) type Members = Vec<(String, Value)>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    /// A string whose content is free.
    Text(String),
    /// A valid number, as it is spelled.
    Number(String),
    /// Written as it stands: a keyword, an id, a time, or something malformed.
    Token(String),
    /// Leaves out the member or the item, even one that a [`Form`] would supply.
    Absent,
    List(Vec<Value>),
    /// An object whose keys are free.
    Map(Members),
    /// An object of the contract's. Its form supplies the members that it needs and does not have.
    Record(Form, Members),
}

/// One of the many spellings of the same value. The default is that of the byte format.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Style {
    pub spacing: Spacing,
    pub escapes: Escapes,
    /// 0 has a record's keys in the order of its table, and any other number shuffles them.
    pub order: u8,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Spacing {
    #[default]
    Canonical,
    Tight,
    Lines,
    /// All four kinds of white space, wherever they may go.
    Loose,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Escapes {
    #[default]
    Canonical,
    Fewest,
    /// Everything past ASCII, and `/`.
    Ascii,
    /// Every character, in upper-case hex.
    All,
}

impl Value {
    pub(super) fn token(token: impl ToString) -> Self {
        Self::Token(token.to_string())
    }

    /// A string that is not free.
    pub(super) fn word(word: &str) -> Self {
        Self::token(Json::from(word))
    }

    pub(super) fn text(text: &str) -> Self {
        Self::Text(text.to_owned())
    }

    pub(super) fn record<'a>(
        form: Form,
        members: impl IntoIterator<Item = (&'a str, Value)>,
    ) -> Self {
        Self::Record(
            form,
            members
                .into_iter()
                .map(|(key, value)| (key.to_owned(), value))
                .collect(),
        )
    }

    /// An object with this member, in place of any of its name.
    pub(super) fn with(mut self, key: &str, value: Value) -> Self {
        if let Self::Map(members) | Self::Record(_, members) = &mut self {
            members.retain(|(other, _)| other != key);
            members.push((key.to_owned(), value));
        }
        self
    }

    /// The members that an object is written with.
    pub(super) fn members(&self, order: u8) -> Members {
        let mut members = match self {
            Self::Map(members) => members.clone(),
            Self::Record(form, members) => form.complete(members, order),
            _ => Vec::new(),
        };
        members.retain(|(_, value)| *value != Self::Absent);
        members
    }

    pub(super) fn children_mut(&mut self) -> Vec<&mut Value> {
        match self {
            Self::List(items) => items.iter_mut().collect(),
            Self::Map(members) | Self::Record(_, members) => {
                members.iter_mut().map(|(_, value)| value).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Visits every value inside this one, and then this one.
    pub(super) fn visit(&mut self, visitor: &mut impl FnMut(&mut Value)) {
        self.children_mut()
            .into_iter()
            .for_each(|child| child.visit(visitor));
        visitor(self);
    }

    /// With its numbers spelled as the byte format has them.
    pub(super) fn canonical(mut self) -> Self {
        self.visit(&mut |value| {
            if let Self::Number(_) = value {
                *value = Self::Number(value.json().to_string());
            }
        });
        self
    }

    /// What is malformed reads as null, and of two equal keys the last counts.
    pub(super) fn json(&self) -> Json {
        match self {
            Self::Text(text) => text.as_str().into(),
            Self::Number(token) | Self::Token(token) => {
                Json::parse(token.as_bytes()).unwrap_or(Json::Null)
            }
            Self::Absent => Json::Null,
            Self::List(items) => Json::Array(present(items).map(Self::json).collect()),
            _ => Json::Object(
                self.members(0)
                    .into_iter()
                    .map(|(key, value)| (key, value.json()))
                    .collect(),
            ),
        }
    }

    pub(super) fn spelled(&self, style: Style) -> String {
        let (comma, colon, margin) = match style.spacing {
            Spacing::Canonical => (", ", ": ", ""),
            Spacing::Tight => (",", ":", ""),
            Spacing::Lines => (",\n  ", ": ", "\n"),
            Spacing::Loose => (" \t,\r\n", "\r:\t ", "\t\r\n "),
        };
        let enclose = |open: char, parts: Vec<String>, close: char| {
            format!("{open}{margin}{}{margin}{close}", parts.join(comma))
        };
        let member = |(key, value): &(String, Value)| {
            format!(
                "{}{colon}{}",
                style.escapes.spell(key),
                value.spelled(style)
            )
        };
        match self {
            Self::Text(text) => style.escapes.spell(text),
            Self::Number(token) | Self::Token(token) => token.clone(),
            Self::Absent => String::new(),
            Self::List(items) => enclose(
                '[',
                present(items).map(|item| item.spelled(style)).collect(),
                ']',
            ),
            _ => enclose(
                '{',
                self.members(style.order).iter().map(member).collect(),
                '}',
            ),
        }
    }
}

fn present(items: &[Value]) -> impl Iterator<Item = &Value> {
    items.iter().filter(|item| **item != Value::Absent)
}

impl Escapes {
    fn spell(self, text: &str) -> String {
        if self == Self::Canonical {
            return Json::from(text).to_string();
        }
        let mut spelled = String::from('"');
        for character in text.chars() {
            match (self, character) {
                (Self::Fewest | Self::Ascii, '"' | '\\') | (Self::Ascii, '/') => {
                    spelled.extend(['\\', character])
                }
                (Self::Fewest, ' '..) | (Self::Ascii, ' '..='~') => spelled.push(character),
                _ => {
                    for unit in character.encode_utf16(&mut [0; 2]) {
                        let _ = match self {
                            Self::All => write!(spelled, "\\u{unit:04X}"),
                            _ => write!(spelled, "\\u{unit:04x}"),
                        };
                    }
                }
            }
        }
        spelled + "\""
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_style_spells_the_same_value() {
        let text = "\"\\/\0\n\u{7f}é\u{2028}😀";
        let items = Value::List(vec![
            Value::text(text),
            Value::Absent,
            Value::Number("1E2".into()),
        ]);
        let value = Value::record(
            Form::FirstEdits,
            [("extensions", Value::Map(vec![(text.into(), items)]))],
        );
        let mut spellings = std::collections::BTreeSet::new();
        for spacing in [
            Spacing::Canonical,
            Spacing::Tight,
            Spacing::Lines,
            Spacing::Loose,
        ] {
            for escapes in [
                Escapes::Canonical,
                Escapes::Fewest,
                Escapes::Ascii,
                Escapes::All,
            ] {
                for order in [0, 1] {
                    let spelled = value.spelled(Style {
                        spacing,
                        escapes,
                        order,
                    });
                    assert_eq!(
                        Json::parse(spelled.as_bytes()),
                        Ok(value.json()),
                        "{spelled}"
                    );
                    assert!(spellings.insert(spelled));
                }
            }
        }
    }
}
