//! Plays the steps of one case. It goes on past a broken rule, so that a known failure in one step hides nothing in
//! the next.

use std::ffi::OsStr;
use std::mem;
use std::time::SystemTime;

use anyhow::{Context as _, anyhow};
use fs_faults::Injection;
use goal_fixtures::{self as fixtures, Changes, Exit, Step};
use goal_spec::rules::{self, Level};
use goal_spec::state::{Call, Command, Entry, Files, Fresh, Json, Symptom, record};

use super::{Adjustment, Authority, expectation};
use crate::helper::context::Context;
use crate::helper::process;
use crate::helper::world::{Tolerance, World};
use crate::run::case::{CaseResult, Checked};
use crate::run::finding::{Finding, add_new};
use crate::suites::state::faults::single;
use crate::suites::state::in_world::proper_refusal;
use crate::suites::state::scenes::CURRENT;
use crate::suites::state::{Judged, Session, large};

struct Player<'a> {
    session: Session<'a>,
    fixture: &'a fixtures::Case,
    authority: Authority,
    result: CaseResult,
    /// The ids that the helper has drawn so far.
    fresh_ids: Vec<String>,
    /// Whether the written results still apply.
    as_written: bool,
}

#[derive(PartialEq, Eq)]
enum Next {
    Step,
    Stop,
}

pub(super) fn play(
    context: &Context,
    fixture: &fixtures::Case,
    authority: Authority,
    adjust: Adjustment,
) -> anyhow::Result<CaseResult> {
    let session = Session::new(context)?;
    let root = session.files().root.clone();
    let steps = fixture.steps(&root)?;
    let size = steps.iter().map(bytes_in).max().unwrap_or(0);
    let player = Player {
        session,
        fixture,
        authority,
        result: CaseResult::whole(Vec::new()),
        fresh_ids: Vec::new(),
        as_written: true,
    };
    if size < large::LARGE {
        return player.play(steps, adjust);
    }
    // A large case keeps nothing while it waits for its turn.
    drop(steps);
    large::take_turn(|| player.play(fixture.steps(&root)?, adjust))
}

fn bytes_in(step: &Step) -> usize {
    let files = step.files.values().map(|entry| match entry {
        fixtures::Entry::File(bytes) => bytes.len(),
        _ => 0,
    });
    step.stdin.len() + step.stdout.len() + files.sum::<usize>()
}

