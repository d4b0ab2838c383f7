//! `goal-conform report`: merges shards, sets implementations side by side, and converts reports.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, bail, ensure};
use serde_json::Value;

use crate::report::version;
use crate::report::{self, OutputArgs, Report};
use crate::run::baseline::Baseline;
use crate::{suites, text};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Reports that --json wrote
    #[arg(required = true, value_name = "REPORT")]
    reports: Vec<PathBuf>,

    /// Record the run's failures in FILE, as `run --write-baseline` does
    #[arg(long, value_name = "FILE")]
    write_baseline: Option<PathBuf>,

    #[command(flatten)]
    outputs: OutputArgs,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let mut reports = Vec::new();
    for path in &args.reports {
        reports.extend(
            load(path).with_context(|| format!("cannot read the report {}", path.display()))?,
        );
    }
    let inputs: Vec<&Path> = args.reports.iter().map(PathBuf::as_path).collect();
    let outputs = args
        .outputs
        .prepare(&inputs, args.write_baseline.as_deref())?;
    let mut runs = report::merge(reports);
    if let Some(path) = &args.write_baseline {
        let [run] = &mut runs[..] else {
            bail!(
                "a baseline is for one implementation, but the reports are of {}",
                runs.len()
            );
        };
        Baseline::load_or_new(path)?.update(run, &suites::ids());
        *run = std::mem::take(run).conclude();
    }
    let names: Vec<String> = runs.iter().map(|run| run.name.clone()).collect();
    for (index, run) in runs.iter_mut().enumerate() {
        if names.iter().filter(|name| **name == run.name).count() > 1 {
            run.name = format!("{} #{}", run.name, index + 1);
        }
    }
    Ok(outputs.publish(&runs))
}

fn load(path: &Path) -> anyhow::Result<Vec<Report>> {
    let text = text::file::read(path)?;
    ensure!(!text.trim().is_empty(), "it is empty");
    match serde_json::from_str(&text).context("it is not JSON")? {
        Value::Array(items) if !items.is_empty() => items.into_iter().map(parse).collect(),
        single => Ok(vec![parse(single)?]),
    }
}

fn parse(value: Value) -> anyhow::Result<Report> {
    match value["report_version"].as_u64() {
        Some(known) if known == u64::from(version::REPORT) => Ok(serde_json::from_value(value)?),
        Some(other) => {
            bail!(
                "its report_version is {other}; use the goal-conform that wrote it, or a newer one"
            )
        }
        None => bail!(
            "it has no report_version that is a whole number, so `goal-conform run --json` did not write it"
        ),
    }
}
