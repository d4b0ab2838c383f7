//! The goal state contract as pure functions on plain values, to be read beside `state.md`.
//!
//! [`step`] says what a call should do on some [`Files`]. [`judge`] compares that with what a helper did.

mod allowed_refusal;
mod arguments;
mod commands;
mod files;
mod json;
mod judge;
pub mod legacy;
pub mod record;
mod shape;
mod step;
mod store;
mod values;
pub mod yaml;

pub use arguments::Command;
pub use files::{Change, Content, Entry, Files};
pub use json::{Json, Object};
pub use judge::{Ending, Observation, Symptom, Violation, judge, reports_error};
pub use step::{Call, Fresh, Step, Success, answers, step};
pub use values::is_current_time;

/// Why the contract turns something down.
///
/// The rule's level says how firmly. Under an Open rule the contract says nothing about the outcome.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusal {
    pub rule: &'static str,
    pub reason: String,
    /// The line at fault in a record file, from 1.
    pub line: Option<usize>,
    key: Option<String>,
}

impl Refusal {
    fn new(rule: &'static str, reason: impl Into<String>) -> Refusal {
        Refusal {
            rule,
            reason: reason.into(),
            line: None,
            key: None,
        }
    }

    /// The top-level key at fault in a record.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    fn at_key(self, key: &str) -> Refusal {
        Refusal {
            key: Some(key.to_owned()),
            ..self
        }
    }

    fn at_line(self, line: usize) -> Refusal {
        Refusal {
            line: Some(line),
            ..self
        }
    }
}

fn refuse<T>(rule: &'static str, reason: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal::new(rule, reason))
}

fn require(holds: bool, rule: &'static str, reason: &str) -> Result<(), Refusal> {
    if holds { Ok(()) } else { refuse(rule, reason) }
}

fn level(rule: &str) -> crate::rules::Level {
    crate::rules::find(rule).map_or(crate::rules::Level::Must, |rule| rule.level)
}
