//! A broken rule.

use crate::rules::{self, Level};

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    pub rule: &'static str,
    pub message: String,
    /// Whether the model has lost track of the service. It follows the usual ways of breaking a SHOULD.
    pub is_fatal: bool,
}

impl Violation {
    /// Fatal unless the rule is a SHOULD.
    pub fn new(rule: &'static str, message: impl Into<String>) -> Violation {
        Violation {
            rule,
            message: message.into(),
            is_fatal: is_must(rule),
        }
    }

    pub(super) fn fatal(rule: &'static str, message: impl Into<String>) -> Violation {
        Violation {
            is_fatal: true,
            ..Violation::new(rule, message)
        }
    }
}

pub(super) fn is_must(rule: &str) -> bool {
    rules::find(rule).is_none_or(|rule| rule.level != Level::Should)
}
