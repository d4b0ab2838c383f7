//! `goal-conform explain`: one rule in full, and the cases that enforce it.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::ValueEnum;
use goal_spec::rules;

use crate::report::Suite;
use crate::run::case::Settings;
use crate::text::visible::counted;

const CASES_LISTED: usize = 8;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A rule's id, such as retire.archive-first
    rule: String,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let of_suite = |&suite: &Suite| Some((suite, suite.rules().find(|rule| rule.id == args.rule)?));
    let Some((suite, rule)) = Suite::value_variants().iter().find_map(of_suite) else {
        anyhow::bail!(
            "there is no rule `{}`; {}",
            args.rule,
            suggestion(&args.rule)
        );
    };
    let mut cases = suite.cases(&Settings {
        is_root: true,
        ..Settings::default()
    });
    cases.retain(|case| case.rules.contains(&args.rule));

    let mut out = io::stdout().lock();
    writeln!(
        out,
        "{} ({}, {}), {}; {} contract: {}\n",
        rule.id,
        rule.level,
        rule.basis,
        rule.consequence.name(),
        suite.name(),
        rule.area
    )?;
    writeln!(
        out,
        "{}\n\nEnforced by {}:",
        rule.text,
        counted(cases.len(), "case")
    )?;
    for case in cases.iter().take(CASES_LISTED) {
        writeln!(
            out,
            "  {}{}",
            case.id,
            case.origin
                .as_ref()
                .map(|at| format!(" ({at})"))
                .unwrap_or_default()
        )?;
    }
    if cases.len() > CASES_LISTED {
        writeln!(
            out,
            "  … `goal-conform list --suite {} --only {}` shows all",
            suite.name(),
            rule.id
        )?;
    }
    Ok(ExitCode::SUCCESS)
}

fn suggestion(mistyped: &str) -> String {
    let ids: Vec<&str> = rules::all().iter().map(|rule| rule.id).collect();
    match similar::get_close_matches(mistyped, &ids, 3, 0.6) {
        close if close.is_empty() => "`goal-conform list --rules` shows them".to_owned(),
        close => format!("did you mean {}?", close.join(" or ")),
    }
}
