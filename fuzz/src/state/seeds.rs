//! Seed corpora, made from the golden cases.

use std::collections::BTreeSet;
use std::path::Path;

use goal_fixtures::{Changes, Entry, Step};
use goal_spec::state::Call;

use super::ROOT;
use super::script::{self, Action, Frame, Slot};

/// The fuzzer's `-max_len`.
const LONGEST: usize = 8192;

/// Every file and input.
pub fn documents() -> Vec<Vec<u8>> {
    let of_step = |step: Step| {
        let files = step.files.into_values().chain(step.after.into_values());
        files
            .filter_map(|entry| if let Entry::File(bytes) = entry { Some(bytes) } else { None })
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

/// Each case that changes something, whole.
pub fn scripts() -> Vec<Vec<u8>> {
    let writing = cases().filter(|steps| steps.iter().any(|step| !step.after.is_empty()));
    distinct(writing.map(|steps| {
        script::encode(0, &steps.iter().flat_map(|step| frames(&step.files, step)).collect::<Vec<_>>())
    }))
}

fn cases() -> impl Iterator<Item = Vec<Step>> {
    let cases = goal_fixtures::embedded().expect("the fixtures load");
    cases.into_iter().map(|case| case.steps(ROOT).expect("the fixtures expand"))
}

fn distinct(seeds: impl Iterator<Item = Vec<u8>>) -> Vec<Vec<u8>> {
    seeds.filter(|seed| seed.len() <= LONGEST).collect::<BTreeSet<_>>().into_iter().collect()
}

fn frames(files: &Changes, step: &Step) -> Vec<Frame> {
    let put = |(path, entry): (&_, &Entry)| match entry {
        Entry::File(bytes) => Some(Frame::plain(Action::Put(slot(path)?), bytes)),
        _ => None,
    };
    let command = Call::new(step.args.iter().map(|word| word.to_string_lossy())).command();
    let run = command.map(|command| Frame::plain(Action::Run(command), &step.stdin));
    files.iter().map(|(path, entry)| (path.as_path(), entry)).filter_map(put).chain(run).collect()
}

fn slot(path: &Path) -> Option<Slot> {
    match path.file_name()?.to_str()? {
        "current.md" => Some(Slot::Current),
        "memory.md" => Some(Slot::Memory),
        name if name.starts_with("legacy-") => Some(Slot::Backup),
        _ => path.parent()?.ends_with("history").then_some(Slot::Archive),
    }
}
