//! Judges a nonzero exit: whether it was called for, and whether it has the right form.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{ObservedCall, Symptom, Violation};
use crate::rules::Level;
use crate::state::level;
use crate::state::values::{is_id, pattern};

const REFUSED: i32 = 1;
const BAD_ARGUMENTS: i32 = 2;

// Not the JSON parser: a message may quote bad input, lone surrogates and all.
static ERROR: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"\{\s*"error"\s*:\s*"([^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})+"\s*\}\s*\z"#)
});

/// Whether stderr ends with one object `{"error": "<non-empty text>"}`.
pub fn reports_error(stderr: &[u8]) -> bool {
    ERROR.is_match(stderr)
}

/// Whether the error object that ends stderr is UTF-8. What comes before it is free.
fn is_utf8(stderr: &[u8]) -> bool {
    ERROR
        .find(stderr)
        .is_some_and(|object| str::from_utf8(object.as_bytes()).is_ok())
}

impl ObservedCall<'_> {
    pub(super) fn failure(&self, code: i32) -> Vec<Violation> {
        let subject = self.subject();
        let silent = self.seen.stdout.is_empty();
        let as_usage = code == BAD_ARGUMENTS && silent;
        let as_refusal = reports_error(self.seen.stderr) && silent;
        let allowed = self.step.allowed;
        let wrongly = |rule, what: &str| Violation {
            symptom: Symptom::WronglyFailed,
            ..Violation::new(rule, format!("{subject} should have succeeded, but {what}"))
        };

        match &self.step.outcome {
            Err(refusal) if refusal.rule == "cli.usage" && !as_usage => {
                let stdout = if silent { "" } else { " and printed on stdout" };
                let message = format!(
                    "{subject} exited {code}{stdout}, although {}",
                    refusal.reason
                );
                return vec![Violation::new("cli.usage", message)];
            }
            Err(refusal)
                if as_usage
                    && (refusal.rule == "cli.usage" || level(refusal.rule) == Level::Open) =>
            {
                return Vec::new();
            }
            outcome if as_usage => match allowed.usage {
                None => return Vec::new(),
                Some(rule) if level(rule) == Level::Should || (outcome.is_ok() && !as_refusal) => {
                    return vec![wrongly(rule, "took its arguments for bad")];
                }
                Some(_) => {}
            },
            _ => {}
        }

        let mut violations = Vec::new();
        if let (Ok(_), Some(rule)) = (&self.step.outcome, allowed.refusal) {
            violations.push(wrongly(rule, &format!("exited {code}")));
        }
        if !silent {
            violations.push(Violation::new(
                "output.refusal",
                format!("{subject} failed, but printed on stdout"),
            ));
        } else if !as_refusal {
            let message =
                format!("{subject} exited {code}, but stderr does not end with an error object");
            violations.push(Violation::new("output.refusal", message));
        } else if self.is_text && !is_utf8(self.seen.stderr) {
            let message = format!("{subject} exited {code}, but its error object is not UTF-8");
            violations.push(Violation::new("output.refusal", message));
        } else if code != REFUSED {
            violations.push(Violation::new(
                "output.exit-one",
                format!("{subject} refused with exit {code}"),
            ));
        } else if let Some(name) = self.unnamed_damage() {
            violations.push(Violation::new(
                "damage.explained",
                format!("{subject} refused without naming the damaged file, {name}"),
            ));
        }
        violations
    }

    /// The file that a reader's refusal should have named, where damage is its only possible reason.
    fn unnamed_damage(&self) -> Option<&str> {
        let refusal = self.step.outcome.as_ref().err()?;
        // An Open point would be another reason, and a legacy document is not damaged.
        if self.is_writer() || self.step.may_refuse() || refusal.rule == "damage.legacy" {
            return None;
        }
        // JSON may escape any character of the name.
        let object = ERROR.find(self.seen.stderr).map(|found| found.as_bytes());
        let object = object.and_then(|bytes| crate::state::Json::parse(bytes).ok());
        let decoded = object.as_ref().and_then(|object| object["error"].as_str());
        let stderr = String::from_utf8_lossy(self.seen.stderr) + decoded.unwrap_or_default();
        let may_be_named = |name: &String| {
            let stem = name.trim_end_matches(".md");
            // A message may spell any other character in many ways.
            let is_plain = stem
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
            !is_plain || stderr.contains(if is_id(stem) { stem } else { name })
        };
        if self.step.damaged.iter().any(may_be_named) {
            return None;
        }
        let needed = |name: &&String| refusal.reason.contains(name.as_str());
        self.step.damaged.iter().find(needed).map(String::as_str)
    }
}
