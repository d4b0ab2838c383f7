//! The rules that the commands of a race break even when each runs alone.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use goal_spec::state::{Command, Fresh, step};

use super::schedule;
use crate::run::finding::Finding;
use crate::suites::state::faults::atomicity::Atomicity;
use crate::suites::state::faults::recording::Recording;
use crate::suites::state::faults::tally::Tally;
use crate::suites::state::faults::testbed::Testbed;
use crate::suites::state::scenes;

pub(super) struct Flaws(BTreeSet<&'static str>);

impl Flaws {
    pub fn new(testbed: &Testbed, clean: &Recording, atomicity: &Atomicity) -> Result<Flaws> {
        let mut flaws = Flaws(BTreeSet::new());
        flaws.add(testbed, clean, atomicity)?;
        Ok(flaws)
    }

    /// Runs the rivals with no race. That is worth its cost only once a race has gone wrong.
    pub fn add_those_of(
        &mut self,
        testbed: &mut Testbed,
        rivals: &[Command],
        peer: bool,
        tally: &mut Tally,
    ) -> Result<()> {
        testbed.restore(&testbed.start.clone())?;
        for &rival in rivals {
            let call = scenes::call(&testbed.files(), rival, "alone");
            let alone = schedule::run_untraced(testbed, &call, peer)?;
            let atomicity = Atomicity::of(&testbed.normalizer, &alone, tally)?;
            self.add(testbed, &alone, &atomicity)?;
        }
        Ok(())
    }

    pub fn has(&self, rule: &str) -> bool {
        self.0.contains(rule)
    }

    pub fn new_findings(&self, run: &Recording) -> Vec<Finding> {
        let mut findings = run.findings();
        findings.retain(|finding| !self.has(&finding.rule));
        findings
    }

    /// A race is judged by what the model reads in the files, so it cannot go on past a flaw in those.
    fn add(&mut self, testbed: &Testbed, alone: &Recording, atomicity: &Atomicity) -> Result<()> {
        let due = step(&alone.before, &alone.call, &Fresh::at(alone.began)).next(&alone.before);
        ensure!(
            atomicity.broken_anyway.is_empty()
                || testbed.normalizer.answers(&alone.after) == testbed.normalizer.answers(&due),
            "no race can be judged, since {} leaves wrong records even alone; mend that first",
            alone.name()
        );
        self.0.extend(&atomicity.broken_anyway);
        Ok(())
    }
}
