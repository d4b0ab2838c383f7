//! Takes a JSON object apart key by key, with messages that name the key at fault.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::Time;

/// The greatest count: beyond it a JavaScript reader would round.
pub(crate) const MAX_COUNT: u64 = (1 << 53) - 1;

/// A value, or what is wrong with it.
pub(crate) type Checked<T> = Result<T, String>;

pub(crate) struct Fields(Map<String, Value>);

impl Fields {
    /// Reads an object with `read`, and refuses any key that it left.
    pub(crate) fn read<T>(value: Value, read: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        let mut fields = Self(object(value)?);
        let result = read(&mut fields)?;
        match fields.0.keys().next() {
            Some(key) => Err(format!("unknown key {}", quoted(key))),
            None => Ok(result),
        }
    }

    pub(crate) fn optional<T>(
        &mut self,
        key: &str,
        read: impl FnOnce(Value) -> Checked<T>,
    ) -> Checked<Option<T>> {
        self.0
            .remove(key)
            .map(read)
            .transpose()
            .map_err(|problem| format!("{key}: {problem}"))
    }

    pub(crate) fn required<T>(
        &mut self,
        key: &str,
        read: impl FnOnce(Value) -> Checked<T>,
    ) -> Checked<T> {
        self.optional(key, read)?
            .ok_or_else(|| format!("{key} is missing"))
    }
}

/// Someone else's text, made fit for a message: escaped, and cut short.
pub(crate) fn quoted(text: &str) -> String {
    format!("{:?}", text.chars().take(80).collect::<String>())
}

pub(crate) fn object(value: Value) -> Checked<Map<String, Value>> {
    match value {
        Value::Object(object) => Ok(object),
        _ => Err("must be an object".into()),
    }
}

pub(crate) fn string(value: Value) -> Checked<String> {
    match value {
        Value::String(text) => Ok(text),
        _ => Err("must be a string".into()),
    }
}

pub(crate) fn non_empty(value: Value) -> Checked<String> {
    Some(string(value)?)
        .filter(|text| !text.is_empty())
        .ok_or_else(|| "must not be empty".into())
}

pub(crate) fn directory(value: Value) -> Checked<String> {
    let path = string(value)?;
    if path.starts_with('/') && !path.contains('\0') {
        Ok(path)
    } else {
        Err("must be an absolute path".into())
    }
}

pub(crate) fn boolean(value: Value) -> Checked<bool> {
    value
        .as_bool()
        .ok_or_else(|| "must be true or false".into())
}

pub(crate) fn time(value: Value) -> Checked<Time> {
    string(value)?
        .parse::<Time>()
        .map_err(|error| error.to_string())
}

/// The variant of an enum that a string names.
pub(crate) fn choice<T: DeserializeOwned>(value: Value) -> Checked<T> {
    serde_json::from_value(string(value)?.into()).map_err(|error| error.to_string())
}

pub(crate) fn count(value: Value) -> Checked<u64> {
    count_from(0, &value)
}

pub(crate) fn budget(value: Value) -> Checked<u64> {
    count_from(1, &value)
}

/// JSON has one kind of number, so `1e3` and `1000.0` are counts too.
fn count_from(least: u64, value: &Value) -> Checked<u64> {
    match value.as_f64() {
        Some(number)
            if number.fract() == 0.0 && (least as f64..=MAX_COUNT as f64).contains(&number) =>
        {
            Ok(number as u64)
        }
        _ => Err(format!(
            "must be a whole number from {least} to {MAX_COUNT}"
        )),
    }
}

/// How a character beyond U+FFFF counts towards a limit.
#[derive(Clone, Copy)]
pub(crate) enum Astral {
    /// For the state file, so that no other writer's file is taken for damaged.
    Once,
    /// For requests, as in JavaScript, so that Clankie can read every file written here.
    Twice,
}

/// A string of 1 to `limit` characters, once trimmed as JavaScript trims.
pub(crate) fn trimmed(limit: usize, astral: Astral) -> impl Fn(Value) -> Checked<String> {
    move |value| {
        let text = string(value)?;
        let text =
            text.trim_matches(|c: char| c == '\u{feff}' || (c.is_whitespace() && c != '\u{85}'));
        let length = match astral {
            Astral::Once => text.chars().count(),
            Astral::Twice => text.encode_utf16().count(),
        };
        if (1..=limit).contains(&length) {
            Ok(text.to_owned())
        } else {
            Err(format!(
                "must have 1 to {limit} characters once trimmed, not {length}"
            ))
        }
    }
}
