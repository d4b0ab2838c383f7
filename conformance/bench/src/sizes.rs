//! Large records, and input past the limits.

use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::Bench;
use crate::measure::{Helper, medians, time};
use crate::samples::Workspace;
use crate::table::{Table, Target};

/// Growth is a ratio of costs per item, so 1 is linear; caches make the larger case somewhat dearer.
pub const LINEAR: Target = Target::AtMost(1.5);

const MIB: usize = 1 << 20;

pub fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let (small, large) = (progress(2 * MIB), progress(16 * MIB));
    let goal = |input| write_and_read(bench, ["checkpoint", "1", "read"], input);
    let [on_large, on_small] = medians(7, [&mut || goal(&large), &mut || goal(&small)])?;
    table.ratio(
        "checkpoint and read: 16 MiB record / 8 x 2 MiB",
        [on_large, on_small * 8],
        LINEAR,
    );

    let (few, many) = (entries(1_000), entries(10_000));
    let memory = |input| write_and_read(bench, ["remember", "0", "memory"], input);
    let [on_many, on_few] = medians(7, [&mut || memory(&many), &mut || memory(&few)])?;
    table.ratio(
        "remember and memory: 10,000 entries / 10 x 1,000",
        [on_many, on_few * 10],
        LINEAR,
    );

    let workspace = Workspace::started(bench)?;
    for (shape, input) in past_the_limits() {
        let took = refusal_under_cap(bench, &workspace, &workspace.input(input)?)?;
        table.figure(
            &format!("refused under 256 MB, seconds: {shape}"),
            took.as_secs_f64(),
            Target::AtMost(1.0),
            "",
        );
    }
    Ok(())
}

/// Input for a record of about `size` bytes, which holds each text twice.
fn progress(size: usize) -> String {
    let line = "Checked the \"naïve\" rounding of one more currency, and noted it.";
    json!({"progress": vec![line; size / (2 * line.len() + 9)]}).to_string()
}

fn entries(count: usize) -> String {
    let entry = |number| {
        json!({"id": format!("note-{number}"), "kind": "fact", "text": "Money rounds half to even.",
               "evidence": ["Read money.rs."], "valid_when": "money.rs is unchanged.", "verified": null})
    };
    Value::from_iter((0..count).map(entry)).to_string()
}

fn write_and_read(
    bench: &Bench,
    [writer, revision, reader]: [&str; 3],
    input: &str,
) -> Result<Duration> {
    let workspace = Workspace::started(bench)?;
    let input = workspace.input(input)?;
    let write = [
        writer,
        "--goal-id",
        &workspace.goal_id,
        "--expected-revision",
        revision,
        "--input",
        &input,
    ];
    Ok(time(&mut bench.reference.call(workspace.path(), &write))?
        + time(&mut bench.reference.call(workspace.path(), &[reader]))?)
}

/// All but the first three put the excess last, behind as much as 16 MiB allows of something costly to hold.
fn past_the_limits() -> [(&'static str, String); 9] {
    let room = 16 * MIB - 8192;
    let too_deep = "[".repeat(101);
    let behind = |unit: &str| format!("[{}{too_deep}", unit.repeat(room / unit.len()));
    let keys: String = (0..room / 11)
        .map(|number| format!("\"{number:06x}\":0,"))
        .collect();
    [
        ("300 MiB of input", " ".repeat(300 * MIB)),
        ("16 million levels", "[".repeat(16 * MIB)),
        ("16 million digits", "9".repeat(16 * MIB)),
        ("8 million integers", behind("0,")),
        ("3 million floats", behind("1e15,")),
        ("5 million arrays", behind("[],")),
        ("2 million objects", behind("{\"\":0},")),
        ("1.5 million keys", format!("[{{{keys}\"\":0}},{too_deep}")),
        (
            "16 million escapes",
            format!("[\"{}\",{too_deep}", "\x7f".repeat(room)),
        ),
    ]
}

fn refusal_under_cap(bench: &Bench, workspace: &Workspace, input: &str) -> Result<Duration> {
    let shell = ["/bin/sh", "-c", r#"ulimit -v 250000 && exec "$0" "$@""#].map(Into::into);
    let capped = Helper::new(shell.into_iter().chain(bench.reference.words.clone()));
    let started = Instant::now();
    let output = capped
        .call(workspace.path(), &["start", "--input", input])
        .stderr(Stdio::piped())
        .output()?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.code() == Some(1) && stderr.contains("limit"),
        "no refusal ({}): {stderr}",
        output.status
    );
    Ok(started.elapsed())
}
