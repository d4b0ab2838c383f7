//! Blanks out what differs between two runs of one command: new ids, times and temporary names.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use goal_spec::state::{Entry, Files, Json, answers, record};

use crate::suites::state::scenes::WORKSPACE;

/// From the workspace: the default one, and the one that cases name with `--state-dir`.
pub(super) const STATE_DIRS: [&str; 2] = [".use-goal", "var/lib/goals"];
const CONTRACT_NAMES: [&str; 5] = ["", "history", "current.md", "memory.md", ".lock"];
/// With more ids and times than this, calls on archives count as one series.
const MOST_NAMED: usize = 100;

/// What the four readers print, where `None` is a refusal.
pub(super) type Answers = [Option<Json>; 4];

/// Two states of the same shape call for the same conduct from a helper.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Shape(Vec<(String, Filling)>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Filling {
    Directory,
    Empty,
    Zeros,
    /// Any part of a file, however long, so that a helper that writes in small pieces costs no more.
    Partial,
    Whole(String),
}

pub(super) fn is_temporary(name: &str) -> bool {
    name.starts_with(".tmp-")
}

/// Whether a file name is one that the contract gives to lasting data.
pub(super) fn matters(name: &std::ffi::OsStr) -> bool {
    name.to_str()
        .is_some_and(|name| name == ".use-goal" || !name.starts_with('.'))
}

pub(super) fn read_answers(files: &Files) -> Answers {
    answers(
        files,
        &["--workspace", &format!("{}/{WORKSPACE}", files.root)],
    )
}

pub(super) struct Normalizer {
    start: Files,
    /// The ids and times of the starting state, which are the same in every run.
    known: BTreeSet<String>,
    /// Whether all times are blanked out, and with them the order of history.
    ignores_times: bool,
    /// Most faults leave the same records, and the model takes time to read them.
    answered: RefCell<HashMap<Vec<(String, Entry)>, Answers>>,
}

/// Whether a string is spelled like an id or a time.
fn is_particular(text: &str) -> bool {
    let made_of = |marks: &str| {
        text.chars()
            .all(|it| it.is_ascii_hexdigit() || marks.contains(it))
    };
    (text.len() == 36 && made_of("-")) || (text.ends_with('Z') && made_of("-T:.Z"))
}

impl Normalizer {
    pub(super) fn new(start: &Files) -> Normalizer {
        let mut known = BTreeSet::new();
        for text in start
            .entries
            .values()
            .filter_map(Entry::bytes)
            .map(String::from_utf8_lossy)
        {
            known.extend(
                text.split('"')
                    .filter(|string| is_particular(string))
                    .map(str::to_owned),
            );
        }
        Normalizer {
            start: start.clone(),
            known,
            ignores_times: false,
            answered: RefCell::default(),
        }
    }

    /// For a state whose times may be as recent as the command's own.
    pub(super) fn ignoring_times(start: &Files) -> Normalizer {
        let mut normalizer = Normalizer::new(start);
        normalizer.known.retain(|known| !known.ends_with('Z'));
        normalizer.ignores_times = true;
        normalizer
    }

    /// Whether the starting state holds this id.
    pub(super) fn knows(&self, id: &str) -> bool {
        self.known.contains(id)
    }

    /// A path in the workspace, with `*` for whatever the helper made up.
    pub(super) fn path(&self, path: &Path) -> String {
        if path.as_os_str().is_empty() {
            return ".".into();
        }
        let text = path.to_string_lossy();
        Vec::from_iter(text.split('/').map(|name| self.name(name))).join("/")
    }

    fn name<'n>(&self, name: &'n str) -> &'n str {
        match name.strip_suffix(".md") {
            Some(_) if is_temporary(name) => ".tmp-*.md",
            None if is_temporary(name) => ".tmp-*",
            Some(id) if self.known.contains(id) && self.known.len() <= MOST_NAMED => name,
            Some(id) if id.starts_with("legacy-") => name,
            _ if CONTRACT_NAMES.contains(&name)
                || STATE_DIRS
                    .iter()
                    .any(|it| it.split('/').any(|part| part == name)) =>
            {
                name
            }
            Some(_) => "*.md",
            None => "*",
        }
    }

    pub(super) fn answers(&self, files: &Files) -> Answers {
        let lasting = files
            .entries
            .iter()
            .filter(|(path, _)| !path.rsplit('/').next().is_some_and(is_temporary));
        let key = lasting
            .map(|(path, entry)| (path.clone(), entry.clone()))
            .collect();
        let masked = || {
            let mut answers =
                read_answers(files).map(|answer| answer.map(|answer| self.value(answer)));
            if let (true, [.., Some(Json::Array(history)), previous]) =
                (self.ignores_times, &mut answers)
            {
                history.sort_by_key(|goal| goal["id"].to_string());
                *previous = Some(Json::Null);
            }
            answers
        };
        self.answered
            .borrow_mut()
            .entry(key)
            .or_insert_with(masked)
            .clone()
    }

    fn value(&self, value: Json) -> Json {
        match value {
            Json::String(text) => self.string(&text).into(),
            Json::Array(items) => {
                Json::Array(items.into_iter().map(|item| self.value(item)).collect())
            }
            Json::Object(members) => Json::Object(
                members
                    .into_iter()
                    .map(|(key, member)| (key, self.value(member)))
                    .collect(),
            ),
            other => other,
        }
    }

    fn string<'s>(&self, text: &'s str) -> &'s str {
        match text.strip_prefix(&self.start.root) {
            Some(inside) => inside,
            None if is_particular(text) && !self.known.contains(text) => "*",
            None => text,
        }
    }

    pub(super) fn shape(&self, files: &Files) -> Shape {
        let entries = files.entries.iter().map(|(path, entry)| {
            let path = Path::new(path)
                .strip_prefix(WORKSPACE)
                .unwrap_or(Path::new(path));
            (
                self.path(path),
                entry
                    .bytes()
                    .map_or(Filling::Directory, |bytes| self.filling(bytes)),
            )
        });
        let mut entries: Vec<_> = entries.collect();
        entries.sort();
        Shape(entries)
    }

    fn filling(&self, bytes: &[u8]) -> Filling {
        let is_copy = || {
            self.start
                .entries
                .values()
                .any(|entry| entry.bytes() == Some(bytes))
        };
        let is_record = || {
            record::values(bytes).is_ok_and(|values| record::encode(&values).as_bytes() == bytes)
        };
        match bytes {
            [] => Filling::Empty,
            [.., 0] => Filling::Zeros,
            _ if is_copy() || is_record() => {
                // The body follows from the frontmatter.
                let text = String::from_utf8_lossy(bytes);
                let frontmatter = text.split("\n---\n").next().unwrap_or_default();
                Filling::Whole(
                    frontmatter
                        .split('"')
                        .map(|string| self.string(string))
                        .collect(),
                )
            }
            _ => Filling::Partial,
        }
    }
}

impl Shape {
    /// Whether a temporary file holds something that a helper might take for a record.
    pub(super) fn has_whole_leftover(&self) -> bool {
        self.0
            .iter()
            .any(|(path, filling)| is_scratch(path) && matches!(filling, Filling::Whole(_)))
    }

    pub(super) fn has_leftover(&self) -> bool {
        self.0.iter().any(|(path, _)| is_scratch(path))
    }
}

fn is_scratch(masked_path: &str) -> bool {
    masked_path.contains('*')
}
