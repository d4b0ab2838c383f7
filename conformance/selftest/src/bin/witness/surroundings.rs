//! What a helper owes to its surroundings, and what it should not take from them or leave in them.

use std::io::Write;
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use crate::args::Args;
use crate::json::Json;
use crate::store::Store;
use crate::switches::defect;
use crate::{Result, require, spell, streams};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub fn before(args: &Args) -> Result {
    if defect("working-directory-needed") {
        env::current_dir()?;
    }
    require(
        !defect("home-needed") || env::var_os("HOME").is_some(),
        "HOME is not set",
    )?;
    require(
        !(defect("closed-stdin-refused") && was_closed("/dev/stdin")),
        "there is no stdin",
    )?;
    if defect("stdin-always-read") && args.get("--input") != Some("-") {
        streams::read_stdin()?;
    }
    Ok(())
}

pub fn after_writing(store: &Store, answer: &Result<Json>) -> io::Result<()> {
    let workspace = Path::new(&store.workspace);
    if rustix::process::geteuid().is_root()
        && !defect("owner-not-kept")
        && let Ok(owner) = workspace.metadata()
        && owner.uid() != 0
    {
        let is_inside = |path: &&Path| path.starts_with(workspace) && *path != workspace;
        let topmost = store.directory.ancestors().take_while(is_inside).last();
        give_away(topmost.unwrap_or(&store.directory), &owner)?;
    }
    let Ok(answer) = answer else { return Ok(()) };
    if defect("edits-gitignore") && workspace.join(".git").exists() {
        append(&workspace.join(".gitignore"), ".use-goal\n")?;
    }
    if defect("cache-outside") {
        // Beside the sandbox, so that the runner tidies it up.
        let _ = fs::write(workspace.join("../../cache"), spell::value(answer));
    }
    if defect("old-archives-pruned") {
        for entry in fs::read_dir(store.history_directory())
            .into_iter()
            .flatten()
        {
            let path = entry?.path();
            if is_older(&path, 365) {
                fs::remove_file(path)?;
            }
        }
    }
    if defect("answer-lands-in-record") && was_closed("/dev/stdout") {
        append(&store.directory.join("current.md"), &spell::value(answer))?;
    }
    Ok(())
}

/// Rust's runtime puts `/dev/null` in the place of a closed stream.
fn was_closed(stream: &str) -> bool {
    fs::read_link(stream)
        .and_then(fs::read_link)
        .is_ok_and(|target| target == Path::new("/dev/null"))
}

fn give_away(path: &Path, owner: &fs::Metadata) -> io::Result<()> {
    lchown(path, Some(owner.uid()), Some(owner.gid()))?;
    fs::read_dir(path)
        .into_iter()
        .flatten()
        .try_for_each(|entry| give_away(&entry?.path(), owner))
}

fn append(path: &Path, text: &str) -> io::Result<()> {
    fs::File::options()
        .append(true)
        .create(true)
        .open(path)?
        .write_all(text.as_bytes())
}

pub fn is_older(path: &Path, days: u32) -> bool {
    let changed = path.metadata().and_then(|metadata| metadata.modified());
    changed.is_ok_and(|changed| changed.elapsed().is_ok_and(|age| age > DAY * days))
}

/// A path as it was given.
pub fn named(path: &str) -> PathBuf {
    match (path.strip_prefix("~/"), env::home_dir()) {
        (Some(rest), Some(home)) if defect("tilde-expanded") => home.join(rest),
        _ => path.into(),
    }
}
