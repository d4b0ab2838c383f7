//! Reads a frontmatter with a YAML parser, which shares nothing with the JSON one (`format.yaml`).
//!
//! The parser gives structure and unquoted scalars. Their types come from each version's own patterns.

use std::sync::LazyLock;

use libyaml_safer::{EventData, Parser, ScalarStyle};
use regex::bytes::Regex;

use super::allowed_refusal::beyond_yaml;
use super::record::{self, Parts};
use super::values::pattern;
use super::{Json, Object};

#[derive(Clone, Copy, Debug)]
enum Version {
    /// The types of yaml.org/type.
    V1_1,
    /// The core schema.
    V1_2,
}

/// Says how YAML reads a file otherwise than JSON does. Files that are no record, or that hold
/// `open.yaml-values`, have no such fault.
pub fn disagreement(file: &[u8]) -> Option<String> {
    let (parts, values) = (Parts::of(file).ok()?, record::values(file).ok()?);
    // The parser measures a key in bytes.
    if beyond_yaml(&values, str::len) {
        return None;
    }
    let mut source = parts.frontmatter.as_bytes();
    let mut parser = Parser::new();
    parser.set_input_string(&mut source);
    let events = match parser
        .map(|event| event.map(|event| event.data))
        .collect::<Result<Vec<_>, _>>()
    {
        Ok(events) => events,
        Err(error) => return Some(format!("a YAML parser rejects the frontmatter: {error}")),
    };
    [(Version::V1_1, "1.1"), (Version::V1_2, "1.2")]
        .into_iter()
        .find_map(|(version, name)| {
            // The first two events open the stream and the document.
            let read = node(&mut events.iter().skip(2), version).unwrap_or(Json::Null);
            let (key, _) = values
                .members()
                .find(|(key, value)| read.get(key) != Some(value))?;
            Some(format!(
                "YAML {name} reads `{key}` as another value or type"
            ))
        })
}

/// The next value, or `None` at the end of a collection.
fn node<'e>(events: &mut impl Iterator<Item = &'e EventData>, version: Version) -> Option<Json> {
    match events.next()? {
        EventData::Scalar {
            value,
            style: ScalarStyle::Plain,
            ..
        } => Some(typed(value, version)),
        EventData::Scalar { value, .. } => Some(value.as_str().into()),
        EventData::SequenceStart { .. } => Some(Json::Array(
            std::iter::from_fn(|| node(events, version)).collect(),
        )),
        EventData::MappingStart { .. } => {
            let mut members = Object::new();
            while let Some(key) = node(events, version) {
                members.insert(key.as_str()?.to_owned(), node(events, version)?);
            }
            Some(Json::Object(members))
        }
        _ => None,
    }
}

/// Types an unquoted scalar. Forms that are not JSON, such as `yes` or `0x1f`, never get this far.
fn typed(scalar: &str, version: Version) -> Json {
    static INTEGER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\A[-+]?(0|[1-9]\d*)\z"));
    static FLOAT_1_1: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"\A[-+]?\d*\.\d*([eE][-+]\d+)?\z"));
    static FLOAT_1_2: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"\A[-+]?(\.\d+|\d+(\.\d*)?)([eE][-+]?\d+)?\z"));
    let float = match version {
        Version::V1_1 => &FLOAT_1_1,
        Version::V1_2 => &FLOAT_1_2,
    };
    match scalar {
        "null" => Json::Null,
        "true" | "false" => Json::Bool(scalar == "true"),
        "-0" => 0.into(),
        _ if INTEGER.is_match(scalar.as_bytes()) => Json::Integer(scalar.to_owned()),
        _ => match scalar.parse() {
            Ok(number) if float.is_match(scalar.as_bytes()) => Json::Float(number),
            _ => scalar.into(),
        },
    }
}
