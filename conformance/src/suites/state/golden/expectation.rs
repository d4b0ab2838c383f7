//! Compares a call with what its case writes out.

use goal_fixtures::{self as fixtures, Exit, Location, NOW, Step};
use goal_spec::state::{Entry, Files, Json, record, reports_error};

use crate::helper::process::{self, Output};
use crate::run::finding::Finding;

#[derive(Debug)]
pub(super) struct Mismatch {
    message: String,
    /// The expected text and the actual one.
    diff: Option<(Vec<u8>, Vec<u8>)>,
}

impl Mismatch {
    fn new(message: String) -> Self {
        Self {
            message,
            diff: None,
        }
    }

    fn with_diff(self, expected: impl Into<Vec<u8>>, actual: impl Into<Vec<u8>>) -> Self {
        Self {
            diff: Some((expected.into(), actual.into())),
            ..self
        }
    }

    pub fn finding(self, rule: &str, at: &Location) -> Finding {
        let finding = Finding::new(rule, format!("{} (step at {at})", self.message));
        match self.diff {
            Some((expected, actual)) => finding.diff(expected, actual),
            None => finding,
        }
    }
}

pub(super) fn check(step: &Step, output: &Output, after: &Files) -> Result<(), Mismatch> {
    let succeeded = output.exit == process::Exit::Code(0);
    let as_usage = output.exit == process::Exit::Code(2);
    let as_refusal = !succeeded && reports_error(&output.stderr);
    let ended_well = match step.exit {
        Exit::Ok => succeeded,
        Exit::Refusal => as_refusal,
        Exit::Usage => as_usage,
        Exit::RefusalOrUsage => as_refusal || as_usage,
        Exit::Open => succeeded || as_refusal || as_usage || step.fault.is_some(),
        Exit::Any => true,
    };
    if !ended_well {
        let expected = step.exit.name();
        return Err(Mismatch::new(format!(
            "the helper {}, but the case expects `{expected}`",
            output.exit
        )));
    }
    if step.exit == Exit::Open && !succeeded {
        return Ok(());
    }
    for (path, expected) in &step.after {
        let path = path.to_string_lossy();
        let mismatch = || Mismatch::new(format!("{path} is not as the case expects"));
        match (expected, after.entries.get(&*path)) {
            (fixtures::Entry::File(expected), Some(Entry::File { bytes, .. })) => {
                if !is_same_file(expected, bytes) {
                    return Err(mismatch().with_diff(&**expected, &**bytes));
                }
            }
            (fixtures::Entry::Symlink(expected), Some(Entry::Symlink(target)))
                if expected == target => {}
            (fixtures::Entry::Directory, Some(Entry::Directory))
            | (fixtures::Entry::Fifo, Some(Entry::Special))
            | (fixtures::Entry::Absent, None) => {}
            _ => return Err(mismatch()),
        }
    }
    if step.stdout.is_empty() && !step.exit.has_result() {
        return Ok(());
    }
    match (Json::parse(&step.stdout), Json::parse(&output.stdout)) {
        (Ok(expected), Ok(actual)) if is_same_value(&expected, &actual) => Ok(()),
        _ => Err(Mismatch::new("stdout is not as the case expects".into())
            .with_diff(&*step.stdout, &*output.stdout)),
    }
}

/// Byte for byte, but for the order of keys and the times that the helper set.
///
/// Given the order of its keys a record has one spelling, so two well-spelled ones can be compared by value.
fn is_same_file(expected: &[u8], actual: &[u8]) -> bool {
    let values = |bytes: &[u8]| {
        record::values(bytes)
            .ok()
            .filter(|values| record::encode(values).as_bytes() == bytes)
    };
    expected == actual
        || values(expected)
            .zip(values(actual))
            .is_some_and(|(a, b)| is_same_value(&a, &b))
}

/// [`NOW`] matches any string. Whether that is the right time is for the model to say.
fn is_same_value(expected: &Json, actual: &Json) -> bool {
    match (expected, actual) {
        (Json::String(expected), Json::String(_)) if expected == NOW => true,
        (Json::Array(expected), Json::Array(actual)) => {
            expected.len() == actual.len()
                && expected
                    .iter()
                    .zip(actual)
                    .all(|(a, b)| is_same_value(a, b))
        }
        (Json::Object(expected), Json::Object(actual)) => {
            expected.len() == actual.len()
                && expected
                    .iter()
                    .all(|(key, a)| actual.get(key).is_some_and(|b| is_same_value(a, b)))
        }
        _ => expected == actual,
    }
}
