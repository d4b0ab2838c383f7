//! `run --cases` and `export`.

use predicates::str::contains;
use serde_json::{Value, json};

use crate::{Desk, stdout};

/// Right about an empty workspace, unless the time zone is set.
const HELPER: [&str; 5] = [
    "--",
    "sh",
    "-c",
    r#"[ "$TZ" = Odd ] && echo 1 || echo null"#,
    "sh",
];

fn run(desk: &Desk, case: &str) -> assert_cmd::assert::Assert {
    desk.write(
        "mine.toml",
        format!("format = 1\n[[case]]\nid = 'mine/one'\n{case}"),
    );
    desk.conform(
        &[
            &["run", "--cases", "mine.toml", "--json", "report.json"][..],
            &HELPER,
        ]
        .concat(),
    )
}

fn broken_rules(desk: &Desk) -> Value {
    let report = desk.json("report.json");
    report["cases"]
        .as_array()
        .unwrap()
        .iter()
        .find(|case| case["id"] == "mine/one")
        .unwrap()["rules"]
        .clone()
}

#[test]
fn a_run_of_saved_cases_can_pass_but_is_never_complete() {
    let desk = Desk::new();
    run(&desk, "rules = 'read.goal'\nrun = 'read'\nstdout = 'null'").success();
    assert_eq!(desk.json("report.json")["complete"], false);
}

#[test]
fn a_written_result_is_enforced_where_the_model_is_content() {
    let desk = Desk::new();
    let failed = run(
        &desk,
        "rules = ['read.memory', 'read.goal']\nrun = 'read'\nstdout = '[]'",
    )
    .code(1);
    failed
        .stdout(contains("mine.toml:2"))
        .stdout(contains("--cases"));
    assert_eq!(broken_rules(&desk), json!(["read.memory"]));
}

#[test]
fn the_model_judges_a_step_with_nothing_written_out() {
    let desk = Desk::new();
    run(
        &desk,
        "rules = 'read.goal'\nrun = 'read'\nexit = 'any'\nfiles.'current.md' = ''",
    )
    .code(1);
    assert_eq!(broken_rules(&desk), json!(["damage.frontmatter"]));
}

#[test]
fn a_fault_that_needs_a_variable_is_put_down_to_the_environment() {
    let desk = Desk::new();
    run(
        &desk,
        "rules = 'read.goal'\nrun = 'read'\nstdout = 'null'\nenv.TZ = 'Odd'",
    )
    .code(1);
    assert!(
        broken_rules(&desk)
            .as_array()
            .unwrap()
            .contains(&json!("cli.environment"))
    );
    run(
        &desk,
        "rules = 'read.goal'\nrun = 'history'\nstdout = '[]'\nenv.TZ = 'Odd'",
    )
    .code(1);
    assert_eq!(broken_rules(&desk), json!(["history.lists", "read.goal"]));
}

#[test]
fn a_bad_file_is_a_usage_error_that_names_the_line() {
    let desk = Desk::new();
    run(&desk, "rules = 'read.gaol'\nrun = 'read'\nexit = 'any'")
        .code(2)
        .stderr(contains("mine.toml:2: there is no rule \"read.gaol\""));
    run(&desk, "rule = 'read.goal'")
        .code(2)
        .stderr(contains("mine.toml:4: unknown key \"rule\""));
}

#[test]
fn smoke_keeps_every_case_of_the_user() {
    let desk = Desk::new();
    desk.write("mine.toml", "format = 1\n[[case]]\nid = 'mine/one'\nrules = 'files.mode'\nrun = 'history'\nexit = 'any'");
    desk.conform(&[&["run", "--cases", "mine.toml", "--smoke"][..], &HELPER].concat())
        .code(1);
}

#[test]
fn a_broken_step_hides_nothing_in_the_next() {
    let desk = Desk::new();
    let then = "then = [{ run = 'read', exit = 'any', files.'current.md' = '' }]";
    run(
        &desk,
        &format!("rules = 'history.lists'\nrun = 'history'\nstdout = '[]'\n{then}"),
    )
    .code(1);
    assert_eq!(
        broken_rules(&desk),
        json!(["damage.frontmatter", "history.lists"])
    );
}

#[test]
fn the_export_is_plain_json() {
    let desk = Desk::new();
    let only = [
        "--only",
        "lifecycle/start",
        "--only",
        "migration/not-a-document-invalid-utf8",
    ];
    let exported = desk
        .conform(&[&["export", "--sandbox", "/a\"b/"][..], &only].concat())
        .success();
    let export: Value = serde_json::from_str(&stdout(&exported)).unwrap();
    let [start, migrate] = [0, 1].map(|index| &export["cases"][index]["steps"][0]);

    assert_eq!(
        start["args"],
        json!(["--workspace", "/a\"b/ws", "start", "--input", "-"])
    );
    let answer: Value = serde_json::from_str(start["stdout"].as_str().unwrap()).unwrap();
    assert_eq!(
        (&answer["id"], &answer["started"]),
        (&export["fresh_ids"][0], &export["now"])
    );
    assert!(
        start["after"]["ws/.use-goal/current.md"]["text"]
            .as_str()
            .unwrap()
            .contains(r#""/a\"b/ws""#)
    );
    assert!(
        migrate["files"]["ws/.use-goal/current.md"]["hex"]
            .as_str()
            .unwrap()
            .contains("636166e9")
    );
    assert_eq!(
        (&migrate["exit"], &migrate["stdout"]),
        (&json!("refusal"), &Value::Null)
    );

    desk.conform(&["export", "--only", "nothing"])
        .code(2)
        .stderr(contains("matches no golden case"));
}
