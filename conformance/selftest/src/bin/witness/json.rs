//! JSON values that keep key order, every digit of an integer, and the difference between `1` and `1.0`.

use std::ops::Index;

#[derive(Clone, Debug, PartialEq)]
pub enum Json {
    Null,
    Bool(bool),
    Integer(String),
    Float(f64),
    String(String),
    Array(Vec<Json>),
    Object(Vec<(String, Json)>),
}

impl Json {
    pub fn object<const N: usize>(members: [(&str, Json); N]) -> Json {
        Json::Object(
            members
                .into_iter()
                .map(|(key, value)| (key.to_owned(), value))
                .collect(),
        )
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Json::Null)
    }

    /// The string, or an empty one for any other value.
    pub fn text(&self) -> &str {
        if let Json::String(text) = self {
            text
        } else {
            ""
        }
    }

    /// The integer, or the nearest one that fits.
    pub fn integer(&self) -> Option<i128> {
        let Json::Integer(digits) = self else {
            return None;
        };
        Some(digits.parse().unwrap_or(if digits.starts_with('-') {
            i128::MIN
        } else {
            i128::MAX
        }))
    }

    pub fn items(&self) -> &[Json] {
        if let Json::Array(items) = self {
            items
        } else {
            &[]
        }
    }

    pub fn members(&self) -> &[(String, Json)] {
        if let Json::Object(members) = self {
            members
        } else {
            &[]
        }
    }

    pub fn get(&self, key: &str) -> Option<&Json> {
        self.members()
            .iter()
            .find(|(name, _)| name == key)
            .map(|(_, value)| value)
    }

    /// Replaces a member where it stands, or appends it.
    pub fn set(&mut self, key: &str, value: impl Into<Json>) {
        let Json::Object(members) = self else { return };
        match members.iter_mut().find(|(name, _)| name == key) {
            Some((_, old)) => *old = value.into(),
            None => members.push((key.to_owned(), value.into())),
        }
    }

    /// Applies `change` to every value, innermost first.
    pub fn rewrite(&mut self, change: &impl Fn(&mut Json)) {
        match self {
            Json::Array(items) => items.iter_mut().for_each(|item| item.rewrite(change)),
            Json::Object(members) => members
                .iter_mut()
                .for_each(|(_, value)| value.rewrite(change)),
            _ => {}
        }
        change(self);
    }

    pub fn sort_keys(&mut self) {
        if let Json::Object(members) = self {
            members.sort_by(|a, b| a.0.cmp(&b.0));
        }
    }

    pub fn reverse_keys(&mut self) {
        if let Json::Object(members) = self {
            members.reverse();
        }
    }
}

impl Index<&str> for Json {
    type Output = Json;

    fn index(&self, key: &str) -> &Json {
        self.get(key).unwrap_or(&Json::Null)
    }
}

impl PartialEq<str> for Json {
    fn eq(&self, other: &str) -> bool {
        matches!(self, Json::String(text) if text == other)
    }
}

impl From<&str> for Json {
    fn from(text: &str) -> Json {
        Json::String(text.to_owned())
    }
}

impl From<i128> for Json {
    fn from(number: i128) -> Json {
        Json::Integer(number.to_string())
    }
}

impl From<Option<Json>> for Json {
    fn from(value: Option<Json>) -> Json {
        value.unwrap_or(Json::Null)
    }
}
