//! How much it matters if a helper turns down a call.

use super::{Json, level};
use crate::rules::Level;

/// What `input.capacity` promises.
pub(super) const INPUT_BYTES: usize = 1 << 20;
const LEVELS: usize = 32;
pub(super) const DIGITS: usize = 40;
/// Each text is stored twice, in the frontmatter and in the body.
pub(super) const STORED_BYTES: usize = 2 * INPUT_BYTES;
const YAML_KEY_CHARACTERS: usize = 1022;

/// The rule that each way of failing would break, or `None` where the contract allows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct AllowedRefusal {
    /// Refusing a call that the model carries out.
    pub refusal: Option<&'static str>,
    /// Calling the arguments bad when the model does not.
    pub usage: Option<&'static str>,
}

impl Default for AllowedRefusal {
    fn default() -> AllowedRefusal {
        AllowedRefusal {
            refusal: Some("output.success"),
            usage: Some("cli.options"),
        }
    }
}

impl AllowedRefusal {
    /// Notes that a refusal would be explained by breaking `rule`. The mildest explanation stands.
    pub fn refusal_under(&mut self, rule: &'static str) {
        soften(&mut self.refusal, rule);
    }

    /// The same for a point about the arguments, which a helper may also report as bad.
    pub fn arguments_under(&mut self, rule: &'static str) {
        soften(&mut self.refusal, rule);
        soften(&mut self.usage, rule);
    }
}

fn soften(blamed: &mut Option<&'static str>, rule: &'static str) {
    let milder = blamed.is_some_and(|current| level(rule) >= level(current));
    if milder {
        *blamed = (level(rule) != Level::Open).then_some(rule);
    }
}

/// The Open point, if any, that lets a helper refuse this value.
pub(super) fn open_point(value: &Json) -> Option<&'static str> {
    let past_limits = |value: &Json, level: usize| {
        level > LEVELS
            || matches!(value, Json::Integer(digits) if digits.trim_start_matches('-').len() > DIGITS)
    };
    if value.contains(&past_limits) {
        return Some("open.limits");
    }
    beyond_yaml(value, |key| key.encode_utf16().count()).then_some("open.yaml-values")
}

/// Whether the value is one of `open.yaml-values`, given a way to measure a spelled key.
pub(super) fn beyond_yaml(value: &Json, length: fn(&str) -> usize) -> bool {
    let unprintable = |string: &str| string.contains('\u{fffe}') || string.contains('\u{ffff}');
    let too_long =
        |key: &str| length(&Json::from(key).to_string()) > YAML_KEY_CHARACTERS + "\"\"".len();
    value.contains(&|value, _| {
        value.as_str().is_some_and(unprintable)
            || value
                .members()
                .any(|(key, _)| unprintable(key) || too_long(key))
    })
}
