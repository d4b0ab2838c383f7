//! Leaves a failure as a directory with a shell script that repeats it. Only a fault, a pause or a rival
//! needs the runner.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fs_faults::{Source, Trace};

use crate::helper::context::Context;
use crate::helper::process::{Call, Sink};
use crate::helper::sandbox::{self, Content, Tree};
use crate::run::finding::Finding;
use crate::run::replay::{Act, Replay, Saved};
use crate::text::shell;
use crate::text::visible;

const SCRIPT: &str = "repro.sh";
const REPLAY: &str = "replay.json";

/// The shell line for `call`, with its environment and its redirection of stdout.
pub(crate) fn command_line(context: &Context, call: &Call) -> String {
    let env = if call.env.is_empty() {
        String::new()
    } else {
        format!("env {} ", shell::join(assignments(call)))
    };
    format!(
        "{env}{}{}",
        shell::join(context.argv(call)),
        redirection(call)
    )
}

fn assignments(call: &Call) -> impl Iterator<Item = OsString> {
    call.env
        .iter()
        .map(|(name, value)| [name.as_os_str(), value].join(OsStr::new("=")))
}

fn redirection(call: &Call) -> &'static str {
    match call.stdout {
        Sink::Captured | Sink::NonBlocking | Sink::Socket | Sink::Terminal => "",
        Sink::Full => " >/dev/full",
        Sink::Closed => " | true",
    }
}

/// Gives the script's path, or nothing for a finding that comes without a command and its files.
pub(crate) fn keep(
    parent: &Path,
    case: &str,
    finding: &Finding,
    context: &Context,
) -> anyhow::Result<Option<PathBuf>> {
    let replay = match (&finding.replay, &finding.call, &finding.files) {
        (Some(replay), ..) => replay.clone(),
        (None, Some(call), Some((root, files))) => Replay {
            root: root.clone(),
            files: files.clone(),
            acts: vec![Act::Run(call.clone())],
            ..Replay::default()
        },
        _ => return Ok(None),
    };
    fs::create_dir_all(parent)?;
    let directory = parent
        .canonicalize()?
        .join(format!("{case}--{}", finding.rule).replace('/', "--"));
    // An earlier run's directory may hold the user's notes too, so only what a run makes is replaced.
    if directory.join(SCRIPT).is_file() {
        sandbox::remove(&directory.join("before"))?;
    }
    fs::create_dir_all(&directory)?;
    fs::create_dir(directory.join("before"))?;

    // Records hold their workspace's path, so every mention of the old sandbox has to follow the move.
    let new_root = directory.join("sandbox");
    let relocation = Relocation {
        from: &replay.root,
        to: &new_root,
    };
    sandbox::lay_down(&directory.join("before"), &relocation.tree(&replay.files)?)?;

    let script = directory.join(SCRIPT);
    let about = visible::line(format!(
        "{case} breaks {}: {}",
        finding.rule, finding.message
    ));
    let (explanation, commands) = match &replay.acts[..] {
        [Act::Run(call)] if is_plain(call) => {
            fs::write(directory.join("stdin"), &call.stdin)?;
            (PLAIN, plain_commands(&relocation.call(call), context))
        }
        _ => {
            fs::write(
                directory.join(REPLAY),
                serde_json::to_vec(&relocation.saved(&replay, context))?,
            )?;
            let runner = shell::quote(std::env::current_exe()?);
            (
                WITH_FAULTS,
                format!(
                    "runner={runner}\nexec \"${{GOAL_CONFORM:-$runner}}\" replay \"$here/{REPLAY}\" \"$@\""
                ),
            )
        }
    };
    fs::write(
        &script,
        script_text(&about, explanation, &directory, &commands),
    )?;
    fs::set_permissions(&script, Permissions::from_mode(0o755))?;
    Ok(Some(script))
}

const PLAIN: &str = "\
# Copies before/ to sandbox/, and repeats the command there. Arguments go in front of the command, as in
# `./repro.sh strace -f`.";

