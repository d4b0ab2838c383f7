//! A sandbox in a starting state, and commands run in it under the tracer.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, bail};
use fs_faults::{Disk, Error, Fault, FileCall, Journal, Op, Site, Sites, Step, Trace, Untraceable};
use goal_spec::rules::Level;
use goal_spec::state::{Call, Entry, Files, Observation, Violation, judge};
use rustix::fs::{FlockOperation, flock};

use super::normalize::Masks;
use super::scenario::{Opening, Scenario};
use crate::helper::context::Context;
use crate::helper::process::{self, Output};
use crate::run::finding::Finding;
use crate::suites::state::scenes::{LOCK, WORKSPACE};
use crate::suites::state::{Session, ending, finding, process_call, tree_of};

/// How many runs may miss a call that an earlier run made.
const ATTEMPTS: usize = 3;

pub(super) struct Stage<'a> {
    pub context: &'a Context,
    pub session: Session<'a>,
    pub start: Files,
    pub masks: Masks,
}

/// How the writers' lock stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Hold {
    Free,
    Shared,
    Exclusive,
}

/// One call of a recorded run.
pub(super) struct Moment {
    pub site: Site,
    pub step: Step,
    /// Just before the call.
    pub lock: Hold,
}

/// A command in progress.
pub(super) struct Run {
    tracee: process::Running,
    journal: Journal,
    sites: Sites,
    stopped_at: Option<(Site, FileCall)>,
    recording: Recording,
}

pub(super) struct Recording {
    pub call: Call,
    pub process: process::Call,
    pub before: Files,
    pub after: Files,
    pub moments: Vec<Moment>,
    /// `None` if it was killed.
    pub output: Option<Output>,
    pub began: SystemTime,
    pub ended: SystemTime,
}

impl<'a> Stage<'a> {
    pub(super) fn new(context: &'a Context, opening: Opening) -> Result<Stage<'a>> {
        let mut session = Session::new(context)?;
        session.edit(|files| opening.build(files))?;
        let start = session.files().clone();
        Ok(Stage {
            context,
            session,
            masks: Masks::new(&start),
            start,
        })
    }

    pub(super) fn restore(&mut self, state: &Files) -> Result<()> {
        Ok(self
            .session
            .edit(|files| files.entries.clone_from(&state.entries))?)
    }

    /// Starts a command in the state at hand.
    pub(super) fn begin(&self, call: &Call, peer: bool) -> Result<Run> {
        let root = self.session.sandbox().path();
        let process = process::Call {
            peer,
            ..process_call(root, call)
        };
        let (before, began) = (self.session.files().clone(), SystemTime::now());
        let journal = Journal::open(&root.join(WORKSPACE))?;
        let tracee = self.context.spawn(&process::Call {
            trace: Some(Trace::everything(root.join(WORKSPACE))),
            ..process.clone()
        })?;
        let recording = Recording {
            call: call.clone(),
            process,
            after: before.clone(),
            before,
            moments: Vec::new(),
            output: None,
            began,
            ended: began,
        };
        Ok(Run {
            tracee,
            journal,
            sites: Sites::default(),
            stopped_at: None,
            recording,
        })
    }

    /// Sets the stage for a scenario, and records its command.
    pub(super) fn rehearse(
        context: &'a Context,
        scenario: &Scenario,
        peer: bool,
    ) -> Result<(Stage<'a>, Recording)> {
        let mut stage = Stage::new(context, scenario.opening)?;
        let start = stage.start.clone();
        let clean = stage.record(&start, &scenario.call(&start), peer)?;
        Ok((stage, clean))
    }

    /// Runs a command from `state` to its end, with no fault.
    pub(super) fn record(&mut self, state: &Files, call: &Call, peer: bool) -> Result<Recording> {
        self.restore(state)?;
        self.begin(call, peer)?.finish(self)
    }

    /// Runs a recorded command again, and stops it before one of its calls.
    ///
    /// A helper may split its reads and writes differently each time, so a repeat that does not recur is
    /// passed over. A fault that could not be placed at a first call leaves a real gap, which is an error.
    pub(super) fn replay_to(&mut self, clean: &Recording, site: &Site) -> Result<Option<Run>> {
        for _ in 0..ATTEMPTS {
            self.restore(&clean.before)?;
            let mut run = self.begin(&clean.call, clean.process.peer)?;
            while let Some(next) = run.next(self)? {
                if next == *site {
                    return Ok(Some(run));
                }
            }
            run.kill(self)?;
        }
        if site.nth == 1 {
            bail!(Error::from(Untraceable::Unrepeatable(site.clone())));
        }
        Ok(None)
    }

    /// The files that a disk of the workspace stands for.
    pub(super) fn files_of(&self, disk: &Disk) -> Files {
        let mut files = Files::new(&self.start.root);
        files.put(WORKSPACE, Entry::Directory);
        for (path, bytes) in disk.entries() {
            let entry = bytes.map_or(Entry::Directory, |bytes| Entry::File { bytes, mode: 0o600 });
            files.put(&Path::new(WORKSPACE).join(path).to_string_lossy(), entry);
        }
        files
    }

    pub(super) fn lock(&self) -> Hold {
        let Ok(file) = File::open(PathBuf::from(&self.start.root).join(LOCK)) else {
            return Hold::Free;
        };
        let hold = if flock(&file, FlockOperation::NonBlockingLockExclusive).is_ok() {
            Hold::Free
        } else if flock(&file, FlockOperation::NonBlockingLockShared).is_ok() {
            Hold::Shared
        } else {
            Hold::Exclusive
        };
        // Closing would not do: another thread's fork may have a copy of the descriptor.
        let _ = flock(&file, FlockOperation::Unlock);
        hold
    }
}

impl Run {
    /// Makes the call at which the command stands, if any, and stops before the next.
    pub(super) fn next(&mut self, stage: &Stage) -> Result<Option<Site>> {
        self.perform(stage, None)?;
        let Some(call) = self.tracee.next_call()? else {
            return Ok(None);
        };
        let site = self.sites.next(&call, stage.masks.path(&call.path));
        self.stopped_at = Some((site.clone(), call));
        Ok(Some(site))
    }

