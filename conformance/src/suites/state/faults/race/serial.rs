//! Looks for a serial order that explains what racing writers answered and left.

use fs_faults::{Op, Step};
use goal_spec::rules::Level;
use goal_spec::state::{
    Change, Command, Content, Ending, Entry, Files, Fresh, Json, Observation, record, step,
};

use super::flaws::Flaws;
use super::schedule::Race;
use super::side_effects;
use crate::helper::process::Exit;
use crate::run::finding::Finding;
use crate::suites::state::faults::io::form_of_failure;
use crate::suites::state::faults::normalize::read_answers;
use crate::suites::state::faults::recording::{Hold, Recording};
use crate::suites::state::scenes::LOCK;

pub(super) fn judge(race: &Race, flaws: &Flaws) -> Vec<Finding> {
    let is_writer = |run: &&Recording| run.call.command().is_some_and(Command::is_writer);
    let (writers, readers): (Vec<_>, Vec<_>) = race.rivals.iter().partition(is_writer);
    let mut findings: Vec<Finding> = [&race.paused]
        .into_iter()
        .chain(&race.rivals)
        .flat_map(form)
        .collect();
    if !race.overlapped {
        findings.extend(
            readers
                .into_iter()
                .flat_map(|reader| of_reader(reader, race.lock, flaws)),
        );
    }
    findings.extend(side_effects::of_writers(race, flaws));
    let fits = (0..=writers.len()).any(|place| {
        let mut order = writers.clone();
        order.insert(place, &race.paused);
        let end = order
            .iter()
            .try_fold(race.paused.before.clone(), |files, run| {
                after(&files, run, &race.end, flaws)
            });
        end.is_some_and(|end| read_answers(&end) == read_answers(&race.end))
    });
    if !fits && !has_rival_last_word(race, flaws) {
        let outcomes: Vec<_> = writers
            .iter()
            .copied()
            .chain([&race.paused])
            .map(outcome)
            .collect();
        let message = format!(
            "no serial order fits the answers and the final state: {}",
            outcomes.join(", then ")
        );
        findings.push(
            race.paused
                .with_evidence(Finding::new("race.serial", message)),
        );
        let locked_at_all = race.paused.locks.contains(&Hold::Exclusive);
        if race.lock == Hold::Free && locked_at_all {
            let message = "the lock was free, although the paused writer had read or had yet to change the state";
            findings.push(
                race.paused
                    .with_evidence(Finding::new("lock.scope", message).cause("race.serial")),
            );
        }
    }
    findings
}

/// A writer that met an error may have failed with its change made, which it never printed. Whatever it does
/// after its rivals must then leave the state as they left it.
fn has_rival_last_word(race: &Race, flaws: &Flaws) -> bool {
    let Some(last) = race.rivals.last() else {
        return false;
    };
    let gave_up = race.paused.struck().is_some() && !race.paused.succeeded();
    let was_alone = race.rivals.iter().all(|rival| !rival.succeeded());
    let did_its_work = |rival: &Recording| {
        after(&rival.before, rival, &rival.after, flaws)
            .is_some_and(|due| read_answers(&due) == read_answers(&rival.after))
    };
    gave_up
        && race.rivals.iter().all(did_its_work)
        && (was_alone || read_answers(&last.after) == read_answers(&race.end))
}

/// What is wrong with the form of a command's failure.
pub(super) fn form(run: &Recording) -> Option<Finding> {
    let output = &run.output;
    if run.was_killed() {
        return None;
    }
    let finding = match output.exit {
        Exit::TimedOut(_) if run.call.command().is_some_and(Command::is_writer) => {
            Finding::new("lock.no-wait", format!("{} {}", run.name(), output.exit))
        }
        _ => form_of_failure(&run.name(), output)?,
    };
    Some(run.with_evidence(finding))
}

/// While the writer is paused nothing moves, so a reader has just one right answer.
fn of_reader(reader: &Recording, lock: Hold, flaws: &Flaws) -> Vec<Finding> {
    let mut findings = flaws.new_findings(reader);
    if let Some(failure) = findings.first_mut().filter(|_| !reader.succeeded()) {
        failure.rule = match lock {
            Hold::Free => "race.reader-succeeds",
            _ => "lock.readers",
        }
        .into();
    }
    findings
}

/// The files after a writer, if it could have answered as it did in `files`.
fn after(files: &Files, run: &Recording, end: &Files, flaws: &Flaws) -> Option<Files> {
    let due = step(files, &run.call, &Fresh::at(run.began));
    let output = &run.output;
    if !run.succeeded() {
        // A rival overlaps the paused writer, so it may be refused for the lock. Of one that was traced,
        // it is known whether it met a taken lock.
        let met_obstacle =
            |step: &Step| step.fault.is_some() || step.call.op == Op::Lock && !step.succeeded();
        let is_excused = run.mirror.is_none() || run.steps.iter().any(met_obstacle);
        return (is_excused || due.outcome.is_err()).then(|| files.clone());
    }
    let mut changes = due.outcome.ok()?.changes;
    changes
        .iter_mut()
        .for_each(|change| take_archive_time(change, end));
    if let Some(Content::Record(record)) = changes.last_mut().map(|change| &mut change.content) {
        *record = Json::parse(&output.stdout).ok()?;
    }
    let mut next = files.clone();
    changes.iter().for_each(|change| next.apply(change));
    next.put(LOCK, Entry::file(""));
    let (stdout, stderr, began, ended) = (&output.stdout, &output.stderr, run.began, run.ended);
    let seen = Observation {
        ending: Ending::Exit(0),
        stdout,
        stderr,
        began,
        ended,
        after: &next,
    };
    let violations = goal_spec::state::judge(files, &run.call, &seen);
    violations
        .iter()
        .all(|violation| violation.level() != Level::Must || flaws.has(violation.rule))
        .then_some(next)
}

/// No writer prints the time of its archive, and a guess could put two archives in the wrong order.
fn take_archive_time(change: &mut Change, end: &Files) {
    let stored = end
        .entries
        .get(&change.path)
        .and_then(Entry::bytes)
        .map(record::values);
    if let (Content::Record(archive), Some(Ok(stored))) = (&mut change.content, stored)
        && archive["archived"] != Json::Null
    {
        archive.set("archived", stored["archived"].clone());
    }
}

fn outcome(run: &Recording) -> String {
    match Json::parse(&run.output.stdout).ok() {
        _ if !run.succeeded() => format!("{} failed", run.name()),
        Some(Json::Null) => format!("{} printed null", run.name()),
        Some(record) => format!("{} printed revision {}", run.name(), record["revision"]),
        None => format!("{} printed no JSON value", run.name()),
    }
}
