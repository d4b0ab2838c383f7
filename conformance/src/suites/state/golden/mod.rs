//! Runs the golden cases. The model judges each call first, and then the case's own expectation does.

mod expectation;
#[cfg(test)]
mod tests;

use std::ffi::OsStr;
use std::mem;
use std::path::Path;
use std::sync::LazyLock;
use std::time::SystemTime;

use anyhow::{Context as _, anyhow, bail};
use fs_faults::Injection;
use goal_fixtures::{self as fixtures, Changes, Exit, Step};
use goal_spec::rules::{self, Contract, Level};
use goal_spec::state::record;
use goal_spec::state::{Call, Command, Entry, Files, Fresh, Json, Symptom};
use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

use super::{Judged, Session};
use crate::helper::context::Context;
use crate::helper::process;
use crate::helper::world::World;
use crate::run::STACK_SIZE;
use crate::run::case::{Case, CaseResult, Settings};
use crate::run::finding::Finding;
use crate::suites::state::faults::single;
use crate::suites::state::scenes::CURRENT;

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

fn play(
    context: &Context,
    fixture: &fixtures::Case,
    authority: Authority,
    adjust: Adjustment,
) -> anyhow::Result<CaseResult> {
    let mut session = Session::new(context)?;
    let steps = fixture.steps(&session.files().root)?;
    if steps
        .iter()
        .all(|step| step.stdin.len() + step.stdout.len() < LARGE_STEP)
    {
        return play_steps(&mut session, fixture, authority, steps, adjust);
    }
    let thread = LARGE_CASES
        .as_ref()
        .map_err(|error| anyhow!("cannot start a worker: {error}"))?;
    thread.install(|| play_steps(&mut session, fixture, authority, steps, adjust))
}

/// Goes on past a broken rule, so that a known failure in one step hides nothing in the next.
fn play_steps(
    session: &mut Session,
    fixture: &fixtures::Case,
    authority: Authority,
    steps: Vec<Step>,
    adjust: Adjustment,
) -> anyhow::Result<CaseResult> {
    let mut findings: Vec<Finding> = Vec::new();
    let mut fresh_ids = Vec::<String>::new();
    let mut as_written = true;
    let mut unmet_faults = 0;
    for mut step in steps {
        for (nth, id) in (1..).zip(&fresh_ids) {
            step.substitute(&fixtures::fresh_id(nth), id);
        }
        let changes = entries(&step.files)?;
        session.edit(|files| lay(files, changes))?;
        let mut call = take_call(&mut step)?;
        adjust(&mut call);
        if let Some(fault) = fault_of(&step)? {
            let goal_before = current_id(session.files());
            let faulted = single::run(session.context, session, &call, &fault)?;
            findings.extend(faulted.findings);
            // A saved case leaves the exit open, and the mending of its finding may well remove the call.
            if !faulted.fired && step.exit != Exit::Any {
                let why = format!(
                    "{}: the fault never met its call; `goal-conform trace` shows the helper's calls",
                    step.location
                );
                return Ok(CaseResult {
                    findings,
                    ..CaseResult::not_run(why)
                });
            }
            unmet_faults += u64::from(!faulted.fired);
            fresh_ids.extend(
                current_id(session.files()).take_if(|id| Some(&*id) != goal_before.as_ref()),
            );
            // Which side a fault leaves is the helper's choice, so only the model can judge what follows.
            as_written = false;
            continue;
        }
        let mut judged = session.run_in(&call, &world_of(&step)?, false)?;
        aim(&mut judged, &call, fixture);
        for finding in judged.findings() {
            if findings.iter().all(|earlier| earlier.rule != finding.rule) {
                findings.push(finding);
            }
        }
        if matches!(judged.output.exit, process::Exit::TimedOut(_)) {
            // Each further step could cost the whole time limit again.
            return Ok(findings.into());
        }

        if judged.excused && judged.violations.is_empty() && step.exit != Exit::Any {
            // The world allowed another outcome, which the later steps do not provide for.
            break;
        }
        let placeholder = fixtures::fresh_id(fresh_ids.len() + 1);
        let succeeded = judged.output.exit == process::Exit::Code(0);
        let other_way = step.exit != Exit::Any && succeeded != step.exit.has_result();
        let new_id = (succeeded && makes_a_goal(&call)).then(|| {
            let answer = Json::parse(&judged.output.stdout).unwrap_or(Json::Null);
            answer["id"].as_str().unwrap_or_default().to_owned()
        });
        if let Some(id) = &new_id {
            step.substitute(&placeholder, id);
        }
        as_written &= judged.violations.is_empty() || authority == Authority::Written;
        if as_written
            && let Err(mismatch) = expectation::check(&step, &judged.output, session.files())
        {
            let finding = mismatch.finding(&fixture.rules[0], &step.location);
            if findings.iter().all(|earlier| earlier.rule != finding.rule) {
                findings.push(judged.with_evidence(finding));
            }
            as_written = false;
        }
        if judged.breaks_a_must()
            || (!judged.violations.is_empty() && (other_way || !judged.world.is_plain()))
        {
            let fresh = Fresh {
                id: placeholder,
                ..Fresh::at(SystemTime::now())
            };
            let succeeds = session.put_right(&judged, &call, &fresh)?;
            if succeeds && makes_a_goal(&call) {
                fresh_ids.push(fresh.id);
            }
            // At an Open point, the model's way may not be the one that the later steps provide for.
            as_written &= step.exit == Exit::Any || succeeds == step.exit.has_result();
            continue;
        }
        fresh_ids.extend(new_id);
        if other_way {
            // The helper took the other way at an Open point, which the later steps do not provide for.
            break;
        }
    }
    let mut result = CaseResult::whole(findings);
    if unmet_faults > 0 {
        result.count("faults that never met their call", unmet_faults);
    }
    Ok(result)
}

fn fault_of(step: &Step) -> anyhow::Result<Option<Injection>> {
    let fault = step
        .fault
        .as_deref()
        .map(str::parse::<Injection>)
        .transpose();
    anyhow::ensure!(
        step.fault.is_none() || step.world.is_empty(),
        "{}: a step has a fault or a world, and not both",
        step.location
    );
    fault.context(step.location.clone())
}

fn current_id(files: &Files) -> Option<String> {
    let values = record::values(files.entries.get(CURRENT)?.bytes()?).ok()?;
    values["id"].as_str().map(str::to_owned)
}

fn world_of(step: &Step) -> anyhow::Result<World> {
    let names = step
        .world
        .iter()
        .map(|(dimension, value)| (dimension.as_str(), value.as_str()));
    World::named(names).context(step.location.clone())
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
