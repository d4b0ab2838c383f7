//! The placeholders and patterns of golden conversations (`fixtures/autonomy/README.md`).

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;

/// Keeps a mistyped count in a case file from exhausting memory.
const LONGEST_TEXT: usize = 1 << 24;

/// Spells out every `$repeat`.
pub(super) fn expand(value: &Value) -> Value {
    match (
        value,
        value["$repeat"][0].as_str(),
        value["$repeat"][1].as_u64(),
    ) {
        (_, Some(text), Some(times)) => text
            .repeat((times as usize).min(LONGEST_TEXT / text.len().max(1)))
            .into(),
        (Value::Array(items), ..) => items.iter().map(expand).collect(),
        (Value::Object(keys), ..) => keys
            .iter()
            .map(|(key, value)| (key.clone(), expand(value)))
            .collect(),
        _ => value.clone(),
    }
}

pub(super) fn fits(pattern: &Value, value: &Value) -> bool {
    let instant = |time: &Value| {
        time.as_str()
            .filter(|text| text.ends_with('Z'))?
            .parse::<Timestamp>()
            .ok()
    };
    match pattern {
        Value::String(word) if word == "$any" => !value.is_null(),
        Value::Array(patterns) => value.as_array().is_some_and(|items| {
            items.len() == patterns.len()
                && patterns
                    .iter()
                    .zip(items)
                    .all(|(pattern, item)| fits(pattern, item))
        }),
        Value::Object(keys) if keys.is_empty() => value.is_object(),
        Value::Object(keys) => keys
            .iter()
            .all(|(key, pattern)| match (key.as_str(), pattern) {
                ("$oneOf", Value::Array(patterns)) => {
                    patterns.iter().any(|pattern| fits(pattern, value))
                }
                ("$time", time) => instant(time).is_some_and(|time| Some(time) == instant(value)),
                ("$mentions", Value::String(text)) => value.to_string().contains(text),
                ("$not", pattern) => !fits(pattern, value),
                _ => value.is_object() && fits(pattern, &value[key]),
            }),
        _ => pattern == value,
    }
}

/// Whether each pattern fits one of the events, in this order.
pub(super) fn occur_in_order(patterns: &[Value], events: &[Value]) -> bool {
    let mut rest = events.iter();
    patterns
        .iter()
        .all(|pattern| rest.any(|event| fits(pattern, event)))
}

/// Whether `new` says anything that `old` does not, in whatever words the service has for its events.
pub(super) fn is_news(old: &[Value], new: &[Value]) -> bool {
    let statements = |events: &[Value]| {
        let mut all = BTreeSet::new();
        events
            .iter()
            .for_each(|event| collect_statements(String::new(), event, &mut all));
        all
    };
    !statements(new).is_subset(&statements(old))
}

/// Each leaf with its path. A word with a digit in it is taken for a count, a time or an id, and left out.
fn collect_statements(path: String, value: &Value, all: &mut BTreeSet<String>) {
    match value {
        Value::Object(keys) => keys
            .iter()
            .for_each(|(key, it)| collect_statements(format!("{path}.{key}"), it, all)),
        Value::Array(items) => items
            .iter()
            .for_each(|item| collect_statements(path.clone(), item, all)),
        leaf => {
            let text = leaf.to_string();
            let words = text
                .split([' ', '"'])
                .filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
            all.insert(format!("{path}={}", words.collect::<String>()));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn patterns_fit_what_the_readme_says() {
        for (pattern, yes, no) in [
            (json!({"a": 1}), json!({"a": 1, "b": 2}), json!({"a": 2})),
            (json!({"a": null}), json!({}), Value::Null),
            (json!([{}]), json!([{"a": 1}]), json!([{}, {}])),
            (json!("$any"), json!(0), Value::Null),
            (json!({"$not": 1}), json!(0), json!(1)),
            (json!({"$oneOf": [null, 2]}), Value::Null, json!(3)),
            (
                json!({"$mentions": "Ship"}),
                json!({"a": ["Ship it"]}),
                json!("Sink"),
            ),
            (
                json!({"$time": "2026-08-25T10:00:00.000Z"}),
                json!("2026-08-25T10:00:00Z"),
                json!("2026-08-25T12:00:00+02:00"),
            ),
        ] {
            assert!(fits(&pattern, &yes) && !fits(&pattern, &no), "{pattern}");
        }
    }

    #[test]
    fn a_new_count_or_id_is_no_news_but_a_new_word_is() {
        let old = [json!({"seq": 1, "type": "failed", "turn": "3f2a-b", "final": false})];
        assert!(!is_news(
            &old,
            &[json!({"seq": 2, "type": "failed", "turn": "c9d1-e", "final": false})]
        ));
        assert!(is_news(
            &old,
            &[json!({"seq": 2, "type": "failed", "final": true})]
        ));
        assert!(is_news(&old, &[json!({"seq": 2, "type": "held"})]));
    }
}
