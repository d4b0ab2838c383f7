//! What the runner costs beyond the helper's own work.

use std::num::NonZeroUsize;
use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::Bench;
use crate::measure::{Helper, Watched, medians, time, watch};
use crate::replay::{Recording, on_threads};
use crate::samples::Workspace;
use crate::table::{Table, Target};

const TRACED: [&str; 4] = ["crash", "io", "power", "race"];

pub fn on_reference(bench: &Bench, table: &mut Table) -> Result<()> {
    let (sandboxes, log) = (bench.scratch()?, bench.scratch()?);
    let groups = |option| {
        TRACED
            .into_iter()
            .flat_map(|group| [option, group])
            .collect::<Vec<_>>()
    };
    let run = |options: &[&str], helper: &Helper| conform(bench, sandboxes.path(), options, helper);

    let recorder = [
        &bench.tools.join("call-recorder"),
        sandboxes.path(),
        log.path(),
    ]
    .map(Into::into);
    run(
        &groups("--skip"),
        &Helper::new(recorder.into_iter().chain(bench.reference.words.clone())),
    )?;
    let recording = Recording::load(log.path())?;
    let mut alike = 0;
    let mut replay = || {
        let replayed = recording.replay(&bench.reference, cores())?;
        alike = replayed.ended_alike;
        Ok(replayed.took)
    };
    let [untraced, bare] = medians(
        3,
        [
            &mut || Ok(run(&groups("--skip"), &bench.reference)?.0.took),
            &mut replay,
        ],
    )?;
    table.ratio(
        "untraced groups / bare replay",
        [untraced, bare],
        Target::AtMost(1.5),
    );
    let share = 100.0 * alike as f64 / recording.calls() as f64;
    table.figure(
        "replayed calls that end as recorded, %",
        share,
        Target::None,
        &format!("{alike} of {}", recording.calls()),
    );

    let (traced, _) = run(&groups("--only"), &bench.reference)?;
    table.ratio(
        "traced groups / that bare replay",
        [traced.took, bare],
        Target::None,
    );
    let (whole, calls) = run(&[], &bench.reference)?;
    table.figure(
        "whole run on goal-state, seconds",
        whole.took.as_secs_f64(),
        Target::AtMost(15.0),
        &format!("{calls} calls"),
    );
    table.figure(
        "the runner's peak memory on goal-state, MB",
        whole.megabytes,
        Target::AtMost(200.0),
        "",
    );
    Ok(())
}

pub fn on_peer(bench: &Bench, table: &mut Table) -> Result<()> {
    const READS: u32 = 100;
    let workspace = Workspace::started(bench)?;
    // With every core busy, as in the run: a call takes longer beside others than alone.
    let read_on_each_core = || {
        let read = || {
            (0..READS)
                .map(|_| time(&mut bench.peer.call(workspace.path(), &["read"])))
                .sum()
        };
        let busy: Duration = on_threads::<Duration>(cores(), read)?.into_iter().sum();
        anyhow::Ok(busy.div_f64(f64::from(READS) * cores() as f64))
    };
    let before = read_on_each_core()?;
    let (whole, calls) = conform(bench, bench.scratch()?.path(), &[], &bench.peer)?;
    let read = (before + read_on_each_core()?) / 2;

    let reads = whole.took.div_duration_f64(read) * cores() as f64 / calls as f64;
    let detail = format!(
        "{:.1?} x {} cores / {read:.1?}; {calls} calls",
        whole.took,
        cores()
    );
    table.figure(
        "a call of the whole run on the peer, in its own `read` calls",
        reads,
        Target::AtMost(1.25),
        &detail,
    );
    let (smoke, calls) = conform(bench, bench.scratch()?.path(), &["--smoke"], &bench.peer)?;
    table.figure(
        "--smoke on the peer, seconds",
        smoke.took.as_secs_f64(),
        Target::AtMost(5.0),
        &format!("{calls} calls"),
    );
    table.figure(
        "the runner's peak memory on the peer, MB",
        whole.megabytes,
        Target::AtMost(200.0),
        "",
    );
    Ok(())
}

fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

/// Runs the suite to a verdict, and gives the number of helper calls too.
fn conform(
    bench: &Bench,
    sandboxes: &Path,
    options: &[&str],
    helper: &Helper,
) -> Result<(Watched, u64)> {
    let scratch = bench.scratch()?;
    let report = scratch.path().join("report.json");
    let mut command = Helper::new([bench.binaries.join("goal-conform").into()]).command();
    command
        .current_dir(scratch.path())
        .arg("run")
        .args(options)
        .arg("--tmp-dir")
        .arg(sandboxes);
    let watched = watch(
        command
            .arg("--json")
            .arg(&report)
            .arg("--")
            .args(&helper.words),
    )?;
    ensure!(
        matches!(watched.status.code(), Some(0 | 1)),
        "{command:?} reached no verdict ({})",
        watched.status
    );
    let report: Value = serde_json::from_slice(&fs::read(report)?)?;
    Ok((
        watched,
        report["invocations"]
            .as_u64()
            .context("the report does not count its calls")?,
    ))
}
