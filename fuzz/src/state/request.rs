//! One command, in the terms of the reference and in those of the model.

use std::io;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use goal_spec::state::{Call, Command, Entry, Files, Fresh, Json, legacy, record};
use goal_state::{Environment, Error, Store};

use super::disk::{Entries, MemoryDisk};
use super::values::GOAL;
use super::{ROOT, WORKSPACE};

/// Where the state directory is.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    option: &'static str,
    /// Below [`ROOT`].
    key: &'static str,
}

impl Place {
    pub const DEFAULT: Self = Self {
        option: ".use-goal",
        key: "ws/.use-goal",
    };
    pub const ALL: [Self; 3] = [
        Self::DEFAULT,
        Self {
            option: "a/b/state",
            key: "ws/a/b/state",
        },
        Self {
            option: "/fuzz/else/where",
            key: "else/where",
        },
    ];

    pub fn path(self, name: &str) -> String {
        format!("{}/{name}", self.key)
    }

    pub fn bytes<'a>(self, files: &'a Entries, name: &str) -> &'a [u8] {
        files
            .get(&self.path(name))
            .and_then(Entry::bytes)
            .unwrap_or_default()
    }

    /// The values in a file of the state directory; null if it has none.
    pub fn values(self, files: &Entries, name: &str) -> Json {
        record::values(self.bytes(files, name)).unwrap_or(Json::Null)
    }
}

pub(super) fn empty_world() -> Files {
    let mut start = Files::new(ROOT);
    start.put("ws", Entry::Directory);
    start
}

/// The files after a `start`.
pub(super) static STARTED: LazyLock<Entries> = LazyLock::new(|| {
    let disk = MemoryDisk::new(empty_world().entries);
    Request::new(Command::Start, Place::DEFAULT, GOAL.as_bytes())
        .execute(&disk)
        .expect("the sample goal is valid");
    disk.files()
});

/// The clock and the id of one command, both set by a number.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Moment {
    pub seconds: u64,
    pub id_seed: u64,
}

impl Moment {
    fn id(self) -> u128 {
        let version_4 = 0x4000_8000 << 48;
        fastrand::Rng::with_seed(self.id_seed).u128(..) & !(0xf000_c000 << 48) | version_4
    }

    pub fn fresh(self) -> Fresh {
        let hex = format!("{:032x}", self.id());
        let id = [
            &hex[..8],
            &hex[8..12],
            &hex[12..16],
            &hex[16..20],
            &hex[20..],
        ]
        .join("-");
        Fresh {
            id,
            ..Fresh::at(self.now())
        }
    }
}

impl Environment for Moment {
    fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::new(1_800_000_000 + self.seconds, 120_999)
    }

    fn random(&self) -> io::Result<[u8; 16]> {
        Ok(self.id().to_be_bytes())
    }
}

#[derive(Clone, Debug)]
pub(super) struct Request<'a> {
    pub command: Command,
    pub place: Place,
    pub input: &'a [u8],
    /// The goal's id, or for `migrate` the SHA-256. Only `new` goes without.
    pub guard: Option<String>,
    pub revision: Option<String>,
    pub moment: Moment,
}

impl<'a> Request<'a> {
    /// With no guards.
    pub fn new(command: Command, place: Place, input: &'a [u8]) -> Self {
        Self {
            command,
            place,
            input,
            guard: None,
            revision: None,
            moment: Moment::default(),
        }
    }

    /// With the guards of a caller who has just read `files`.
    pub fn informed(mut self, files: &Entries) -> Self {
        let revision = |record: &Json| match &record["revision"] {
            Json::Integer(digits) => Some(digits.clone()),
            _ => None,
        };
        if self.command == Command::Migrate {
            self.guard = Some(legacy::sha256(self.place.bytes(files, "current.md")));
        } else if self.command.is_writer() {
            let goal = self.place.values(files, "current.md");
            let plain = |id: &&str| {
                id.bytes()
                    .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f' | b'-'))
            };
            self.guard = goal["id"]
                .as_str()
                .filter(plain)
                .filter(|id| !id.starts_with('-'))
                .map(str::to_owned);
            self.revision = match self.command {
                Command::Remember => revision(&self.place.values(files, "memory.md")),
                _ => revision(&goal),
            };
        }
        self
    }

    fn guard(&self) -> &str {
        self.guard
            .as_deref()
            .unwrap_or("00000000-0000-4000-8000-000000000000")
    }

    fn revision(&self) -> &str {
        self.revision.as_deref().unwrap_or("0")
    }

    pub fn call(&self) -> Call {
        let input = ("--input", Some("-"));
        let (id, revision) = (
            ("--goal-id", Some(self.guard())),
            ("--expected-revision", Some(self.revision())),
        );
        let options = match self.command {
            Command::Read | Command::Memory | Command::History | Command::Previous => vec![],
            Command::Start => vec![input],
            Command::New => {
                vec![
                    input,
                    (id.0, self.guard.as_deref()),
                    (revision.0, self.revision.as_deref()),
                ]
            }
            Command::Checkpoint | Command::Remember => vec![input, id, revision],
            Command::Clear => vec![id, revision],
            Command::Migrate => vec![input, ("--expected-sha256", Some(self.guard()))],
        };
        let options = options
            .into_iter()
            .filter_map(|(option, value)| Some([option, value?]))
            .flatten();
        let words = [
            "--workspace",
            WORKSPACE,
            "--state-dir",
            self.place.option,
            self.command.name(),
        ];
        Call::new(words.into_iter().chain(options)).with_stdin(self.input)
    }

    /// Runs the reference.
    pub fn execute(&self, disk: &MemoryDisk) -> Result<String, Error> {
        use goal_state::Command as Reference;
        let (input, goal_id, revision) = (self.input, self.guard(), &self.revision().parse()?);
        Store::new(disk, self.moment, WORKSPACE, self.place.option.as_ref()).execute(
            match self.command {
                Command::Read => Reference::Read,
                Command::Memory => Reference::Memory,
                Command::History => Reference::History,
                Command::Previous => Reference::Previous,
                Command::Start => Reference::Start { input },
                Command::New => Reference::New {
                    input,
                    goal_id: self.guard.as_deref(),
                    revision: self.revision.is_some().then_some(revision),
                },
                Command::Checkpoint => Reference::Checkpoint {
                    input,
                    goal_id,
                    revision,
                },
                Command::Clear => Reference::Clear { goal_id, revision },
                Command::Remember => Reference::Remember {
                    input,
                    goal_id,
                    revision,
                },
                Command::Migrate => Reference::Migrate {
                    input,
                    sha256: self.guard(),
                },
            },
        )
    }
}
