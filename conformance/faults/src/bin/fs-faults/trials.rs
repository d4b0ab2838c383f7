//! What the searches share: which faults to try, and how a finding is put together.

use std::collections::BTreeSet;
use std::fs;

use fs_faults::{CallLog, Disk, Mirror, Op, Search, Site, States, Step};

use crate::args::Args;
use crate::observe::Observation;
use crate::report::{Finding, Kind, Report};
use crate::scratch::{Stop, WORK, spell};
use crate::subject::Subject;
use crate::text::{self, visible};

/// The calls shown before the one at fault, and after it.
const CALLS_AROUND: (usize, usize) = (12, 6);
/// How many more states are looked at when that takes no process.
const FREE_FACTOR: usize = 16;

pub struct Trials<'a> {
    pub args: &'a Args,
    pub subject: Subject,
    pub report: &'a mut Report,
    has_tried: bool,
}

/// Something that went wrong under one fault.
pub struct Failure<'a> {
    pub kind: Kind,
    pub is_warning: bool,
    pub message: String,
    /// What `--replay` takes.
    pub fault: String,
    pub steps: &'a [Step],
    /// The index of the step at fault, and the words to put beside it.
    pub mark: (usize, String),
    pub state: &'a Disk,
    pub seen: Observation,
    pub remedy: &'static str,
}

impl<'a> Trials<'a> {
    pub fn new(args: &'a Args, subject: Subject, report: &'a mut Report) -> Trials<'a> {
        report.before = Some(visible(subject.before.to_string()));
        report.after = Some(visible(subject.after.to_string()));
        Trials {
            args,
            subject,
            report,
            has_tried: false,
        }
    }

    pub fn search(&self, limit: usize) -> Search {
        let factor = if self.subject.observer.is_free() {
            FREE_FACTOR
        } else {
            1
        };
        Search::new(self.args.scaled(limit) * factor, self.args.seed)
    }

    /// Whether to try this fault. If so, it is counted under `counter`.
    pub fn wants(&mut self, fault: &str, counter: &'static str) -> bool {
        let wanted = self
            .args
            .replay
            .as_ref()
            .is_none_or(|only| *only == visible(fault));
        if wanted {
            self.has_tried = true;
            *self.report.counters.entry(counter).or_default() += 1;
        }
        wanted
    }

    /// At most `limit` of `all`, picked by the seed and in their order. The report tells of the others.
    pub fn sample<T>(&mut self, all: Vec<T>, limit: usize, noun: &str) -> Vec<T> {
        let limit = self.args.scaled(limit);
        if self.args.replay.is_some() || all.len() <= limit {
            return all;
        }
        self.report.leave_out((all.len() - limit) as f64, noun);
        Search::new(limit, self.args.seed).sample(all)
    }

    pub fn note_left_out(&mut self, states: &States, noun: &str) {
        self.report.leave_out(states.left_out, noun);
    }

    /// The first failure of each kind is shown, and the others are counted. One that fails replaces a warning.
    pub fn found(&mut self, failure: Failure) -> Result<(), Stop> {
        let fails = !failure.is_warning || self.args.strict;
        let findings = &mut self.report.findings;
        if let Some(first) = findings
            .iter_mut()
            .find(|it| it.kind == failure.kind && (it.fails() || !fails))
        {
            first.count += 1;
            return Ok(());
        }
        findings.retain(|finding| finding.kind != failure.kind);
        let finding = Finding {
            kind: failure.kind,
            outcome: if fails { "fail" } else { "warn" },
            message: visible(&failure.message),
            count: 1,
            fault: visible(&failure.fault),
            calls: excerpt(failure.steps, &failure.mark),
            observed: visible(failure.seen.to_string()),
            remedy: failure.remedy,
            kept: self.keep(failure.kind, failure.state)?,
        };
        self.report.findings.push(finding);
        Ok(())
    }

    pub fn finish(mut self) -> Result<(), Stop> {
        self.subject.scratch.mirror.verify()?;
        let denied = BTreeSet::from_iter(&self.subject.clean.output.denied);
        if let Some(first) = denied.first() {
            self.report.not_tried.push(visible(format!(
                "changes outside the scratch directory, which were refused ({} in all, such as {})",
                denied.len(),
                first.display()
            )));
        }
        match &self.args.replay {
            Some(fault) if !self.has_tried => Err(Stop::Unfit(format!(
                "the program's run has no place for the fault `{fault}`; give the options of the run that found it"
            ))),
            Some(_) => {
                self.report.not_tried = vec!["any other fault".into()];
                Ok(())
            }
            None => Ok(()),
        }
    }

    /// Lays the state down in a directory that did not exist.
    fn keep(&self, kind: Kind, state: &Disk) -> Result<Option<String>, Stop> {
        let Some(parent) = &self.args.keep else {
            return Ok(None);
        };
        let unfit = |error| {
            Stop::Unfit(format!(
                "cannot keep files in {}: {error}",
                parent.display()
            ))
        };
        fs::create_dir_all(parent).map_err(unfit)?;
        let made = tempfile::Builder::new()
            .prefix(&format!("{kind}-"))
            .tempdir_in(parent);
        let directory = made.map_err(unfit)?.keep();
        Mirror::open(&directory)?.restore(state)?;
        Ok(Some(visible(directory.join(WORK).display().to_string())))
    }
}

/// A site as the program would name it.
pub fn quote(site: &Site) -> String {
    let name = spell(site.name.as_ref());
    Site {
        name,
        ..site.clone()
    }
    .to_string()
}

/// The calls around the marked one, without those that only look or close.
fn excerpt(steps: &[Step], (marked, words): &(usize, String)) -> Vec<String> {
    let mut log = CallLog::default();
    for (index, step) in steps.iter().enumerate() {
        let is_minor = matches!(
            step.call.op,
            Op::Stat | Op::Fstat | Op::Open | Op::Close | Op::RecordLock
        );
        if index == *marked || !is_minor {
            let marks = Vec::from_iter((index == *marked).then_some(words));
            log.push(&step.call, step.outcome, spell, marks);
        }
    }
    let lines = log.into_lines();
    let at = lines
        .iter()
        .position(|(_, marks)| !marks.is_empty())
        .unwrap_or(0);
    let shown = at.saturating_sub(CALLS_AROUND.0)..lines.len().min(at + 1 + CALLS_AROUND.1);
    let mut calls = Vec::from_iter((shown.start > 0).then(|| "…".to_owned()));
    for (call, marks) in &lines[shown.clone()] {
        let mark = marks
            .first()
            .map(|words| format!("  <- {words}"))
            .unwrap_or_default();
        calls.push(text::visible(format!("{call}{mark}")));
    }
    calls.extend((shown.end < lines.len()).then(|| "…".to_owned()));
    calls
}
