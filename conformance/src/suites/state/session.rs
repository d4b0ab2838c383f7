//! Runs calls in one sandbox, and has the model judge each.

use std::fs;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use goal_spec::state::{
    Call, Ending, Entry, Files, Fresh, Observation, Symptom, Violation, judge, step,
};

use super::scenes::WORKSPACE;
use crate::helper::context::Context;
use crate::helper::process::{self, Exit, Output};
use crate::helper::sandbox::{self, Content, Sandbox, Tree};
use crate::helper::world::World;
use crate::run::finding::Finding;

pub(crate) struct Session<'a> {
    pub(super) context: &'a Context,
    sandbox: Sandbox,
    /// The sandbox as it was last seen.
    files: Files,
}

/// One call, and the rules that it broke.
pub(crate) struct Judged {
    pub before: Files,
    pub call: process::Call,
    pub output: Output,
    pub violations: Vec<Violation>,
    /// As little of the call's world as the violations need.
    pub world: World,
    /// Whether the world allowed an outcome other than the model's.
    pub excused: bool,
    /// Whether the call was made without a condition of its world, which does not fit it.
    pub misfits: bool,
    /// What the call gets wrong outside its world too.
    pub anyway: Vec<Finding>,
}

impl<'a> Session<'a> {
    /// A sandbox that holds an empty workspace.
    pub fn new(context: &'a Context) -> io::Result<Self> {
        let sandbox = context.sandbox()?;
        let files = Files::new(sandbox.path().to_string_lossy());
        let mut session = Self {
            context,
            sandbox,
            files,
        };
        session.edit(|files| files.put(WORKSPACE, Entry::Directory))?;
        Ok(session)
    }

    pub fn files(&self) -> &Files {
        &self.files
    }

    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    /// Changes the files, and the disk with it.
    pub fn edit(&mut self, change: impl FnOnce(&mut Files)) -> io::Result<()> {
        let old = self.files.entries.clone();
        change(&mut self.files);
        let new = &self.files.entries;
        for (path, entry) in old
            .iter()
            .rev()
            .filter(|(path, entry)| new.get(*path) != Some(entry))
        {
            let on_disk = self.sandbox.path().join(path);
            if *entry == Entry::Directory {
                sandbox::remove(&on_disk)
            } else {
                fs::remove_file(&on_disk)
            }?;
            self.files.own_writes.remove(path);
        }
        // What a removed directory held went with it.
        let removed: Vec<String> = (old.iter())
            .filter(|(path, entry)| **entry == Entry::Directory && new.get(*path) != Some(entry))
            .map(|(path, _)| format!("{path}/"))
            .collect();
        self.files
            .entries
            .retain(|path, _| !removed.iter().any(|directory| path.starts_with(directory)));
        let added = self
            .files
            .entries
            .iter()
            .filter(|(path, entry)| old.get(*path) != Some(entry));
        self.sandbox.lay_down(
            &added
                .map(|(path, entry)| (path.into(), disk_entry(entry)))
                .collect(),
        )
    }

    /// Takes in changes that were made behind the session's back.
    pub fn refresh(&mut self) -> io::Result<()> {
        self.files.entries = files_of(self.sandbox.path(), self.sandbox.snapshot()?).entries;
        Ok(())
    }

    /// Makes the files what the call should have left, so that later calls are judged on their own. It says
    /// whether the call should have succeeded.
    pub fn put_right(&mut self, judged: &Judged, call: &Call, fresh: &Fresh) -> io::Result<bool> {
        let due = step(&judged.before, call, fresh);
        self.edit(|files| files.entries = due.next(&judged.before).entries)?;
        Ok(due.outcome.is_ok())
    }

    /// Goes back to an earlier state.
    pub fn reset(&mut self, earlier: &Files) -> io::Result<()> {
        self.edit(|files| files.entries.clone_from(&earlier.entries))?;
        self.files.own_writes.clone_from(&earlier.own_writes);
        Ok(())
    }

    pub fn run(&mut self, call: &Call) -> io::Result<Judged> {
        self.run_adjusted(call, |_| {})
    }

    /// Runs a call in a way that should make no difference, such as by the peer.
    pub fn run_adjusted(
        &mut self,
        call: &Call,
        adjust: impl FnOnce(&mut process::Call),
    ) -> io::Result<Judged> {
        let mut started = process_call(self.sandbox.path(), call);
        adjust(&mut started);
        let began = SystemTime::now();
        let output = self.context.run(&started)?;
        self.judge(call, started, output, began..SystemTime::now())
    }

