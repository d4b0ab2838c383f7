//! Spells traced calls for people.

use std::collections::BTreeMap;
use std::path::Path;

use fs_faults::{FileCall, Op, Outcome, Site};

use super::stage::Recording;
use crate::report::timeline::{Mark, Step, Timeline};
use crate::text::visible;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Detail {
    Full,
    /// Without the unmarked calls that only look or close.
    Brief,
}

/// Lines for a run of calls, in which unmarked repeats are folded into one.
#[derive(Default)]
pub(crate) struct Lines {
    steps: Vec<Step>,
    /// The last line without its count, how often it came, and the bytes moved.
    series: Option<(String, usize, u64)>,
}

impl Lines {
    pub(crate) fn push(
        &mut self,
        call: &FileCall,
        outcome: Outcome,
        spell: impl Fn(&Path) -> String,
        marks: Vec<Mark>,
    ) {
        let paths: Vec<_> = call
            .source
            .iter()
            .chain([&call.path])
            .map(|path| visible::line(spell(path)))
            .collect();
        let mut line = format!("{} {}", call.op, paths.join(" -> "));
        let (mut calls, mut bytes) = (1, 0);
        match outcome {
            Outcome::Failed(errno) => line += &format!(" = {errno}"),
            Outcome::Returned(moved) if matches!(call.op, Op::Read | Op::Write) => bytes = moved,
            _ => {}
        }
        if call.synchronous {
            line += ", flushing";
        }
        if let Some((_, earlier, moved)) = self
            .series
            .take()
            .filter(|(last, ..)| *last == line && marks.is_empty())
        {
            self.steps.pop();
            (calls, bytes) = (calls + earlier, bytes + moved);
        }
        let call = match (calls, bytes) {
            (1, 0) => line.clone(),
            (_, 0) => format!("{line} ({calls} calls)"),
            (1, _) => format!("{line} ({})", visible::counted(bytes as usize, "byte")),
            _ => format!("{line} ({bytes} bytes in {calls} calls)"),
        };
        self.series = marks.is_empty().then_some((line, calls, bytes));
        self.steps.push(Step { call, marks });
    }

    pub(crate) fn into_steps(self) -> Vec<Step> {
        self.steps
    }
}

pub(super) fn of(run: &Recording, marks: &BTreeMap<Site, Vec<Mark>>, detail: Detail) -> Timeline {
    let mut lines = Lines::default();
    for moment in &run.moments {
        let (call, marks) = (
            &moment.step.call,
            marks.get(&moment.site).cloned().unwrap_or_default(),
        );
        let minor = matches!(call.op, Op::Stat | Op::Fstat | Op::Open | Op::Close)
            && !call.path.ends_with(".lock");
        if detail == Detail::Full || !minor || !marks.is_empty() {
            lines.push(call, moment.step.outcome, spell, marks);
        }
    }
    let command = run
        .call
        .command()
        .map_or("", |command| command.name())
        .to_owned();
    Timeline {
        command,
        steps: lines.into_steps(),
    }
}

/// A path from the state directory, without the random part of a temporary name.
pub(super) fn spell(path: &Path) -> String {
    let path = path
        .strip_prefix(".use-goal")
        .ok()
        .filter(|inside| *inside != Path::new(""))
        .unwrap_or(path);
    match path.file_name().map(|name| name.to_string_lossy()) {
        None => ".".into(),
        Some(name) if super::normalize::is_temporary(&name) => {
            path.with_file_name(".tmp-*").display().to_string()
        }
        Some(_) => path.display().to_string(),
    }
}

/// A call as a sentence quotes it.
pub(super) fn quote(site: &Site) -> String {
    format!(
        "`{}`",
        Site {
            name: spell(Path::new(&site.name)),
            ..site.clone()
        }
    )
}
