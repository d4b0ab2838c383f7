//! Pauses one command before each of its calls, runs others to their end, and then lets it go on.

mod contests;
mod flaws;
mod readers;
mod schedule;
mod serial;
mod side_effects;
mod waiting;

use anyhow::Result;
use fs_faults::{Errno, Injection, Op, Outcome, Site};
use goal_spec::state::Command;

use super::aside;
use super::atomicity::Atomicity;
use super::io::first_error;
use super::recording::{Hold, RecordedCall, Recording};
use super::roles::Roles;
use super::tally::{self, Tally, Trial};
use super::testbed::{Testbed, Tracing};
use super::timeline::quote;
use super::write_rules;
use crate::helper::context::Context;
use crate::run::case::{Case, Settings};
use contests::{Contest, Mishap};
use flaws::Flaws;
use schedule::{Race, Schedule};

const LOCK_RULES: &[&str] = &["lock.exclusive", "lock.scope", "lock.kept"];
const READER_RULES: &[&str] = &[
    "race.whole-records",
    "race.reader-succeeds",
    "race.reader-order",
    "lock.readers",
];

pub(super) fn cases(settings: &Settings) -> Vec<Case> {
    let thorough = settings.thorough;
    let case = |roles: Roles, contest: &'static Contest| {
        let rules = match (
            contest.paused.command.is_writer(),
            contest.rivals.iter().all(|it| it.is_writer()),
        ) {
            (true, true) => [&["race.serial"], LOCK_RULES].concat(),
            (true, false) => vec!["race.serial", "lock.readers"],
            (false, _) => READER_RULES.to_vec(),
        };
        tally::case(
            roles.case_id("race", &contest.name()),
            &rules,
            "schedules",
            move |context, tally| check(context, contest, roles, thorough, tally),
        )
    };
    let contests = || {
        contests::USUAL
            .iter()
            .chain(if thorough { contests::LONG } else { &[] })
    };
    let races = Roles::all(settings)
        .iter()
        .flat_map(|&roles| contests().map(move |contest| case(roles, contest)));
    waiting::cases().chain(races).collect()
}

struct Racer<'a> {
    testbed: Testbed<'a>,
    /// Of the paused command alone.
    atomicity: Atomicity,
    contest: &'a Contest,
    peer: bool,
    thorough: bool,
    flaws: Flaws,
    knows_rivals: bool,
}

fn check(
    context: &Context,
    contest: &Contest,
    roles: Roles,
    thorough: bool,
    tally: &mut Tally,
) -> Result<()> {
    let (testbed, clean) = Testbed::rehearse(
        context,
        &contest.paused,
        &Tracing::everything(roles.traces_peer()),
    )?;
    tally.add(write_rules::findings(&clean, LOCK_RULES));
    let atomicity = Atomicity::of(&testbed.normalizer, &clean, tally)?;
    let mut racer = Racer {
        flaws: Flaws::new(&testbed, &clean, &atomicity)?,
        atomicity,
        testbed,
        contest,
        peer: roles.peer_follows(),
        thorough,
        knows_rivals: false,
    };
    if contest.mishap == Some(Mishap::PausedFails) {
        racer.pause_after_errors(&clean, tally)?;
    } else {
        for site in pauses(&clean, thorough) {
            racer.pause_at(&clean, site, "", tally)?;
        }
    }
    tally.chart(&clean);
    Ok(())
}

