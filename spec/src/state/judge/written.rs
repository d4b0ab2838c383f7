//! Judges one record file that a helper wrote: its values, then its bytes.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{ObservedCall, Violation};
use crate::state::record::{Parts, encode, values};
use crate::state::store::CURRENT;
use crate::state::values::{is_id, is_version_4, pattern};
use crate::state::{Entry, Json, is_current_time, shape, yaml};

const RECORD_MODE: u32 = 0o600;

impl ObservedCall<'_> {
    pub(super) fn written_record(
        &self,
        path: &str,
        expected: &Json,
        bytes: &[u8],
        mode: u32,
    ) -> Vec<Violation> {
        let text = || String::from_utf8_lossy(bytes).into_owned();
        let actual = match values(bytes) {
            Ok(actual) => actual,
            Err(refusal) => {
                let message = format!("{path} cannot be read back: {}", refusal.reason);
                return vec![
                    Violation::new("format.layout", message).with_diff(encode(expected), text()),
                ];
            }
        };
        let mut expected = expected.clone();
        let mut violations = self.adopt_id(&mut expected, &actual);
        violations.extend(self.adopt_times(&mut expected, &actual));
        for violation in self.wrong_values(path, &expected, &actual) {
            violations.push(violation.with_diff(encode(&expected), text()));
        }
        let respelled = encode(&actual);
        if respelled.as_bytes() != bytes {
            for rule in spelling_rules(respelled.as_bytes(), bytes, &actual) {
                let message = format!("{path} is not spelled as the byte format demands");
                violations.push(Violation::new(rule, message).with_diff(respelled.clone(), text()));
            }
        }
        if let Some(how) = yaml::disagreement(bytes) {
            let violation = Violation::new("format.yaml", format!("{path}: {how}"));
            violations.push(violation.with_diff(encode(&actual), text()));
        }
        if actual == expected && actual["kind"] == *"goal" && !self.has_key_order(&actual) {
            let written: Vec<&str> = actual.members().map(|(key, _)| key.as_str()).collect();
            let violation = Violation::new(
                "format.key-order",
                format!("{path} has its keys in another order"),
            );
            violations.push(violation.with_diff(
                Vec::from_iter(shape::goal_keys()).join("\n"),
                written.join("\n"),
            ));
        }
        let kept_mode = matches!(self.before.entries.get(path), Some(Entry::File { mode: old, .. }) if *old == mode);
        if mode != RECORD_MODE && !kept_mode {
            violations.push(Violation::new(
                "files.mode",
                format!("{path} has mode {mode:04o}"),
            ));
        }
        violations
    }

    /// The table's order or, since an archive is its goal unchanged, the order in which that was stored.
    fn has_key_order(&self, goal: &Json) -> bool {
        let keys = || goal.members().map(|(key, _)| key.as_str());
        let as_stored = |old: Json| keys().eq(old.members().map(|(key, _)| key.as_str()));
        keys().eq(shape::goal_keys())
            || (!goal["archived"].is_null() && self.stored(CURRENT).is_some_and(as_stored))
    }

    /// Takes the new id from what was written, and checks it.
    fn adopt_id(&self, expected: &mut Json, actual: &Json) -> Vec<Violation> {
        let (true, Some(id)) = (expected["id"] == *self.fresh.id, actual["id"].as_str()) else {
            return Vec::new();
        };
        expected.set("id", id);
        let mentions_id = |(path, entry): (&String, &Entry)| {
            path.contains(id)
                || entry
                    .bytes()
                    .is_some_and(|bytes| String::from_utf8_lossy(bytes).contains(id))
        };
        let (rule, problem) = match id {
            _ if !is_id(id) => ("value.id", "is not a UUID in lower case with hyphens"),
            _ if self.before.entries.iter().any(mentions_id) => {
                ("value.fresh-id", "was in use before")
            }
            _ if !is_version_4(id) => ("value.id-v4", "is not of version 4"),
            _ => return Vec::new(),
        };
        vec![Violation::new(rule, format!("the new id {id:?} {problem}"))]
    }

    /// Takes each time that the command sets from what was written, and checks them.
    fn adopt_times(&self, expected: &mut Json, actual: &Json) -> Vec<Violation> {
        let mut times = Vec::new();
        let mut adopt = |expected: &mut Json, actual: &Json, key: &'static str| {
            if let (true, Some(time)) = (expected[key] == *self.fresh.time, actual[key].as_str()) {
                expected.set(key, time);
                times.push((key, time.to_owned()));
            }
        };
        ["started", "updated", "finished", "archived"]
            .into_iter()
            .for_each(|key| adopt(expected, actual, key));
        if let Json::Object(members) = expected
            && let Some(Json::Array(entries)) = members.get_mut("entries")
        {
            // An entry out of place has the wrong time for that reason alone.
            let pairs = entries
                .iter_mut()
                .zip(actual["entries"].items())
                .filter(|(a, b)| a["id"] == b["id"]);
            pairs.for_each(|(expected, actual)| adopt(expected, actual, "recorded"));
        }

        let stale = times
            .iter()
            .find(|(_, time)| !is_current_time(time, self.seen.began, self.seen.ended));
        let unequal = times
            .iter()
            .zip(times.iter().skip(1))
            .find(|(a, b)| a.1 != b.1);
        let violation = match (stale, unequal) {
            (Some((key, time)), _) => {
                let rule = if *key == "recorded" {
                    "memory.provenance"
                } else {
                    "value.now"
                };
                Violation::new(
                    rule,
                    format!(
                        "`{key}` is {time:?}, but the call began at {}",
                        self.fresh.time
                    ),
                )
            }
            (None, Some(((a, at_a), (b, at_b)))) => Violation::new(
                "value.one-instant",
                format!("`{a}` is {at_a}, but `{b}` is {at_b}"),
            ),
            (None, None) => return Vec::new(),
        };
        vec![violation]
    }
}