    pub(super) fn perform(
        &mut self,
        stage: &Stage,
        fault: Option<Fault>,
    ) -> Result<Option<&Moment>> {
        let Some((site, call)) = self.stopped_at.take() else {
            return Ok(None);
        };
        let lock = stage.lock();
        let step = self.journal.perform(&mut self.tracee, call, fault)?;
        self.recording.moments.push(Moment { site, step, lock });
        Ok(self.recording.moments.last())
    }

    /// Takes in what others changed while the command was paused.
    pub(super) fn catch_up(&mut self) -> Result<()> {
        Ok(self.journal.scan()?)
    }

    pub(super) fn finish(mut self, stage: &mut Stage) -> Result<Recording> {
        while self.next(stage)?.is_some() {}
        self.kill(stage)
    }

    /// Kills the command where it stands, unless it has ended.
    pub(super) fn kill(mut self, stage: &mut Stage) -> Result<Recording> {
        let has_ended = self.tracee.has_ended();
        let output = self.tracee.kill()?;
        let output = has_ended.then_some(output);
        self.journal.verify()?;
        stage.session.refresh()?;
        let (ended, after) = (SystemTime::now(), stage.session.files().clone());
        let recording = Recording {
            output,
            ended,
            after,
            ..self.recording
        };
        if recording.moments.is_empty()
            && recording.output.is_some()
            && recording.violations().is_empty()
        {
            bail!(Error::from(Untraceable::NoCalls));
        }
        Ok(recording)
    }
}

impl Recording {
    pub(super) fn name(&self) -> String {
        let owner = if self.process.peer { "the peer's " } else { "" };
        format!(
            "{owner}`{}`",
            self.call.command().map_or("", |command| command.name())
        )
    }

    pub(super) fn succeeded(&self) -> bool {
        self.output
            .as_ref()
            .is_some_and(|output| output.exit == process::Exit::Code(0))
    }

    /// The MUSTs that the command broke, if it is taken for an ordinary run. The golden cases see to the
    /// SHOULDs.
    pub(super) fn violations(&self) -> Vec<Violation> {
        let Some(Output {
            exit,
            stdout,
            stderr,
            ..
        }) = &self.output
        else {
            return Vec::new();
        };
        let (began, ended, after) = (self.began, self.ended, &self.after);
        let seen = Observation {
            ending: ending(*exit),
            stdout,
            stderr,
            began,
            ended,
            after,
        };
        let mut violations = judge(&self.before, &self.call, &seen);
        violations.retain(|violation| violation.level() == Level::Must);
        violations
    }

    pub(super) fn findings(&self) -> Vec<Finding> {
        let violations = self.violations();
        let findings = self
            .output
            .iter()
            .flat_map(|output| violations.iter().map(|one| finding(one, output)));
        findings
            .map(|finding| self.with_evidence(finding))
            .collect()
    }

    pub(super) fn with_evidence(&self, finding: Finding) -> Finding {
        let finding = finding
            .call(&self.process)
            .files(Path::new(&self.before.root), tree_of(&self.before));
        match &self.output {
            Some(output) => finding.output(output),
            None => finding,
        }
    }

    /// The calls at which to place faults: all of them, but only the first two, the middle one and the last
    /// two of a long series of one call on one file.
    pub(super) fn sampled(&self) -> impl Iterator<Item = &Moment> {
        let lengths: HashMap<_, _> = self
            .moments
            .iter()
            .map(|Moment { site, .. }| ((site.op, &site.name), site.nth))
            .collect();
        self.moments.iter().filter(move |Moment { site, .. }| {
            let length = lengths[&(site.op, &site.name)];
            let longest_whole = if matches!(site.op, Op::Read | Op::Write | Op::Flush) {
                5
            } else {
                16
            };
            length <= longest_whole
                || site.nth <= 2
                || site.nth == length.div_ceil(2)
                || site.nth + 2 > length
        })
    }
}
