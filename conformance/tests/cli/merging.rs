//! `goal-conform report`: shards put together, and implementations side by side.

use assert_cmd::assert::Assert;
use predicates::prelude::*;
use predicates::str::contains;
use serde_json::{Value, json};

use crate::{Desk, SAMPLE};

/// A shard of a suite of two cases, whose one case passed.
fn shard(index: usize) -> Value {
    let mut report: Value = serde_json::from_str(SAMPLE).unwrap();
    let mut case = report["cases"][0].clone();
    case["id"] = format!("cli/{index}").into();
    let changes = json!({
        "verdict": "pass", "complete": false, "name": "port", "shard": {"index": index, "count": 2},
        "cases_in_suite": 2, "stale": [], "cases": [case],
    });
    report
        .as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    report
}

fn with(mut report: Value, key: &str, value: impl Into<Value>) -> Value {
    report[key] = value.into();
    report
}

fn report(desk: &Desk, reports: &[Value]) -> Assert {
    let names: Vec<_> = (0..reports.len())
        .map(|index| format!("{index}.json"))
        .collect();
    names
        .iter()
        .zip(reports)
        .for_each(|(name, report)| desk.write(name, report.to_string()));
    let names = names.iter().map(String::as_str);
    desk.conform(&Vec::from_iter(
        ["report", "--json", "merged.json"].into_iter().chain(names),
    ))
}

#[test]
fn all_the_shards_make_a_complete_run() {
    let desk = Desk::new();
    report(&desk, &[shard(2), shard(1)])
        .success()
        .stdout(contains("pass: 2 passed (84 helper calls"));
    let merged = desk.json("merged.json");
    assert_eq!(
        (&merged["complete"], &merged["shard"]),
        (&json!(true), &Value::Null)
    );
    assert_eq!(merged["cases"][0]["id"], "cli/1");
}

#[test]
fn shards_that_make_no_whole_run_are_incomplete() {
    let runs = [
        (vec![shard(1)], "shard 2/2 is missing"),
        (vec![shard(1), shard(1)], "shard 1 is there twice"),
        (
            vec![shard(1), with(shard(2), "seed", 2)],
            "differ in --seed",
        ),
        (
            vec![shard(1), with(shard(2), "strict", true)],
            "differ in --strict",
        ),
        (
            vec![shard(1), with(shard(2), "selection", "other")],
            "differ in the cases selected",
        ),
        (
            vec![
                shard(1),
                with(shard(2), "options", json!({"--thorough": "true"})),
            ],
            "differ in --thorough",
        ),
        (
            vec![shard(1), with(shard(2), "name", "other")],
            "shard 1/2 is missing",
        ),
    ];
    for (shards, cause) in runs {
        let desk = Desk::new();
        report(&desk, &shards).code(3).stdout(contains(cause));
        desk.conform(&["report", "merged.json"])
            .code(3)
            .stdout(contains(cause));
    }
}

#[test]
fn implementations_stand_side_by_side_under_the_worst_verdict() {
    let table = predicates::str::is_match(r"format\.float +MUST +unchecked +fail \(3\)").unwrap();
    report(
        &Desk::new(),
        &[shard(1), serde_json::from_str(SAMPLE).unwrap(), shard(2)],
    )
    .code(1)
    .stdout(table.and(contains("[1] port\npass: 2 passed")))
    .stdout(predicates::str::ends_with(
        "\nfail: the worst verdict of 2 runs\n",
    ));
}

#[test]
fn the_verdict_comes_from_the_cases_and_unknown_keys_are_ignored() {
    let doctored = with(serde_json::from_str(SAMPLE).unwrap(), "verdict", "pass");
    report(&Desk::new(), &[with(doctored, "from_a_later_release", 1)]).code(1);
}

#[test]
fn a_file_that_is_no_report_is_refused_by_name() {
    let desk = Desk::new();
    let newer = with(shard(1), "report_version", 2).to_string();
    for (text, cause) in [
        ("", "empty"),
        ("{", "not JSON"),
        ("[]", "no report_version"),
        (&newer, "version is 2"),
    ] {
        desk.write("bad.json", text);
        desk.conform(&["report", "bad.json"])
            .code(2)
            .stderr(contains("bad.json").and(contains(cause)));
    }
}
