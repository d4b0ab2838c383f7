//! Judges what a kill after each of a writer's changes leaves.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use fs_faults::{Fault, Injection, Op, Search, States, Trace};
use goal_spec::state::{Command, Files};

use super::aside;
use super::atomicity::Atomicity;
use super::normalize::matters;
use super::recording::Recording;
use super::recovery::{Interrupted, Verdicts};
use super::roles::Roles;
use super::scenario::{self, Scenario};
use super::tally::{self, Tally, Trial};
use super::testbed::{Testbed, Tracing};
use super::timeline::quote;
use super::write_rules;
use crate::helper::context::Context;
use crate::run::case::{Case, Settings};
use crate::run::finding::Finding;
use crate::run::replay::Act;
use crate::suites::state::large;

const WRITING_RULES: &[&str] = &["write.atomic", "write.temp-suffix"];
const LARGE_RULES: &[&str] = &["write.atomic", "write.flushed"];
/// A helper that needs more writes than this for a large record would take too long over a huge one.
const MOST_WRITES_BEFORE_HUGE: usize = 24;
const MOST_KILLS: usize = 64;
const COUNTER: &str = "crash points";

pub(super) fn cases(settings: &Settings, verdicts: &Arc<Verdicts>) -> Vec<Case> {
    let case = |roles: Roles, scenario: &'static Scenario| {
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
            roles,
            verdicts: Some(Arc::clone(verdicts)),
            twice: settings.thorough,
        };
        tally::case(
            roles.case_id("crash", scenario.name),
            &rules,
            COUNTER,
            move |context, tally| {
                crashes
                    .check(context, scenario, WRITING_RULES, tally)
                    .map(drop)
            },
        )
    };
    let mut cases = Vec::new();
    for &roles in Roles::all(settings) {
        cases.extend(
            scenario::WRITES
                .iter()
                .map(|scenario| case(roles, scenario)),
        );
    }
    cases.extend(scenario::LARGE_WRITES.iter().map(|scenario| {
        tally::case(
            format!("crash/{}", scenario.name),
            LARGE_RULES,
            COUNTER,
            |context, tally| large::take_turn(|| watch_large_write(context, scenario, tally)),
        )
    }));
    cases.extend(
        scenario::WRITES_ELSEWHERE
            .iter()
            .map(|scenario| case(Roles::HelperAlone, scenario)),
    );
    cases.extend(scenario::EACH_WRITER.iter().map(|scenario| {
        tally::case(
            format!("crash/{}-settles", scenario.name),
            &["write.settled"],
            "exits watched",
            |context, tally| watch_exit(context, scenario, tally),
        )
    }));
    cases
}

/// Runs `search` with the run's seed only if it has to sample, so that other cases do not depend on the seed.
pub(super) fn search(
    context: &Context,
    limit: usize,
    tally: &mut Tally,
    search: impl Fn(Search) -> States,
) -> States {
    let mut found = search(Search {
        limit,
        seed: 0,
        matters,
    });
    if found.left_out >= 1.0 {
        found = search(Search {
            limit,
            seed: context.seed(),
            matters,
        });
        tally.left_out(found.left_out);
    }
    found
}

/// A helper may take another way for a large record.
fn watch_large_write(context: &Context, scenario: &Scenario, tally: &mut Tally) -> Result<()> {
    let crashes = Crashes {
        roles: Roles::HelperAlone,
        verdicts: None,
        twice: false,
    };
    for start in [scenario.start, scenario::VAST] {
        let clean = crashes.check(
            context,
            &Scenario { start, ..*scenario },
            LARGE_RULES,
            tally,
        )?;
        if clean
            .sites
            .iter()
            .filter(|site| site.op == Op::Write)
            .count()
            > MOST_WRITES_BEFORE_HUGE
        {
            break;
        }
    }
    Ok(())
}

