//! `goal-conform fuzz`: searches for defects, saves them, and reports as `run` does.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Context as _;
use fs_faults::interrupt;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use wildmatch::WildMatch;

use crate::fuzz::{self, Discovery, Limits, Target, Theme};
use crate::helper::context::Context;
use crate::helper::machine;
use crate::helper::{self, HelperArgs};
use crate::report::Suite;
use crate::report::{CaseReport, Outcome, OutputArgs, Report};
use crate::run::case::{Case, CaseResult, Settings};
use crate::run::execute::Executor;
use crate::run::grade::Grader;
use crate::suites::autonomy::Interleavings;
use crate::suites::state::generators::Helper;
use crate::text::{self, shell};

const DEFAULT_TIME: Duration = Duration::from_secs(60);

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// How long to search [default: 60s, or no limit with --max-cases]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    time: Option<Duration>,

    /// Stop after this many cases
    #[arg(long, value_name = "N")]
    max_cases: Option<NonZeroU64>,

    /// The same seed gives the same cases [default: a random one, which the report names]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,

    /// The contract to judge against
    #[arg(long, value_enum, default_value_t)]
    suite: Suite,

    /// Draw only from the themes whose name or rule matches, such as frontmatter; repeatable
    #[arg(long, value_name = "THEME")]
    only: Vec<String>,

    /// Fail on a broken SHOULD too
    #[arg(long)]
    strict: bool,

    /// How many cases to run at once [default: one for each core]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,

    /// Where to save the minimal case of each defect
    #[arg(long, value_name = "DIR", default_value = "fuzz-findings")]
    save: PathBuf,

    #[command(flatten)]
    helper: HelperArgs,

    #[command(flatten)]
    outputs: OutputArgs,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let started = Instant::now();
    anyhow::ensure!(
        !args.save.is_file(),
        "--save {} names a file, not a directory",
        args.save.display()
    );
    let themes = match args.suite {
        Suite::State => chosen(Helper::default().themes(), &args.only)?,
        Suite::Autonomy => chosen(Interleavings.themes(), &args.only)?,
    };
    let outputs = args
        .outputs
        .prepare(&Vec::from_iter(args.helper.files()), None)?;
    // Short enough to type, and for any JSON parser to read exactly.
    let seed = args
        .seed
        .unwrap_or_else(|| RandomState::new().hash_one(()) % 1_000_000_000);
    let mut report = Report {
        seed,
        strict: args.strict,
        ..Report::new(args.suite, shell::join(&args.helper.helper))
    };

    let searched = Context::new(&args.helper, seed).and_then(|context| {
        let grader = Grader {
            strict: args.strict,
            ..Grader::default()
        };
        let mut campaign = Campaign {
            args,
            context: &context,
            grader,
            report: &mut report,
        };
        let searched = match args.suite {
            Suite::State => campaign.run(themes, || Helper::probe(&context)),
            Suite::Autonomy => campaign.run(themes, || Interleavings),
        };
        report.invocations = context.invocations();
        searched
    });
    report.interrupted = interrupt::received();
    report
        .problems
        .extend(searched.err().map(|error| format!("{error:#}")));
    report.seconds = started.elapsed().as_millis() as f64 / 1000.0;
    Ok(outputs.publish(&[report.conclude()]))
}

fn chosen(mut themes: Vec<Theme>, only: &[String]) -> anyhow::Result<Vec<Theme>> {
    let matches = |pattern: &String, theme: &Theme| {
        let glob = WildMatch::new(pattern);
        glob.matches(theme.name) || theme.rules.iter().any(|rule| glob.matches(rule))
    };
    if let Some(typo) = only
        .iter()
        .find(|pattern| !themes.iter().any(|theme| matches(pattern, theme)))
    {
        let names = Vec::from_iter(BTreeSet::from_iter(themes.iter().map(|theme| theme.name)));
        anyhow::bail!(
            "--only {} matches no theme; there are {}",
            shell::quote(typo),
            names.join(", ")
        );
    }
    themes.retain(|theme| only.is_empty() || only.iter().any(|pattern| matches(pattern, theme)));
    Ok(themes)
}

/// One search, and the report that it fills in.
struct Campaign<'a> {
    args: &'a Args,
    context: &'a Context,
    grader: Grader,
    report: &'a mut Report,
}