    /// Takes in what a call has done during that time.
    pub(super) fn judge(
        &mut self,
        call: &Call,
        started: process::Call,
        output: Output,
        during: Range<SystemTime>,
    ) -> io::Result<Judged> {
        let before = self.files.clone();
        self.refresh()?;
        let violations = violations(&before, call, &output, during, &self.files);
        if !started.peer {
            let changed = self
                .files
                .entries
                .iter()
                .filter(|(path, now)| before.entries.get(*path) != Some(now));
            self.files
                .own_writes
                .extend(changed.map(|(path, _)| path.clone()));
        }
        Ok(Judged {
            before,
            call: started,
            output,
            violations,
            world: World::default(),
            excused: false,
            misfits: false,
            anyway: Vec::new(),
        })
    }
}

/// The rules that a call broke, which ran during that time.
pub(super) fn violations(
    before: &Files,
    call: &Call,
    output: &Output,
    during: Range<SystemTime>,
    after: &Files,
) -> Vec<Violation> {
    let (stdout, stderr) = (&output.stdout, &output.stderr);
    let seen = Observation {
        ending: ending(output.exit),
        stdout,
        stderr,
        began: during.start,
        ended: during.end,
        after,
    };
    judge(before, call, &seen)
}

impl Judged {
    pub fn breaks_a_must(&self) -> bool {
        self.violations
            .iter()
            .any(|violation| violation.level() == goal_spec::rules::Level::Must)
    }

    pub fn findings(&self) -> Vec<Finding> {
        let describe = |violation| {
            let mut finding = finding(violation, &self.output);
            if !self.world.is_plain() {
                finding.message = format!("only with {}: {}", self.world, finding.message);
                finding.cause = format!("{} {}", finding.rule, self.world);
            }
            self.with_evidence(finding)
        };
        let own = self.violations.iter().map(describe);
        self.anyway.iter().cloned().chain(own).collect()
    }

    /// The findings, with a wrongful failure put down to the MUST that the case is aimed at. The model knows
    /// only that the command should have worked; the case knows what was special about it.
    pub fn findings_aimed_at(&mut self, rule: &'static str) -> Vec<Finding> {
        for violation in &mut self.violations {
            if violation.symptom == Symptom::WronglyFailed
                && violation.level() == goal_spec::rules::Level::Must
            {
                violation.rule = rule;
            }
        }
        self.findings()
    }

    /// Adds the command, its output and the files before it.
    pub fn with_evidence(&self, finding: Finding) -> Finding {
        finding
            .call(&self.call)
            .output(&self.output)
            .files(Path::new(&self.before.root), tree_of(&self.before))
    }
}

/// A violation as a finding, still without the call and the files.
pub(crate) fn finding(violation: &Violation, output: &Output) -> Finding {
    let mut finding = Finding::new(violation.rule, &violation.message);
    if let Some((expected, actual)) = &violation.diff {
        finding = finding.diff(expected, actual);
    }
    if violation.symptom == Symptom::WronglyFailed {
        finding.cause_from(output)
    } else {
        finding
    }
}

pub(crate) fn ending(exit: Exit) -> Ending {
    match exit {
        Exit::Code(code) => Ending::Exit(code),
        other => Ending::Abnormal(other.to_string()),
    }
}

pub(crate) fn process_call(root: &Path, call: &Call) -> process::Call {
    let cwd = if call.cwd.is_empty() {
        root.to_owned()
    } else {
        root.join(&call.cwd)
    };
    let mut started = process::Call::new(cwd, &call.args).stdin(call.stdin.clone());
    started.env = call
        .env
        .iter()
        .map(|(name, value)| (name.into(), value.into()))
        .collect();
    started
}

pub(crate) fn files_of(root: &Path, tree: Tree) -> Files {
    let mut files = Files::new(root.to_string_lossy());
    let entries = tree.into_iter().map(|(path, entry)| {
        let entry = match entry.content {
            Content::File(bytes) => Entry::File {
                bytes: bytes.into(),
                mode: entry.mode,
            },
            Content::Directory => Entry::Directory,
            Content::Symlink(target) => Entry::Symlink(target.to_string_lossy().into_owned()),
            Content::Fifo | Content::Other => Entry::Special,
        };
        (path.to_string_lossy().into_owned(), entry)
    });
    files.entries = entries.collect();
    files
}

pub(crate) fn tree_of(files: &Files) -> Tree {
    files
        .entries
        .iter()
        .map(|(path, entry)| (PathBuf::from(path), disk_entry(entry)))
        .collect()
}

fn disk_entry(entry: &Entry) -> sandbox::Entry {
    match entry {
        Entry::File { bytes, mode } => sandbox::Entry {
            mode: *mode,
            ..Content::File(bytes.to_vec()).into()
        },
        Entry::Directory => Content::Directory.into(),
        Entry::Symlink(target) => Content::Symlink(target.into()).into(),
        Entry::Special => Content::Fifo.into(),
    }
}
