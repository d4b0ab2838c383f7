//! Kills a writer after each of its changes.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use fs_faults::Op;
use goal_spec::state::{Command, Files};

use super::atomicity::Sides;
use super::recovery::Verdicts;
use super::scenario::{self, Scenario};
use super::stage::{Recording, Stage};
use super::tally::{self, Tally, Trial};
use super::timeline::quote;
use super::{Cast, write_rules};
use crate::helper::context::Context;
use crate::run::case::{Case, Settings};

const WRITING_RULES: &[&str] = &["write.atomic", "write.temp-suffix"];
const LARGE_RULES: &[&str] = &["write.atomic", "write.flushed"];
/// A helper that needs more writes than this for a large record would take too long over a huge one.
const MOST_WRITES_BEFORE_HUGE: usize = 24;

pub(super) fn cases(settings: &Settings, verdicts: &Arc<Verdicts>) -> Vec<Case> {
    let case = |cast: Cast, scenario: &'static Scenario| {
        let order_rule: &[&str] = match scenario.command {
            Command::New | Command::Clear => &["retire.archive-first"],
            Command::Migrate => &["migrate.backup-first"],
            _ => &[],
        };
        let rules = [
            &["crash.atomic", "crash.recovers"],
            order_rule,
            WRITING_RULES,
        ]
        .concat();
        let crashes = Crashes {
            cast,
            verdicts: Arc::clone(verdicts),
            twice: settings.thorough,
        };
        tally::case(
            cast.case_id("crash", scenario.name),
            &rules,
            "crash points",
            move |context, tally| crashes.check(context, scenario, tally),
        )
    };
    let casts = Cast::all(settings).iter();
    let kills = casts.flat_map(|&cast| {
        scenario::WRITES
            .iter()
            .map(move |scenario| case(cast, scenario))
    });
    let large = scenario::LARGE_WRITES.iter().map(|scenario| {
        let check =
            move |context: &Context, tally: &mut Tally| watch_large_write(context, scenario, tally);
        tally::case(
            format!("crash/{}", scenario.name),
            LARGE_RULES,
            "crash points",
            check,
        )
    });
    kills.chain(large).collect()
}

/// A helper may take another way for a large record. Its calls show whether a kill could hurt.
fn watch_large_write(context: &Context, scenario: &Scenario, tally: &mut Tally) -> Result<()> {
    for opening in [scenario.opening, scenario::HUGE] {
        let (_, clean) = Stage::rehearse(
            context,
            &Scenario {
                opening,
                ..*scenario
            },
            false,
        )?;
        if !tally.accepts(&clean) {
            break;
        }
        tally.add(write_rules::findings(&clean, LARGE_RULES));
        if clean
            .moments
            .iter()
            .filter(|moment| moment.site.op == Op::Write)
            .count()
            > MOST_WRITES_BEFORE_HUGE
        {
            break;
        }
    }
    Ok(())
}

struct Crashes {
    cast: Cast,
    verdicts: Arc<Verdicts>,
    /// Whether the retry is killed too.
    twice: bool,
}

impl Crashes {
    fn check(&self, context: &Context, scenario: &Scenario, tally: &mut Tally) -> Result<()> {
        let (mut stage, clean) = Stage::rehearse(context, scenario, self.cast.traces_peer())?;
        if !tally.accepts(&clean) {
            return Ok(());
        }
        let sides = Sides::new(&stage, &clean);
        let survivors = self.kill_everywhere(&mut stage, &sides, &clean, "", tally)?;
        tally.add(write_rules::findings(&clean, WRITING_RULES));
        tally.chart(&clean);

        let mut shapes = HashSet::new();
        for (setting, state) in survivors.iter().filter(|_| self.twice) {
            if shapes.insert(stage.masks.shape(state)) {
                let retry = stage.record(state, &clean.call, clean.process.peer)?;
                self.kill_everywhere(
                    &mut stage,
                    &sides,
                    &retry,
                    &format!("{setting}, and then "),
                    tally,
                )?;
            }
        }
        Ok(())
    }

    /// Returns the sound states that were left, each with how it came about.
    fn kill_everywhere(
        &self,
        stage: &mut Stage,
        sides: &Sides,
        whole: &Recording,
        earlier: &str,
        tally: &mut Tally,
    ) -> Result<Vec<(String, Files)>> {
        let mut survivors = Vec::new();
        for site in whole
            .sampled()
            .filter(|moment| moment.step.changed())
            .map(|moment| &moment.site)
        {
            let Some(mut run) = stage.replay_to(whole, site)? else {
                continue;
            };
            run.perform(stage, None)?;
            let state = run.kill(stage)?.after;
            let findings = match sides.side_of(stage, &state) {
                Err(loss) => {
                    let rules = loss.order_rule.into_iter().chain(["crash.atomic"]);
                    rules.map(|rule| loss.finding(rule, &state)).collect()
                }
                Ok(_) => self.verdicts.recovery(
                    stage,
                    sides,
                    &state,
                    self.cast.peer_follows(),
                    "crash.recovers",
                )?,
            };
            let setting = format!(
                "{earlier}with {} killed after {}",
                whole.name(),
                quote(site)
            );
            if findings.is_empty() {
                survivors.push((setting.clone(), state));
            }
            tally.tried(
                Trial {
                    run: whole,
                    site,
                    mark: "kill after".into(),
                    setting,
                },
                findings,
            )?;
        }
        Ok(survivors)
    }
}
