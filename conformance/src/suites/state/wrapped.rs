//! Finds the helper's own command line behind its wrappers.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use bstr::ByteSlice;
use fs_faults::Trace;

use super::scenes::WORKSPACE;
use crate::helper::context::Context;
use crate::helper::process::Call;

/// The command of the process that looks at the workspace when `command` is asked to read. `None` if that is
/// `command` itself, or cannot be told, as without the tracer.
pub(super) fn innermost(context: &Context, command: &[OsString]) -> Option<Vec<OsString>> {
    let sandbox = context.sandbox().ok()?;
    let workspace = sandbox.path().join(WORKSPACE);
    fs::create_dir(&workspace).ok()?;
    let call = Call {
        stand_in: Some(command.to_vec()),
        trace: Some(Trace::everything(&workspace)),
        // A wrapper may look at the directory that it starts in.
        cwd: sandbox.path().into(),
        ..Call::read(&workspace)
    };
    let mut running = context.spawn(&call).ok()?;
    let mut found = None;
    while running.next_call().ok()?.is_some() {
        running.perform(None).ok()?;
        let process = PathBuf::from(format!("/proc/{}", running.caller()?));
        if let Some(words) = strings(&process.join("cmdline"))
            .ok()?
            .strip_suffix(&call.args[..])
        {
            found = (words != command)
                .then(|| restartable(&process, words))
                .transpose()
                .ok()?;
        }
    }
    found
}

/// The words, fit to be started anywhere, and with the variables that the wrappers have set.
fn restartable(process: &Path, words: &[OsString]) -> io::Result<Vec<OsString>> {
    let mut variables = strings(&process.join("environ"))?;
    let cwd = fs::read_link(process.join("cwd"))?;
    let mut words = words.to_vec();
    if let Some(program) = words.first_mut()
        && let Some(path) = variables
            .iter()
            .map(split)
            .find(|(name, _)| *name == "PATH")
        && let Some(found) = find_program(program, path.1)
    {
        *program = found.into();
    }
    for word in &mut words {
        if cwd.join(&*word).is_file() {
            *word = cwd.join(&*word).into();
        }
    }
    variables.retain(|entry| {
        let (name, value) = split(entry);
        env::var_os(name).is_none_or(|ours| ours != value)
    });
    Ok([vec!["env".into()], variables, words].concat())
}

pub(super) fn find_program(name: &OsStr, path: &OsStr) -> Option<PathBuf> {
    env::split_paths(path)
        .filter(|_| !name.as_bytes().contains(&b'/'))
        .map(|directory| directory.join(name))
        .find(|file| file.is_file())
}

fn split(variable: &OsString) -> (&OsStr, &OsStr) {
    let (name, value) = variable.as_bytes().split_once_str("=").unwrap_or_default();
    (OsStr::from_bytes(name), OsStr::from_bytes(value))
}

fn strings(file: &Path) -> io::Result<Vec<OsString>> {
    let bytes = fs::read(file)?;
    let strings = bytes.strip_suffix(b"\0").unwrap_or(&bytes).split_str("\0");
    Ok(strings.map(|it| OsStr::from_bytes(it).into()).collect())
}
