//! Every defect is caught, under its own rule and at that rule's level.

use std::collections::BTreeSet;
use std::env;

use goal_selftest::Run;
use goal_selftest::catalogue::{self, Entry};
use goal_spec::rules::{self, Level};
use rayon::prelude::*;

use crate::judge;

type Verdict = Result<(), String>;

fn is_should(defect: &Entry) -> bool {
    rules::find(defect.rule).is_some_and(|rule| rule.level == Level::Should)
}

/// Checks the defects that `WITNESSES` names by switch or by rule, or else all, and lists each that fails.
fn check_each(check: impl Fn(&Entry) -> Verdict + Sync) {
    let chosen = env::var("WITNESSES").ok();
    let is_chosen = |defect: &Entry| {
        (defect.rule != "files.owner" || rustix::process::geteuid().is_root())
            && chosen.as_ref().is_none_or(|names| {
                names
                    .split(',')
                    .any(|name| name == defect.switch || name == defect.rule)
            })
    };
    let defects: Vec<_> = catalogue::defects().filter(is_chosen).collect();
    assert!(!defects.is_empty(), "WITNESSES names no defect");
    let describe = |defect: &Entry| {
        check(defect)
            .err()
            .map(|why| format!("{} ({}): {why}", defect.switch, defect.rule))
    };
    let problems: Vec<_> = defects
        .par_iter()
        .with_max_len(1)
        .filter_map(describe)
        .collect();
    assert!(
        problems.is_empty(),
        "{} of {} defects:\n{}",
        problems.len(),
        defects.len(),
        problems.join("\n")
    );
}

fn expect(run: &Run, exit_code: i32, outcome: &str, rule: &str) -> Verdict {
    if run.exit_code == exit_code && run.rules(outcome).contains(&rule) {
        return Ok(());
    }
    let (failed, warned) = (run.rules("fail"), run.rules("warn"));
    Err(format!(
        "exit {}, failing {failed:?} and warning of {warned:?}",
        run.exit_code
    ))
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "many rules need the tracer")]
fn each_breaks_its_own_rule() {
    check_each(|defect| {
        let run = |options: &[&str]| {
            // One job, so that the first failure is the same on every run.
            let own_rule = ["run", "--only", defect.rule, "--strict", "--jobs", "1"];
            judge(&[&own_rule, options].concat(), "--fault", &[defect.switch])
        };
        let names_it = |run: &Run| run.rules("fail").contains(&defect.rule);
        // The slow `io` cases enforce a rule on power cuts too, but few of its defects need them.
        let shortcut = defect
            .rule
            .starts_with("power.")
            .then(|| run(&["--fail-fast", "--skip", "io"]));
        let mut strict = shortcut
            .filter(names_it)
            .unwrap_or_else(|| run(&["--fail-fast"]));
        // The first case to fail may do so under a neighbouring rule. One shard is mostly enough then.
        if strict.exit_code == 1 && !names_it(&strict) {
            let mut shards = (1..=12).map(|index| run(&["--shard", &format!("{index}/12")]));
            strict = shards.find(names_it).unwrap_or(strict);
        }
        expect(&strict, 1, "fail", defect.rule)?;
        if !is_should(defect) {
            return Ok(());
        }
        let case = strict.cases("fail")[0]["id"].as_str().unwrap_or_default();
        expect(
            &judge(&["run", "--only", case], "--fault", &[defect.switch]),
            0,
            "warn",
            defect.rule,
        )
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "many rules need the tracer")]
fn a_helper_that_breaks_every_should_still_passes() {
    let mut rules = BTreeSet::new();
    let one_each =
        catalogue::defects().filter(|defect| is_should(defect) && rules.insert(defect.rule));
    let run = judge(
        &["run"],
        "--fault",
        &Vec::from_iter(one_each.map(|defect| defect.switch)),
    );
    assert_eq!(run.exit_code, 0, "{}", run.output);
    assert_ne!(run.rules("warn"), [""; 0]);
}

#[test]
#[ignore = "runs the whole suite once for each defect"]
fn each_leads_the_summary_of_the_whole_suite() {
    check_each(|defect| {
        let run = judge(&["run"], "--fault", &[defect.switch]);
        match is_should(defect) {
            true => expect(&run, 0, "warn", defect.rule)?,
            false => expect(&run, 1, "fail", defect.rule)?,
        }
        let leader = run
            .output
            .split_whitespace()
            .find_map(|word| rules::find(word.trim_matches([':', '`'])));
        match leader {
            Some(leader) if leader.id != defect.rule => {
                Err(format!("the summary leads with {}", leader.id))
            }
            Some(_) => Ok(()),
            None => Err("the summary names no rule".to_owned()),
        }
    });
}
