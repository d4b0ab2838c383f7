//! Compares what a helper did with what the model says, and names the rules broken.

mod answer;
mod blame;
mod failure;
mod files;
mod written;

use std::time::SystemTime;

use super::step::step_in_order;
use super::store::TimeOrder;
use super::{Call, Entry, Files, Fresh, Step, level};
use crate::rules::Level;

pub use failure::reports_error;

/// How a helper's process ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    Exit(i32),
    /// By a signal, a time limit or an output cap, told as in "the helper *died of SIGSEGV*".
    Abnormal(String),
}

/// All that can be seen of one call from outside.
#[derive(Clone, Debug)]
pub struct Observation<'a> {
    pub ending: Ending,
    pub stdout: &'a [u8],
    pub stderr: &'a [u8],
    pub began: SystemTime,
    pub ended: SystemTime,
    pub after: &'a Files,
}

/// The kind of a violation, as far as it helps to find a common cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Symptom {
    /// The helper failed a call that it should have carried out. Its own message tells why, not the rule.
    WronglyFailed,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    pub rule: &'static str,
    pub message: String,
    pub symptom: Symptom,
    /// The expected text and the actual one.
    pub diff: Option<(String, String)>,
}

impl Violation {
    pub fn new(rule: &'static str, message: impl Into<String>) -> Violation {
        Violation {
            rule,
            message: message.into(),
            symptom: Symptom::Other,
            diff: None,
        }
    }

    fn with_diff(self, expected: String, actual: String) -> Violation {
        Violation {
            diff: Some((expected, actual)),
            ..self
        }
    }

    pub fn level(&self) -> Level {
        level(self.rule)
    }
}

/// The rules that a helper broke in one call, each at most once. The new id and the times are taken from
/// what it wrote, and checked for being new and current.
pub fn judge(before: &Files, call: &Call, seen: &Observation<'_>) -> Vec<Violation> {
    let fresh = Fresh::at(seen.began);
    let in_order = |order| {
        let step = step_in_order(before, call, &fresh, order);
        ObservedCall {
            before,
            seen,
            fresh: &fresh,
            step: &step,
            is_text: seen.ending != Ending::Exit(0) && is_text(before, call),
        }
        .violations()
    };
    let breaks_a_must =
        |violations: &[Violation]| violations.iter().any(|one| one.level() == Level::Must);
    let mut violations = in_order(TimeOrder::Instants);
    if breaks_a_must(&violations) {
        let as_text = in_order(TimeOrder::Text);
        if !breaks_a_must(&as_text) {
            let diff = violations.into_iter().find_map(|violation| violation.diff);
            violations = as_text;
            let message = "the archives' times were compared as text";
            violations.push(Violation {
                diff,
                ..Violation::new("history.instants", message)
            });
        }
    }
    let mut named = std::collections::HashSet::new();
    violations.retain(|violation| named.insert(violation.rule));
    violations
}

fn is_text(files: &Files, call: &Call) -> bool {
    let mut contents = files
        .entries
        .values()
        .filter_map(Entry::bytes)
        .chain([&call.stdin[..]]);
    contents.all(|bytes| str::from_utf8(bytes).is_ok())
}

/// One call before the judge.
struct ObservedCall<'a> {
    before: &'a Files,
    seen: &'a Observation<'a>,
    fresh: &'a Fresh,
    step: &'a Step,
    /// Whether all that a message could quote is UTF-8.
    is_text: bool,
}

impl ObservedCall<'_> {
    /// The ending, the files and the answer are judged apart, so that a known failure in one hides none in another.
    fn violations(&self) -> Vec<Violation> {
        match (&self.seen.ending, &self.step.outcome) {
            (Ending::Abnormal(how), outcome) => {
                let on_odd_file = outcome
                    .as_ref()
                    .is_err_and(|refusal| refusal.rule == "files.irregular");
                let rule = if on_odd_file {
                    "files.irregular"
                } else {
                    "output.finishes"
                };
                let death = Violation::new(rule, format!("{} {how}", self.subject()));
                [vec![death], self.changes_before_death()].concat()
            }
            (Ending::Exit(0), Ok(success)) => {
                let mut violations = self.changes(&success.changes);
                let broke_a_must = violations.iter().any(|one| one.level() == Level::Must);
                // With no record to compare it with, the answer would repeat what is wrong with the files.
                let only_syntax = broke_a_must && self.lacks_record(success);
                violations.extend(self.answer(success, only_syntax));
                violations
            }
            (Ending::Exit(0), Err(refusal)) if level(refusal.rule) == Level::Open => {
                if self.is_writer() {
                    Vec::new()
                } else {
                    self.changes(&[])
                }
            }
            (Ending::Exit(0), Err(refusal)) => {
                let message = format!("{} exited 0, although {}", self.subject(), refusal.reason);
                let rule = if reports_error(self.seen.stderr) {
                    "output.refusal"
                } else {
                    refusal.rule
                };
                [
                    vec![Violation::new(rule, message)],
                    self.changes_never_due(),
                ]
                .concat()
            }
            (Ending::Exit(code), _) => self
                .failure(*code)
                .into_iter()
                .chain(self.changes(&[]))
                .collect(),
        }
    }

    fn is_writer(&self) -> bool {
        self.step.command.is_some_and(|command| command.is_writer())
    }

    /// The rule for whatever no narrower rule explains.
    fn command_rule(&self) -> &'static str {
        self.step
            .command
            .map_or("cli.usage", |command| command.rule())
    }

    fn has_died(&self) -> bool {
        matches!(self.seen.ending, Ending::Abnormal(_))
    }

    /// The subject and how it ended, as in "`new` exited 0".
    fn ended(&self) -> String {
        match &self.seen.ending {
            Ending::Exit(code) => format!("{} exited {code}", self.subject()),
            Ending::Abnormal(how) => format!("{} {how}", self.subject()),
        }
    }

    fn subject(&self) -> String {
        self.step.command.map_or("the helper".into(), |command| {
            format!("`{}`", command.name())
        })
    }
}
