//! Judges what a successful call printed.

use super::{ObservedCall, Violation};
use crate::state::record::values;
use crate::state::store::CURRENT;
use crate::state::{Change, Command, Content, Json, Success};

impl ObservedCall<'_> {
    pub(super) fn answer(&self, success: &Success, only_syntax: bool) -> Vec<Violation> {
        let subject = self.subject();
        let printed = match Json::parse(self.seen.stdout) {
            Ok(_) if only_syntax => return Vec::new(),
            Ok(printed) => printed,
            Err(refusal) => {
                let message = format!(
                    "{subject} exited 0, but stdout is not one JSON value: {}",
                    refusal.reason
                );
                let stdout = String::from_utf8_lossy(self.seen.stdout).into_owned();
                return vec![
                    Violation::new("output.success", message)
                        .with_diff(success.answer.to_string(), stdout),
                ];
            }
        };
        let stored = success
            .changes
            .last()
            .and_then(|change| self.stored_by(change));
        let expected = stored.as_ref().unwrap_or(&success.answer);
        if let Some(wrong_list) = self.wrong_archives(expected, &printed) {
            return vec![wrong_list];
        }
        let explain = |mut violation: Violation| {
            if stored.is_some() {
                violation.rule = "output.success";
            } else if self.step.command == Some(Command::Clear) && expected.is_null() {
                violation.rule = "clear.without-goal";
            }
            violation.with_diff(a_line_a_key(expected), a_line_a_key(&printed))
        };
        let violations = self.wrong_values("stdout", expected, &printed);
        violations.into_iter().map(explain).collect()
    }

    /// Whether a record was due, and the helper left none that its answer could be compared with.
    pub(super) fn lacks_record(&self, success: &Success) -> bool {
        let is_written = |change: &Change| self.is_made(change) && self.stored_by(change).is_some();
        success
            .changes
            .last()
            .is_some_and(|change| !is_written(change))
    }

    /// The record as the helper wrote it, with its own id and times.
    fn stored_by(&self, change: &Change) -> Option<Json> {
        let Content::Record(_) = change.content else {
            return None;
        };
        values(self.seen.after.entries.get(&change.path)?.bytes()?).ok()
    }

    /// Explains an answer of `history` or `previous` that holds the wrong goals.
    fn wrong_archives(&self, expected: &Json, printed: &Json) -> Option<Violation> {
        let ids = |answer: &Json| -> Option<Vec<String>> {
            match (self.step.command?, answer) {
                (Command::History, Json::Array(goals)) => {
                    Some(goals.iter().map(|goal| goal["id"].to_string()).collect())
                }
                (Command::Previous, goal) => Some(vec![goal["id"].to_string()]),
                _ => None,
            }
        };
        let (expected, printed) = (ids(expected)?, ids(printed)?);
        let current = self.stored(CURRENT).map(|goal| goal["id"].to_string());
        let (rule, problem) = if expected == printed {
            return None;
        } else if current.is_some_and(|id| printed.contains(&id)) {
            ("history.provisional", "the goal that is still current")
        } else if expected.len() == printed.len() && expected.iter().all(|id| printed.contains(id))
        {
            ("history.order", "the archives in another order")
        } else {
            (self.command_rule(), "other archives than it should")
        };
        let violation = Violation::new(rule, format!("{} printed {problem}", self.subject()));
        Some(violation.with_diff(expected.join("\n"), printed.join("\n")))
    }
}

/// An answer laid out for a diff, in which key order makes no difference at the top.
fn a_line_a_key(answer: &Json) -> String {
    match answer {
        Json::Array(records) if !records.is_empty() => records
            .iter()
            .map(a_line_a_key)
            .collect::<Vec<_>>()
            .join("\n"),
        Json::Object(members) => {
            let mut lines: Vec<String> = members
                .iter()
                .map(|(key, value)| format!("{key}: {value}\n"))
                .collect();
            lines.sort();
            lines.concat()
        }
        other => format!("{other}\n"),
    }
}
