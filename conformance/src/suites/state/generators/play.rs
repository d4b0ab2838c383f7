//! Acts a script out in a sandbox, with the model judging every call.

use std::io;
use std::time::SystemTime;

use bstr::ByteSlice;
use fs_faults::Injection;
use goal_spec::state::{Call, Command, Entry, Files, Fresh, Json, legacy, record};

use super::behaviour;
use super::fault::{self, Faults};
use super::form::{SANDBOX, STORED_GOAL_ID};
use super::script::{Action, IdGuard, LEGACY_HASH, Request, RevisionGuard, Script};
use crate::helper::context::Context;
use crate::helper::process::Exit;
use crate::run::case::{CaseResult, Checked};
use crate::run::finding::Finding;
use crate::suites::state::scenes::{self, CURRENT, MEMORY, STATE_DIR, WORKSPACE};
use crate::suites::state::{Judged, Session};

const INPUT_FILE: &str = "input.json";
const NO_GOAL: &str = "00000000-0000-4000-8000-000000000000";

#[derive(Default)]
pub(super) struct Played {
    pub result: CaseResult,
    /// Those that were not killed.
    pub calls: Vec<PlayedCall>,
    /// Those that met a fault, and broke a rule.
    pub faulted: Vec<FaultedCall>,
}

pub(super) struct FaultedCall {
    pub call: Call,
    pub before: Files,
    pub fault: Injection,
    pub rules: Vec<String>,
}

pub(super) struct PlayedCall {
    pub call: Call,
    /// Without what its world added.
    pub before: Files,
    pub judged: Judged,
    pub after: Files,
}

pub(super) fn play(context: &Context, script: &Script, faults: Faults) -> io::Result<Played> {
    let mut session = Session::new(context)?;
    let mut played = Played::default();
    let mut stage = Stage::default();
    for (index, action) in script.iter().enumerate() {
        let mut request = None;
        session.edit(|files| request = stage.prepare(files, action))?;
        let Some((call, Request { manner, world, .. })) = request else {
            continue;
        };
        let fresh = fresh(index);
        if let Some(changes) = manner.fault {
            let (before, known) = (session.files().clone(), played.result.findings.len());
            fault::interrupt(
                context,
                &mut session,
                &call,
                &fresh,
                changes,
                faults,
                &mut played.result,
            )?;
            let rules = Vec::from_iter(
                played.result.findings[known..]
                    .iter()
                    .map(|it| it.rule.clone()),
            );
            if !rules.is_empty() {
                let fault = fault::injection(changes);
                played.faulted.push(FaultedCall {
                    call,
                    before,
                    fault,
                    rules,
                });
            }
            continue;
        }

        let by_peer = manner.by_peer && context.peer().is_some();
        let before = session.files().clone();
        let judged = session.run_in(&call, world, by_peer)?;
        let after = session.files().clone();
        played.result.behaviours.push(behaviour::of(&call, &judged));
        for (mut finding, violation) in judged.findings().into_iter().zip(&judged.violations) {
            if faults == Faults::Traced
                && judged.world.is_plain()
                && let Some(signature) = behaviour::signature(violation)
            {
                finding.cause = signature;
            }
            played.result.findings.push(if by_peer {
                of_the_peer(finding)
            } else {
                finding
            });
        }
        if judged.breaks_a_must() && judged.world.is_plain() {
            // The rest of the script starts from what should have happened, and may show other defects.
            session.put_right(&judged, &call, &fresh)?;
        }
        let hung = matches!(judged.output.exit, Exit::TimedOut(_));
        played.calls.push(PlayedCall {
            call,
            before,
            judged,
            after,
        });
        if hung || context.cancelled() {
            return Ok(played);
        }
    }
    played.result.checked = Checked::All;
    Ok(played)
}

/// For a write that the runner makes in the helper's place.
fn fresh(index: usize) -> Fresh {
    Fresh {
        id: format!("57a9ed00-0000-4000-8000-{index:012}"),
        ..Fresh::at(SystemTime::now())
    }
}

fn of_the_peer(finding: Finding) -> Finding {
    Finding {
        message: format!("the peer: {}", finding.message),
        cause: format!("peer {}", finding.cause),
        ..finding
    }
}

/// Turns actions into files and calls.
#[derive(Default)]
pub(super) struct Stage {
    /// Every goal that has been current, the latest last.
    ids: Vec<String>,
}

