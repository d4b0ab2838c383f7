//! The files: damaged, edited, removed, half replaced, and on a full disk.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use assert_cmd::prelude::*;
use predicates::str::contains;
use serde_json::{Value, json};

use crate::harness::{START, Site};

fn file_with(objective: &str) -> String {
    let goal = json!({"objective": objective, "status": "active", "tokensUsed": 7, "createdAt": START, "updatedAt": START});
    format!(
        "{:#}\n",
        json!({"schemaVersion": 1, "enabled": true, "conversations": {"main": {"goal": goal}}})
    )
}

/// The status of `main` after a fresh start.
fn status(site: &Site) -> Value {
    let _service = site.serve();
    site.owner().main("status", json!({}))
}

/// Sets the goal `new`, and puts the files back as a kill between the commit and the rename leaves them.
fn killed_before_the_rename() -> Site {
    let site = Site::new();
    let service = site.serve();
    site.owner().call("set_enabled", json!({"enabled": false}));
    let before = fs::read(site.state_file()).unwrap();
    site.owner().main("set_goal", json!({"objective": "new"}));
    drop(service);
    fs::rename(site.state_file(), site.dir().join("autonomy.json.next")).unwrap();
    fs::write(site.state_file(), before).unwrap();
    site
}

#[test]
fn a_committed_replacement_is_finished_at_start() {
    assert_eq!(
        status(&killed_before_the_rename())["goal"]["objective"],
        "new"
    );
}

#[test]
fn a_committed_replacement_yields_to_a_later_edit_or_damage() {
    let site = killed_before_the_rename();
    fs::write(site.state_file(), file_with("edited")).unwrap();
    assert_eq!(status(&site)["goal"]["objective"], "edited");

    let site = killed_before_the_rename();
    fs::write(site.state_file(), "{").unwrap();
    assert_eq!(
        status(&site),
        json!({"enabled": false, "error": "state_unreadable"})
    );
}

#[test]
fn a_replacement_that_was_never_committed_is_discarded() {
    let site = killed_before_the_rename();
    fs::write(site.dir().join("autonomy.json.next"), file_with("staged")).unwrap();
    assert_eq!(status(&site), json!({"enabled": false}));
    assert!(!site.dir().join("autonomy.json.next").exists());
}

#[test]
fn a_removed_file_stays_removed_and_messages_stay_queued() {
    let site = Site::new();
    let service = site.serve();
    site.owner().main("set_goal", json!({"objective": "old"}));
    site.owner().main("send", json!({"text": "hello"}));
    drop(service);
    fs::remove_file(site.state_file()).unwrap();

    let _service = site.serve();
    assert_eq!(
        site.owner().main("status", json!({})),
        json!({"enabled": true})
    );
    assert_eq!(site.agent().call("next_turn", json!({}))["text"], "hello");
}

#[test]
fn an_edited_goal_does_not_inherit_the_failure_of_the_old_ones_turn() {
    let site = Site::new();
    let service = site.serve();
    site.owner().main("set_goal", json!({"objective": "old"}));
    let mut agent = site.agent();
    assert_eq!(agent.call("next_turn", json!({}))["objective"], "old");
    drop(service);
    fs::write(site.state_file(), file_with("edited")).unwrap();

    let _service = site.serve();
    assert_eq!(
        site.agent().call("next_turn", json!({}))["objective"],
        "edited"
    );
}

#[test]
fn an_edit_made_while_the_service_runs_is_kept_aside() {
    let site = Site::new();
    let _service = site.serve();
    site.owner().main("set_goal", json!({"objective": "old"}));
    site.owner().main("set_budget", json!({"tokenBudget": 5}));
    fs::write(site.state_file(), file_with("edited")).unwrap();
    site.owner().main("clear_goal", json!({}));
    assert_eq!(
        fs::read_to_string(site.dir().join("autonomy.json.kept-1")).unwrap(),
        file_with("edited")
    );
}

#[test]
fn a_file_as_an_editor_saves_it_is_read() {
    let text = file_with("é 🎯");
    let utf16 = format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for bytes in [
        format!("\u{feff}{text}").into_bytes(),
        text.replace('\n', "\r\n").into_bytes(),
        utf16,
    ] {
        let site = Site::new();
        fs::write(site.state_file(), bytes).unwrap();
        assert_eq!(status(&site)["goal"]["objective"], "é 🎯");
    }
}

