//! Why a case ends early: through a finding, or the runner's own trouble.

use goal_spec::autonomy::Violation;

use super::socket_mode;
use crate::helper::context::Context;
use crate::run::case::{Case, CaseResult};
use crate::run::finding::Finding;

pub(super) enum Stop {
    Broken(Box<Finding>),
    Runner(anyhow::Error),
}

impl Stop {
    pub fn broken(rule: &str, message: impl Into<String>) -> Stop {
        Finding::new(rule, message).into()
    }

    /// Puts whatever went wrong down to `rule`, after `circumstance`. A socket's mode explains nothing else.
    pub fn under(self, rule: &str, circumstance: &str) -> Stop {
        let found = match self {
            Stop::Broken(found) if found.rule != socket_mode::RULE => found,
            other => return other,
        };
        let message = format!("{circumstance}, {}", found.message);
        Finding {
            rule: rule.to_owned(),
            cause: rule.to_owned(),
            message,
            ..*found
        }
        .into()
    }
}

impl From<Finding> for Stop {
    fn from(finding: Finding) -> Stop {
        Stop::Broken(Box::new(finding))
    }
}

impl From<Violation> for Stop {
    fn from(violation: Violation) -> Stop {
        Stop::broken(violation.rule, violation.message)
    }
}

impl From<std::io::Error> for Stop {
    fn from(error: std::io::Error) -> Stop {
        Stop::Runner(error.into())
    }
}

impl From<fs_faults::Error> for Stop {
    fn from(error: fs_faults::Error) -> Stop {
        Stop::Runner(error.into())
    }
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Stop {
        Stop::Runner(error)
    }
}

pub(super) fn require(
    holds: bool,
    rule: &str,
    message: impl FnOnce() -> String,
) -> Result<(), Stop> {
    if holds {
        Ok(())
    } else {
        Err(Stop::broken(rule, message()))
    }
}

/// A case that ends at its first finding.
pub(super) fn check(
    id: &str,
    rules: &[&str],
    body: impl Fn(&Context) -> Result<(), Stop> + Send + Sync + 'static,
) -> Case {
    Case::new(id, rules, move |context| match body(context) {
        Ok(()) => Ok(CaseResult::default()),
        Err(Stop::Broken(finding)) => Ok((*finding).into()),
        Err(Stop::Runner(error)) => Err(error),
    })
}