impl Stage {
    /// Makes the action's changes to the files, and gives its call if it is one.
    pub fn prepare<'a>(
        &mut self,
        files: &mut Files,
        action: &'a Action,
    ) -> Option<(Call, &'a Request)> {
        match action {
            Action::Call(request) => return Some((self.call(files, request), request)),
            Action::Store(stored) => {
                let root = Json::from(files.root.as_str()).to_string();
                let bytes = stored
                    .bytes()
                    .replace(format!("\"{SANDBOX}"), &root[..root.len() - 1]);
                files.put(
                    &format!("{STATE_DIR}/{}", stored.name()),
                    Entry::file(bytes),
                );
            }
            Action::Put(name, bytes) => {
                let name = name.replace(LEGACY_HASH, &hash_of_current(files));
                files.put(&format!("{STATE_DIR}/{name}"), Entry::file(bytes));
            }
            Action::Archives(count) => scenes::add_archives(files, *count),
            Action::Wipe => files.entries.retain(|path, _| !path.starts_with(STATE_DIR)),
        }
        None
    }

    fn call(
        &mut self,
        files: &mut Files,
        Request {
            command,
            input,
            manner,
            ..
        }: &Request,
    ) -> Call {
        let mut call = Call::new([
            "--workspace",
            &format!("{}/{WORKSPACE}", files.root),
            command.name(),
        ]);
        let options = match command {
            Command::Migrate => {
                let hash = hash_of_current(files);
                let hash = if manner.id == IdGuard::Current {
                    hash
                } else {
                    last_digit_off(hash)
                };
                vec![("--expected-sha256", Some(hash))]
            }
            Command::New
                if !files.entries.contains_key(CURRENT) && manner.id == IdGuard::Current =>
            {
                Vec::new()
            }
            Command::New | Command::Checkpoint | Command::Clear | Command::Remember => vec![
                ("--goal-id", self.id(files, manner.id)),
                (
                    "--expected-revision",
                    revision(files, *command, manner.revision),
                ),
            ],
            _ => Vec::new(),
        };
        call.args.extend(
            options
                .into_iter()
                .filter_map(|(option, value)| Some([option.into(), value?]))
                .flatten(),
        );
        if !command.is_writer() || *command == Command::Clear {
            return call;
        }
        if manner.from_file {
            files.put(INPUT_FILE, Entry::file(input.bytes()));
        } else {
            call.stdin = input.bytes();
        }
        call.args
            .extend(["--input", if manner.from_file { INPUT_FILE } else { "-" }].map(String::from));
        call
    }

    fn id(&mut self, files: &Files, guard: IdGuard) -> Option<String> {
        let current = match stored(files, CURRENT, "id") {
            Some(Json::String(id))
                if id
                    .bytes()
                    .all(|byte| byte.is_ascii_hexdigit() || byte == b'-') =>
            {
                id
            }
            // A helper that overlooks the damage should find nothing else to refuse.
            _ if files.entries.contains_key(CURRENT) => STORED_GOAL_ID.to_owned(),
            _ => self.ids.last().map_or(NO_GOAL, String::as_str).to_owned(),
        };
        self.ids.retain(|id| *id != current);
        self.ids.push(current.clone());
        match guard {
            IdGuard::Current => Some(current),
            IdGuard::Earlier(back) => Some(
                self.ids
                    .iter()
                    .rev()
                    .nth(back + 1)
                    .map_or(NO_GOAL, String::as_str)
                    .into(),
            ),
            IdGuard::LastDigitOff => Some(last_digit_off(current)),
            IdGuard::Missing => None,
        }
    }
}

fn revision(files: &Files, command: Command, guard: RevisionGuard) -> Option<String> {
    let of = |path: &str| match stored(files, path, "revision") {
        Some(Json::Integer(digits)) => digits,
        _ => u8::from(files.entries.contains_key(path)).to_string(),
    };
    let (due, other) = if command == Command::Remember {
        (MEMORY, CURRENT)
    } else {
        (CURRENT, MEMORY)
    };
    match guard {
        RevisionGuard::Current => Some(of(due)),
        RevisionGuard::Off(by) => Some(
            of(due)
                .parse::<i128>()
                .unwrap_or(0)
                .saturating_add(by.into())
                .to_string(),
        ),
        RevisionGuard::OfTheOtherRecord => Some(of(other)),
        RevisionGuard::Word(word) => Some(word.to_owned()),
        RevisionGuard::Missing => None,
    }
}

/// One value of a record file, valid or not.
pub(super) fn stored(files: &Files, path: &str, key: &str) -> Option<Json> {
    record::values(files.entries.get(path)?.bytes()?)
        .ok()?
        .get(key)
        .cloned()
}

fn hash_of_current(files: &Files) -> String {
    legacy::sha256(
        files
            .entries
            .get(CURRENT)
            .and_then(Entry::bytes)
            .unwrap_or_default(),
    )
}

fn last_digit_off(mut hex: String) -> String {
    let last = hex.pop();
    hex + if last == Some('0') { "1" } else { "0" }
}
