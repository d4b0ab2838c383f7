//! A generated case. It names ids and revisions by their role, so it still makes sense with steps left out.

use goal_spec::state::{Command, record};

use super::splice::{self, Splice};
use super::value::{Style, Value};
use crate::helper::world::World;

pub(super) type Script = Vec<Action>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Action {
    Call(Request),
    /// Writes a record behind the helper's back.
    Store(Stored),
    /// Writes any other file in the state directory. [`LEGACY_HASH`] in its name is filled in.
    Put(&'static str, Vec<u8>),
    /// Adds the archives of this many earlier goals.
    Archives(usize),
    /// Removes the state directory.
    Wipe,
}

/// Stands for the SHA-256 of `current.md`.
pub(super) const LEGACY_HASH: &str = "HASH";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Request {
    pub command: Command,
    pub input: Input,
    pub manner: Manner,
    pub world: World,
}

/// The default is a call that should work.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Manner {
    pub id: IdGuard,
    pub revision: RevisionGuard,
    /// Rather than from stdin.
    pub from_file: bool,
    /// If there is one.
    pub by_peer: bool,
    /// The call meets this one of [`FAULTS`](super::fault::FAULTS).
    pub fault: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Input {
    Json(Value, Style),
    Bytes(Vec<u8>),
}

/// For `migrate`, any but the first is a wrong hash.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum IdGuard {
    #[default]
    Current,
    /// That of an earlier goal, counting back.
    Earlier(usize),
    LastDigitOff,
    Missing,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum RevisionGuard {
    #[default]
    Current,
    Off(i8),
    /// The memory's where the goal's is due, and the other way round.
    OfTheOtherRecord,
    Word(&'static str),
    Missing,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Stored {
    pub place: record::Kind,
    pub record: Value,
    /// As in [`Style`].
    pub order: u8,
    pub splices: Vec<Splice>,
}

impl Action {
    pub(super) fn call(command: Command, input: Value) -> Self {
        Self::Call(Request {
            command,
            input: Input::Json(input, Style::default()),
            manner: Manner::default(),
            world: World::default(),
        })
    }

    /// A call of a command that takes no input.
    pub(super) fn bare(command: Command) -> Self {
        Self::call(command, Value::Absent)
    }

    pub(super) fn store(place: record::Kind, record: Value) -> Self {
        Self::Store(Stored {
            place,
            record,
            order: 0,
            splices: Vec::new(),
        })
    }

    pub(super) fn value_mut(&mut self) -> Option<&mut Value> {
        match self {
            Self::Call(Request {
                input: Input::Json(value, _),
                ..
            }) => Some(value),
            Self::Store(stored) => Some(&mut stored.record),
            _ => None,
        }
    }
}

impl Input {
    pub(super) fn bytes(&self) -> Vec<u8> {
        match self {
            Self::Json(value, style) => value.spelled(*style).into_bytes(),
            Self::Bytes(bytes) => bytes.clone(),
        }
    }
}

impl Stored {
    /// The file, whose body follows its frontmatter however invalid that is. Only the splices break the two
    /// apart.
    pub(super) fn bytes(&self) -> Vec<u8> {
        let style = Style {
            order: self.order,
            ..Style::default()
        };
        let members = self.record.clone().canonical().members(style.order);
        let lines: String = members
            .iter()
            .map(|(key, value)| format!("{key}: {}\n", value.spelled(style)))
            .collect();
        let encoded = record::encode(&self.record.json());
        let (_, body) = encoded.split_once("\n---\n").unwrap_or_default();
        splice::apply(
            &self.splices,
            format!("---\n{lines}---\n{body}").into_bytes(),
        )
    }

    /// Its path in the state directory.
    pub(super) fn name(&self) -> String {
        match self.place {
            record::Kind::Current => "current.md".into(),
            record::Kind::Memory => "memory.md".into(),
            record::Kind::Archive => {
                let id = self.record.json()["id"]
                    .as_str()
                    .unwrap_or_default()
                    .to_owned();
                let name: String = id
                    .chars()
                    .filter(|c| c.is_ascii_alphanumeric() || *c == '-')
                    .take(80)
                    .collect();
                // Lower case, so that no file system takes two names for one.
                format!("history/{:0<1}.md", name.to_ascii_lowercase())
            }
        }
    }
}
