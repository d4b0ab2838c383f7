//! Spells traced calls for people.

use std::collections::BTreeSet;
use std::path::Path;

use fs_faults::{CallLog, Fault, Op, Site};

use super::layout::Layout;
use super::normalize::is_temporary;
use super::recording::{RecordedCall, Recording};
use crate::report::timeline::{Mark, Step, Timeline};
use crate::text::visible;

/// Every call, with the marks that `marks` gives it.
pub(super) fn full(run: &Recording, marks: impl Fn(RecordedCall) -> Vec<Mark>) -> Timeline {
    list(run, |call| Some(marks(call)))
}

/// For a finding: the faults that the run met and the call at `index` are marked, and other calls that only
/// look or close are left out.
pub(super) fn excerpt(run: &Recording, index: usize, words: &str) -> Timeline {
    let mut met = BTreeSet::new();
    list(run, |call| {
        let is_first = call
            .step
            .fault
            .is_some_and(|fault| met.insert((fault, call.site.op)));
        let mark = match call.step.fault {
            _ if call.index == index => Some(words.to_owned()),
            Some(fault) if is_first => Some(describe(fault)),
            _ => None,
        };
        let is_minor = matches!(call.site.op, Op::Stat | Op::Fstat | Op::Open | Op::Close)
            && !run.layout.is_lock(&call.step.call.path);
        let marks = Vec::from_iter(mark.map(|fault| Mark { fault, held: false }));
        (!is_minor || !marks.is_empty()).then_some(marks)
    })
}

/// `marks` gives `None` for a call to leave out.
fn list(run: &Recording, mut marks: impl FnMut(RecordedCall) -> Option<Vec<Mark>>) -> Timeline {
    let mut log = CallLog::default();
    for call in run.calls() {
        if let Some(marks) = marks(call) {
            log.push(&call.step.call, call.step.outcome, spell, marks);
        }
    }
    let step = |(call, marks): (String, _)| Step {
        call: visible::line(call),
        marks,
    };
    Timeline {
        command: run
            .call
            .command()
            .map_or("", |command| command.name())
            .to_owned(),
        steps: log.into_lines().into_iter().map(step).collect(),
    }
}

pub(super) fn describe(fault: Fault) -> String {
    match fault {
        Fault::Fail(errno) => errno.to_string(),
        Fault::Short => "a short count".into(),
        Fault::Kill | Fault::Signal(_) => format!("{fault} after"),
    }
}

/// A path from the default state directory, without the random part of a temporary name.
pub(super) fn spell(path: &Path) -> String {
    let path = match path.strip_prefix(Layout::DEFAULT.0) {
        Ok(inside) if inside != Path::new("") => inside,
        _ => path,
    };
    match path.file_name().map(|name| name.to_string_lossy()) {
        None => ".".into(),
        Some(name) if is_temporary(&name) => path.with_file_name(".tmp-*").display().to_string(),
        Some(_) => path.display().to_string(),
    }
}

/// A call as a sentence quotes it.
pub(super) fn quote(site: &Site) -> String {
    let name = spell(Path::new(&site.name));
    format!(
        "`{}`",
        Site {
            name,
            ..site.clone()
        }
    )
}
