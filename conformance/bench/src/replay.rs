//! Makes the calls that `call-recorder` saved again, with nothing looking at what they do.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use walkdir::WalkDir;

use crate::measure::Helper;

struct Call {
    /// The directory that `call-recorder` left.
    saved: PathBuf,
    cwd: PathBuf,
    args: Vec<OsString>,
    exit_code: i32,
}

enum Entry {
    Directory,
    File(Vec<u8>),
    Symlink(PathBuf),
    Fifo,
}

/// The calls of each sandbox, in order.
pub struct Recording(Vec<(PathBuf, Vec<Call>)>);

#[derive(Default)]
pub struct Replayed {
    pub took: Duration,
    pub ended_alike: usize,
}

impl Recording {
    pub fn load(log: &Path) -> Result<Self> {
        let mut sandboxes = BTreeMap::<PathBuf, Vec<Call>>::new();
        for saved in WalkDir::new(log)
            .min_depth(1)
            .max_depth(1)
            .sort_by_file_name()
        {
            let saved = saved?.into_path();
            // A call that the runner killed has no ending.
            let Ok(json) = fs::read(saved.join("call.json")) else {
                continue;
            };
            let (sandbox, cwd, args, exit_code): (_, _, Vec<Vec<u8>>, _) =
                serde_json::from_slice(&json)?;
            let args = args.into_iter().map(OsString::from_vec).collect();
            sandboxes.entry(sandbox).or_default().push(Call {
                saved,
                cwd,
                args,
                exit_code,
            });
        }
        Ok(Self(sandboxes.into_iter().collect()))
    }

    pub fn calls(&self) -> usize {
        self.0.iter().map(|(_, calls)| calls.len()).sum()
    }

    /// Gives the time that counts, spread evenly over the threads.
    pub fn replay(&self, helper: &Helper, threads: usize) -> Result<Replayed> {
        let next = AtomicUsize::new(0);
        let shares = on_threads(threads, || {
            let mut replayed = Replayed::default();
            while let Some((sandbox, calls)) = self.0.get(next.fetch_add(1, Ordering::Relaxed)) {
                replay_sandbox(helper, sandbox, calls, &mut replayed)?;
            }
            Ok(replayed)
        })?;
        Ok(Replayed {
            took: shares
                .iter()
                .map(|share| share.took)
                .sum::<Duration>()
                .div_f64(threads as f64),
            ended_alike: shares.iter().map(|share| share.ended_alike).sum(),
        })
    }
}

pub fn on_threads<T: Send>(threads: usize, work: impl Fn() -> Result<T> + Sync) -> Result<Vec<T>> {
    thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(&work)).collect();
        workers
            .into_iter()
            .map(|worker| worker.join().map_err(|_| anyhow!("a thread panicked"))?)
            .collect()
    })
}

/// Counts making the sandbox, each call, and removing the sandbox. New goals get other ids than in the
/// recording, so the files are put back between calls; the runner has no such work, and it is not counted.
fn replay_sandbox(
    helper: &Helper,
    sandbox: &Path,
    calls: &[Call],
    replayed: &mut Replayed,
) -> Result<()> {
    for (number, call) in calls.iter().enumerate() {
        let files = read_tree(&call.saved.join("files"))?;
        let mut command = helper.command();
        command
            .args(&call.args)
            .current_dir(&call.cwd)
            .stdin(File::open(call.saved.join("stdin"))?);

        let began = Instant::now();
        lay_down(sandbox, &files)?;
        let laid = Instant::now();
        let output = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .output()?;
        let called = Instant::now();
        fs::remove_dir_all(sandbox)?;
        let from = if number == 0 { began } else { laid };
        let until = if number + 1 == calls.len() {
            Instant::now()
        } else {
            called
        };
        replayed.took += until - from;
        replayed.ended_alike += usize::from(output.status.code() == Some(call.exit_code));
    }
    Ok(())
}

fn read_tree(root: &Path) -> Result<Vec<(PathBuf, Entry)>> {
    let read = |found: walkdir::Result<walkdir::DirEntry>| {
        let found = found?;
        let entry = match found.file_type() {
            kind if kind.is_dir() => Entry::Directory,
            kind if kind.is_file() => Entry::File(fs::read(found.path())?),
            kind if kind.is_symlink() => Entry::Symlink(fs::read_link(found.path())?),
            _ => Entry::Fifo,
        };
        Ok((found.path().strip_prefix(root)?.to_owned(), entry))
    };
    WalkDir::new(root).into_iter().map(read).collect()
}

fn lay_down(sandbox: &Path, files: &[(PathBuf, Entry)]) -> Result<()> {
    for (path, entry) in files {
        let path = sandbox.join(path);
        match entry {
            Entry::Directory => fs::create_dir_all(path)?,
            Entry::File(bytes) => fs::write(path, bytes)?,
            Entry::Symlink(target) => symlink(target, path)?,
            Entry::Fifo => drop(Command::new("mkfifo").arg(path).status()?),
        }
    }
    Ok(())
}