/// Follows whatever outlives the command.
fn watch_exit(context: &Context, scenario: &Scenario, tally: &mut Tally) -> Result<()> {
    let (testbed, clean) = Testbed::rehearse(context, scenario, &Tracing::default())?;
    Atomicity::of(&testbed.normalizer, &clean, tally)?;
    tally.add(write_rules::findings(&clean, &["write.settled"]));
    let trial = Trial {
        run: &clean,
        index: clean.own_steps().len().saturating_sub(1),
        mark: "exit after".into(),
        setting: String::new(),
        acts: Vec::new(),
    };
    tally.tried(trial, Vec::new())
}

struct Crashes {
    roles: Roles,
    /// Without them, the helper is not asked to carry on.
    verdicts: Option<Arc<Verdicts>>,
    /// Whether the retry is killed too.
    twice: bool,
}

/// A sound state that a kill left, and how it came about.
struct Survivor {
    state: Files,
    setting: String,
}

impl Crashes {
    fn check(
        &self,
        context: &Context,
        scenario: &Scenario,
        rules: &[&str],
        tally: &mut Tally,
    ) -> Result<Recording> {
        let tracing = Tracing::everything(self.roles.traces_peer());
        let (mut testbed, clean) = Testbed::rehearse(context, scenario, &tracing)?;
        let atomicity = Atomicity::of(&testbed.normalizer, &clean, tally)?;
        let survivors = self.kill_everywhere(&mut testbed, &atomicity, &clean, "", tally)?;
        tally.add(write_rules::findings(&clean, rules));
        tally.chart(&clean);
        if !self.twice {
            return Ok(clean);
        }

        let mut shapes = HashSet::new();
        for Survivor { state, setting } in survivors {
            if shapes.insert(testbed.normalizer.shape(&state)) {
                testbed.restore(&state)?;
                let retry = testbed.begin(&clean.call, &tracing)?.finish(&mut testbed)?;
                let earlier = format!("{setting}, and then ");
                aside::judge_retry(&atomicity, &retry, &earlier, tally);
                self.kill_everywhere(&mut testbed, &atomicity, &retry, &earlier, tally)?;
            }
        }
        Ok(clean)
    }

    fn kill_everywhere(
        &self,
        testbed: &mut Testbed,
        atomicity: &Atomicity,
        whole: &Recording,
        earlier: &str,
        tally: &mut Tally,
    ) -> Result<Vec<Survivor>> {
        let interrupted = Interrupted {
            atomicity,
            retry: &whole.call,
            peer: self.roles.peer_follows(),
        };
        let mut survivors = Vec::new();
        for crash in search(testbed.context, MOST_KILLS, tally, |search| {
            search.crashes(&whole.steps)
        })
        .states
        {
            let state = testbed.files_on(&crash.disk);
            let findings = match (
                atomicity.side_of(&testbed.normalizer, &state),
                &self.verdicts,
            ) {
                (Err(loss), _) => {
                    findings_of_loss(&loss, |rule| loss.finding_in(testbed, rule, &state))
                }
                (Ok(_), Some(verdicts)) => {
                    verdicts.recovery(testbed, &interrupted, &state, "crash.recovers", tally)?
                }
                (Ok(_), None) => Vec::new(),
            };
            let site = &whole.sites[crash.step];
            let setting = format!(
                "{earlier}with {} killed after {}",
                whole.name(),
                quote(site)
            );
            if findings.is_empty() {
                survivors.push(Survivor {
                    state,
                    setting: setting.clone(),
                });
            }
            // Stores are no call, so a replay has nothing to aim at, and starts from the files that they left.
            let mut killed = whole.replayed();
            killed.trace = Some(
                Trace::new(testbed.workspace()).inject(Injection::once(Fault::Kill, site.clone())),
            );
            let trial = Trial {
                run: whole,
                index: crash.step,
                mark: "kill after".into(),
                setting,
                acts: Vec::from_iter((site.op != Op::Store).then_some(Act::Run(killed))),
            };
            tally.tried(trial, findings)?;
        }
        Ok(survivors)
    }
}

/// A loss through a kill breaks `crash.atomic`, and any rule on the order of changes that explains it.
pub(super) fn findings_of_loss(
    loss: &super::atomicity::Loss,
    finding: impl Fn(&str) -> Finding,
) -> Vec<Finding> {
    loss.order_rule
        .into_iter()
        .chain(["crash.atomic"])
        .map(finding)
        .collect()
}
