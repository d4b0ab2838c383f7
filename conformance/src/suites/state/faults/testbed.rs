//! A sandbox in a starting state, and commands run in it under the tracer.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, bail};
use fs_faults::{
    Disk, Error, Event, FileCall, Injection, Journal, Kind, Mirror, Op, Site, Sites, Step, Trace,
    Untraceable,
};
use goal_spec::state::{Call, Entry, Files};
use rustix::fs::{FlockOperation, flock};

use super::aside;
use super::atomicity::Atomicity;
use super::layout::Layout;
use super::normalize::Normalizer;
use super::recording::{Hold, Recording};
use super::scenario::Scenario;
use super::tally::Tally;
use crate::helper::context::Context;
use crate::helper::process;
use crate::suites::state::scenes::WORKSPACE;
use crate::suites::state::{Session, process_call};

/// How many runs may miss a call that an earlier run made.
const ATTEMPTS: usize = 3;

pub(super) struct Testbed<'a> {
    pub context: &'a Context,
    pub session: Session<'a>,
    pub layout: Layout,
    pub start: Files,
    pub normalizer: Normalizer,
}

/// How to trace a command.
#[derive(Clone, Default)]
pub(super) struct Tracing {
    pub peer: bool,
    /// The calls that change nothing, and stop all the same.
    pub passive: Vec<Op>,
    pub faults: Vec<Injection>,
}

impl Tracing {
    pub fn everything(peer: bool) -> Tracing {
        Tracing {
            peer,
            passive: Op::PASSIVE.to_vec(),
            faults: Vec::new(),
        }
    }
}

/// A command in progress.
pub(super) struct Run {
    process: process::Running,
    mirror: Mirror,
    journal: Journal,
    stopped_at: Option<FileCall>,
    recording: Recording,
}

impl<'a> Testbed<'a> {
    pub fn new(context: &'a Context, scenario: &Scenario) -> Result<Testbed<'a>> {
        let session = Session::new(context)?;
        let mut start = session.files().clone();
        scenario.start.build(&mut start);
        scenario.layout.make_parents(&mut start);
        let mut testbed = Testbed {
            context,
            session,
            layout: scenario.layout,
            normalizer: Normalizer::new(&start),
            start: start.clone(),
        };
        testbed.restore(&start)?;
        Ok(testbed)
    }

    /// Sets a scenario up, and records its command with no fault.
    pub fn rehearse(
        context: &'a Context,
        scenario: &Scenario,
        tracing: &Tracing,
    ) -> Result<(Testbed<'a>, Recording)> {
        let mut testbed = Testbed::new(context, scenario)?;
        let run = testbed.begin(&scenario.call(&testbed.start), tracing)?;
        let clean = run.finish(&mut testbed)?;
        Ok((testbed, clean))
    }

    pub fn restore(&mut self, state: &Files) -> Result<()> {
        let on_disk = self.layout.to_disk(state);
        Ok(self.session.edit(|files| files.entries = on_disk.entries)?)
    }

    /// The state at hand.
    pub fn files(&self) -> Files {
        self.layout.as_judged(self.session.files())
    }

    pub fn process_call(&self, call: &Call, peer: bool) -> process::Call {
        process::Call {
            peer,
            ..process_call(self.session.sandbox().path(), &self.layout.call(call))
        }
    }

    /// Starts a command in the state at hand.
    pub fn begin(&self, call: &Call, tracing: &Tracing) -> Result<Run> {
        self.begin_with(Mirror::open(&self.workspace())?, call, tracing)
    }

    /// Starts a command on a disk of an earlier run, so that the two runs know each file as the same one.
    pub fn begin_after(&mut self, earlier: &Recording, disk: &Disk, call: &Call) -> Result<Run> {
        let mut mirror = match &earlier.mirror {
            Some(mirror) => mirror.clone(),
            None => bail!("the earlier run was not traced"),
        };
        mirror.scan()?;
        mirror.restore(disk)?;
        self.session.refresh()?;
        self.begin_with(mirror, call, &Tracing::default())
    }

    fn begin_with(&self, mirror: Mirror, call: &Call, tracing: &Tracing) -> Result<Run> {
        let mut process = self.process_call(call, tracing.peer);
        process.trace = Some(Trace {
            passive: tracing.passive.clone(),
            faults: tracing.faults.clone(),
            ..Trace::new(self.workspace())
        });
        let recording = Recording::new(call, process.clone(), self.layout, self.files());
        Run::start(self.context, mirror, recording)
    }

    /// Runs a recorded command again with faults. It is `None` if one of them never met its call.
    pub fn inject(
        &mut self,
        clean: &Recording,
        faults: &[Injection],
        atomicity: &Atomicity,
        tally: &mut Tally,
    ) -> Result<Option<Recording>> {
        let tracing = Tracing {
            peer: clean.process.peer,
            passive: Vec::new(),
            faults: faults.to_vec(),
        };
        for _ in 0..ATTEMPTS {
            self.restore(&clean.before)?;
            let run = self.begin(&clean.call, &tracing)?.finish(self)?;
            if run.output.faults_fired == faults.len() {
                return Ok(Some(run));
            }
            aside::judge(self, atomicity, &run, tally);
        }
        match faults {
            [only] => missed(&only.at),
            _ => Ok(None),
        }
    }

    /// Runs a recorded command again, with the faults that it had, and stops it before one of its calls.
    pub fn replay_to(
        &mut self,
        recorded: &Recording,
        site: &Site,
        atomicity: &Atomicity,
        tally: &mut Tally,
    ) -> Result<Option<Run>> {
        let tracing = Tracing {
            peer: recorded.process.peer,
            passive: vec![site.op],
            faults: recorded.faults().to_vec(),
        };
        for _ in 0..ATTEMPTS {
            self.restore(&recorded.before)?;
            let (mut run, mut seen) = (self.begin(&recorded.call, &tracing)?, 0);
            while let Some(call) = run.next()? {
                seen += usize::from(site.fits(call));
                if seen == site.nth {
                    return Ok(Some(run));
                }
            }
            let run = run.kill(self)?;
            aside::judge(self, atomicity, &run, tally);
        }
        missed(site)
    }

    /// The state that a disk of the workspace stands for.
    pub fn files_on(&self, disk: &Disk) -> Files {
        self.layout.as_judged(&files_on(&self.start.root, disk))
    }

    pub fn workspace(&self) -> PathBuf {
        self.session.sandbox().path().join(WORKSPACE)
    }
}

/// A helper may split its reads and writes differently each time, so a repeat that does not recur is passed
/// over. A fault that could not be placed at a first call leaves a real gap, which is an error.
fn missed<T>(site: &Site) -> Result<Option<T>> {
    if site.nth == 1 {
        bail!(Error::from(Untraceable::Unrepeatable(site.clone())));
    }
    Ok(None)
}

fn files_on(root: &str, disk: &Disk) -> Files {
    let mut files = Files::new(root);
    files.put(WORKSPACE, Entry::Directory);
    for (path, node) in disk.entries() {
        let entry = match &node.kind {
            Kind::File(content) => Entry::File {
                bytes: content.to_vec().into(),
                mode: node.mode,
            },
            Kind::Directory => Entry::Directory,
            Kind::Symlink(target) => Entry::Symlink(target.to_string_lossy().into_owned()),
            Kind::Fifo => Entry::Special,
        };
        files.put(&Path::new(WORKSPACE).join(path).to_string_lossy(), entry);
    }
    files
}

impl Run {
    pub fn start(context: &Context, mirror: Mirror, recording: Recording) -> Result<Run> {
        Ok(Run {
            process: context.spawn(&recording.process)?,
            mirror,
            journal: Journal::default(),
            stopped_at: None,
            recording,
        })
    }

