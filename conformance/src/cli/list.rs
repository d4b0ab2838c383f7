//! `goal-conform list`: the cases that a run would take, or the rules.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use crate::report::Verdict;
use crate::run::select::SelectArgs;
use crate::suites;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// List the rules that the cases enforce, with level and summary
    #[arg(long)]
    rules: bool,

    /// Add the cases that `run --peer` brings in
    #[arg(long)]
    with_peer: bool,

    #[command(flatten)]
    select: SelectArgs,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let all = args
        .select
        .suite
        .cases(&args.select.settings(args.with_peer));
    let selection = args.select.select(&all, suites::everything, |_| true)?;
    for typo in &selection.typos {
        writeln!(io::stderr(), "error: {typo}")?;
    }
    let mut out = BufWriter::new(io::stdout());
    if args.rules {
        let enforced = |id: &str| {
            selection
                .cases
                .iter()
                .flat_map(|case| &case.rules)
                .any(|rule| rule == id)
        };
        for rule in args.select.suite.rules().filter(|rule| enforced(rule.id)) {
            writeln!(out, "{}\t{}\t{}", rule.id, rule.level, rule.summary)?;
        }
    } else {
        for case in &selection.cases {
            writeln!(out, "{}\t{}", case.id, case.rules.join(" "))?;
        }
    }
    out.flush()?;
    Ok(if selection.cases.is_empty() {
        Verdict::Incomplete.into()
    } else {
        ExitCode::SUCCESS
    })
}
