//! `goal-conform run`: selects cases, runs them, and reports.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use crate::helper::context::Context;
use crate::helper::{self, HelperArgs, Words, interrupt, world};
use crate::report::{NOTHING_SELECTED, OutputArgs, Report, Suite};
use crate::run::baseline::Baseline;
use crate::run::case::Case;
use crate::run::execute::Executor;
use crate::run::grade::Grader;
use crate::run::last_failed::{Conditions, LastFailed};
use crate::run::order;
use crate::run::select::{DEFAULT_SEED, SelectArgs};
use crate::suites;
use crate::text::{self, shell};

#[derive(Clone, Debug, clap::Args)]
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

    /// Repeat the cases that last failed on this helper, with the options that they failed under
    #[arg(long)]
    last_failed: bool,

    #[command(flatten)]
    outputs: OutputArgs,
}

pub(crate) fn run(given: &Args) -> anyhow::Result<ExitCode> {
    let started = Instant::now();
    let last_failed = LastFailed::load(given.select.suite, &helper::anchored(&given.helper.helper));
    let mut conditions = given.conditions();
    if given.last_failed {
        conditions = last_failed.complete(conditions);
    }
    let seed = *conditions.seed.get_or_insert(DEFAULT_SEED);
    let args = &given.under(&conditions);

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
        if let Some(trial) = all
            .first()
            .filter(|trial| saved.iter().any(|case| case.id == trial.id))
        {
            anyhow::bail!(
                "{} is the suite's own trial; give your case another id",
                trial.id
            );
        }
        // The built-in cases still count, so that such a run is never taken for a complete one.
        cases_in_suite += saved.len();
        all.splice(1.., saved);
    }
    let wanted = |case: &Case| !args.last_failed || last_failed.has(&case.id, &conditions);
    let selection = args.select.select(&all, suites::everything, wanted)?;
    let case_files = args.cases.as_deref().map(files_under).unwrap_or_default();
    let outputs = args
        .outputs
        .prepare(&args.inputs(&case_files), args.write_baseline.as_deref())?;

    let mut report = Report::new(args.select.suite, shell::join(&args.helper.helper));
    report = Report {
        name: args.name.clone().unwrap_or(report.name),
        seed,
        strict: args.strict,
        shard: args.select.shard,
        selection: selection.digest,
        options: args.options(&grader.baseline, &case_files),
        cases_in_suite,
        problems: selection.typos,
        ..report
    };
    if args.select.suite == Suite::State && !world::can_give_files_away() && args.select.takes_all()
    {
        report.notes.push("files.owner was not checked, since it is about what root writes and only root can try it".into());
    }
    let mut gone = last_failed.gone(&all, &conditions);
    if args.last_failed {
        report.problems.extend(last_failed.beyond(&conditions));
        report.problems.extend(gone.drain(..).map(|id| {
            format!("{id} failed, and there is no such case now; run once without --last-failed")
        }));
    }
    match all.first() {
        Some(trial) if !selection.cases.is_empty() => {
            if let Err(error) = execute(args, &grader, trial, &selection.cases, &mut report) {
                report.problems.push(format!("{error:#}"));
            }
        }
        _ if args.last_failed && last_failed.is_empty() => {
            report
                .problems
                .push("no failure is on record for this helper; run without --last-failed".into());
        }
        _ => report.problems.push(NOTHING_SELECTED.into()),
    }
    report.interrupted = interrupt::received();
    report.seconds = started.elapsed().as_millis() as f64 / 1000.0;

    // A trial that fails by itself says nothing about the other cases.
    let tried_more = report
        .cases
        .iter()
        .any(|case| all.first().is_some_and(|trial| trial.id != case.id) && case.ran());
    if tried_more || !last_failed.is_empty() {
        last_failed.update(&report.cases, &gone, &conditions);
    }
    if args.baseline.is_some() {
        grader.baseline.compare(&mut report, &suites::ids());
    }
    if let Some((path, earlier)) = args.write_baseline.as_deref().zip(baseline_to_write) {
        // The user, or another shard, may have changed it during the run.
        let baseline = Baseline::load_or_new(path).unwrap_or(earlier);
        report = report.conclude();
        baseline.update(&mut report, &suites::ids());
    }
    Ok(outputs.publish(&[report.conclude()]))
}