impl Player<'_> {
    fn play(mut self, steps: Vec<Step>, adjust: Adjustment) -> anyhow::Result<CaseResult> {
        for step in steps {
            if self.step(step, adjust)? == Next::Stop {
                break;
            }
        }
        Ok(self.result)
    }

    fn step(&mut self, mut step: Step, adjust: Adjustment) -> anyhow::Result<Next> {
        for (nth, id) in (1..).zip(&self.fresh_ids) {
            step.substitute(&fixtures::fresh_id(nth), id);
        }
        let changes = entries(&step.files)?;
        self.session.edit(|files| lay(files, changes))?;
        let mut call = take_call(&mut step)?;
        adjust(&mut call);
        match fault_of(&step)? {
            Some(fault) => self.with_fault(step, &call, &fault),
            None => self.without_fault(step, &call),
        }
    }

    fn with_fault(
        &mut self,
        mut step: Step,
        call: &Call,
        fault: &Injection,
    ) -> anyhow::Result<Next> {
        let goal_before = current_id(self.session.files());
        let mut faulted = single::run(self.session.context, &mut self.session, call, fault)?;
        self.result.findings.append(&mut faulted.findings);
        if !faulted.fired {
            // A saved case leaves the exit open, and the mending of its finding may well remove the call.
            if step.exit != Exit::Any {
                self.result.not_run = Some(format!(
                    "{}: the fault never met its call; `goal-conform trace` shows the helper's calls",
                    step.location
                ));
                return Ok(Next::Stop);
            }
            self.result.count("faults that never met their call", 1);
        }
        let goal = current_id(self.session.files());
        if let Some(id) = goal.filter(|id| goal_before.as_ref() != Some(id)) {
            step.substitute(&fixtures::fresh_id(self.fresh_ids.len() + 1), &id);
            self.fresh_ids.push(id);
        }
        // Which side a fault leaves is the helper's choice, unless a user's own case demands one.
        self.as_written &= self.authority == Authority::Written;
        self.hold_to(&step, faulted.output(), |it| faulted.with_evidence(it));
        Ok(Next::Step)
    }

    fn without_fault(&mut self, mut step: Step, call: &Call) -> anyhow::Result<Next> {
        let mut judged = self.session.run_in(call, &world_of(&step)?, false)?;
        aim(&mut judged, call, self.fixture);
        add_new(&mut self.result.findings, judged.findings());
        if matches!(judged.output.exit, process::Exit::TimedOut(_)) {
            // Each further step could cost the whole time limit again.
            self.result.checked = Checked::UpToFirstFinding;
            return Ok(Next::Stop);
        }
        let expects = step.exit != Exit::Any;
        match self.authority {
            Authority::Written if expects && judged.misfits => {
                self.result.not_run = Some(format!(
                    "{}: the world {} does not fit this call",
                    step.location, judged.world
                ));
                return Ok(Next::Stop);
            }
            // The world allowed another outcome, which the later steps do not provide for.
            Authority::Model if expects && judged.excused && judged.violations.is_empty() => {
                return Ok(Next::Stop);
            }
            _ => {}
        }

        let placeholder = fixtures::fresh_id(self.fresh_ids.len() + 1);
        let succeeded = judged.output.exit == process::Exit::Code(0);
        let other_way = expects && succeeded != step.exit.has_result();
        let new_id = (succeeded && makes_a_goal(call)).then(|| {
            let answer = Json::parse(&judged.output.stdout).unwrap_or(Json::Null);
            let printed = answer["id"].as_str().map(str::to_owned);
            printed
                .or_else(|| current_id(self.session.files()))
                .unwrap_or_default()
        });
        if let Some(id) = &new_id {
            step.substitute(&placeholder, id);
        }
        self.compare(&step, &judged);
        if judged.breaks_a_must()
            || (!judged.violations.is_empty() && (other_way || !judged.world.is_plain()))
        {
            let fresh = Fresh {
                id: placeholder,
                ..Fresh::at(SystemTime::now())
            };
            let succeeds = self.session.put_right(&judged, call, &fresh)?;
            if succeeds && makes_a_goal(call) {
                self.fresh_ids.push(fresh.id);
            }
            // At an Open point, the model's way may not be the one that the later steps provide for.
            self.as_written &= step.exit == Exit::Any || succeeds == step.exit.has_result();
            return Ok(Next::Step);
        }
        self.fresh_ids.extend(new_id);
        // Nor do they provide for a helper that takes the other way there.
        Ok(if other_way { Next::Stop } else { Next::Step })
    }

    fn compare(&mut self, step: &Step, judged: &Judged) {
        self.as_written &= judged.violations.is_empty() || self.authority == Authority::Written;
        // A helper that need not be heard is held to its exit and its files.
        let unheard =
            (judged.excused && judged.world.tolerance() == Tolerance::Silence).then(|| {
                process::Output {
                    exit: judged.output.exit,
                    stdout: step.stdout.clone(),
                    ..proper_refusal()
                }
            });
        let output = unheard.as_ref().unwrap_or(&judged.output);
        self.hold_to(step, output, |it| judged.with_evidence(it));
    }

    fn hold_to(
        &mut self,
        step: &Step,
        output: &process::Output,
        with_evidence: impl FnOnce(Finding) -> Finding,
    ) {
        if self.as_written
            && let Err(mismatch) = expectation::check(step, output, self.session.files())
        {
            let finding = mismatch.finding(&self.fixture.rules[0], &step.location);
            add_new(&mut self.result.findings, [with_evidence(finding)]);
            self.as_written = false;
        }
    }
}

pub(super) fn fault_of(step: &Step) -> anyhow::Result<Option<Injection>> {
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

pub(super) fn world_of(step: &Step) -> anyhow::Result<World> {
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

pub(super) fn is_must(rule: &str) -> bool {
    rules::find(rule).is_some_and(|rule| rule.level == Level::Must)
}

pub(super) fn makes_a_goal(call: &Call) -> bool {
    matches!(
        call.command(),
        Some(Command::Start | Command::New | Command::Migrate)
    )
}

/// Moves the input out of the step, as it may be large.
pub(super) fn take_call(step: &mut Step) -> anyhow::Result<Call> {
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
pub(super) fn entries(changes: &Changes) -> anyhow::Result<Vec<(&str, Option<Entry>)>> {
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

pub(super) fn lay(files: &mut Files, entries: Vec<(&str, Option<Entry>)>) {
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
