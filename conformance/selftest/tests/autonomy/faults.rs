//! Each faulty witness is caught under its own rule, at that rule's level.

use goal_spec::rules::{self, Contract, Level, Rule};

use crate::{catalogue, conform, lacks_tracing, witness};

/// Faults that show as silence. A short time limit cannot make them pass, and saves waiting.
const HANGS: [&str; 5] = [
    "one-request-a-read",
    "writes-under-lock",
    "ignores-disconnect",
    "owner-leaving-fails-turns",
    "no-lock",
];

fn binding_rules() -> impl Iterator<Item = &'static Rule> {
    rules::all()
        .iter()
        .filter(|rule| rule.contract == Contract::Autonomy && rule.level != Level::Open)
}

pub fn faults_of(rule: &Rule) -> Vec<&'static str> {
    catalogue()
        .filter(|(id, _)| *id == rule.id)
        .flat_map(|(_, faults)| faults)
        .collect()
}

/// Those that cost no waiting.
pub fn should_faults() -> Vec<&'static str> {
    binding_rules()
        .filter(|rule| rule.level == Level::Should)
        .flat_map(faults_of)
        .filter(|fault| !HANGS.contains(fault))
        .collect()
}

fn is_caught(rule: &Rule, fault: &str) -> Result<(), String> {
    let attempt = |options: &[&str]| {
        conform(
            "run",
            &[&["--only", rule.id], options].concat(),
            witness(&[fault]),
        )
    };
    let (outcome, exit_code) = if rule.level == Level::Must {
        ("fail", 1)
    } else {
        ("warn", 0)
    };
    let names_it = |run: &goal_selftest::Run| {
        run.exit_code == exit_code && run.rules(outcome).contains(&rule.id)
    };
    let (short, long) = if HANGS.contains(&fault) {
        ("2s", "30s")
    } else {
        ("2m", "2m")
    };
    // The first case to fail may do so under a neighbouring rule, or trip the short limit on a busy machine.
    if names_it(&attempt(&["--fail-fast", "--timeout", short])) {
        return Ok(());
    }
    let run = attempt(&["--timeout", long]);
    if names_it(&run) || lacks_tracing(&run) {
        return Ok(());
    }
    Err(format!(
        "{fault} should {outcome} under {}:\n{}",
        rule.id, run.output
    ))
}

fn assert_caught(areas: &[&str]) {
    let rules = binding_rules().filter(|rule| areas.contains(&rule.area));
    let verdicts = rules.flat_map(|rule| {
        faults_of(rule)
            .into_iter()
            .map(|fault| is_caught(rule, fault))
    });
    let (caught, missed): (Vec<_>, Vec<_>) = verdicts.partition(Result::is_ok);
    assert!(
        missed.is_empty(),
        "{}",
        Vec::from_iter(missed.into_iter().filter_map(Result::err)).join("\n")
    );
    assert!(!caught.is_empty());
}

const OF_THE_SERVICE: [&str; 4] = ["Protocol", "Service", "State", "Events"];

#[test]
fn faults_of_the_service_are_caught() {
    assert_caught(&OF_THE_SERVICE);
}

#[test]
fn faults_of_the_queue_are_caught() {
    assert_caught(&Vec::from_iter(
        binding_rules()
            .map(|rule| rule.area)
            .filter(|area| !OF_THE_SERVICE.contains(area)),
    ));
}

#[test]
fn every_rule_has_a_witness_and_every_witness_a_rule() {
    for rule in binding_rules() {
        assert!(
            !faults_of(rule).is_empty(),
            "{} has no witness in catalogue/service.txt",
            rule.id
        );
    }
    for (id, _) in catalogue().filter(|(id, _)| *id != "habits") {
        assert!(
            binding_rules().any(|rule| rule.id == id),
            "{id} is no MUST or SHOULD"
        );
    }
}

#[test]
fn a_conversation_that_ends_at_a_known_failure_is_said_to_be_cut_short() {
    assert_cut_short("story", "budget-off-by-one");
    if cfg!(target_os = "linux") {
        assert_cut_short("power/owner", "no-flush");
    }
}

fn assert_cut_short(cases: &str, fault: &str) {
    let directory = tempfile::tempdir().unwrap();
    let known = directory.path().join("known.txt");
    let run = |option: &str| {
        let options = ["--only", cases, option, known.to_str().unwrap()];
        conform("run", &options, witness(&[fault])).output
    };
    assert!(!run("--write-baseline").contains("cut short"));
    let output = run("--baseline");
    assert!(output.contains("cut short: "), "{output}");
}

#[test]
fn a_socket_that_is_open_after_a_restart_fails_any_case_that_restarts_under_its_own_rule() {
    for cases in ["restart", "crash/owner", "service/after-kill"] {
        let options = ["--only", cases, "--fail-fast"];
        let run = conform("run", &options, witness(&["open-after-restart"]));
        if !lacks_tracing(&run) {
            assert_eq!(run.rules("fail"), ["service.socket-mode"], "{}", run.output);
        }
    }
}

#[test]
fn a_socket_that_is_always_open_fails_only_the_cases_of_its_rule() {
    let options = ["--only", "service/*"];
    let run = conform("run", &options, witness(&["open-agent-socket"]));
    let failed = Vec::from_iter(run.cases("fail").iter().map(|case| &case["id"]));
    assert_eq!(failed, ["service/socket-mode", "service/socket-mode-later"]);
}

#[test]
fn a_loss_that_needs_no_second_service_is_not_put_down_to_one() {
    let options = ["--only", "service/second-service-then-restart"];
    let run = conform("run", &options, witness(&["events-in-memory"]));
    assert_eq!(run.rules("fail"), ["events.durable"], "{}", run.output);
}
