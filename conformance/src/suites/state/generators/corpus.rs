//! Every stored file and input of the golden cases, each with the model's verdict on it alone.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::SystemTime;

use goal_fixtures::Step;
use goal_spec::rules::{self, Level};
use goal_spec::state::{Command, Entry, Files, Fresh, Json, legacy, record, step};
use serde::Serialize;

use crate::suites::state::scenes::{self, CURRENT, MEMORY, STATE_DIR, Scene, WORKSPACE};

/// Fuzzers make little headway with larger seeds.
const LARGEST_SEED: usize = 16 << 10;

#[derive(Serialize)]
pub(crate) struct Seed {
    /// `kind/hash`
    pub file: String,
    verdict: Verdict,
    /// The rule behind a refusal.
    rule: Option<&'static str>,
    /// The first golden case that holds it.
    case: String,
    #[serde(skip)]
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Accept,
    Refuse,
    /// The contract demands neither.
    Either,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Current,
    Archive,
    Memory,
    Legacy,
    Input(Command),
}

pub(crate) fn seeds(sandbox: &str) -> anyhow::Result<Vec<Seed>> {
    let mut found = BTreeMap::new();
    for case in goal_fixtures::embedded()? {
        for step in case.steps(sandbox)? {
            for (kind, bytes) in contents(&step).filter(|(_, bytes)| bytes.len() <= LARGEST_SEED) {
                found
                    .entry((kind, bytes.to_vec()))
                    .or_insert_with(|| case.id.clone());
            }
        }
    }
    let seed = |((kind, bytes), case): ((Kind, Vec<u8>), String)| {
        let (verdict, rule) = kind.verdict(&bytes, sandbox);
        Seed {
            file: format!("{}/{:.16}", kind.directory(), legacy::sha256(&bytes)),
            verdict,
            rule,
            case,
            bytes,
        }
    };
    Ok(found.into_iter().map(seed).collect())
}

fn contents(step: &Step) -> impl Iterator<Item = (Kind, &[u8])> {
    let runs = |command: Command| step.args.iter().any(|word| word == command.name());
    let migrates = runs(Command::Migrate);
    let files = step
        .files
        .iter()
        .chain(&step.after)
        .filter_map(move |(path, entry)| {
            let goal_fixtures::Entry::File(bytes) = entry else {
                return None;
            };
            Some((
                Kind::of_file(path, migrates && step.files.get(path) == Some(entry))?,
                &bytes[..],
            ))
        });
    let command = Command::WRITERS
        .into_iter()
        .find(|command| runs(*command) && !step.stdin.is_empty());
    // `new` takes what `start` does.
    let input = command.and_then(|command| match command {
        Command::Start | Command::New => Some(Kind::Input(Command::Start)),
        Command::Checkpoint | Command::Remember => Some(Kind::Input(command)),
        _ => None,
    });
    files.chain(input.map(|kind| (kind, &step.stdin[..])))
}

impl Kind {
    fn of_file(path: &Path, to_migrate: bool) -> Option<Self> {
        match path.file_name()?.to_str()? {
            "current.md" if to_migrate => Some(Self::Legacy),
            "current.md" => Some(Self::Current),
            "memory.md" => Some(Self::Memory),
            name if name.starts_with("legacy-") => Some(Self::Legacy),
            name => (name.ends_with(".md") && path.parent()?.ends_with("history"))
                .then_some(Self::Archive),
        }
    }

    fn directory(self) -> String {
        match self {
            Self::Current => "current".into(),
            Self::Archive => "archive".into(),
            Self::Memory => "memory".into(),
            Self::Legacy => "legacy".into(),
            Self::Input(command) => format!("{}-input", command.name()),
        }
    }

    /// Asks the model about a call that needs these bytes, and has nothing else wrong with it.
    fn verdict(self, bytes: &[u8], sandbox: &str) -> (Verdict, Option<&'static str>) {
        let mut files = Files::new(sandbox);
        files.put(WORKSPACE, Entry::Directory);
        let mut reading = |path: &str, command| {
            files.put(path, Entry::file(bytes));
            scenes::call(&files, command, "seed")
        };
        let call = match self {
            Self::Current => reading(CURRENT, Command::Read),
            Self::Memory => reading(MEMORY, Command::Memory),
            Self::Archive => {
                let values = record::values(bytes).unwrap_or(Json::Null);
                let name = values["id"]
                    .as_str()
                    .unwrap_or_default()
                    .replace(|c: char| !c.is_ascii_hexdigit(), "-");
                reading(
                    &format!("{STATE_DIR}/history/{name:0<1}.md"),
                    Command::History,
                )
            }
            Self::Legacy => {
                return match legacy::read(bytes) {
                    Ok(document) => (
                        if document.open {
                            Verdict::Either
                        } else {
                            Verdict::Accept
                        },
                        None,
                    ),
                    Err(refusal) => refused(refusal.rule),
                };
            }
            Self::Input(command) => {
                if command == Command::Start {
                    Scene::Empty
                } else {
                    Scene::Goal
                }
                .build(&mut files);
                scenes::call(&files, command, "seed").with_stdin(bytes)
            }
        };
        let due = step(&files, &call, &Fresh::at(SystemTime::UNIX_EPOCH));
        match &due.outcome {
            Ok(_) => (
                if due.may_refuse() {
                    Verdict::Either
                } else {
                    Verdict::Accept
                },
                None,
            ),
            Err(refusal) => refused(refusal.rule),
        }
    }
}

fn refused(rule: &'static str) -> (Verdict, Option<&'static str>) {
    let firm = rules::find(rule).is_some_and(|rule| rule.level == Level::Must);
    (
        if firm {
            Verdict::Refuse
        } else {
            Verdict::Either
        },
        Some(rule),
    )
}