impl Racer<'_> {
    /// Fails each flush and each rename, and pauses at the call that fails and in the clean-up after it.
    fn pause_after_errors(&mut self, clean: &Recording, tally: &mut Tally) -> Result<()> {
        for call in clean
            .sampled()
            .filter(|call| call.site.op.is_flush() || call.site.op == Op::Rename)
        {
            let Some(fault) = first_error(clean, call) else {
                continue;
            };
            let error = [Injection::once(fault, call.site.clone())];
            let Some(failed) = self.testbed.inject(clean, &error, &self.atomicity, tally)? else {
                continue;
            };
            aside::judge(&self.testbed, &self.atomicity, &failed, tally);
            let earlier = format!("with {fault} from {}, and then ", quote(call.site));
            let struck = failed.struck().map_or(0, |struck| struck.index);
            // While the lock is held, one pause stands for all.
            let mut has_paused_under_lock = false;
            for later in failed
                .sampled()
                .filter(|it| it.index > struck && it.site.op != Op::Store)
            {
                if self.thorough || later.lock != Hold::Exclusive || !has_paused_under_lock {
                    self.pause_at(&failed, later.site, &earlier, tally)?;
                }
                has_paused_under_lock |= later.lock == Hold::Exclusive;
            }
            if !has_paused_under_lock && failed.steps.len() == struck + 1 {
                self.pause_at(&failed, call.site, &earlier, tally)?;
            }
        }
        Ok(())
    }

    fn pause_at(
        &mut self,
        recorded: &Recording,
        site: &Site,
        earlier: &str,
        tally: &mut Tally,
    ) -> Result<()> {
        let mut schedule = Schedule {
            site,
            rivals: self.contest.rivals,
            peer: self.peer,
            kills_rivals: self.contest.mishap == Some(Mishap::RivalKilled),
            halt_after: None,
        };
        while let Some(race) = schedule.run(&mut self.testbed, recorded, &self.atomicity, tally)? {
            let mut findings = self.judge(&race);
            if !findings.is_empty() && !self.knows_rivals && !self.testbed.context.waits.hung() {
                self.knows_rivals = true;
                self.flaws.add_those_of(
                    &mut self.testbed,
                    self.contest.rivals,
                    self.peer,
                    tally,
                )?;
                findings = self.judge(&race);
            }
            let (name, rivals) = (recorded.name(), schedule.describe_rivals());
            let trial = Trial {
                run: &race.paused,
                index: race.index,
                mark: "pause before".into(),
                setting: format!(
                    "{earlier}with {name} paused before {} while {rivals}",
                    quote(site)
                ),
                acts: race.acts.clone(),
            };
            tally.tried(trial, findings)?;
            if !self.thorough || self.contest.mishap.is_some() {
                break;
            }
            schedule.halt_after = Some(schedule.halt_after.unwrap_or(0) + 1);
        }
        Ok(())
    }

    fn judge(&self, race: &Race) -> Vec<crate::run::finding::Finding> {
        if self.contest.paused.command.is_writer() {
            serial::judge(race, &self.flaws)
        } else {
            readers::judge(race, &self.flaws)
        }
    }
}

/// The calls to pause before. Unless `thorough`, one is left out if a rival could not tell it from the last.
fn pauses(clean: &Recording, thorough: bool) -> Vec<&Site> {
    // Such a reader may have no other gap, and a writer could be reusing the file that it has open.
    let reads_one_file = matches!(clean.call.command(), Some(Command::Read | Command::Memory));
    let mut sites = Vec::new();
    // Until a command has looked inside the state directory or made it, a rival simply comes first.
    let mut is_news = false;
    let mut last_lock = Hold::Free;
    for RecordedCall {
        site, step, lock, ..
    } in clean.sampled()
    {
        let (call, unguarded) = (&step.call, lock != Hold::Exclusive);
        let meets_others = call.file.is_none()
            || matches!(call.op, Op::List | Op::Lock)
            || (call.op == Op::Read && reads_one_file);
        let is_call = call.op != Op::Store && !call.late;
        if is_call && (thorough || (meets_others && (is_news || lock != last_lock))) {
            sites.push(site);
            (is_news, last_lock) = (false, lock);
        }
        let looks_inside = clean.layout.is_inside(&call.path)
            || call.op == Op::List
            || step.outcome == Outcome::Failed(Errno::ENOENT);
        let is_made = call.op == Op::Mkdir && !step.changed;
        is_news |= step.changed || (unguarded && meets_others && looks_inside && !is_made);
    }
    // A command that looks only once still has to meet its rivals.
    if sites.is_empty() {
        sites.extend(clean.sites.last());
    }
    sites
}
