//! The order in which findings are shown.

use goal_spec::rules::{self, Consequence, Level};

/// Sorts the worst first: by level, and then by consequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Severity {
    /// Only a SHOULD is. To take none of the ways that an Open point allows is as bad as to break a MUST.
    pub advisory: bool,
    pub consequence: Consequence,
}

impl Severity {
    pub fn of(rule: &str) -> Self {
        match rules::find(rule) {
            Some(rule) => Self {
                advisory: rule.level == Level::Should,
                consequence: rule.consequence,
            },
            // A later release wrote the report.
            None => Self {
                advisory: false,
                consequence: Consequence::WrongAnswer,
            },
        }
    }
}
