//! What `inspect` says.

use std::fs;

use assert_cmd::cargo::cargo_bin_cmd;
use insta::assert_snapshot;
use predicates::str::contains;
use serde_json::json;

use crate::workspace::{LEGACY, Workspace, archive_name};

const CONFLICT: &str =
    "<<<<<<< HEAD\nrevision: 2\n||||||| base\nrevision: 1\n=======\nrevision: 3\n>>>>>>> other\n";

#[test]
fn each_file_gets_its_cause_its_line_and_a_way_out() {
    let workspace = Workspace::new();
    workspace.write("current.md", workspace.goal(1));
    workspace.write(".tmp-abc", "torn");
    workspace.write("memory.md", [0; 300]);
    let damage: [fn(String) -> String; 11] = [
        |file| file,
        |file| file,
        |file| file.replace('\n', "\r\n"),
        |file| file.replace("- [ ] C", "- [x] C"),
        |file| file.replace("revision: 1\n", CONFLICT),
        |file| file.replace("/ws\"", "/old\""),
        |file| file.replace("\"active\"", "\"done\""),
        |file| format!("\u{feff}{}", file.trim_end()),
        |_| String::new(),
        |file| {
            file.replace("[{\"text", "[{ \"text")
                .replace("## Objective\n", "## Objective\n\n")
        },
        |file| file.replace("revision: 1\n", "revision: 1\nrevision: 2\n"),
    ];
    for (damage, number) in damage.into_iter().zip(1..) {
        workspace.write(&archive_name(number), damage(workspace.archive(number)));
    }
    let before = workspace.contents();
    assert_snapshot!(workspace.text(&[], 1));
    assert!(workspace.contents() == before && !workspace.file(".lock").exists());
}

#[test]
fn every_fault_of_a_file_is_found_at_once_and_none_twice() {
    let workspace = Workspace::new();
    let edits = [
        ("status: \"active\"", "status: \"done\""),
        ("updated: \"2024-01-01", "updated: \"2024-13-01"),
        ("/ws\"", "/old\""),
        ("agent: null", "agent: [1"),
        ("run_id: null\n", "note: 1\n"),
        ("criteria_total: 1", "criteria_total: 2"),
        ("\"N\"", "'N'"),
        ("## Blocker\n", "## Blocker\nA note\n"),
        ("\n", "\r\n"),
    ];
    let damaged = edits
        .iter()
        .fold(workspace.goal(1), |file, (old, new)| file.replace(old, new));
    workspace.write("current.md", format!("\u{feff}{damaged}"));
    let report = workspace.report(&[]);
    let findings = report["files"][0]["findings"].as_array().unwrap();
    let found: Vec<_> = findings
        .iter()
        .map(|finding| json!([finding["line"], finding["rule"]]))
        .collect();
    let expected = json!([
        [1, "damage.encoding"],
        [1, "damage.encoding"],
        [7, "record.types"],
        [9, "value.time"],
        [12, "damage.workspace"],
        [13, "damage.frontmatter"],
        [14, "damage.keys"],
        [16, "record.counts"],
        [22, "damage.spelling"],
        [48, "damage.body"],
        [null, "damage.keys"],
    ]);
    assert_eq!(json!(found), expected);
}

#[test]
fn records_under_a_wrong_name_are_shown_beside_the_right_ones() {
    let workspace = Workspace::lived();
    let later = |file: String| {
        file.replace("revision: 1", "revision: 2")
            .replace("step", "leap")
    };
    workspace.write("current (conflicted copy).md", later(workspace.goal(1)));
    workspace.write("current 2.md", workspace.goal(2));
    workspace.write("memory.sync-conflict-20240101.md", workspace.memory());
    workspace.write(
        "history/copy.md",
        later(workspace.archive(2)).replace('\n', "\r\n"),
    );
    workspace.write(&format!("{}.orig", archive_name(4)), workspace.archive(4));
    workspace.write("history 2/x", "");
    workspace.write("README.md", "---\ntitle: Notes\n---\n");
    let before = workspace.contents();
    assert_snapshot!(workspace.text(&["--fix"], 1));
    assert!(workspace.contents() == before);
}

#[test]
fn an_archive_that_is_ahead_of_its_goal_is_damage() {
    let workspace = Workspace::lived();
    let later = workspace.archive(1).replace("revision: 1", "revision: 2");
    workspace.write(&archive_name(1), later.replace("step", "leap"));
    let text = workspace.text(&["--fix"], 1);
    assert!(
        text.contains("[retire.keeps-newer]")
            && text.contains("leap")
            && !text.contains("Leave it"),
        "{text}"
    );

    workspace.write(
        "current.md",
        workspace.goal(1).replace("revision: 1", "revision: 3"),
    );
    let text = workspace.text(&[], 0);
    assert!(
        text.contains("has other progress") && !text.contains("Leave it"),
        "{text}"
    );
}

#[test]
fn the_json_report_goes_to_stdout_or_to_a_file() {
    let workspace = Workspace::new();
    workspace.write("memory.md", workspace.memory().trim_end());
    let printed = workspace.text(&["--json"], 1);
    assert_snapshot!(printed);

    let file = workspace.path.join("report.json");
    assert!(
        workspace
            .text(&["--json", file.to_str().unwrap()], 1)
            .contains("DAMAGED")
    );
    let written = fs::read_to_string(file).unwrap();
    assert_eq!(written.replace(&workspace.root, "ROOT"), printed);
    let mut option_first = cargo_bin_cmd!("goal-conform");
    option_first
        .args(["inspect", "--json"])
        .arg(&workspace.path)
        .assert()
        .stdout(written);
}

#[test]
fn a_legacy_document_gets_its_hash_and_is_no_damage() {
    let workspace = Workspace::new();
    workspace.write("current.md", LEGACY);
    let sha256 = "bbb8bf5c7803e3ad89b92161f71e2ad1cf714729aec2df5238d88b1cfdb16eef";
    workspace
        .inspect(&["--fix"])
        .success()
        .stdout(contains(format!("migrate --expected-sha256 {sha256}")));
}

#[test]
fn a_directory_without_state_is_neither_called_sound_nor_locked() {
    let workspace = Workspace::new();
    fs::create_dir(workspace.path.join("src")).unwrap();
    workspace
        .inspect(&["--fix"])
        .code(2)
        .stderr(contains("name the state directory"));
    assert!(!workspace.path.join(".lock").exists());
}
