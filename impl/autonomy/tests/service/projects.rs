//! The directory in which a conversation's agent works.

use std::fs;
use std::path::{Path, PathBuf};

use assert_cmd::prelude::*;
use predicates::str::contains;
use serde_json::{Value, json};

use crate::harness::{Running, Site};
use crate::stage::{Driver, asked, scripted, with_agent};

/// A site whose agent says where it is, and three directories.
fn site() -> (Site, [PathBuf; 3]) {
    let site = scripted(
        &json!({"loads": true, "turns": [], "otherwise": [{"shell": "basename \"$(pwd -P)\""}]}),
    );
    let dirs = ["a", "b", "c"].map(|name| site.dir().canonicalize().unwrap().join(name));
    dirs.iter().for_each(|dir| fs::create_dir(dir).unwrap());
    (site, dirs)
}

fn run_in(site: &Site, dir: &Path, options: &[&str]) -> Driver {
    Driver(Running::until_ready(
        with_agent(site, &[&["run"], options].concat()).current_dir(dir),
    ))
}

/// Sends a message from `dir`, and returns where its turn, the conversation's `nth`, ran.
fn send_from(site: &Site, dir: &Path, conversation: &str, options: &[&str], nth: usize) -> Value {
    let arguments = [&["-c", conversation, "send"], options, &["where?"]].concat();
    site.command(&arguments).current_dir(dir).assert().success();
    site.owner().await_event_in(conversation, "turn_ended", nth)["reply"].take()
}

#[test]
fn a_conversation_stays_where_its_owner_began_it() {
    let (site, [a, b, c]) = site();
    let run = run_in(&site, &a, &[]);
    assert_eq!(send_from(&site, &c, "main", &[], 1), "a");
    assert_eq!(send_from(&site, &b, "side", &[], 1), "b");
    assert_eq!(asked(&site, "new"), [json!(a), json!(b)]);
    drop(run);

    let _run = run_in(&site, &c, &["--cwd", "."]);
    assert_eq!(send_from(&site, &c, "main", &[], 2), "a");
    assert_eq!(send_from(&site, &c, "side", &[], 2), "b");
    assert_eq!(send_from(&site, &a, "third", &[], 1), "c");
    site.command(&["status"])
        .assert()
        .stdout(contains(format!("project      {}\n", a.display())));
    let mut elsewhere = site.command(&["send", "hello"]);
    elsewhere
        .current_dir(&b)
        .assert()
        .stderr(contains(format!("works in {}", a.display())));
}

#[test]
fn a_driver_that_was_started_above_a_project_leaves_the_choice_to_the_owner() {
    let (site, [_, b, _]) = site();
    let _run = run_in(&site, site.dir(), &[]);
    assert_eq!(send_from(&site, &b, "main", &[], 1), "b");
}

#[test]
fn the_owner_can_name_another_project_which_gets_a_new_session() {
    let (site, [a, b, _]) = site();
    let _run = run_in(&site, &a, &[]);
    assert_eq!(send_from(&site, &a, "main", &["--cwd", "../b"], 1), "b");
    site.command(&["project", "set", "c"]).assert().success();
    assert_eq!(send_from(&site, &b, "main", &[], 2), "c");
    assert_eq!(asked(&site, "load"), [Value::Null; 0]);
    site.command(&["send", "--cwd", "nowhere", "x"])
        .assert()
        .code(3)
        .stderr(contains("nowhere"));
}

#[test]
fn a_project_that_is_gone_holds_its_messages() {
    let (site, [a, b, _]) = site();
    let service = site.serve();
    site.command(&["send", "kept"])
        .current_dir(&b)
        .assert()
        .success();
    drop(service);
    fs::remove_dir(&b).unwrap();
    let _run = run_in(&site, &a, &[]);
    assert!(
        site.owner().await_event("turn_ended", 3)["error"]
            .to_string()
            .contains("is not a directory")
    );
    assert_eq!(asked(&site, "prompt"), [Value::Null; 0]);
}
