//! Power cuts during a command that follows another, whose unflushed changes are still at risk.
//!
//! A command that finds a directory or an archive already there cannot know that it is safe.

use std::collections::HashSet;

use anyhow::Result;
use fs_faults::{Errno, Fault, Injection, Search};
use goal_spec::state::Command::{self, *};

use super::cuts::{COUNTER, Cuts};
use crate::helper::context::Context;
use crate::run::case::Case;
use crate::suites::state::faults::aside;
use crate::suites::state::faults::atomicity::{Atomicity, Side};
use crate::suites::state::faults::normalize::{Normalizer, matters};
use crate::suites::state::faults::recording::Recording;
use crate::suites::state::faults::scenario::{
    self, EMPTY, LEGACY, Scenario, StartingState, scenario,
};
use crate::suites::state::faults::tally::{self, Tally};
use crate::suites::state::faults::testbed::{Testbed, Tracing};
use crate::suites::state::faults::timeline::quote;
use crate::suites::state::scenes;

const RULES: &[&str] = &["power.directories", "power.durable", "power.ordered"];

const STORIES: [(StartingState, &[Command]); 4] = [
    (EMPTY, &[Start, New, Remember, Clear]),
    (EMPTY, &[Clear, Start, Clear]),
    (LEGACY, &[Migrate, Clear]),
    (EMPTY, &[Start, Remember, Checkpoint]),
];

pub(super) fn cases(limit: usize) -> Vec<Case> {
    let mut cases = Vec::new();
    for scenario in scenario::EACH_WRITER {
        let id = format!("power/{}-retried", scenario.name);
        cases.push(tally::case(id, RULES, COUNTER, move |context, tally| {
            retry(context, scenario, limit, tally)
        }));
    }
    for (start, story) in STORIES {
        let id = format!(
            "power/{}",
            Vec::from_iter(story.iter().map(|it| it.name())).join("-then-")
        );
        cases.push(tally::case(id, RULES, COUNTER, move |context, tally| {
            tell(context, start, story, limit, tally)
        }));
    }
    cases
}

/// Cuts the power during the retry after each kill, and after each failed flush.
fn retry(context: &Context, scenario: &Scenario, limit: usize, tally: &mut Tally) -> Result<()> {
    let (mut testbed, clean) = Testbed::rehearse(context, scenario, &Tracing::default())?;
    let atomicity = Atomicity::of(&testbed.normalizer, &clean, tally)?;
    let mut seen = HashSet::new();
    let mut retry_after = |testbed: &mut Testbed,
                           first: &Recording,
                           steps: usize,
                           earlier: String,
                           tally: &mut Tally| {
        let Some(last) = first.steps[..steps].last() else {
            return Ok(());
        };
        let (unflushed, state) = (
            Recording::cache_after(&first.steps[..steps]),
            testbed.files_on(&last.after),
        );
        let at_risk = Vec::from_iter(
            unflushed
                .unflushed_names()
                .filter(|name| matters(name))
                .map(ToOwned::to_owned),
        );
        let has_dropped_bytes = unflushed.files_with_dropped_bytes().next().is_some();
        // Once the change is made a retry is refused, and a loss is for the group `crash` to report.
        if atomicity.side_of(&testbed.normalizer, &state).ok() != Some(Side::Before)
            || !seen.insert((testbed.normalizer.shape(&state), at_risk, has_dropped_bytes))
        {
            return Ok(());
        }
        let run = testbed
            .begin_after(first, &last.after, &clean.call)?
            .finish(testbed)?;
        aside::judge_retry(&atomicity, &run, &earlier, tally);
        let cuts = Cuts {
            run: &run,
            unflushed: &unflushed,
            earlier: &earlier,
            limit,
        };
        cuts.judge(testbed, &atomicity, None, tally)
    };

    for crash in Search::new(limit, 0).crashes(&clean.steps).states {
        let earlier = format!(
            "with {} killed after {}, then run again, and ",
            clean.name(),
            quote(&clean.sites[crash.step])
        );
        retry_after(&mut testbed, &clean, crash.step + 1, earlier, tally)?;
    }
    for flush in clean
        .sampled()
        .filter(|call| call.site.op.is_flush() && call.step.call.file.is_some())
    {
        let fault = Injection::once(Fault::Fail(Errno::EIO), flush.site.clone());
        if let Some(failed) = testbed.inject(&clean, &[fault], &atomicity, tally)? {
            aside::judge(&testbed, &atomicity, &failed, tally);
            let earlier = format!(
                "with EIO from {}, then {} run again, and ",
                quote(flush.site),
                clean.name()
            );
            retry_after(&mut testbed, &failed, failed.steps.len(), earlier, tally)?;
        }
    }
    Ok(())
}

/// Runs commands one after another, with no flush but their own.
fn tell(
    context: &Context,
    start: StartingState,
    story: &[Command],
    limit: usize,
    tally: &mut Tally,
) -> Result<()> {
    let mut testbed = Testbed::new(context, &scenario("", Start, start))?;
    let mut unflushed = Recording::cache_after(&[]);
    let (mut last, mut names) = (None::<Recording>, Vec::new());
    for &command in story {
        let before = testbed.files();
        testbed.normalizer = Normalizer::new(&before);
        let call = scenes::call(&before, command, &format!("part-{}", names.len()));
        let run = match last
            .as_ref()
            .and_then(|last| Some((last, last.mirror.as_ref()?.disk())))
        {
            Some((last, disk)) => testbed.begin_after(last, disk, &call)?,
            None => testbed.begin(&call, &Tracing::default())?,
        };
        let run = run.finish(&mut testbed)?;
        let atomicity = Atomicity::of(&testbed.normalizer, &run, tally)?;
        if last.is_some() {
            let cuts = Cuts {
                run: &run,
                unflushed: &unflushed,
                earlier: &format!("in {} after {}, ", run.name(), names.join(" and ")),
                limit,
            };
            cuts.judge(&mut testbed, &atomicity, None, tally)?;
        }
        run.steps.iter().for_each(|step| unflushed.apply(step));
        // The next command must meet files that the model can read.
        let mended = atomicity.mended(&run.after);
        names.push(run.name());
        last = Some(run);
        if !atomicity.broken_anyway.is_empty() {
            testbed.restore(&mended)?;
            unflushed = Recording::cache_after(&[]);
            if let Some(last) = &mut last
                && let Some(mirror) = &mut last.mirror
            {
                mirror.scan()?;
            }
        }
    }
    Ok(())
}
