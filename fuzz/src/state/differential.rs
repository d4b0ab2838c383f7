//! Holds the reference against the model, one command at a time.

use goal_spec::rules::{self, Level};
use goal_spec::state::{Change, Content, Entry, Files, Json, Step, record, step};

use super::ROOT;
use super::disk::{Entries, MemoryDisk};
use super::request::{Request, empty_world};
use super::script::{self, Action};
use super::tally::{self, Reach};

/// The `differential` target: lays down the script's files, and runs its first command.
pub fn differential(data: &[u8]) {
    let (place, frames) = script::decode(data);
    let mut start = empty_world();
    for frame in &frames {
        match frame.action {
            Action::Put(slot) => frame.put(slot, place, &mut start),
            Action::Run(command) => {
                let request = frame.request(command, place, 0, &start.entries);
                return tally::count(compare(&request, &start.entries, false).reach);
            }
            Action::PowerLoss => {}
        }
    }
}

/// What the reference did with no fault, which the model agrees with.
pub(super) struct Outcome {
    /// `None` for a refusal.
    pub answer: Option<String>,
    pub files: Entries,
    reach: Reach,
}

pub(super) fn compare(request: &Request, before: &Entries, locked: bool) -> Outcome {
    let mut start = Files::new(ROOT);
    (start.entries, start.locked) = (before.clone(), locked);
    let call = request.call();
    let expected = step(&start, &call, &request.moment.fresh());

    let disk = MemoryDisk::new(start.entries);
    if locked {
        disk.arm(super::disk::Fault::Locked);
    }
    let result = request.execute(&disk).map_err(|error| error.to_string());
    let files = disk.files();
    let command = &call.args;
    match (&expected.outcome, &result) {
        (Ok(success), Ok(answer)) => {
            assert_eq!(
                *answer,
                Json::parse(answer.as_bytes())
                    .expect("the answer is JSON")
                    .to_string()
            );
            assert_eq!(
                Json::parse(answer.as_bytes()).as_ref(),
                Ok(&success.answer),
                "{command:?}"
            );
            assert_changes(before, &files, &success.changes);
        }
        (Err(refusal), Ok(_)) => {
            let open = rules::find(refusal.rule).is_some_and(|rule| rule.level == Level::Open);
            assert!(
                open,
                "the reference carried out {command:?}, but the model says {refusal:?}"
            );
        }
        (outcome, Err(message)) => {
            assert!(
                outcome.is_err() || is_own_choice(&expected, message),
                "only the reference refused {command:?}: {message}"
            );
            assert_changes(before, &files, &[]);
        }
    }
    Outcome {
        answer: result.ok(),
        files,
        reach: reach(&expected),
    }
}

/// Most Open points allow a refusal that the reference promises not to make, so that alone is no excuse.
fn is_own_choice(expected: &Step, message: &str) -> bool {
    expected.may_refuse()
        && ["over the limit", "YAML", "not a legacy document"]
            .iter()
            .any(|cause| message.contains(cause))
}

fn assert_changes(before: &Entries, after: &Entries, changes: &[Change]) {
    for Change { path, content } in changes {
        let written = after.get(path).and_then(Entry::bytes);
        match content {
            Content::Removed => assert_eq!(written, None, "{path} is still there"),
            Content::Bytes(bytes) => assert_eq!(written, Some(&bytes[..]), "{path}"),
            Content::Record(expected) => {
                let written = written.expect("the record is written");
                let values = record::values(written).expect("the record has a frontmatter");
                assert_eq!(values, *expected, "{path}");
                // The order of nested keys is free, so the model spells them in the order written.
                assert_eq!(
                    String::from_utf8_lossy(written),
                    record::encode(&values),
                    "{path}"
                );
                assert!(
                    values
                        .members()
                        .map(|(key, _)| key)
                        .eq(expected.members().map(|(key, _)| key))
                );
            }
        }
    }
    let others = |files: &Entries| {
        let mut files = files.clone();
        files.retain(|path, entry| {
            *entry != Entry::Directory && changes.iter().all(|change| change.path != *path)
        });
        files
    };
    assert_eq!(others(before), others(after), "another file changed");
}

fn reach(expected: &Step) -> Reach {
    #[rustfmt::skip]
    const SYNTAX: [&str; 7] = [
        "input.syntax", "input.unicode", "input.finite", "input.duplicate-key", "damage.encoding",
        "damage.frontmatter", "damage.legacy",
    ];
    match &expected.outcome {
        Ok(_) => Reach::Accepted,
        Err(refusal) if SYNTAX.contains(&refusal.rule) => Reach::Syntax,
        Err(_) => Reach::Validation,
    }
}
