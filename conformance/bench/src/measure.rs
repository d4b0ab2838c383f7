//! Times processes, and watches their memory.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{fs, path, thread};

use anyhow::{Context, Result, ensure};

pub struct Helper {
    pub words: Vec<OsString>,
}

impl Helper {
    /// Words that name files are made absolute, since calls run in other directories.
    pub fn new(words: impl IntoIterator<Item = OsString>) -> Self {
        let anchor = |word: OsString| match path::absolute(&word) {
            Ok(path) if path.is_file() => path.into(),
            _ => word,
        };
        Self {
            words: words.into_iter().map(anchor).collect(),
        }
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        // Cargo sets this for the benchmark; it would send every process's loader through extra directories.
        command
            .args(&self.words[1..])
            .env_remove("LD_LIBRARY_PATH")
            .stdin(Stdio::null())
            .stdout(Stdio::null());
        command
    }

    pub fn call(&self, workspace: &Path, args: &[&str]) -> Command {
        let mut command = self.command();
        command.arg("--workspace").arg(workspace).args(args);
        command
    }
}

/// The wall time of a command, which must succeed.
pub fn time(command: &mut Command) -> Result<Duration> {
    let started = Instant::now();
    let status = command
        .status()
        .with_context(|| format!("cannot start {command:?}"))?;
    let took = started.elapsed();
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(took)
}

/// The median time of each. They take turns, so that a change in the machine's load touches all alike.
pub fn medians<const N: usize>(
    rounds: usize,
    mut trials: [&mut dyn FnMut() -> Result<Duration>; N],
) -> Result<[Duration; N]> {
    let mut times = [const { Vec::new() }; N];
    for _ in 0..rounds {
        for (trial, times) in trials.iter_mut().zip(&mut times) {
            times.push(trial()?);
        }
    }
    Ok(times.map(|mut times| {
        times.sort();
        times[rounds / 2]
    }))
}

pub struct Watched {
    pub status: ExitStatus,
    pub took: Duration,
    /// Peak resident memory of the process itself, without its children.
    pub megabytes: f64,
}

/// Polls `/proc`, because `getrusage` would count this program's own memory and that of grandchildren.
pub fn watch(command: &mut Command) -> Result<Watched> {
    let started = Instant::now();
    let mut child = command
        .spawn()
        .with_context(|| format!("cannot start {command:?}"))?;
    let mut peak = None;
    loop {
        thread::sleep(Duration::from_millis(5));
        if let Some(status) = child.try_wait()? {
            // Off Linux there is no figure, and so no target is met.
            let megabytes = peak.map_or(f64::NAN, |kibibytes: f64| kibibytes * 1024.0 / 1e6);
            return Ok(Watched {
                status,
                took: started.elapsed(),
                megabytes,
            });
        }
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let high_water = status.lines().find_map(|line| {
            line.strip_prefix("VmHWM:")?
                .trim()
                .strip_suffix(" kB")?
                .parse()
                .ok()
        });
        peak = high_water.or(peak);
    }
}
