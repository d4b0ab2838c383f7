//! Runs one interleaving of a paused command and its rivals.

use std::time::SystemTime;

use anyhow::Result;
use fs_faults::{Op, Site};
use goal_spec::state::{Call, Command, Files};

use crate::suites::state::faults::stage::{Hold, Recording, Stage};
use crate::suites::state::{process_call, scenes};

pub(super) struct Schedule<'a> {
    /// The call before which the first command is paused.
    pub site: &'a Site,
    pub rivals: &'static [Command],
    /// Whether the peer runs the rivals.
    pub peer: bool,
    /// If set, the last rival is paused in its turn after this many changes of names, until the first ends.
    pub halt_after: Option<usize>,
}

pub(super) struct Race {
    pub paused: Recording,
    /// How the lock stood at the pause.
    pub lock: Hold,
    pub rivals: Vec<Recording>,
    /// Whether the last rival was still under way when the first command ended.
    pub overlapped: bool,
    pub end: Files,
}

impl Schedule<'_> {
    pub(super) fn describe_rivals(&self) -> String {
        let names: Vec<_> = self
            .rivals
            .iter()
            .map(|rival| format!("`{}`", rival.name()))
            .collect();
        let owner = if self.peer { "the peer's " } else { "" };
        let extent = self
            .halt_after
            .map(|changes| format!(" up to change {changes}"))
            .unwrap_or_default();
        format!("{owner}{} ran{extent}", names.join(" and "))
    }

    /// `None` if there is no such interleaving.
    pub(super) fn run(&self, stage: &mut Stage, clean: &Recording) -> Result<Option<Race>> {
        let Some(mut run) = stage.replay_to(clean, self.site)? else {
            return Ok(None);
        };
        let lock = stage.lock();
        stage.session.refresh()?;
        let (mut rivals, mut halted) = (Vec::new(), None);
        for (index, &command) in self.rivals.iter().enumerate() {
            let call = scenes::call(stage.session.files(), command, &format!("rival-{index}"));
            let Some(mut changes_left) = self.halt_after.filter(|_| index + 1 == self.rivals.len())
            else {
                rivals.push(self.run_whole(stage, call)?);
                continue;
            };
            let mut rival = stage.begin(&call, self.peer)?;
            while changes_left > 0 {
                if rival.next(stage)?.is_none() {
                    drop(run);
                    return rival.kill(stage).map(|_| None);
                }
                let made = rival.perform(stage, None)?;
                changes_left -= usize::from(
                    made.is_some_and(|it| it.step.changed() && it.site.op != Op::Write),
                );
            }
            halted = Some(rival);
        }
        run.catch_up()?;
        let paused = run.finish(stage)?;
        let overlapped = halted.is_some();
        if let Some(mut rival) = halted {
            rival.catch_up()?;
            rivals.push(rival.finish(stage)?);
        }
        Ok(Some(Race {
            paused,
            lock,
            rivals,
            overlapped,
            end: stage.session.files().clone(),
        }))
    }

    /// A rival that is not paused needs no tracing.
    fn run_whole(&self, stage: &mut Stage, call: Call) -> Result<Recording> {
        let mut process = process_call(stage.session.sandbox().path(), &call);
        process.peer = self.peer;
        let (before, began) = (stage.session.files().clone(), SystemTime::now());
        let output = Some(stage.context.run(&process)?);
        stage.session.refresh()?;
        let (after, ended) = (stage.session.files().clone(), SystemTime::now());
        Ok(Recording {
            call,
            process,
            before,
            after,
            moments: Vec::new(),
            output,
            began,
            ended,
        })
    }
}
