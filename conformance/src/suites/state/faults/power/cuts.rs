//! The power cuts during one run and after it, and their rules.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use fs_faults::{Cache, Directories, Disk, State};
use goal_spec::state::Command;

use crate::run::case::Settings;
use crate::run::finding::Finding;
use crate::suites::state::faults::atomicity::{Atomicity, Side};
use crate::suites::state::faults::crash::search;
use crate::suites::state::faults::recording::Recording;
use crate::suites::state::faults::recovery::{Interrupted, Verdicts};
use crate::suites::state::faults::tally::{Tally, Trial};
use crate::suites::state::faults::testbed::Testbed;
use crate::suites::state::faults::timeline::{quote, spell};
use crate::suites::state::{scenes, tree_of};

pub(super) const COUNTER: &str = "disk states";

/// The most disks to look at in one search.
pub(super) fn limit(settings: &Settings) -> usize {
    if settings.thorough { 2048 } else { 96 }
}

pub(super) struct Cuts<'a> {
    pub run: &'a Recording,
    /// What earlier commands left unflushed.
    pub unflushed: &'a Cache,
    /// What came before the run, as the start of a sentence.
    pub earlier: &'a str,
    pub limit: usize,
}

impl Cuts<'_> {
    /// With `verdicts`, the helper also has to carry on in each state.
    pub fn judge(
        &self,
        testbed: &mut Testbed,
        atomicity: &Atomicity,
        verdicts: Option<&Verdicts>,
        tally: &mut Tally,
    ) -> Result<()> {
        let run = self.run;
        let interrupted = Interrupted {
            atomicity,
            retry: &run.call,
            peer: false,
        };
        let mut shapes = HashSet::new();
        // The stricter file system goes first, so that a state which both can leave counts against the MUST.
        for (directories, rule) in [
            (Directories::Ordered, "power.ordered"),
            (Directories::Unordered, "power.directories"),
        ] {
            let found = search(testbed.context, self.limit, tally, |search| {
                search.power_cuts(&mut self.unflushed.clone(), &run.steps, directories)
            });
            for cut in found.states {
                let rule = if cut.undoes_names() {
                    rule
                } else {
                    "power.ordered"
                };
                let state = testbed.files_on(&cut.disk);
                let side = atomicity.side_of(&testbed.normalizer, &state);
                if !shapes.insert((testbed.normalizer.shape(&state), side.is_ok())) {
                    continue;
                }
                let findings = match (side, verdicts) {
                    (Err(loss), _) => vec![loss.finding(rule, &state)],
                    (Ok(_), Some(verdicts)) => {
                        verdicts.recovery(testbed, &interrupted, &state, rule, tally)?
                    }
                    (Ok(_), None) => Vec::new(),
                };
                tally.tried(
                    self.trial(&cut, &quote(&run.sites[cut.step]), "power cut after"),
                    findings,
                )?;
            }
        }
        let is_done = |disk: &Disk| {
            let side = atomicity.side_of(&testbed.normalizer, &testbed.files_on(disk));
            side.is_ok_and(|side| side == Side::After)
        };
        if run.succeeded() {
            self.judge_after_exit(testbed, is_done, tally)?;
        }
        Ok(())
    }

    pub fn judge_after_exit(
        &self,
        testbed: &Testbed,
        is_done: impl Fn(&Disk) -> bool,
        tally: &mut Tally,
    ) -> Result<()> {
        let (run, steps) = (self.run, self.run.own_steps());
        let Some(last) = steps
            .iter()
            .rposition(|step| step.changed || step.call.op.is_flush())
        else {
            return Ok(());
        };
        let mut cache = self.unflushed.clone();
        steps.iter().for_each(|step| cache.apply(step));
        let found = search(testbed.context, self.limit, tally, |search| {
            search.power_cut_now(&cache, last, Directories::Unordered)
        });
        for cut in found.states {
            let mut findings = Vec::new();
            if !is_done(&cut.disk) {
                let state = testbed.files_on(&cut.disk);
                let reader = if run.call.command() == Some(Command::Remember) {
                    Command::Memory
                } else {
                    Command::Read
                };
                let reader = testbed.process_call(&scenes::call(&state, reader, ""), false);
                let finding = Finding::new(
                    "power.durable",
                    "the change that it reported as done is lost",
                );
                findings.push(
                    finding
                        .call(&reader)
                        .files(Path::new(&state.root), tree_of(&run.layout.to_disk(&state))),
                );
            }
            let moment = format!("{} exited 0", run.name());
            tally.tried(self.trial(&cut, &moment, "power cut after exit"), findings)?;
        }
        Ok(())
    }

    fn trial(&self, cut: &State, moment: &str, mark: &str) -> Trial<'_> {
        let losses = match cut.describe_losses(spell) {
            nothing if nothing.is_empty() => nothing,
            losses => format!(" ({losses})"),
        };
        Trial {
            run: self.run,
            index: cut.step,
            mark: mark.into(),
            setting: format!("{}with the power cut after {moment}{losses}", self.earlier),
            acts: Vec::new(),
        }
    }
}
