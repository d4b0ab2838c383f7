//! Runs the golden cases. The model judges each call first, and then the case's own expectation does.

mod expectation;
mod play;
#[cfg(test)]
mod tests;

use std::path::Path;

use anyhow::bail;
use goal_fixtures as fixtures;
use goal_spec::rules::{self, Contract};
use goal_spec::state::Call;

use self::play::{fault_of, is_must, play, world_of};
use crate::helper::context::Context;
use crate::run::case::{Case, CaseResult, Settings};
use crate::run::finding::Finding;

const GROUPS: [&str; 8] = [
    "cli",
    "input",
    "lifecycle",
    "format",
    "damage",
    "history",
    "memory",
    "migration",
];

pub(crate) fn cases(_: &Settings) -> Vec<Case> {
    match fixtures::embedded() {
        Ok(fixtures) => {
            let mut cases: Vec<Case> = fixtures
                .into_iter()
                .map(|fixture| case(fixture, Authority::Model))
                .collect();
            cases.sort_by_cached_key(|case| GROUPS.iter().position(|group| *group == case.group()));
            cases
        }
        Err(error) => {
            vec![Case::new(
                "cli/golden-cases",
                ["output.success"],
                move |_| Err(error.clone().into()),
            )]
        }
    }
}

/// A user's own cases, from a file or a directory.
pub(crate) fn load(path: &Path) -> anyhow::Result<Vec<Case>> {
    let fixtures = fixtures::load(path)?;
    for fixture in &fixtures {
        for step in fixture.steps("/sandbox")? {
            world_of(&step)?;
            fault_of(&step)?;
        }
        let is_known =
            |id: &&String| rules::find(id).is_some_and(|rule| rule.contract == Contract::State);
        if let Some(unknown) = fixture.rules.iter().find(|id| !is_known(id)) {
            bail!(
                "{}: there is no rule {unknown:?}; `goal-conform list --rules` shows them",
                fixture.location
            );
        }
    }
    Ok(fixtures
        .into_iter()
        .map(|fixture| case(fixture, Authority::Written))
        .collect())
}

/// What decides a step once the helper has broken a rule, after which the written values may not apply.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Authority {
    /// A test holds the built-in cases to the model, so it can stand in for them.
    Model,
    /// A user's own case may demand more than the model does.
    Written,
}

fn case(fixture: fixtures::Case, authority: Authority) -> Case {
    let origin = fixture.location.to_string();
    let (id, rules) = (fixture.id.clone(), fixture.rules.clone());
    Case::new(id, rules, move |context| run(context, &fixture, authority)).origin(origin)
}

fn run(
    context: &Context,
    fixture: &fixtures::Case,
    authority: Authority,
) -> anyhow::Result<CaseResult> {
    let mut result = play(context, fixture, authority, |_| {})?;
    if authority == Authority::Written
        && let Some(world) = context.missed_world.get()
    {
        result.not_run = Some(format!(
            "the helper's runtime or wrapper cannot start with {world}"
        ));
    }
    let first_must = |result: &CaseResult| {
        result
            .findings
            .iter()
            .find(|finding| is_must(&finding.rule))
            .cloned()
    };
    let passes_with =
        |adjust| anyhow::Ok(first_must(&play(context, fixture, authority, adjust)?).is_none());
    // Only a run without the variables can show that they are the cause.
    if let Some(found) = first_must(&result)
        && found.call.as_ref().is_some_and(|call| !call.env.is_empty())
        && passes_with(|call| call.env.clear())?
    {
        let rule = "cli.environment";
        let message = format!("only with these variables set: {}", found.message);
        result.findings.insert(
            0,
            Finding {
                rule: rule.into(),
                cause: rule.into(),
                message,
                ..found
            },
        );
    }
    // A convenience is only a SHOULD, however badly it goes wrong, if the same call works in its plain form.
    for (rule, spell_out) in CONVENIENCES {
        if fixture.rules.iter().any(|aim| aim == rule)
            && let Some(found) = first_must(&result)
            && passes_with(spell_out)?
        {
            result.findings = vec![Finding {
                rule: rule.into(),
                cause: rule.into(),
                ..found
            }];
        }
    }
    Ok(result)
}

type Adjustment = fn(&mut Call);

/// The optional ways to write a call, each with the means to do without it.
const CONVENIENCES: [(&str, Adjustment); 2] = [
    ("cli.equals-form", |call| {
        let parts = |word: &String| {
            word.splitn(if word.starts_with("--") { 2 } else { 1 }, '=')
                .map(String::from)
                .collect::<Vec<_>>()
        };
        call.args = call.args.iter().flat_map(parts).collect();
    }),
    ("cli.workspace-default", |call| {
        drop(call.args.splice(..0, ["--workspace".into(), ".".into()]))
    }),
];
