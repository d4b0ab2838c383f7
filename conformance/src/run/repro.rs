//! Leaves a failure as a directory with a shell script that repeats its command without the runner.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::helper::context::Context;
use crate::helper::process::{Call, Sink};
use crate::helper::sandbox::{self, Content, Tree};
use crate::run::finding::Finding;
use crate::text::shell;
use crate::text::visible;

const SCRIPT: &str = "repro.sh";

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
    let (Some(call), Some((old_root, files))) = (&finding.call, &finding.files) else {
        return Ok(None);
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
        from: old_root,
        to: &new_root,
    };
    sandbox::lay_down(&directory.join("before"), &relocation.tree(files)?)?;
    fs::write(directory.join("stdin"), &call.stdin)?;

    let script = directory.join(SCRIPT);
    let about = visible::line(format!(
        "{case} breaks {}: {}",
        finding.rule, finding.message
    ));
    fs::write(
        &script,
        script_text(&about, &directory, &relocation.call(call), context),
    )?;
    fs::set_permissions(&script, Permissions::from_mode(0o755))?;
    Ok(Some(script))
}

fn script_text(about: &str, directory: &Path, call: &Call, context: &Context) -> String {
    let (here, cwd) = (shell::quote(directory), shell::quote(&call.cwd));
    let exports: String = assignments(call)
        .map(|pair| format!("export {}\n", shell::quote(pair)))
        .collect();
    let (command, redirection) = (shell::join(context.argv(call)), redirection(call));
    format!(
        r#"#!/bin/sh
# {about}
#
# Copies before/ to sandbox/, and repeats the command there. Arguments go in front of the command, as in
# `./{SCRIPT} strace -f`. A kill, a fault or a rival that the runner brought in is not repeated.
set -eu
here={here}
rm -rf "$here/sandbox"
cp -RPp "$here/before" "$here/sandbox"
cd {cwd}
{exports}exec "$@" {command} <"$here/stdin"{redirection}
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
            ..call.clone()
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
