//! Runs the golden cases. The model judges each call first, and then the case's own expectation does.

mod expectation;
#[cfg(test)]
mod tests;

use std::ffi::OsStr;
use std::mem;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context as _, anyhow, bail};
use goal_fixtures::{self as fixtures, Changes, Exit, Step};
use goal_spec::rules::{self, Contract, Level};
use goal_spec::state::{Call, Command, Entry, Files, Json, Symptom};
use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

use super::{Judged, Session};
use crate::helper::context::Context;
use crate::helper::process;
use crate::run::STACK_SIZE;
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

const LARGE_STEP: usize = 500_000;
/// Large cases take turns on one thread and reuse its heap, so memory does not grow with `--jobs`.
static LARGE_CASES: LazyLock<Result<ThreadPool, ThreadPoolBuildError>> = LazyLock::new(|| {
    ThreadPoolBuilder::new()
        .num_threads(1)
        .stack_size(STACK_SIZE)
        .build()
});

pub(crate) fn cases(_: &Settings) -> Vec<Case> {
    match fixtures::embedded() {
        Ok(fixtures) => {
            let mut cases: Vec<Case> = fixtures.into_iter().map(case).collect();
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
        let is_known =
            |id: &&String| rules::find(id).is_some_and(|rule| rule.contract == Contract::State);
        if let Some(unknown) = fixture.rules.iter().find(|id| !is_known(id)) {
            bail!(
                "{}: there is no rule {unknown:?}; `goal-conform list --rules` shows them",
                fixture.location
            );
        }
    }
    Ok(fixtures.into_iter().map(case).collect())
}

fn case(fixture: fixtures::Case) -> Case {
    let origin = fixture.location.to_string();
    Case::new(fixture.id.clone(), fixture.rules.clone(), move |context| {
        run(context, &fixture)
    })
    .origin(origin)
}

fn run(context: &Context, fixture: &fixtures::Case) -> anyhow::Result<CaseResult> {
    let mut findings = play(context, fixture, |_| {})?;
    // Only a run without the variables can show that they are the cause.
    if let Some(fault) = findings.iter().find(|finding| is_must(&finding.rule))
        && fault.call.as_ref().is_some_and(|call| !call.env.is_empty())
        && !play(context, fixture, |call| call.env.clear())?
            .iter()
            .any(|finding| is_must(&finding.rule))
    {
        let rule = "cli.environment";
        let message = format!("only with these variables set: {}", fault.message);
        findings.insert(
            0,
            Finding {
                rule: rule.into(),
                cause: rule.into(),
                message,
                ..fault.clone()
            },
        );
    }
    // A convenience is only a SHOULD, however badly it goes wrong, if the same call works in its plain form.
    for (rule, spell_out) in CONVENIENCES {
        if fixture.rules.iter().any(|aim| aim == rule)
            && let Some(fault) = findings.iter().find(|finding| is_must(&finding.rule))
            && !play(context, fixture, spell_out)?
                .iter()
                .any(|finding| is_must(&finding.rule))
        {
            findings = vec![Finding {
                rule: rule.into(),
                cause: rule.into(),
                ..fault.clone()
            }];
        }
    }
    Ok(findings.into())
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

fn play(
    context: &Context,
    fixture: &fixtures::Case,
    adjust: Adjustment,
) -> anyhow::Result<Vec<Finding>> {
    let mut session = Session::new(context)?;
    let steps = fixture.steps(&session.files().root)?;
    if steps
        .iter()
        .all(|step| step.stdin.len() + step.stdout.len() < LARGE_STEP)
    {
        return play_steps(&mut session, fixture, steps, adjust);
    }
    let thread = LARGE_CASES
        .as_ref()
        .map_err(|error| anyhow!("cannot start a worker: {error}"))?;
    thread.install(|| play_steps(&mut session, fixture, steps, adjust))
}

fn play_steps(
    session: &mut Session,
    fixture: &fixtures::Case,
    steps: Vec<Step>,
    adjust: Adjustment,
) -> anyhow::Result<Vec<Finding>> {
    let mut findings: Vec<Finding> = Vec::new();
    let mut fresh_ids = Vec::<String>::new();
    for mut step in steps {
        for (nth, id) in (1..).zip(&fresh_ids) {
            step.substitute(&fixtures::fresh_id(nth), id);
        }
        let changes = entries(&step.files)?;
        session.edit(|files| lay(files, changes))?;
        let mut call = take_call(&mut step)?;
        adjust(&mut call);
        let mut judged = session.run(&call)?;
        let succeeded = judged.output.exit == process::Exit::Code(0);
        if succeeded && makes_a_goal(&call) {
            let answer = Json::parse(&judged.output.stdout).unwrap_or(Json::Null);
            let id = answer["id"].as_str().unwrap_or_default().to_owned();
            step.substitute(&fixtures::fresh_id(fresh_ids.len() + 1), &id);
            fresh_ids.push(id);
        }

        aim(&mut judged, &call, fixture);
        for finding in judged.findings() {
            if findings.iter().all(|earlier| earlier.rule != finding.rule) {
                findings.push(finding);
            }
        }
        // After a broken SHOULD the written values may no longer apply, but the model still does.
        if findings.is_empty()
            && let Err(mismatch) = expectation::check(&step, &judged.output, session.files())
        {
            return Ok(vec![judged.with_evidence(
                mismatch.finding(&fixture.rules[0], &step.location),
            )]);
        }
        let went_as_written = step.exit == Exit::Any || succeeded == step.exit.has_result();
        if judged.breaks_a_must() || !went_as_written {
            break;
        }
    }
    Ok(findings)
}

/// Where the model knows only that the command should have worked, the case knows what was special about it.
fn aim(judged: &mut Judged, call: &Call, fixture: &fixtures::Case) {
    let Some(aim) = fixture
        .rules
        .iter()
        .find(|id| is_must(id))
        .and_then(|id| rules::find(id))
    else {
        return;
    };
    let general = call.command().map(Command::rule);
    for violation in &mut judged.violations {
        if violation.symptom == Symptom::WronglyFailed && Some(violation.rule) == general {
            violation.rule = aim.id;
        }
    }
}

fn is_must(rule: &str) -> bool {
    rules::find(rule).is_some_and(|rule| rule.level == Level::Must)
}

fn makes_a_goal(call: &Call) -> bool {
    matches!(
        call.command(),
        Some(Command::Start | Command::New | Command::Migrate)
    )
}

/// Moves the input out of the step, as it may be large.
fn take_call(step: &mut Step) -> anyhow::Result<Call> {
    let args = step
        .args
        .iter()
        .map(text)
        .collect::<anyhow::Result<Vec<_>>>();
    let mut call =
        Call::new(args.context(step.location.clone())?).with_stdin(mem::take(&mut step.stdin));
    call.cwd = text(&step.cwd)?.to_owned();
    call.env = step.env.clone().into_iter().collect();
    Ok(call)
}

/// The changes in the model's terms, with `None` for a removal.
fn entries(changes: &Changes) -> anyhow::Result<Vec<(&str, Option<Entry>)>> {
    let entry = |entry: &fixtures::Entry| {
        anyhow::Ok(match entry {
            fixtures::Entry::File(bytes) => Some(Entry::file(bytes)),
            fixtures::Entry::Directory => Some(Entry::Directory),
            fixtures::Entry::Symlink(target) => Some(Entry::Symlink(text(target)?.to_owned())),
            fixtures::Entry::Fifo => Some(Entry::Special),
            fixtures::Entry::Absent => None,
        })
    };
    changes
        .iter()
        .map(|(path, change)| Ok((text(path)?, entry(change)?)))
        .collect()
}

fn lay(files: &mut Files, entries: Vec<(&str, Option<Entry>)>) {
    for (path, entry) in entries {
        // Writing below a symlink could reach outside the sandbox, so what is in the way gives place.
        for (end, _) in path.match_indices('/') {
            files.put(&path[..end], Entry::Directory);
        }
        match entry {
            Some(entry) => files.put(path, entry),
            None => drop(files.entries.remove(path)),
        }
    }
}

fn text(word: &impl AsRef<OsStr>) -> anyhow::Result<&str> {
    let word = word.as_ref();
    word.to_str()
        .ok_or_else(|| anyhow!("the model takes only UTF-8 arguments and paths, not {word:?}"))
}
