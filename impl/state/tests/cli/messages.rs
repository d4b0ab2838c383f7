//! What a refusal tells the agent that must act on it.

use std::fs::File;
use std::os::unix::fs::symlink;

use insta::assert_snapshot;
use rustix::fs::{FlockOperation, flock};

use crate::workspace::{LEGACY, Workspace, goal};

const CHECKPOINT: &str = "checkpoint --goal-id ID --expected-revision 1 --input -";

#[test]
fn help() {
    assert_snapshot!(Workspace::empty().answer("--help", ""));
}

#[test]
fn version_names_the_contract() {
    let expected = format!(
        "goal-state {} (state contract v1)\n",
        env!("CARGO_PKG_VERSION")
    );
    assert_eq!(Workspace::empty().answer("--version", ""), expected);
}

#[test]
fn bad_input() {
    let workspace = Workspace::started();
    let inputs = [
        "",
        "{\n  \"title\": \"T\",\n}",
        "[]",
        r#"{"titel": "T"}"#,
        r#"{"title": " "}"#,
        r#"{"title": "a", "title": "b"}"#,
        r#"{"status": "done"}"#,
        r#"{"status": "blocked"}"#,
        r#"{"status": "completed"}"#,
        r#"{"criteria": []}"#,
        r#"{"criteria": [{"text": "a", "done": false, "evidence": []}, {"text": "b", "done": true, "evidence": []}]}"#,
        r#"{"blocker": {"reason": "R", "attempts": ["A"]}}"#,
        r#"{"extensions": {"x": 1e999}}"#,
        r#"{"\u001b[2J": 1}"#,
    ];
    assert_snapshot!(
        inputs
            .map(|input| format!("{input}\n{}", workspace.refusal(CHECKPOINT, input)))
            .join("\n")
    );
}

#[test]
fn wrong_moment() {
    let workspace = Workspace::started();
    workspace.answer(CHECKPOINT, r#"{"status": "paused"}"#);
    let note = r#"[{"id": "a", "kind": "fact", "text": "T", "evidence": ["E"], "valid_when": "V", "verified": null}]"#;
    let mut refusals = vec![
        Workspace::empty().refusal(CHECKPOINT, "{}"),
        Workspace::empty().refusal("start --input -", goal(r#""status": "paused","#)),
        workspace.refusal("start --input -", goal("")),
        workspace.refusal(CHECKPOINT, "{}"),
        workspace.refusal("clear --goal-id other --expected-revision 2", ""),
        workspace.refusal(
            "checkpoint --goal-id ID --expected-revision 2 --input -",
            r#"{"status": "blocked"}"#,
        ),
        workspace.refusal(
            "remember --goal-id ID --expected-revision 2 --input -",
            note,
        ),
    ];
    let lock = File::open(workspace.file(".lock")).unwrap();
    flock(&lock, FlockOperation::LockExclusive).unwrap();
    refusals.push(workspace.refusal(CHECKPOINT, "{}"));
    assert_snapshot!(refusals.concat());
}

#[test]
fn damaged_files() {
    let edits = [
        ("\n", "\r\n"),
        ("---\nschema", "\u{feff}---\nschema"),
        ("schema_version: 1", "schema_version: 2"),
        ("title: \"T\"\n", "<<<<<<< HEAD\n"),
        ("title: \"T\"", "title: T"),
        ("title: \"T\"", "title: \"\\u0054\""),
        ("run_id: null\n", ""),
        ("criteria_total: 1", "criteria_total: 2"),
        ("workspace: \"", "workspace: \"/moved"),
        ("- [ ] C", "- [x] C"),
        ("\n---\n", "\n"),
        ("[{\"text", "[{ \"text"),
        ("## Objective\n", "## Objective\n\n"),
        ("## Blocker\nNone.\n", "## Blocker\nNone."),
    ];
    let edited = edits.map(|(old, new)| {
        let workspace = Workspace::started();
        workspace.edit(old, new);
        workspace.refusal("read", "")
    });
    let replaced =
        ["", "\0\0\0\0"].map(|bytes| Workspace::holding("current.md", bytes).refusal("read", ""));
    let linked = Workspace::started();
    symlink("current.md", linked.file("memory.md")).unwrap();
    symlink(".", linked.file("history")).unwrap();
    let links = ["memory", "history"].map(|command| linked.refusal(command, ""));
    assert_snapshot!([&edited[..], &replaced, &links].concat().concat());
}

#[test]
fn the_mending_command_is_quoted_and_names_the_workspace_of_an_unusual_directory() {
    let workspace = Workspace::holding("it's/current.md", "---\r\n");
    let refusal = workspace.refusal("--state-dir .use-goal/it's read", "");
    let command =
        r#"`goal-conform inspect \"WORKSPACE/.use-goal/it's\" --workspace WORKSPACE --fix`"#;
    assert!(refusal.contains(command), "{refusal}");
}

#[test]
fn legacy_documents() {
    let migrate = "migrate --expected-sha256 0 --input -";
    let holding = |text: &str| Workspace::holding("current.md", text);
    let refusals = [
        holding(LEGACY).refusal("read", ""),
        holding(LEGACY).refusal(migrate, goal("")),
        holding(&LEGACY.replace("Next action", "Next")).refusal(migrate, goal("")),
        holding(&LEGACY.replace("active", "Active")).refusal(migrate, goal("")),
    ];
    assert_snapshot!(refusals.concat());
}
