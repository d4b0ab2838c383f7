//! Seed corpora, made from the golden cases.

use std::collections::BTreeSet;
use std::path::Path;

use goal_fixtures::{Changes, Entry, Step};
use goal_spec::state::{Call, Command};

use super::ROOT;
use super::script::{self, Action, Frame, KILL, RACE, Slot};

/// The fuzzer's `-max_len`.
const LONGEST: usize = 8192;

/// Every file and input.
pub fn documents() -> Vec<Vec<u8>> {
    let of_step = |step: Step| {
        let files = step.files.into_values().chain(step.after.into_values());
        files
            .filter_map(|entry| {
                if let Entry::File(bytes) = entry {
                    Some(bytes)
                } else {
                    None
                }
            })
            .chain([step.stdin])
    };
    distinct(cases().flatten().flat_map(of_step))
}

pub fn inputs() -> Vec<Vec<u8>> {
    distinct(cases().flatten().map(|step| step.stdin))
}

/// Each step by itself, on the files that its case has by then.
pub fn single_commands() -> Vec<Vec<u8>> {
    distinct(cases().flat_map(|steps| {
        steps.into_iter().scan(Changes::new(), |files, step| {
            files.extend(step.files.clone());
            let script = script::encode(0, &frames(files, &step));
            files.extend(step.after);
            Some(script)
        })
    }))
}

/// Each case that changes something, whole; and since no case has a fault, a few scripts that do.
pub fn scripts() -> Vec<Vec<u8>> {
    let writing = cases().filter(|steps| steps.iter().any(|step| !step.after.is_empty()));
    let golden = writing.map(|steps| {
        steps
            .iter()
            .flat_map(|step| frames(&step.files, step))
            .collect()
    });
    distinct(
        golden
            .chain((0..24).flat_map(with_faults))
            .map(|frames| script::encode(0, &frames)),
    )
}

/// A retirement killed at the call `number` and tried again; readers that race the last `number` updates.
fn with_faults(number: u8) -> [Vec<Frame>; 3] {
    use Command::{Clear, History, New, Previous, Start};
    let run = |command| Frame::plain(Action::Run(command), b"");
    let faulty = |command, kind| Frame {
        fault: [kind, number],
        ..run(command)
    };
    [
        vec![run(Start), faulty(Clear, KILL), run(Clear)],
        vec![run(Start), faulty(New, KILL), run(Clear)],
        vec![
            run(Start),
            run(New),
            run(Clear),
            run(Start),
            run(New),
            faulty(History, RACE),
            faulty(Previous, RACE),
        ],
    ]
}

fn cases() -> impl Iterator<Item = Vec<Step>> {
    let cases = goal_fixtures::embedded().expect("the fixtures load");
    cases
        .into_iter()
        .map(|case| case.steps(ROOT).expect("the fixtures expand"))
}

fn distinct(seeds: impl Iterator<Item = Vec<u8>>) -> Vec<Vec<u8>> {
    seeds
        .filter(|seed| seed.len() <= LONGEST)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect()
}

fn frames(files: &Changes, step: &Step) -> Vec<Frame> {
    let put = |(path, entry): (&_, &Entry)| match entry {
        Entry::File(bytes) => Some(Frame::plain(Action::Put(slot(path)?), bytes)),
        _ => None,
    };
    let command = Call::new(step.args.iter().map(|word| word.to_string_lossy())).command();
    let run = command.map(|command| Frame::plain(Action::Run(command), &step.stdin));
    files
        .iter()
        .map(|(path, entry)| (path.as_path(), entry))
        .filter_map(put)
        .chain(run)
        .collect()
}

fn slot(path: &Path) -> Option<Slot> {
    match path.file_name()?.to_str()? {
        "current.md" => Some(Slot::Current),
        "memory.md" => Some(Slot::Memory),
        name if name.starts_with("legacy-") => Some(Slot::Backup),
        _ => path.parent()?.ends_with("history").then_some(Slot::Archive),
    }
}
