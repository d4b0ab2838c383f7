//! Pauses one command before each of its calls, runs others to their end, and then lets it go on.

mod contests;
mod readers;
mod schedule;
mod serial;
mod waiting;

use anyhow::Result;
use fs_faults::{Errno, Op, Outcome, Site};
use goal_spec::state::Command;

use super::stage::{Hold, Moment, Recording, Stage};
use super::tally::{self, Tally, Trial};
use super::timeline::quote;
use super::{Cast, write_rules};
use crate::helper::context::Context;
use crate::run::case::{Case, Settings};
use contests::Contest;
use schedule::Schedule;

const LOCK_RULES: &[&str] = &["lock.exclusive", "lock.scope", "lock.kept"];
const READER_RULES: &[&str] = &[
    "race.whole-records",
    "race.reader-succeeds",
    "race.reader-order",
    "lock.readers",
];

pub(super) fn cases(settings: &Settings) -> Vec<Case> {
    let thorough = settings.thorough;
    let case = |cast: Cast, contest: &'static Contest| {
        let rules = match (
            contest.paused.command.is_writer(),
            contest.rivals.iter().all(|it| it.is_writer()),
        ) {
            (true, true) => [&["race.serial"], LOCK_RULES].concat(),
            (true, false) => vec!["race.serial", "lock.readers"],
            (false, _) => READER_RULES.to_vec(),
        };
        tally::case(
            cast.case_id("race", &contest.name()),
            &rules,
            "schedules",
            move |context, tally| check(context, contest, cast, thorough, tally),
        )
    };
    let contests = || {
        contests::USUAL
            .iter()
            .chain(if thorough { contests::LONG } else { &[] })
    };
    let races = Cast::all(settings)
        .iter()
        .flat_map(|&cast| contests().map(move |contest| case(cast, contest)));
    waiting::cases().chain(races).collect()
}

fn check(
    context: &Context,
    contest: &Contest,
    cast: Cast,
    thorough: bool,
    tally: &mut Tally,
) -> Result<()> {
    let (mut stage, clean) = Stage::rehearse(context, &contest.paused, cast.traces_peer())?;
    if !tally.accepts(&clean) {
        return Ok(());
    }
    for site in pauses(&clean, thorough) {
        let mut schedule = Schedule {
            site,
            rivals: contest.rivals,
            peer: cast.peer_follows(),
            halt_after: None,
        };
        while let Some(race) = schedule.run(&mut stage, &clean)? {
            let findings = match contest.paused.command.is_writer() {
                true => serial::judge(&race),
                false => readers::judge(&race),
            };
            let rivals = schedule.describe_rivals();
            let setting = format!(
                "with {} paused before {} while {rivals}",
                clean.name(),
                quote(site)
            );
            tally.tried(
                Trial {
                    run: &race.paused,
                    site,
                    mark: "pause before".into(),
                    setting,
                },
                findings,
            )?;
            if !thorough {
                break;
            }
            schedule.halt_after = Some(schedule.halt_after.unwrap_or(0) + 1);
        }
    }
    tally.add(write_rules::findings(&clean, LOCK_RULES));
    tally.chart(&clean);
    Ok(())
}

/// The calls to pause before. Unless `thorough`, one is left out if a rival could not tell it from the last.
fn pauses(clean: &Recording, thorough: bool) -> Vec<&Site> {
    // Such a reader may have no other gap, and a writer could be reusing the file that it has open.
    let reads_one_file = matches!(clean.call.command(), Some(Command::Read | Command::Memory));
    let mut sites = Vec::new();
    // Until a command has looked inside the state directory or made it, a rival simply comes first.
    let mut is_news = false;
    let mut last_lock = Hold::Free;
    for Moment { site, step, lock } in clean.sampled() {
        let (call, unguarded) = (&step.call, *lock != Hold::Exclusive);
        let meets_others = call.file.is_none()
            || matches!(call.op, Op::List | Op::Lock)
            || (call.op == Op::Read && reads_one_file);
        if thorough || (meets_others && (is_news || *lock != last_lock)) {
            sites.push(site);
            (is_news, last_lock) = (false, *lock);
        }
        let looks_inside = call.path.iter().count() > 1
            || call.op == Op::List
            || step.outcome == Outcome::Failed(Errno::ENOENT);
        let is_made = call.op == Op::Mkdir && !step.changed();
        is_news |= step.changed() || (unguarded && meets_others && looks_inside && !is_made);
    }
    sites
}