#[test]
fn damage_is_named_and_every_damaged_file_is_kept() {
    let good = file_with("x");
    let site = Site::new();
    let damaged = [
        (
            good.replace("\"active\"", "\"Active\""),
            "\"main\": goal: status: unknown variant",
        ),
        (
            good.replace("\"tokensUsed\": 7", "\"tokensUsed\": -7"),
            "tokensUsed: must be a whole number",
        ),
        (
            good.replace("\"main\"", "\"main\": {}, \"main\""),
            "the key \"main\" is repeated",
        ),
        ("[1, true, {}]".into(), "must be an object"),
    ];
    for (number, (text, cause)) in (1..).zip(damaged) {
        fs::write(site.state_file(), &text).unwrap();
        let _service = site.serve();
        site.command(&["status"])
            .assert()
            .success()
            .stdout(contains(cause));
        site.command(&["goal", "set", "x"])
            .assert()
            .code(1)
            .stderr(contains("state_unreadable"));
        site.command(&["off"]).assert().success();
        assert_eq!(
            site.owner().main("status", json!({})),
            json!({"enabled": false})
        );
        assert_eq!(
            fs::read_to_string(site.dir().join(format!("autonomy.json.kept-{number}"))).unwrap(),
            text
        );
    }
}

#[test]
fn what_is_not_a_file_fails_closed() {
    let (directory, dangling) = (Site::new(), Site::new());
    fs::create_dir(directory.state_file()).unwrap();
    symlink("nowhere", dangling.state_file()).unwrap();
    for site in [directory, dangling] {
        let _service = site.serve();
        assert_eq!(
            site.owner().main("status", json!({}))["error"],
            "state_unreadable"
        );
        site.owner().call("set_enabled", json!({"enabled": true}));
        assert!(site.state_file().is_file());
    }
}

#[test]
fn what_later_versions_of_clankie_write_is_kept_and_not_run() {
    let site = Site::new();
    let later = file_with("x").replace("\"active\"", "\"proposed\", \"timeUsedSeconds\": 1.5");
    fs::write(site.state_file(), &later).unwrap();
    let _service = site.serve();
    assert_eq!(site.agent().call("next_turn", json!({})), json!(null));
    site.owner().call("set_enabled", json!({"enabled": false}));
    let conversations =
        |text: &str| serde_json::from_str::<Value>(text).unwrap()["conversations"].take();
    assert_eq!(
        conversations(&fs::read_to_string(site.state_file()).unwrap()),
        conversations(&later)
    );
}

#[test]
fn a_damaged_database_stops_the_start_and_is_left_alone() {
    let site = Site::new();
    let (path, junk) = (site.dir().join("autonomy.db"), "junk".repeat(2000));
    fs::write(&path, &junk).unwrap();
    site.command(&["serve"])
        .assert()
        .code(3)
        .stderr(contains("autonomy.db: file is not a database"));
    assert_eq!(fs::read_to_string(path).unwrap(), junk);
}

#[test]
fn every_file_is_private() {
    let site = Site::new();
    let _service = site.serve();
    site.owner().main("set_goal", json!({"objective": "x"}));
    let mode = |entry: fs::DirEntry| entry.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(
        fs::read_dir(site.dir())
            .unwrap()
            .flatten()
            .map(mode)
            .collect::<Vec<_>>(),
        [0o600; 6]
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_refuses_the_request_and_loses_nothing() {
    // At 0 the state file cannot be staged. At 4,096 it can, and the database's commit fails.
    for room in [0, 4096] {
        let site = Site::new();
        let service = site.serve_limitable(START);
        let (mut owner, mut agent) = (site.owner(), site.agent());
        let before = owner.main("set_goal", json!({"objective": "kept"}));
        let turn = agent.call("next_turn", json!({}))["turn"].take();
        let (file, events) = (
            fs::read(site.state_file()).unwrap(),
            owner.events("main", 0),
        );

        service.limit_files(Some(room));
        assert_eq!(
            owner.refusal("clear_goal", json!({"conversation": "main"})),
            "storage_failed"
        );
        assert_eq!(
            owner.refusal("send", json!({"conversation": "main", "text": "x"})),
            "storage_failed"
        );
        assert_eq!(
            agent.refusal("step", json!({"turn": turn, "tokens": 5})),
            "storage_failed"
        );
        drop(agent);
        assert_eq!(owner.main("status", json!({})), before);
        assert_eq!(
            (
                fs::read(site.state_file()).unwrap(),
                owner.events("main", 0)
            ),
            (file, events)
        );

        service.limit_files(None);
        assert_eq!(owner.await_event("turn_ended", 1)["cause"], "disconnected");
        let events = owner.events("main", 0);
        drop(service);
        let _service = site.serve();
        assert_eq!(
            (
                site.owner().main("status", json!({})),
                site.owner().events("main", 0)
            ),
            (before, events)
        );
    }
}
