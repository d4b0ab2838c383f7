//! The model's own edges. The fixtures hold it to the contract case by case.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use goal_spec::state::record::{self, Kind};
use goal_spec::state::{
    Call, Ending, Entry, Files, Fresh, Json, Observation, is_current_time, judge, reports_error,
    step, yaml,
};

const CURRENT: &str = "ws/.use-goal/current.md";
const INPUT: &str = r#"{"title": "T", "objective": "O", "next_action": "N", "extensions": {"x": 1e20},
    "criteria": [{"text": "C", "done": false, "evidence": []}]}"#;

fn noon() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1_700_000_000)
}

/// An empty workspace, a `start` in it, and the file that should come of it.
fn a_start() -> (Files, Call, String) {
    let mut files = Files::new("/box");
    files.put("ws", Entry::Directory);
    let call = Call::new(["--workspace", "ws", "start", "--input", "-"]).with_stdin(INPUT);
    let fresh = Fresh {
        id: "0a1b2c3d-0000-4000-8000-000000000001".into(),
        ..Fresh::at(noon())
    };
    let file = step(&files, &call, &fresh)
        .outcome
        .map(|success| record::encode(&success.answer));
    (files, call, file.unwrap_or_default())
}

fn rules_broken_by_writing(old: &str, new: &str) -> Vec<&'static str> {
    let (before, call, file) = a_start();
    assert!(file.contains(old), "{old}");
    let file = file.replacen(old, new, 1);
    let mut after = before.clone();
    after.put(CURRENT, Entry::file(&file));
    after.put("ws/.use-goal/.lock", Entry::file(""));
    let stdout = record::values(file.as_bytes())
        .map(|goal| goal.to_string())
        .unwrap_or_default();
    let (stdout, began, ended) = (stdout.as_bytes(), noon(), noon());
    let seen = Observation {
        ending: Ending::Exit(0),
        stdout,
        stderr: b"",
        began,
        ended,
        after: &after,
    };
    judge(&before, &call, &seen)
        .iter()
        .map(|violation| violation.rule)
        .collect()
}

