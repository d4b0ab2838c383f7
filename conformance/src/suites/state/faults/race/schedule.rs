//! Runs one interleaving of a paused command and its rivals.

use std::time::SystemTime;

use anyhow::Result;
use fs_faults::{Fault, Injection, Op, Site};
use goal_spec::state::{Call, Command, Files};

use super::serial::form;
use crate::helper::process;
use crate::run::replay::Act;
use crate::suites::state::faults::atomicity::Atomicity;
use crate::suites::state::faults::recording::{Hold, Recording};
use crate::suites::state::faults::recovery::for_replay;
use crate::suites::state::faults::tally::Tally;
use crate::suites::state::faults::testbed::{Run, Testbed, Tracing};
use crate::suites::state::scenes;

pub(super) struct Schedule<'a> {
    /// The call before which the first command is paused.
    pub site: &'a Site,
    pub rivals: &'static [Command],
    /// Whether the peer runs the rivals.
    pub peer: bool,
    /// Whether the rivals are killed once they have written an archive.
    pub kills_rivals: bool,
    /// If set, the last rival is paused in its turn after this many changes of names, until the first ends.
    pub halt_after: Option<usize>,
}

pub(super) struct Race {
    pub paused: Recording,
    /// Its call before which it was paused.
    pub index: usize,
    /// How the lock stood at the pause.
    pub lock: Hold,
    pub rivals: Vec<Recording>,
    /// Whether the last rival was still under way when the first command ended.
    pub overlapped: bool,
    pub end: Files,
    /// What brings it about again.
    pub acts: Vec<Act>,
}

impl Schedule<'_> {
    pub fn describe_rivals(&self) -> String {
        let names: Vec<_> = self
            .rivals
            .iter()
            .map(|rival| format!("`{}`", rival.name()))
            .collect();
        let owner = if self.peer { "the peer's " } else { "" };
        let extent = match self.halt_after {
            Some(changes) => format!(" up to change {changes}"),
            None if self.kills_rivals => " and was killed after its archive".into(),
            None => String::new(),
        };
        format!("{owner}{} ran{extent}", names.join(" and "))
    }

    /// `None` if there is no such interleaving.
    pub fn run(
        &self,
        testbed: &mut Testbed,
        recorded: &Recording,
        atomicity: &Atomicity,
        tally: &mut Tally,
    ) -> Result<Option<Race>> {
        let Some(mut run) = testbed.replay_to(recorded, self.site, atomicity, tally)? else {
            return Ok(None);
        };
        let (lock, index) = (run.lock(), run.calls_made());
        testbed.session.refresh()?;
        let (mut rivals, mut halted) = (Vec::new(), None);
        for (number, &command) in self.rivals.iter().enumerate() {
            let call = scenes::call(&testbed.files(), command, &format!("rival-{number}"));
            match self.halt_after {
                Some(changes) if number + 1 == self.rivals.len() => {
                    let tracing = Tracing {
                        peer: self.peer,
                        ..Tracing::default()
                    };
                    let mut rival = testbed.begin(&call, &tracing)?;
                    if !halt(&mut rival, changes)? {
                        rivals.push(rival.kill(testbed)?);
                        tally.add(rivals.iter().filter_map(form));
                        drop(run);
                        testbed.session.refresh()?;
                        return Ok(None);
                    }
                    halted = Some(rival);
                }
                _ if self.kills_rivals => rivals.push(self.run_until_archive(testbed, &call)?),
                _ => rivals.push(run_untraced(testbed, &call, self.peer)?),
            }
        }
        run.catch_up()?;
        let paused = run.finish(testbed)?;

        let mut acts = vec![Act::Pause(paused.process.clone(), self.site.clone())];
        acts.extend(
            rivals
                .iter()
                .map(|rival| Act::Run(replayed(testbed, rival, rival.replayed()))),
        );
        let overlapped = halted.is_some();
        if let Some(mut rival) = halted {
            let next = rival.calls_made();
            rival.catch_up()?;
            let rival = rival.finish(testbed)?;
            let started = replayed(testbed, &rival, rival.process.clone());
            acts.extend(match rival.sites.get(next) {
                Some(site) => vec![Act::Pause(started, site.clone()), Act::Resume],
                None => vec![Act::Run(started)],
            });
            rivals.push(rival);
        }
        acts.push(Act::Resume);
        acts.push(Act::Run(testbed.process_call(
            &scenes::call(&testbed.start, Command::Read, ""),
            false,
        )));
        Ok(Some(Race {
            paused,
            index,
            lock,
            rivals,
            overlapped,
            end: testbed.files(),
            acts,
        }))
    }

    fn run_until_archive(&self, testbed: &mut Testbed, call: &Call) -> Result<Recording> {
        let name = format!("{}/history/*.md", testbed.layout.0);
        let kill = |op| {
            Injection::once(
                Fault::Kill,
                Site {
                    op,
                    name: name.clone(),
                    nth: 1,
                },
            )
        };
        let tracing = Tracing {
            peer: self.peer,
            passive: Vec::new(),
            faults: vec![kill(Op::Rename), kill(Op::Link)],
        };
        testbed.begin(call, &tracing)?.finish(testbed)
    }
}

/// Runs a rival up to a change of names, and says whether it got there.
fn halt(rival: &mut Run, mut changes_left: usize) -> Result<bool> {
    while changes_left > 0 {
        if rival.next()?.is_none() {
            return Ok(false);
        }
        let made = rival.perform()?;
        changes_left -=
            usize::from(made.is_some_and(|step| step.changed && step.call.op != Op::Write));
    }
    Ok(true)
}

fn replayed(testbed: &Testbed, rival: &Recording, started: process::Call) -> process::Call {
    process::Call {
        args: testbed
            .process_call(&for_replay(testbed, rival.call.clone()), false)
            .args,
        ..started
    }
}

pub(super) fn run_untraced(testbed: &mut Testbed, call: &Call, peer: bool) -> Result<Recording> {
    let mut run = Recording::new(
        call,
        testbed.process_call(call, peer),
        testbed.layout,
        testbed.files(),
    );
    run.output = testbed.context.run(&run.process)?;
    testbed.session.refresh()?;
    (run.after, run.ended) = (testbed.files(), SystemTime::now());
    Ok(run)
}