fn execute(
    args: &Args,
    grader: &Grader,
    trial: &Case,
    cases: &[&Case],
    report: &mut Report,
) -> anyhow::Result<()> {
    let context = Context::new(&args.helper, report.seed)?;
    // A baseline has to hold every failure, however long the hangs take.
    let patient = args.write_baseline.is_some();
    let executor = Executor {
        context: &context,
        grader,
        jobs: args.jobs,
        fail_fast: args.fail_fast,
        patient,
    };
    report.cases = executor.run(trial, &order::sharpest_first(args.select.suite, cases))?;
    let places: HashMap<&str, usize> = cases.iter().map(|case| case.id.as_str()).zip(0..).collect();
    report
        .cases
        .sort_by_key(|case| places.get(case.id.as_str()).copied());
    report.invocations = context.invocations();
    let missing = context.missing_locales();
    if !missing.is_empty() {
        report.notes.push(format!(
            "this machine lacks the locales {}, so a helper that takes its locale from the C library met `C` in their \
             place; install them, as with `locale-gen`",
            missing.join(", ")
        ));
    }
    // Another shard may have its cases.
    if context.peer().is_some() && !context.has_called_peer() && report.shard.is_none() {
        report
            .notes
            .push("no case of this run used the --peer".into());
    }
    for case in report
        .cases
        .iter_mut()
        .filter(|case| !case.findings.is_empty())
    {
        case.rerun = Some(args.rerun_line(&context, &case.id));
    }
    Ok(())
}

impl Args {
    fn conditions(&self) -> Conditions {
        Conditions {
            seed: self.select.seed,
            strict: self.strict,
            thorough: self.select.thorough,
            peer: self
                .helper
                .peer
                .as_ref()
                .map(|peer| helper::anchored(&peer.0)),
            cases: self.cases.as_deref().map(absolute),
        }
    }

    /// The same arguments, with the options that `--last-failed` may have added.
    fn under(&self, conditions: &Conditions) -> Self {
        let mut args = self.clone();
        args.strict = conditions.strict;
        args.select.thorough = conditions.thorough;
        args.select.seed = conditions.seed;
        args.helper.peer = args
            .helper
            .peer
            .or_else(|| conditions.peer.clone().map(Words));
        args.cases = args.cases.or_else(|| conditions.cases.clone());
        args
    }

    /// The files that no output may replace. A baseline may be read and then updated.
    fn inputs<'a>(&'a self, case_files: &'a [PathBuf]) -> Vec<&'a Path> {
        let mut inputs: Vec<&Path> = self
            .helper
            .files()
            .chain(case_files.iter().map(PathBuf::as_path))
            .collect();
        if let Some(baseline) = &self.baseline
            && !self
                .write_baseline
                .as_ref()
                .is_some_and(|written| text::file::is_same(written, baseline))
        {
            inputs.push(baseline);
        }
        inputs
    }

    /// What shards have to agree on, besides the seed, `--strict` and the ids of their cases.
    fn options(&self, baseline: &Baseline, case_files: &[PathBuf]) -> BTreeMap<String, String> {
        let mut options = BTreeMap::new();
        if self.select.thorough {
            options.insert("--thorough".into(), "true".into());
        }
        if self.last_failed {
            options.insert("--last-failed".into(), "true".into());
        }
        if let Some(peer) = &self.helper.peer {
            options.insert("--peer".into(), shell::join(&peer.0));
        }
        if self.baseline.is_some() {
            options.insert("--baseline".into(), baseline.digest());
        }
        if self.cases.is_some() {
            let contents = case_files
                .iter()
                .map(|path| std::fs::read(path).unwrap_or_default());
            options.insert("--cases".into(), text::digest(contents));
        }
        options
    }

    /// The same run, cut down to one case. It works from any directory.
    fn rerun_line(&self, context: &Context, case: &str) -> String {
        let runner = std::env::args_os()
            .next()
            .unwrap_or_else(|| "goal-conform".into());
        let mut words = helper::anchored(&[runner]);
        words.push("run".into());
        let seed = self.select.seed.filter(|&seed| seed != DEFAULT_SEED);
        words.extend(
            Conditions {
                seed,
                ..self.conditions()
            }
            .words(),
        );
        let mut add = |option: &str, value: OsString| words.extend([option.into(), value]);
        if self.select.suite != Suite::default() {
            add("--suite", self.select.suite.name().into());
        }
        if self.helper.timeout != helper::DEFAULT_TIMEOUT {
            add(
                "--timeout",
                humantime::format_duration(self.helper.timeout)
                    .to_string()
                    .into(),
            );
        }
        if let Some(directory) = &self.helper.tmp_dir {
            add("--tmp-dir", absolute(directory).into());
        }
        add("--only", case.into());
        format!(
            "{} -- {}",
            shell::join(words),
            shell::join(context.helper())
        )
    }
}

fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}

/// The file that `--cases` names, or the case files in its directory.
fn files_under(path: &Path) -> Vec<PathBuf> {
    let holds_cases = |entry: &walkdir::DirEntry| {
        let ending = entry.path().extension().unwrap_or_default();
        entry.depth() == 0
            || ["toml", "jsonl"]
                .iter()
                .any(|known| ending.eq_ignore_ascii_case(known))
    };
    let entries = walkdir::WalkDir::new(path)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .flatten();
    entries
        .filter(|entry| entry.file_type().is_file() && holds_cases(entry))
        .map(walkdir::DirEntry::into_path)
        .collect()
}
