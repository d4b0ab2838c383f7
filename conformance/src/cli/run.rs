//! `goal-conform run`: selects cases, runs them, and reports.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::ValueEnum;

use crate::helper::context::Context;
use crate::helper::interrupt;
use crate::helper::{self, HelperArgs};
use crate::report::Suite;
use crate::report::{NOTHING_SELECTED, Outcome, OutputArgs, Report, Verdict};
use crate::run::baseline::Baseline;
use crate::run::case::{Case, Settings};
use crate::run::execute::Executor;
use crate::run::grade::Grader;
use crate::run::last_failed::LastFailed;
use crate::run::select::{self, SelectArgs};
use crate::text::shell;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Fail on a broken SHOULD too
    #[arg(long)]
    strict: bool,

    /// Stop at the first failure
    #[arg(long)]
    fail_fast: bool,

    /// How many cases to run at once [default: two more than there are cores]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,

    /// Accept the known failures in FILE, and fail on its stale entries
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,

    /// Record this run's failures in FILE, keeping its comments and the entries of cases that did not run
    #[arg(long, value_name = "FILE")]
    write_baseline: Option<PathBuf>,

    /// Leave each failure in DIR, with a shell script that repeats its command
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,

    /// What reports call the implementation [default: its command]
    #[arg(long)]
    name: Option<String>,

    #[command(flatten)]
    helper: HelperArgs,

    #[command(flatten)]
    select: SelectArgs,

    /// Run the cases in this file or directory, in place of the built-in ones
    #[arg(long, value_name = "PATH")]
    cases: Option<PathBuf>,

    /// Take only the cases that failed when they last ran on this helper
    #[arg(long)]
    last_failed: bool,

    #[command(flatten)]
    outputs: OutputArgs,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let started = Instant::now();
    let baseline = args
        .baseline
        .as_deref()
        .map(Baseline::load)
        .transpose()?
        .unwrap_or_default();
    let baseline_to_write = args
        .write_baseline
        .as_deref()
        .map(Baseline::load_or_new)
        .transpose()?;
    let grader = Grader {
        strict: args.strict,
        baseline,
        keep: args.keep.clone(),
    };
    let mut all = args
        .select
        .suite
        .cases(&args.select.settings(args.helper.peer.is_some()));
    let mut cases_in_suite = all.len();
    if let Some(path) = &args.cases {
        let saved = args.select.suite.saved_cases(path)?;
        // The built-in cases still count, so that such a run is never taken for a complete one.
        cases_in_suite += saved.len();
        all.splice(1.., saved);
    }
    let outputs = args.outputs.open()?;

    let last_failed = LastFailed::load(args.select.suite, &helper::anchored(&args.helper.helper));
    let selection = args.select.select(&all, |case| {
        !args.last_failed || last_failed.ids.contains(&case.id)
    });
    let mut report = Report::new(args.select.suite, shell::join(&args.helper.helper));
    report = Report {
        name: args.name.clone().unwrap_or(report.name),
        seed: args.select.seed,
        strict: args.strict,
        shard: args.select.shard,
        selection: selection.digest,
        cases_in_suite,
        notes: selection.notes,
        ..report
    };
    match all.first().filter(|_| !selection.cases.is_empty()) {
        Some(trial) => {
            if let Err(error) = execute(args, &grader, trial, &selection.cases, &mut report) {
                report.problems.push(format!("{error:#}"));
            }
        }
        None if args.last_failed && last_failed.ids.is_empty() => {
            report
                .problems
                .push("no failure is on record for this helper; run without --last-failed".into());
        }
        None => report.problems.push(NOTHING_SELECTED.into()),
    }
    if interrupt::received() {
        return Ok(Verdict::Incomplete.into());
    }

    // A trial that fails by itself says nothing about the other cases.
    if report.invocations > 1 || !last_failed.ids.is_empty() {
        last_failed.update(&report.cases);
    }
    if args.baseline.is_some() || baseline_to_write.is_some() {
        settle_baselines(
            &grader.baseline,
            baseline_to_write.as_ref(),
            &all,
            &mut report,
        );
    }
    report.seconds = started.elapsed().as_millis() as f64 / 1000.0;
    Ok(outputs.publish(&[report.conclude()]))
}