    /// Makes the call at which the command stands, if any, and stops before the next.
    pub fn next(&mut self) -> Result<Option<&FileCall>> {
        self.perform()?;
        loop {
            match self.process.next_event()? {
                Event::Call(call) => return Ok(Some(self.stopped_at.insert(call))),
                Event::Outlived => self.recording.left_locked = self.lock() != Hold::Free,
                Event::Announced => {}
                Event::Ended => return Ok(None),
            }
        }
    }

    pub fn perform(&mut self) -> Result<Option<&Step>> {
        let Some(call) = self.stopped_at.take() else {
            return Ok(None);
        };
        let lock = self.lock();
        self.journal
            .perform(&mut self.mirror, &mut self.process, call)?;
        self.recording
            .locks
            .resize(self.journal.steps().len(), lock);
        Ok(self.journal.steps().last())
    }

    pub fn calls_made(&self) -> usize {
        self.journal.steps().len()
    }

    /// How the writers' lock stands.
    pub fn lock(&self) -> Hold {
        let path = self
            .mirror
            .root()
            .join(self.recording.layout.0)
            .join(".lock");
        // Opening a FIFO would wait for a writer.
        let Some(Ok(file)) = path.is_file().then(|| File::open(path)) else {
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

    /// Takes in what others changed while the command was paused.
    pub fn catch_up(&mut self) -> Result<()> {
        Ok(self.mirror.scan()?)
    }

    pub fn finish(mut self, testbed: &mut Testbed) -> Result<Recording> {
        while self.next()?.is_some() {}
        self.kill(testbed)
    }

    /// Kills the command where it stands, unless it has ended.
    pub fn kill(self, testbed: &mut Testbed) -> Result<Recording> {
        self.conclude(&mut testbed.session, &testbed.normalizer)
    }

    pub fn conclude(mut self, session: &mut Session, normalizer: &Normalizer) -> Result<Recording> {
        let mut recording = self.recording;
        recording.output = self.process.kill()?;
        recording.ended = SystemTime::now();
        recording.steps = self.journal.finish(&mut self.mirror)?;
        self.mirror.verify()?;
        recording.mirror = Some(self.mirror);
        session.refresh()?;
        recording.after = recording.layout.as_judged(session.files());
        recording.locks.resize(recording.steps.len(), Hold::Free);
        let mut sites = Sites::default();
        let site = |step: &Step| sites.next(&step.call, normalizer.path(&step.call.path));
        recording.sites = recording.steps.iter().map(site).collect();

        let saw_everything = recording
            .process
            .trace
            .as_ref()
            .is_some_and(|trace| trace.passive == Op::PASSIVE);
        if saw_everything && recording.answered_unseen() && recording.violations().is_empty() {
            bail!(Error::from(Untraceable::NoCalls));
        }
        Ok(recording)
    }
}
