//! Runs a call in a world, and works out which of its conditions is behind anything that goes wrong.

use std::io;
use std::time::SystemTime;

use goal_spec::rules::Level;
use goal_spec::state::{Call, Command, Files, Json, Symptom, Violation, reports_error};

use super::runtime::Place;
use super::session::{self, Judged, Session, process_call};
use crate::helper::process::{self, Exit, Output};
use crate::helper::world::{self, Aftermath, Needs, Tolerance, World};
use crate::report::Severity;

impl Session<'_> {
    /// What the helper also gets wrong in the plain world is reported as such. Anything else names the fewest
    /// conditions that bring it about.
    pub fn run_in(&mut self, call: &Call, world: &World, by_peer: bool) -> io::Result<Judged> {
        if call.env.is_empty() {
            return self.run_as_given(call, world, by_peer);
        }
        let start = self.files().clone();
        let judged = self.run_as_given(call, world, by_peer)?;
        if judged.violations.is_empty() || self.has_started(&start, &judged) {
            return Ok(judged);
        }
        let result = self.files().clone();
        self.reset(&start)?;
        let mut without = call.clone();
        let place = Place {
            env: std::mem::take(&mut without.env),
            ..Place::default()
        };
        if self.excuse(&judged, &place)? {
            return self.run_as_given(&without, world, by_peer);
        }
        self.reset(&result)?;
        Ok(judged)
    }

    /// Whether the call has left an answer or changed a record.
    fn has_started(&self, start: &Files, judged: &Judged) -> bool {
        !records(start).eq(records(self.files())) || Json::parse(&judged.output.stdout).is_ok()
    }

    /// Whether a call that left nothing was the death of its runtime or wrapper, which is then noted for the case.
    fn excuse(&mut self, judged: &Judged, place: &Place) -> io::Result<bool> {
        let is_runtime = judged.output.exit != Exit::Code(0)
            && !reports_error(&judged.output.stderr)
            && self.runtime_cannot_start(self.context.program(&judged.call), place)?;
        if is_runtime {
            let _ = self.context.missed_world.set(place.to_string());
        }
        Ok(is_runtime)
    }

    fn run_as_given(&mut self, call: &Call, world: &World, by_peer: bool) -> io::Result<Judged> {
        let by_whom = |started: &mut process::Call| started.peer = by_peer;
        if world.is_plain() {
            return self.run_adjusted(call, by_whom);
        }
        let start = self.files().clone();
        let mut rehearsed = Vec::new();
        if world.needs(Needs::Rehearsal) {
            rehearsed = self.run_adjusted(call, by_whom)?.findings();
            self.reset(&start)?;
        }
        let mut judged = self.attempt(call, world, &by_whom, &[])?;
        if judged.violations.is_empty() {
            judged.anyway = rehearsed;
            return Ok(judged);
        }
        let has_started = self.has_started(&start, &judged);

        self.reset(&start)?;
        let plain = self.run_adjusted(call, by_whom)?;
        let plain_result = self.files().clone();
        let is_new = |violation: &Violation| {
            plain
                .violations
                .iter()
                .all(|known| known.rule != violation.rule)
        };
        if judged.excused && !plain.violations.is_empty() {
            self.reset(&start)?;
            judged = self.attempt(call, world, &by_whom, &plain.violations)?;
            self.reset(&plain_result)?;
        }
        if !judged.violations.iter().any(is_new) {
            return Ok(plain);
        }
        for condition in world.conditions() {
            let smaller = judged.world.without(condition);
            if smaller.is_plain() {
                continue;
            }
            self.reset(&start)?;
            let attempt = self.attempt(call, &smaller, &by_whom, &plain.violations)?;
            if attempt.violations.iter().any(is_new) {
                judged = attempt;
            }
        }
        judged.violations.retain(is_new);

        self.reset(&start)?;
        let place = Place {
            world: judged.world.clone(),
            ..Place::default()
        };
        let is_runtime = !has_started && self.excuse(&judged, &place)?;
        // Later calls go on from the plain call, so that this one's trouble has no echo.
        self.reset(&plain_result)?;
        if is_runtime {
            return Ok(plain);
        }
        blame(&mut judged);
        judged.anyway = plain.findings();
        Ok(judged)
    }

    /// `known` is what the call gets wrong in the plain world too. It does not make finished work unfinished.
    pub(super) fn attempt(
        &mut self,
        call: &Call,
        world: &World,
        adjust: &dyn Fn(&mut process::Call),
        known: &[Violation],
    ) -> io::Result<Judged> {
        let plain = self.files().clone();
        let mut started = process_call(self.sandbox().path(), call);
        adjust(&mut started);
        let mut files = plain.clone();
        let outside = self.context.sandbox()?;
        let setup = world.apply(
            &mut files,
            &mut started,
            outside.path(),
            self.context.timeout,
        )?;
        let (now, disturbs_files, misfits) = (setup.now, setup.disturbs_files, setup.misfits);
        self.reset(&files)?;

        let began = SystemTime::now();
        let output = self.context.run(&started)?;
        let during = now.unwrap_or(began)..now.unwrap_or_else(SystemTime::now);
        let aftermath = Aftermath {
            before: &files,
            call: &started,
            output: &output,
        };
        let checked = world.conditions().filter_map(|condition| {
            let message = (condition.check?)(&aftermath)?;
            Some(Violation::new(condition.rules.first()?, message))
        });
        let checked: Vec<_> = checked.collect();
        if disturbs_files {
            world::restore(&files)?;
        }

        let mut judged = self.judge(call, started, output, during.clone())?;
        judged.world = world.clone();
        judged.misfits = misfits;
        let is_writer = call.command().is_some_and(Command::is_writer);
        let tolerance = match world.tolerance() {
            Tolerance::WriterRefuses if !is_writer => Tolerance::Nothing,
            tolerance => tolerance,
        };
        if tolerance > Tolerance::Nothing && !judged.violations.is_empty() {
            let judge_as = |output: Output| {
                let mut found =
                    session::violations(&files, call, &output, during.clone(), self.files());
                found.retain(|violation| known.iter().all(|plain| plain.rule != violation.rule));
                found
            };
            tolerate(&mut judged, tolerance, judge_as);
        }
        judged.violations.extend(checked);
        self.edit(|after| take_down(after, &plain, &files))?;
        Ok(judged)
    }
}

