//! One run of a command: its calls, its answer, and the states before and after it.

use std::path::Path;
use std::time::SystemTime;

use fs_faults::{Cache, Fault, Injection, Mirror, Op, Site, Step, sample_series};
use goal_spec::rules::Level;
use goal_spec::state::{Call, Files, Observation, Violation, judge};

use super::layout::Layout;
use crate::helper::process::{self, Exit, Output};
use crate::run::finding::Finding;
use crate::suites::state::{ending, finding, tree_of};

/// How the writers' lock stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Hold {
    Free,
    Shared,
    Exclusive,
}

pub(super) struct Recording {
    pub call: Call,
    pub process: process::Call,
    pub layout: Layout,
    pub before: Files,
    pub after: Files,
    pub output: Output,
    pub began: SystemTime,
    pub ended: SystemTime,
    /// The rest is empty for a run that was not traced. The lists have an item for each call.
    pub steps: Vec<Step>,
    pub sites: Vec<Site>,
    pub locks: Vec<Hold>,
    pub mirror: Option<Mirror>,
    /// Whether a process that outlived the command held the lock.
    pub left_locked: bool,
}

#[derive(Clone, Copy)]
pub(super) struct RecordedCall<'a> {
    pub index: usize,
    pub site: &'a Site,
    pub step: &'a Step,
    /// Just before the call.
    pub lock: Hold,
}

impl Recording {
    /// Whether it made no call at all, or printed a record that it never opened.
    pub fn answered_unseen(&self) -> bool {
        let is_reader = self
            .call
            .command()
            .is_some_and(|command| !command.is_writer());
        let reads = |site: &Site| {
            matches!(site.op, Op::Read | Op::Map)
                || (site.op == Op::Open && site.name.ends_with(".md"))
        };
        self.steps.is_empty()
            || (is_reader && self.output.stdout.contains(&b'{') && !self.sites.iter().any(reads))
    }

    /// For a command that begins now.
    pub fn new(call: &Call, process: process::Call, layout: Layout, before: Files) -> Recording {
        let now = SystemTime::now();
        Recording {
            call: call.clone(),
            process,
            layout,
            after: Files::default(),
            before,
            output: Exit::Signal(libc::SIGKILL).into(),
            began: now,
            ended: now,
            steps: Vec::new(),
            sites: Vec::new(),
            locks: Vec::new(),
            mirror: None,
            left_locked: false,
        }
    }

    pub fn name(&self) -> String {
        let owner = if self.process.peer { "the peer's " } else { "" };
        format!(
            "{owner}`{}`",
            self.call.command().map_or("", |command| command.name())
        )
    }

    pub fn succeeded(&self) -> bool {
        self.output.exit == Exit::Code(0)
    }

    pub fn was_killed(&self) -> bool {
        self.steps
            .iter()
            .any(|step| step.fault == Some(Fault::Kill))
    }

    pub fn faults(&self) -> &[Injection] {
        self.process
            .trace
            .as_ref()
            .map_or(&[], |trace| &trace.faults)
    }

    pub fn call_at(&self, index: usize) -> RecordedCall<'_> {
        RecordedCall {
            index,
            site: &self.sites[index],
            step: &self.steps[index],
            lock: self.locks[index],
        }
    }

    pub fn calls(&self) -> impl Iterator<Item = RecordedCall<'_>> {
        (0..self.steps.len()).map(|index| self.call_at(index))
    }

    /// The calls at which to place faults. A few stand for a long series.
    pub fn sampled(&self) -> impl Iterator<Item = RecordedCall<'_>> {
        sample_series(&self.sites)
            .into_iter()
            .map(|index| self.call_at(index))
    }

    /// The first call that met a fault.
    pub fn struck(&self) -> Option<RecordedCall<'_>> {
        self.calls().find(|call| call.step.fault.is_some())
    }

    /// The steps up to the command's exit.
    pub fn own_steps(&self) -> &[Step] {
        let late = self.steps.iter().position(|step| step.call.late);
        &self.steps[..late.unwrap_or(self.steps.len())]
    }

    /// What is unflushed after `steps` of this run, if everything was safe before it.
    pub fn cache_after(steps: &[Step]) -> Cache {
        let start = steps.first().map(|step| step.before.clone());
        let mut cache = Cache::new(&start.unwrap_or_default());
        steps.iter().for_each(|step| cache.apply(step));
        cache
    }

    /// The MUSTs that the command broke, if it is taken for an ordinary run. The golden cases see to the
    /// SHOULDs.
    pub fn violations(&self) -> Vec<Violation> {
        let seen = Observation {
            ending: ending(self.output.exit),
            stdout: &self.output.stdout,
            stderr: &self.output.stderr,
            began: self.began,
            ended: self.ended,
            after: &self.after,
        };
        let mut violations = judge(&self.before, &self.call, &seen);
        violations.retain(|violation| violation.level() == Level::Must);
        violations
    }

    pub fn findings(&self) -> Vec<Finding> {
        let violations = self.violations();
        let findings = violations
            .iter()
            .map(|violation| finding(violation, &self.output));
        findings
            .map(|finding| self.with_evidence(finding))
            .collect()
    }

    /// The command as a replay starts it: traced only if it has faults to meet.
    pub fn replayed(&self) -> process::Call {
        let mut call = self.process.clone();
        call.trace.take_if(|trace| trace.faults.is_empty());
        call
    }

    pub fn with_evidence(&self, finding: Finding) -> Finding {
        let before = tree_of(&self.layout.to_disk(&self.before));
        let finding = finding.call(&self.replayed()).output(&self.output);
        finding.files(Path::new(&self.before.root), before)
    }
}
