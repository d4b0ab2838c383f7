//! From a call to what it should do.

use std::time::SystemTime;

use super::allowed_refusal::{AllowedRefusal, INPUT_BYTES, open_point};
use super::arguments::{Arguments, INPUT, STATE_DIR, WORKSPACE};
use super::commands::Run;
use super::store::{Store, TimeOrder};
use super::values::spell_time;
use super::{Change, Command, Entry, Files, Json, Refusal, refuse, require};

/// One run of a helper.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Call {
    /// The words after the helper's own command.
    pub args: Vec<String>,
    pub stdin: Vec<u8>,
    /// The working directory, relative to the sandbox's root.
    pub cwd: String,
    /// Extra environment variables, on which nothing may depend.
    pub env: Vec<(String, String)>,
}

impl Call {
    pub fn new(args: impl IntoIterator<Item = impl Into<String>>) -> Call {
        Call {
            args: args.into_iter().map(Into::into).collect(),
            ..Call::default()
        }
    }

    pub fn with_stdin(self, stdin: impl Into<Vec<u8>>) -> Call {
        Call {
            stdin: stdin.into(),
            ..self
        }
    }

    /// The command that the arguments name, if they get that far.
    pub fn command(&self) -> Option<Command> {
        let mut arguments = Arguments::default();
        arguments
            .read(&self.args, &mut AllowedRefusal::default())
            .ok()
            .or(arguments.command)
    }
}

/// What a helper takes from outside: a random id and the clock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fresh {
    pub id: String,
    pub time: String,
}

impl Fresh {
    /// The given moment, with an id that no helper will draw.
    pub fn at(moment: SystemTime) -> Fresh {
        Fresh {
            id: "f7e5f7e5-f7e5-4f7e-8f7e-f7e5f7e5f7e5".into(),
            time: spell_time(moment),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Success {
    pub answer: Json,
    /// In the order in which they must reach the disk.
    pub changes: Vec<Change>,
}

/// What a call should do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub outcome: Result<Success, Refusal>,
    pub(super) command: Option<Command>,
    pub(super) allowed: AllowedRefusal,
    /// The absolute paths of the workspace and the state directory, if the arguments get far enough to name them.
    pub(super) workspace: Option<String>,
    pub(super) directory: Option<String>,
    /// The names of the damaged files in it.
    pub(super) damaged: Vec<String>,
}

impl Step {
    /// Whether an Open point lets a helper refuse, though the outcome is a success.
    pub fn may_refuse(&self) -> bool {
        self.allowed.refusal.is_none()
    }

    /// The files after the call. It leaves out `.lock`, which changes no answer.
    pub fn next(&self, files: &Files) -> Files {
        let mut next = files.clone();
        self.outcome
            .iter()
            .flat_map(|success| &success.changes)
            .for_each(|change| next.apply(change));
        next
    }
}

pub fn step(files: &Files, call: &Call, fresh: &Fresh) -> Step {
    step_in_order(files, call, fresh, TimeOrder::Instants)
}

/// What [`Command::READERS`] answer, given the global options; `None` stands for a refusal.
pub fn answers(files: &Files, global_options: &[&str]) -> [Option<Json>; 4] {
    Command::READERS.map(|reader| {
        let call = Call::new(global_options.iter().copied().chain([reader.name()]));
        step(files, &call, &Fresh::at(SystemTime::UNIX_EPOCH))
            .outcome
            .ok()
            .map(|success| success.answer)
    })
}

pub(super) fn step_in_order(files: &Files, call: &Call, fresh: &Fresh, order: TimeOrder) -> Step {
    let (mut arguments, mut allowed) = (Arguments::default(), AllowedRefusal::default());
    let command = arguments.read(&call.args, &mut allowed);
    let cwd = files.resolve(&files.root, &call.cwd).path;
    let place = locate(files, &cwd, &arguments, &mut allowed);
    let (workspace, directory) = place.as_ref().ok().cloned().unzip();
    let mut damaged = Vec::new();
    let outcome = command.and_then(|command| {
        let (workspace, directory) = place?;
        let mut store = Store {
            files,
            workspace,
            directory,
            order,
            allowed: &mut allowed,
        };
        require(
            !(files.locked && command.is_writer()),
            "lock.exclusive",
            "another process holds the lock",
        )?;
        let (input, input_size) = match arguments.get(INPUT) {
            None => (Json::Null, 0),
            Some("-") => read_input(&call.stdin, store.allowed)?,
            Some(path) => read_input(input_file(files, &cwd, path)?, store.allowed)?,
        };
        store.require_directory("")?;
        damaged.extend(store.survey(command).into_iter().map(str::to_owned));
        Run {
            store,
            arguments: &arguments,
            input,
            input_size,
            fresh,
        }
        .command(command)
    });
    Step {
        outcome,
        command: arguments.command,
        allowed,
        workspace,
        directory,
        damaged,
    }
}

/// The workspace's real path, and the state directory's with its own name left unresolved.
fn locate(
    files: &Files,
    cwd: &str,
    arguments: &Arguments,
    allowed: &mut AllowedRefusal,
) -> Result<(String, String), Refusal> {
    if arguments.get(WORKSPACE).is_none() {
        allowed.arguments_under("cli.workspace-default");
    }
    let named = arguments.get(WORKSPACE).unwrap_or(".");
    let state_dir = arguments.get(STATE_DIR).unwrap_or(".use-goal");
    if named.is_empty() || state_dir.is_empty() {
        allowed.arguments_under("open.odd-paths");
        return refuse("open.odd-paths", "a directory is named by the empty string");
    }
    let workspace = files.resolve(cwd, named).path;
    require(
        files.at(&workspace) == Some(&Entry::Directory),
        "cli.workspace-exists",
        "the workspace is no directory",
    )?;

    let (above, name) = match state_dir.trim_end_matches('/').rsplit_once('/') {
        Some((above, name)) => (format!("{above}/"), name),
        None => (String::new(), state_dir.trim_end_matches('/')),
    };
    let parent = files.resolve(&workspace, &above);
    if parent.links > 0 || parent.blocked {
        allowed.refusal_under("open.parent-symlink");
    }
    let writes = arguments.command.is_some_and(Command::is_writer);
    require(
        !(parent.blocked && writes),
        "cli.state-dir",
        "a parent of the state directory is no directory",
    )?;
    let directory = match name {
        "." | ".." => files.resolve(&parent.path, name).path,
        _ => format!("{}/{name}", parent.path),
    };
    Ok((workspace, directory))
}

fn input_file<'w>(files: &'w Files, cwd: &str, path: &str) -> Result<&'w [u8], Refusal> {
    let file = files
        .at(&files.resolve(cwd, path).path)
        .and_then(Entry::bytes);
    file.map_or_else(
        || refuse("cli.input-source", format!("{path:?} is no file")),
        Ok,
    )
}

/// The input's value and size.
fn read_input(bytes: &[u8], allowed: &mut AllowedRefusal) -> Result<(Json, usize), Refusal> {
    if encoding_rs::Encoding::for_bom(bytes).is_some() {
        allowed.refusal_under("open.bom");
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    require(
        !malformed,
        "input.unicode",
        "the input is not valid Unicode",
    )?;
    let input = Json::parse(text.as_bytes())?;
    if let Some(point) = open_point(&input).or((bytes.len() > INPUT_BYTES).then_some("open.limits"))
    {
        allowed.refusal_under(point);
    }
    Ok((input, bytes.len()))
}