fn execute(
    args: &Args,
    grader: &Grader,
    trial: &Case,
    cases: &[&Case],
    report: &mut Report,
) -> anyhow::Result<()> {
    let context = Context::new(&args.helper, args.select.seed)?;
    // A baseline has to hold every failure, however long the hangs take.
    let patient = args.write_baseline.is_some();
    let executor = Executor {
        context: &context,
        grader,
        jobs: args.jobs,
        fail_fast: args.fail_fast,
        patient,
    };
    report.cases = executor.run(trial, cases)?;
    report.invocations = context.invocations();
    for case in report
        .cases
        .iter_mut()
        .filter(|case| !case.findings.is_empty())
    {
        case.rerun = Some(rerun_line(args, &context, &case.id));
    }
    Ok(())
}

fn settle_baselines(
    given: &Baseline,
    to_write: Option<&Baseline>,
    listed: &[Case],
    report: &mut Report,
) {
    // An entry may be for a case that only other options bring in.
    let everything = Settings {
        thorough: true,
        has_peer: true,
    };
    let others = Suite::value_variants()
        .iter()
        .flat_map(|suite| suite.cases(&everything))
        .map(|case| case.id);
    let ids: BTreeSet<String> = listed
        .iter()
        .map(|case| case.id.clone())
        .chain(others)
        .collect();

    report.stale = given.stale(&report.cases, &ids);
    match to_write.map(|baseline| baseline.update(&report.cases, &ids)) {
        Some(Ok(entries)) => {
            let gap = if report.count(Outcome::NotRun) > 0 {
                ", but some cases did not run"
            } else {
                ""
            };
            report
                .notes
                .push(format!("the baseline is written (entries: {entries}){gap}"));
        }
        Some(Err(error)) => report
            .problems
            .push(format!("cannot write the baseline: {error}")),
        None => {}
    }
}

/// The same run, cut down to one case. It works from any directory.
fn rerun_line(args: &Args, context: &Context, case: &str) -> String {
    let (select, timeout) = (&args.select, args.helper.timeout);
    let runner = std::env::args_os()
        .next()
        .unwrap_or_else(|| "goal-conform".into());
    let absolute = |path: &PathBuf| {
        std::path::absolute(path)
            .unwrap_or_else(|_| path.clone())
            .into_os_string()
    };
    let flags = [("--strict", args.strict), ("--thorough", select.thorough)];
    let options: [(&str, Option<OsString>); _] = [
        (
            "--suite",
            (select.suite != Suite::default()).then(|| select.suite.name().into()),
        ),
        (
            "--seed",
            (select.seed != select::DEFAULT_SEED).then(|| select.seed.to_string().into()),
        ),
        (
            "--timeout",
            (timeout != helper::DEFAULT_TIMEOUT)
                .then(|| humantime::format_duration(timeout).to_string().into()),
        ),
        ("--tmp-dir", args.helper.tmp_dir.as_ref().map(absolute)),
        (
            "--peer",
            context.peer().map(|peer| shell::join(peer).into()),
        ),
        ("--cases", args.cases.as_ref().map(absolute)),
        ("--only", Some(case.into())),
    ];

    let mut words = helper::anchored(&[runner]);
    words.push("run".into());
    words.extend(
        flags
            .into_iter()
            .filter(|(_, set)| *set)
            .map(|(flag, _)| flag.into()),
    );
    words.extend(
        options
            .into_iter()
            .filter_map(|(option, value)| Some([option.into(), value?]))
            .flatten(),
    );
    format!(
        "{} -- {}",
        shell::join(words),
        shell::join(context.helper())
    )
}