impl Campaign<'_> {
    fn run<T: Target>(
        &mut self,
        themes: Vec<Theme>,
        target: impl FnOnce() -> T,
    ) -> anyhow::Result<()> {
        if !self.trial_passes() {
            return Ok(());
        }
        let target = &target();
        let mut unbroken = Vec::from_iter(BTreeSet::from_iter(
            themes.iter().flat_map(|theme| theme.rules).copied(),
        ));
        // It draws itself only on a terminal.
        let progress = ProgressBar::new_spinner()
            .with_style(ProgressStyle::with_template(
                "{spinner} {elapsed} seed {prefix}: {wide_msg}",
            )?)
            .with_prefix(self.context.seed().to_string())
            .with_finish(ProgressFinish::AndClear);
        progress.enable_steady_tick(Duration::from_millis(200));
        let mut found = Vec::new();
        let searched = fuzz::search(
            target,
            self.context,
            themes,
            self.limits()?,
            &progress,
            &mut |discovery| {
                found.push(self.describe(target, discovery));
            },
        )?;

        let mut result = CaseResult {
            not_run: searched.cut_short,
            counters: searched.counters,
            ..CaseResult::default()
        };
        result.count("generated cases", searched.cases);
        unbroken.retain(|rule| {
            found
                .iter()
                .all(|(case, _)| case.rules.iter().all(|broken| broken != rule))
        });
        self.report
            .cases
            .push(self.graded("fuzz/search", &unbroken, result));
        for (case, unsaved) in found {
            self.report
                .notes
                .extend(unsaved.map(|error| format!("{} is not saved: {error:#}", case.id)));
            self.report.cases.push(case);
        }
        Ok(())
    }

    /// A command that does not work at all is explained once, as by `run`.
    fn trial_passes(&mut self) -> bool {
        let cases = self.args.suite.cases(&Settings::default());
        let Some(trial) = cases.first() else {
            return true;
        };
        let executor = Executor {
            context: self.context,
            grader: &self.grader,
            jobs: None,
            fail_fast: false,
            patient: true,
        };
        let tried = executor.run_trial(trial);
        let passes = matches!(tried.outcome, Outcome::Pass | Outcome::Warn);
        self.report.cases.extend((!passes).then_some(tried));
        passes
    }

    fn limits(&self) -> anyhow::Result<Limits> {
        let Args {
            time,
            max_cases,
            jobs,
            ..
        } = *self.args;
        let jobs = jobs.or_else(|| std::thread::available_parallelism().ok());
        Ok(Limits {
            time: time.or(max_cases.is_none().then_some(DEFAULT_TIME)),
            cases: max_cases.map(NonZeroU64::get),
            jobs: machine::workers(jobs.map_or(1, NonZeroUsize::get))?,
        })
    }

    /// Saves a defect at once, so that an interrupt loses none. Gives its report, and any trouble in saving.
    fn describe<T: Target>(
        &self,
        target: &T,
        discovery: &Discovery<T::Input>,
    ) -> (CaseReport, Option<anyhow::Error>) {
        let id = format!("fuzz/{}", discovery.name());
        let mut case = self.graded(&id, &discovery.rules(), discovery.findings.clone().into());
        let saved = target.save(self.context, &id, discovery).and_then(|text| {
            let path = std::path::absolute(&self.args.save)?.join(format!(
                "{}.{}",
                discovery.name(),
                T::EXTENSION
            ));
            // A file of that name holds the same case, and perhaps the user's notes on it.
            if !path.exists() {
                text::file::write(&path, text)
                    .with_context(|| format!("cannot write {}", path.display()))?;
            }
            Ok(path)
        });
        case.origin = Some(format!(
            "case {} of seed {}",
            discovery.number,
            self.context.seed()
        ));
        case.rerun = saved
            .as_ref()
            .ok()
            .map(|path| self.rerun_line(path.clone()));
        (case, saved.err())
    }

    fn graded(&self, id: &str, rules: &[&str], result: CaseResult) -> CaseReport {
        let case = Case::new(id, rules, |_| Ok(CaseResult::default()));
        // The calls were made under the accounts of the generated cases.
        CaseReport {
            unchecked: Vec::new(),
            ..self.grader.grade(&case, result, self.context)
        }
    }

    fn rerun_line(&self, saved: PathBuf) -> String {
        let runner = std::env::args_os()
            .next()
            .unwrap_or_else(|| "goal-conform".into());
        let mut words = helper::anchored(&[runner]);
        words.push("run".into());
        if self.args.suite != Suite::default() {
            words.extend(["--suite".into(), self.args.suite.name().into()]);
        }
        words.extend(self.args.strict.then(|| "--strict".into()));
        words.extend(["--cases".into(), saved.into()]);
        format!(
            "{} -- {}",
            shell::join(words),
            shell::join(self.context.helper())
        )
    }
}