const WITH_FAULTS: &str = "\
# Copies before/ to sandbox/, and repeats the command there with the same fault, pause or held lock. It exits as
# that command does. `./repro.sh --stop` leaves it stopped at the call, for a debugger. Other arguments go in
# front of the command.";

/// Whether a shell alone can start the call as the runner did.
fn is_plain(call: &Call) -> bool {
    let has_plain_streams = matches!(call.source, Source::Pipe | Source::File)
        && matches!(call.stdout, Sink::Captured | Sink::Full);
    has_plain_streams && call.trace.is_none() && !call.unprivileged
}

fn plain_commands(call: &Call, context: &Context) -> String {
    let exports: String = assignments(call)
        .map(|pair| format!("export {}\n", shell::quote(pair)))
        .collect();
    let (cwd, command) = (shell::quote(&call.cwd), shell::join(context.argv(call)));
    format!(
        "cd {cwd}\n{exports}exec \"$@\" {command} <\"$here/stdin\"{}",
        redirection(call)
    )
}

fn script_text(about: &str, explanation: &str, directory: &Path, commands: &str) -> String {
    let here = shell::quote(directory);
    format!(
        r#"#!/bin/sh
# {about}
#
{explanation}
set -eu
here={here}
rm -rf "$here/sandbox"
cp -RPp "$here/before" "$here/sandbox"
{commands}
"#
    )
}

struct Relocation<'a> {
    from: &'a Path,
    to: &'a Path,
}

impl Relocation<'_> {
    fn word(&self, word: impl AsRef<OsStr>) -> OsString {
        let (from, to) = (
            self.from.as_os_str().as_encoded_bytes(),
            self.to.as_os_str().as_encoded_bytes(),
        );
        OsString::from_vec(replace(word.as_ref().as_encoded_bytes(), from, to))
    }

    fn call(&self, call: &Call) -> Call {
        Call {
            args: call.args.iter().map(|arg| self.word(arg)).collect(),
            cwd: self.word(&call.cwd).into(),
            env: call
                .env
                .iter()
                .map(|(name, value)| (name.clone(), self.word(value)))
                .collect(),
            trace: call.trace.clone().map(|trace| Trace {
                root: self.word(&trace.root).into(),
                ..trace
            }),
            ..call.clone()
        }
    }

    fn saved(&self, replay: &Replay, context: &Context) -> Saved {
        let launch = |call: &Call| {
            let call = self.call(call);
            call.launch(context.argv(&call), context.timeout)
        };
        let act = |act: &Act| match act {
            Act::Run(call) => Act::Run(launch(call)),
            Act::Pause(call, site) => Act::Pause(launch(call), site.clone()),
            Act::Resume => Act::Resume,
            Act::Hold(path) => Act::Hold(self.word(path).into()),
        };
        Saved {
            goal_file: self.word(&replay.goal_file).into(),
            acts: replay.acts.iter().map(act).collect(),
        }
    }

    fn tree(&self, tree: &Tree) -> anyhow::Result<Tree> {
        // A record spells the path as a JSON string.
        let spelled =
            |path| serde_json::to_vec(path).map(|quoted| quoted[1..quoted.len() - 1].to_vec());
        let (from, to) = (spelled(self.from)?, spelled(self.to)?);
        let mut tree = tree.clone();
        for entry in tree.values_mut() {
            match &mut entry.content {
                Content::File(bytes) => *bytes = replace(bytes, &from, &to),
                Content::Symlink(target) => *target = self.word(&target).into(),
                _ => {}
            }
        }
        Ok(tree)
    }
}

fn replace(mut bytes: &[u8], from: &[u8], to: &[u8]) -> Vec<u8> {
    let mut replaced = Vec::with_capacity(bytes.len());
    while let Some(at) = bytes
        .windows(from.len().max(1))
        .position(|window| window == from)
    {
        replaced.extend([&bytes[..at], to].concat());
        bytes = &bytes[at + from.len()..];
    }
    replaced.extend(bytes);
    replaced
}