#[test]
fn the_judge_names_the_narrowest_rule() {
    for (old, new, rules) in [
        ("", "", &[][..]),
        ("1.0e+20", "1e+20", &["format.float", "format.yaml"]),
        ("1.0e+20", "1.0e+020", &["format.float"]),
        ("1.0e+20", "100000000000000000000", &["format.float"]),
        (r#""x": "#, r#""x":"#, &["format.spacing"]),
        (r#""T""#, r#""\u0054""#, &["format.string"]),
        ("## Progress\nNone.", "## Progress", &["format.goal-body"]),
        ("---\n\n", "---\n", &["format.layout"]),
        ("-4000-", "-7000-", &["value.id-v4"]),
        ("0a1b", "0A1B", &["value.id"]),
        (".000000Z", ".000Z", &["value.now"]),
        (".000000Z", ".000001Z", &["value.one-instant"]),
        ("revision: 1", "revision: 0", &["start.creates"]),
        ("criteria_total: 1", "criteria_total: 2", &["record.counts"]),
        (
            "criteria_done: 0\ncriteria_total: 1",
            "criteria_total: 2\ncriteria_done: 0\nmore: 1",
            &["record.counts", "start.creates"],
        ),
        (
            "1.0e+20}\narchived: null\narchive_reason: null\n---\n\n# ",
            "1.0e+020}\narchived: null\narchive_reason: null\n---\n\n#  ",
            &["format.float", "format.goal-body"],
        ),
        ("/box/ws", "/box/ws/", &["cli.workspace-real-path"]),
        (
            "agent: null\nrun_id: null",
            "run_id: null\nagent: null",
            &["format.key-order"],
        ),
    ] {
        assert_eq!(
            rules_broken_by_writing(old, new),
            rules,
            "{old:?} written as {new:?}"
        );
    }
}

#[test]
fn an_archive_may_keep_the_key_order_of_its_goal() {
    let (mut before, _, file) = a_start();
    let swapped =
        |file: &str| file.replace("agent: null\nrun_id: null", "run_id: null\nagent: null");
    let goal = record::values(file.as_bytes()).unwrap();
    let id = goal["id"].as_str().unwrap();
    let call = Call::new([
        "--workspace",
        "ws",
        "clear",
        "--goal-id",
        id,
        "--expected-revision",
        "1",
    ]);
    let retired = format!("archived: {}\narchive_reason: \"cleared\"", goal["updated"]);
    let archive = swapped(&file).replace("archived: null\narchive_reason: null", &retired);
    before.put("ws/.use-goal/.lock", Entry::file(""));
    let mut after = before.clone();
    after.put(
        &format!("ws/.use-goal/history/{id}.md"),
        Entry::file(archive),
    );
    let stdout = goal.to_string();
    let (stdout, began, ended) = (stdout.as_bytes(), noon(), noon());
    let seen = Observation {
        ending: Ending::Exit(0),
        stdout,
        stderr: b"",
        began,
        ended,
        after: &after,
    };
    for (stored, rules) in [(swapped(&file), &[][..]), (file, &["format.key-order"])] {
        before.put(CURRENT, Entry::file(stored));
        let violations = judge(&before, &call, &seen);
        assert_eq!(
            violations
                .iter()
                .map(|violation| violation.rule)
                .collect::<Vec<_>>(),
            rules
        );
    }
}

#[test]
fn damage_is_found_at_its_line() {
    let (_, _, file) = a_start();
    for (old, new, rule, line) in [
        ("---\n", "---\r\n", "damage.encoding", 1),
        (
            "schema_version: 1",
            "schema_version: 2",
            "damage.version",
            2,
        ),
        (r#"title: "T""#, "title: T", "damage.frontmatter", 6),
        (r#"title: "T""#, r#"title: " ""#, "value.text", 6),
        ("/box/ws", "/moved", "damage.workspace", 12),
        (r#""done": false"#, r#""done": 0"#, "record.criteria", 19),
        ("progress: []", "progress: [ ]", "damage.spelling", 21),
        ("# T\n", "# U\n", "damage.body", 29),
    ] {
        let refusal = record::decode(
            file.replacen(old, new, 1).as_bytes(),
            Kind::Current,
            "/box/ws",
        )
        .unwrap_err();
        assert_eq!((refusal.rule, refusal.line), (rule, Some(line)), "{new:?}");
    }
}

#[test]
fn numbers_have_one_spelling() {
    for (given, spelled) in [
        ("-0", "0"),
        ("-0e0", "-0.0"),
        ("1e-400", "0.0"),
        ("1E5", "100000.0"),
        ("0.0001", "0.0001"),
        ("0.00009", "9.0e-05"),
        ("-0.00001234", "-1.234e-05"),
        ("9999999999999998.0", "9999999999999998.0"),
        ("1e16", "1.0e+16"),
        ("5e-324", "5.0e-324"),
        ("1125899906842624.25", "1125899906842624.2"),
        ("2.98023223876953125e-8", "2.9802322387695312e-08"),
    ] {
        assert_eq!(Json::parse(given.as_bytes()).unwrap().to_string(), spelled);
    }
}

#[test]
fn yaml_versions_are_told_apart() {
    let with = |value: &str| yaml::disagreement(format!("---\nx: {value}\n---\n").as_bytes());
    assert_eq!(with("[1.0e+20, -3, null, \"a\\u0085\"]"), None);
    assert!(with("1.0e20").unwrap().contains("YAML 1.1"));
    assert!(with("\"a\u{85}b\"").is_some());
    assert!(with("\"a\u{7f}\"").unwrap().contains("rejects"));
}

#[test]
fn an_error_object_must_end_stderr() {
    assert!(reports_error(
        b"warning: {old}\n{\n  \"error\": \"bad \\ud800 \\\"x\\\"\"\n}\n"
    ));
    for stderr in [
        r#"{"error": ""}"#,
        r#"{"error": "x"} at main"#,
        r#"{"error": "x", "code": 1}"#,
        r#"{"error": 1}"#,
    ] {
        assert!(!reports_error(stderr.as_bytes()), "{stderr}");
    }
}

#[test]
fn a_current_time_may_come_from_a_coarse_clock_but_not_another_zone() {
    let began = noon() + Duration::from_millis(999);
    assert!(is_current_time("2023-11-14T22:13:20.000000Z", began, began));
    assert!(!is_current_time(
        "2023-11-14T22:43:20.000000Z",
        began,
        began
    ));
}