/// Other files may be a dying runtime's own.
fn records(files: &Files) -> impl Iterator<Item = (&String, Option<&[u8]>)> {
    let entries = files.entries.iter();
    entries
        .filter(|(path, _)| path.ends_with(".md"))
        .map(|(path, entry)| (path, entry.bytes()))
}

pub(super) fn proper_refusal() -> Output {
    Output {
        stderr: br#"{"error": "no"}"#.into(),
        ..Exit::Code(1).into()
    }
}

/// Leaves only the violations that the tolerance does not cover. `judge_as` judges the same change to the files
/// as if the call had ended otherwise.
fn tolerate(
    judged: &mut Judged,
    tolerance: Tolerance,
    judge_as: impl Fn(Output) -> Vec<Violation>,
) {
    let is_about_output = |violation: &Violation| {
        violation.rule.starts_with("output.") || violation.rule == "cli.usage"
    };
    let is_harm = |violation: &Violation| {
        violation.level() == Level::Must
            && violation.symptom != Symptom::WronglyFailed
            && !is_about_output(violation)
    };
    let violations = &mut judged.violations;
    match judged.output.exit {
        Exit::Code(0) if tolerance == Tolerance::Silence => {
            violations.retain(|found| !is_about_output(found))
        }
        Exit::Code(0) | Exit::TimedOut(_) | Exit::Flooded => return,
        _ => {
            if tolerance == Tolerance::Silence {
                *violations = judge_as(proper_refusal());
            }
            // A refusal comes before any write, but a failure may come after the last.
            let is_harmed = violations.iter().any(is_harm)
                && judge_as(Exit::Code(0).into()).iter().any(is_harm);
            let is_malformed = |found: &Violation| {
                tolerance < Tolerance::Silence
                    && is_about_output(found)
                    && found.symptom != Symptom::WronglyFailed
            };
            violations.retain(|found| is_malformed(found) || (is_harmed && is_harm(found)));
        }
    }
    judged.excused = true;
}

/// Puts a failure down to the mildest rule of the conditions behind it. A wrong result keeps the rule that it
/// breaks, since no world allows one.
fn blame(judged: &mut Judged) {
    let rules = judged
        .world
        .conditions()
        .filter_map(|condition| condition.rules.first());
    let Some(&rule) = rules.max_by_key(|rule| Severity::of(rule).advisory) else {
        return;
    };
    let failed = judged.output.exit != Exit::Code(0);
    let is_binding = !Severity::of(rule).advisory;
    for violation in &mut judged.violations {
        let is_lost_work = violation.rule == "files.refusal" && judged.excused;
        if violation.level() != Level::Should
            && !is_lost_work
            && (failed || is_binding || violation.rule == "output.success")
        {
            violation.rule = rule;
        }
    }
    let mut seen = std::collections::HashSet::new();
    judged
        .violations
        .retain(|violation| seen.insert(violation.rule));
}

/// Removes the files that the world added.
fn take_down(after: &mut Files, plain: &Files, in_world: &Files) {
    after
        .entries
        .retain(|path, _| plain.entries.contains_key(path) || !in_world.entries.contains_key(path));
}
