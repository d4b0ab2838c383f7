//! `goal-conform export`: the golden cases as plain JSON, for a port's own unit tests.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use goal_fixtures::{Changes, Entry, Step};
use serde::Serialize;
use wildmatch::WildMatch;

const EXPORT_VERSION: u32 = 1;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Take only the cases whose id, group or rule matches; repeatable
    #[arg(long, value_name = "GLOB")]
    only: Vec<String>,

    /// The absolute path that the cases take for their sandbox
    #[arg(long, value_name = "DIR", default_value = "/sandbox")]
    sandbox: String,

    /// Export the cases in this file or directory instead
    #[arg(long, value_name = "PATH")]
    cases: Option<PathBuf>,
}

#[derive(Serialize)]
struct PlainCase<'a> {
    id: &'a str,
    rules: &'a [String],
    origin: String,
    steps: Vec<PlainStep<'a>>,
}

#[derive(Serialize)]
struct PlainStep<'a> {
    files: BTreeMap<String, PlainEntry<'a>>,
    args: Vec<String>,
    cwd: String,
    env: &'a BTreeMap<String, String>,
    world: &'a BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fault: Option<&'a str>,
    stdin: PlainEntry<'a>,
    exit: &'static str,
    /// JSON inside a string, since many parsers would round its numbers.
    stdout: Option<String>,
    after: BTreeMap<String, PlainEntry<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum PlainEntry<'a> {
    Text(&'a str),
    Hex(String),
    Symlink(String),
    Is(&'static str),
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let sandbox = args.sandbox.trim_end_matches('/');
    ensure!(
        sandbox.starts_with('/'),
        "--sandbox must be an absolute path below the root"
    );
    let mut cases = args
        .cases
        .as_deref()
        .map_or_else(goal_fixtures::embedded, goal_fixtures::load)?;
    let globs: Vec<_> = args.only.iter().map(|glob| WildMatch::new(glob)).collect();
    cases.retain(|case| {
        let group = case.id.split('/').take(1);
        let mut names = group.chain(
            [&case.id]
                .into_iter()
                .chain(&case.rules)
                .map(String::as_str),
        );
        globs.is_empty() || names.any(|name| globs.iter().any(|glob| glob.matches(name)))
    });
    ensure!(
        !cases.is_empty(),
        "--only matches no golden case; `goal-conform list` shows them"
    );

    // One case at a time, so that the large ones are never in memory together.
    let mut out = BufWriter::new(io::stdout().lock());
    write!(
        out,
        r#"{{"export_version":{EXPORT_VERSION},"sandbox":{},"#,
        serde_json::to_string(sandbox)?
    )?;
    write!(out, r#""now":"{}","fresh_ids":"#, goal_fixtures::NOW)?;
    let most_steps = cases
        .iter()
        .map(goal_fixtures::Case::calls)
        .max()
        .unwrap_or_default();
    out.write_all(&serde_json::to_vec(&Vec::from_iter(
        (1..=most_steps).map(goal_fixtures::fresh_id),
    ))?)?;
    for (index, case) in cases.iter().enumerate() {
        out.write_all(if index == 0 {
            b",\"cases\":[\n"
        } else {
            b",\n"
        })?;
        let steps = case.steps(sandbox)?;
        let (origin, steps) = (
            case.location.to_string(),
            steps.iter().map(plain_step).collect(),
        );
        out.write_all(&serde_json::to_vec(&PlainCase {
            id: &case.id,
            rules: &case.rules,
            origin,
            steps,
        })?)?;
    }
    out.write_all(b"\n]}\n")?;
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn plain_step(step: &Step) -> PlainStep<'_> {
    PlainStep {
        files: plain_changes(&step.files),
        args: step
            .args
            .iter()
            .map(|arg| arg.display().to_string())
            .collect(),
        cwd: step.cwd.display().to_string(),
        env: &step.env,
        world: &step.world,
        fault: step.fault.as_deref(),
        stdin: plain_bytes(&step.stdin),
        exit: step.exit.name(),
        stdout: step
            .exit
            .has_result()
            .then(|| String::from_utf8_lossy(&step.stdout).into_owned()),
        after: plain_changes(&step.after),
    }
}

fn plain_changes(changes: &Changes) -> BTreeMap<String, PlainEntry<'_>> {
    let plain = |entry| match entry {
        &Entry::Directory => PlainEntry::Is("directory"),
        Entry::Fifo => PlainEntry::Is("fifo"),
        Entry::Absent => PlainEntry::Is("absent"),
        Entry::Symlink(target) => PlainEntry::Symlink(target.display().to_string()),
        Entry::File(bytes) => plain_bytes(bytes),
    };
    changes
        .iter()
        .map(|(path, entry)| (path.display().to_string(), plain(entry)))
        .collect()
}

fn plain_bytes(bytes: &[u8]) -> PlainEntry<'_> {
    str::from_utf8(bytes).map_or_else(|_| PlainEntry::Hex(hex::encode(bytes)), PlainEntry::Text)
}
