//! Blanks out what differs between two runs of one command: new ids, times and temporary names.

use std::collections::BTreeSet;
use std::path::Path;

use goal_spec::state::{Entry, Json, World, answers, record};
use regex_lite::{Captures, Regex};

use crate::state::scenes::WORKSPACE;

const ID: &str = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}";
const TIME: &str = r"\d{4}-\d\d-\d\dT[\d:.]+Z";
const CONTRACT_NAME: &str = r"^(\.use-goal|history|current\.md|memory\.md|\.lock|legacy-[0-9a-f]{64}\.md)$";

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
    name.to_str().is_some_and(|name| name == ".use-goal" || !name.starts_with('.'))
}

pub(super) fn read_answers(world: &World) -> Answers {
    answers(world, &["--workspace", &format!("{}/{WORKSPACE}", world.root)])
}

pub(super) struct Masks {
    start: World,
    /// The ids and times of the starting state, which are the same in every run.
    known: BTreeSet<String>,
    particular: Regex,
    contract_name: Regex,
}

impl Masks {
    pub(super) fn new(start: &World) -> anyhow::Result<Masks> {
        let particular = Regex::new(&format!("{ID}|{TIME}"))?;
        let mut known = BTreeSet::new();
        for text in start.entries.values().filter_map(Entry::bytes).map(String::from_utf8_lossy) {
            known.extend(particular.find_iter(&text).map(|found| found.as_str().to_owned()));
        }
        Ok(Masks { start: start.clone(), known, particular, contract_name: Regex::new(CONTRACT_NAME)? })
    }

    /// A path in the workspace, with `*` for whatever the helper made up.
    pub(super) fn path(&self, path: &Path) -> String {
        let names: Vec<_> = path.iter().map(|name| self.name(&name.to_string_lossy()).to_owned()).collect();
        if names.is_empty() { ".".into() } else { names.join("/") }
    }

    fn name<'n>(&self, name: &'n str) -> &'n str {
        match name.strip_suffix(".md") {
            Some(_) if is_temporary(name) => ".tmp-*.md",
            None if is_temporary(name) => ".tmp-*",
            Some(id) if self.known.contains(id) => name,
            _ if name == "/" || self.contract_name.is_match(name) => name,
            Some(_) => "*.md",
            None => "*",
        }
    }

    pub(super) fn answers(&self, world: &World) -> Answers {
        read_answers(world).map(|answer| answer.map(|answer| self.value(answer)))
    }

    fn value(&self, value: Json) -> Json {
        match value {
            Json::String(text) => Json::String(self.text(&text)),
            Json::Array(items) => Json::Array(items.into_iter().map(|item| self.value(item)).collect()),
            Json::Object(members) => {
                Json::Object(members.into_iter().map(|(key, member)| (key, self.value(member))).collect())
            }
            other => other,
        }
    }

    fn text(&self, text: &str) -> String {
        let mask = |found: &Captures| if self.known.contains(&found[0]) { &found[0] } else { "*" }.to_owned();
        self.particular.replace_all(&text.replace(&self.start.root, ""), mask).into_owned()
    }

    pub(super) fn shape(&self, world: &World) -> Shape {
        let entries = world.entries.iter().map(|(path, entry)| {
            let path = Path::new(path).strip_prefix(WORKSPACE).unwrap_or(Path::new(path));
            (self.path(path), entry.bytes().map_or(Filling::Directory, |bytes| self.filling(bytes)))
        });
        let mut entries: Vec<_> = entries.collect();
        entries.sort();
        Shape(entries)
    }

    fn filling(&self, bytes: &[u8]) -> Filling {
        let is_copy = || self.start.entries.values().any(|entry| entry.bytes() == Some(bytes));
        let is_record =
            || record::values(bytes).is_ok_and(|values| record::encode(&values).as_bytes() == bytes);
        match bytes {
            [] => Filling::Empty,
            [.., 0] => Filling::Zeros,
            _ if is_copy() || is_record() => {
                // The body follows from the frontmatter, and matching patterns in it would only cost time.
                let text = String::from_utf8_lossy(bytes);
                Filling::Whole(self.text(text.split("\n---\n").next().unwrap_or_default()))
            }
            _ => Filling::Partial,
        }
    }
}

impl Shape {
    /// Whether a temporary file holds something that a helper might take for a record.
    pub(super) fn has_whole_leftover(&self) -> bool {
        self.0.iter().any(|(path, filling)| is_scratch(path) && matches!(filling, Filling::Whole(_)))
    }

    pub(super) fn has_leftover(&self) -> bool {
        self.0.iter().any(|(path, _)| is_scratch(path))
    }
}

fn is_scratch(masked_path: &str) -> bool {
    masked_path.contains('*')
}