/// The rules behind the differences between two spellings of the same values: the first on each line, and the body.
fn spelling_rules(expected: &[u8], actual: &[u8], record: &Json) -> Vec<&'static str> {
    let (Ok(expected), Ok(actual)) = (Parts::of(expected), Parts::of(actual)) else {
        return vec!["format.layout"];
    };
    let lines = |text| Vec::from_iter(str::split_inclusive(text, '\n'));
    let (due, written) = (lines(expected.frontmatter), lines(actual.frontmatter));
    let mut rules = if due.len() == written.len() {
        Vec::from_iter(due.into_iter().zip(written).filter_map(token_rule))
    } else {
        Vec::from_iter(token_rule((expected.frontmatter, actual.frontmatter)))
    };
    if rules.is_empty() || expected.after_fence != actual.after_fence {
        rules.push(if !actual.after_fence.starts_with("\n#") {
            "format.layout"
        } else if record["kind"] == *"memory" {
            "format.memory-body"
        } else {
            "format.goal-body"
        });
    }
    rules.dedup();
    rules
}

/// The rule behind the first token that differs.
fn token_rule((expected, actual): (&str, &str)) -> Option<&'static str> {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#""([^"\\]|\\.)*"|[-+.\dEe]+|(?s:.)"#));
    let tokens = |text| {
        TOKEN
            .find_iter(str::as_bytes(text))
            .map(|token| token.as_bytes())
    };
    Some(
        match tokens(expected).zip(tokens(actual)).find(|(a, b)| a != b)? {
            ([b'"', ..], [b'"', ..]) => "format.string",
            (number @ [b'-' | b'0'..=b'9', ..], [b'-' | b'0'..=b'9', ..]) => {
                if number.contains(&b'.') {
                    "format.float"
                } else {
                    "format.integer"
                }
            }
            (_, b"\r") => "format.layout",
            _ => "format.spacing",
        },
    )
}
