//! Judges the runs that are no trial: one that missed its fault, or that only sets the scene for another.
//!
//! A defect may show just once, so none of them is thrown away unseen.

use super::atomicity::Atomicity;
use super::io;
use super::recording::Recording;
use super::tally::Tally;
use super::testbed::Testbed;
use super::timeline::{self, describe, quote};
use crate::run::finding::Finding;

/// For a run from the starting state, with an error or with no fault.
pub(super) fn judge(testbed: &Testbed, atomicity: &Atomicity, run: &Recording, tally: &mut Tally) {
    let (Some(struck), Some(injection)) = (run.struck(), run.faults().first()) else {
        return tally.add(atomicity.new_findings(run));
    };
    let mark = describe(injection.fault);
    let placed = |found: Finding| {
        let message = format!("with {mark} from {}, {}", quote(struck.site), found.message);
        let found = run.with_evidence(Finding { message, ..found });
        found.timeline(timeline::excerpt(run, struck.index, &mark))
    };
    let findings = io::of_outcome(testbed, atomicity, run, injection);
    tally.add(findings.into_iter().map(placed));
}

/// For a run in what a fault left, as `earlier` tells. The model cannot read what a flawed command leaves.
pub(super) fn judge_retry(
    atomicity: &Atomicity,
    run: &Recording,
    earlier: &str,
    tally: &mut Tally,
) {
    if !atomicity.broken_anyway.is_empty() {
        return;
    }
    tally.add(run.findings().into_iter().map(|found| {
        let message = format!("{earlier}it went wrong: {} ({})", found.message, found.rule);
        let rule = "crash.recovers".to_owned();
        Finding {
            cause: rule.clone(),
            rule,
            message,
            ..found
        }
    }));
}
