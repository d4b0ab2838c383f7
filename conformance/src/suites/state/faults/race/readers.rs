//! Judges a reader that was paused while writers ran.

use std::collections::BTreeSet;

use goal_spec::state::{Command, Entry, Files, Json, record};

use super::flaws::Flaws;
use super::schedule::Race;
use super::serial::form;
use super::side_effects;
use crate::run::finding::Finding;
use crate::suites::state::faults::io::form_of_failure;
use crate::suites::state::faults::normalize::read_answers;
use crate::suites::state::faults::recording::Hold;

pub(super) fn judge(race: &Race, flaws: &Flaws) -> Vec<Finding> {
    let mut findings = Vec::new();
    for writer in race
        .rivals
        .iter()
        .filter(|writer| writer.struck().is_none())
    {
        if race.lock != Hold::Free && !writer.succeeded() {
            let message = format!("the reader held the lock, and {} failed", writer.name());
            findings.push(writer.with_evidence(Finding::new("lock.readers", message)));
        } else if race.overlapped {
            findings.extend(form(writer));
        } else {
            findings.extend(flaws.new_findings(writer));
        }
    }
    findings.extend(of_answer(race).map(|finding| race.paused.with_evidence(finding)));
    findings.extend(side_effects::of_reader(race, flaws));
    findings
}

fn of_answer(race: &Race) -> Option<Finding> {
    let (reader, name) = (&race.paused, race.paused.name());
    let (command, output) = (reader.call.command()?, &reader.output);
    if !reader.succeeded() {
        return match form_of_failure(&name, output) {
            Some(improper) if improper.rule != "output.exit-one" => Some(improper),
            _ => Some(Finding::new(
                "race.reader-succeeds",
                format!("{name} {}", output.exit),
            )),
        };
    }
    let states = || {
        [&reader.before]
            .into_iter()
            .chain(race.rivals.iter().map(|writer| &writer.after))
    };
    let position = Command::READERS.iter().position(|&each| each == command)?;
    let truths: Vec<Json> = states()
        .filter_map(|state| read_answers(state)[position].take())
        .collect();
    let Ok(printed) = Json::parse(&output.stdout) else {
        return Some(Finding::new(
            "race.whole-records",
            format!("{name} printed no JSON value"),
        ));
    };
    if truths.contains(&printed) {
        return None;
    }
    let records = match (&printed, command) {
        (Json::Array(records), Command::History) => records.as_slice(),
        (Json::Null, Command::Read | Command::Memory | Command::Previous) => &[],
        _ => std::slice::from_ref(&printed),
    };
    let stored: Vec<Json> = states().flat_map(stored_records).collect();
    let finding = if records.iter().all(|record| stored.contains(record)) {
        Finding::new(
            "race.reader-order",
            format!("{name} gave an answer that was true at no moment"),
        )
    } else {
        Finding::new(
            "race.whole-records",
            format!("{name} printed a record that never existed"),
        )
    };
    let truths: BTreeSet<_> = truths.iter().map(outline).collect();
    Some(finding.diff(
        truths.into_iter().collect::<Vec<_>>().join("or\n"),
        outline(&printed),
    ))
}

fn stored_records(state: &Files) -> impl Iterator<Item = Json> {
    state
        .entries
        .values()
        .filter_map(Entry::bytes)
        .filter_map(|bytes| record::values(bytes).ok())
}

fn outline(answer: &Json) -> String {
    match answer {
        Json::Array(records) if !records.is_empty() => records.iter().map(outline).collect(),
        Json::Object(_) => {
            format!(
                "{} {} at revision {}\n",
                answer["kind"], answer["title"], answer["revision"]
            )
        }
        other => format!("{other}\n"),
    }
}
