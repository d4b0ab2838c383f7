//! The owner's commands.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use assert_cmd::prelude::*;
use predicates::str::{contains, ends_with};
use serde_json::{Value, json};

use crate::harness::{PROGRAM, Running, START, Site};

#[track_caller]
fn run(site: &Site, line: &str) -> String {
    let done = site
        .command(&line.split(' ').collect::<Vec<_>>())
        .assert()
        .success();
    String::from_utf8(done.get_output().stdout.clone()).unwrap()
}

#[track_caller]
fn run_json(site: &Site, line: &str) -> Value {
    serde_json::from_str(&run(site, &format!("{line} --json"))).unwrap()
}

#[test]
fn a_goal_from_set_to_clear() {
    let site = Site::new();
    let _service = site.serve();
    assert_eq!(
        run(&site, "goal set --budget 1.5k Ship the parser"),
        "autonomy     on\ngoal         Ship the parser\nstatus       active\ntokens       0 of 1500\nwake         none\n"
    );
    assert_eq!(run_json(&site, "goal pause")["goal"]["status"], "paused");
    assert_eq!(
        run_json(&site, "goal budget 2m")["goal"]["tokenBudget"],
        2_000_000
    );
    assert_eq!(run_json(&site, "goal resume")["goal"]["status"], "active");
    assert_eq!(run(&site, "off"), "autonomy off\n");
    assert_eq!(run_json(&site, "goal clear"), json!({"enabled": false}));
    assert_eq!(run_json(&site, "on"), json!({"enabled": true}));
}

#[test]
fn status_shows_what_is_going_on_and_the_owner_can_act_on_it() {
    let site = Site::new();
    let _service = site.serve();
    let mut agent = site.agent();
    assert_eq!(run(&site, "send hello"), "m-1 queued\n");
    let turn = agent.call("next_turn", json!({}))["turn"].take();
    let wake = json!({"at": "2026-08-26T12:00:00+02:00", "reason": "look again"});
    agent.call(
        "tool",
        json!({"turn": turn, "name": "schedule_wake", "arguments": wake}),
    );
    agent.call(
        "ask_permission",
        json!({"turn": turn, "action": "git push"}),
    );
    assert_eq!(run(&site, "send --steer now"), "m-4 steered\n");
    assert_eq!(
        run(&site, "status"),
        "conversation main\nautonomy     on\ngoal         none\nwake         2026-08-26T10:00:00.000Z: look again\n\
         running      human turn t-2\nmessages     1 waiting\nasks         (answer with `allow p-3` or `deny p-3`) git push\n"
    );
    assert_eq!(run(&site, "deny p-3"), "p-3 denied\n");
    assert_eq!(run_json(&site, "wake clear"), json!({"enabled": true}));
}

#[test]
fn deliveries_and_conversations_are_passed_on() {
    let site = Site::new();
    let _service = site.serve();
    run(&site, "-c side goal set x");
    let mut agent = site.agent();
    agent.call("next_turn", json!({}));
    assert_eq!(run_json(&site, "send -c side a")["admitted"], "steered");
    assert_eq!(
        run_json(&site, "send -c side --queue b")["admitted"],
        "queued"
    );
    assert_eq!(run_json(&site, "send c")["admitted"], "queued");
    let name = |line| serde_json::from_str::<Value>(line).unwrap()["conversation"].take();
    assert_eq!(
        run(&site, "status --all --json")
            .lines()
            .map(name)
            .collect::<Vec<_>>(),
        ["main", "side"]
    );
}

#[test]
fn text_from_standard_input_stays_text_on_the_terminal() {
    let site = Site::new();
    let _service = site.serve();
    let text = "a\u{1b}[2J\u{9b}\u{202e}\nb";
    assert_cmd::Command::from(site.command(&["send", "-"]))
        .write_stdin(format!("\u{feff}{text}"))
        .assert()
        .success();
    let shown = format!("{START} #1 m-1 queued: a\\u{{1b}}[2J\\u{{9b}}\\u{{202e}}\n    | b\n");
    assert_eq!(run(&site, "tail --no-follow"), shown);
    assert!(run(&site, "tail --no-follow --json").is_ascii());
    assert_eq!(run_json(&site, "tail --no-follow")["text"], text);
}

#[test]
fn tail_picks_up_where_it_was_after_a_restart() {
    let site = Site::new();
    let service = site.serve();
    run(&site, "send skipped");
    run(&site, "send first");
    let mut tail = site.command(&["tail", "-n", "1", "--json"]);
    let mut tail = Running(
        tail.stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    let mut lines = BufReader::new(tail.0.stdout.take().unwrap()).lines();
    let mut next_text =
        || serde_json::from_str::<Value>(&lines.next().unwrap().unwrap()).unwrap()["text"].take();
    assert_eq!(next_text(), "first");
    drop(service);
    let _service = site.serve();
    run(&site, "send second");
    assert_eq!(next_text(), "second");
    assert_eq!(
        run_json(&site, "tail --after 2 --no-follow")["text"],
        "second"
    );
}

#[test]
fn each_kind_of_failure_has_its_exit_status_and_names_its_cause() {
    let site = Site::new();
    site.command(&["status"])
        .assert()
        .code(3)
        .stderr(contains("goal-autonomy serve"));
    let _service = site.serve();
    site.command(&["serve"])
        .assert()
        .code(3)
        .stderr(contains("another service is running"));
    site.command(&["goal", "budget", "1.500"])
        .assert()
        .code(2)
        .stderr(contains("such as 50000"));
    site.command(&["goal", "pause", "--json"])
        .assert()
        .code(1)
        .stdout(contains(r#""code":"no_goal""#))
        .stderr(ends_with("this conversation has no goal (no_goal)\n"));
}

#[test]
fn a_path_too_long_for_a_socket_is_refused_before_anything_is_made() {
    let site = Site::new();
    let deep = site.dir().join("d".repeat(100));
    let mut serve = Command::new(PROGRAM);
    serve
        .arg("--state-dir")
        .arg(&deep)
        .arg("serve")
        .assert()
        .code(3)
        .stderr(contains("too long for a socket"));
    assert!(!deep.exists());
}

#[test]
fn the_default_directory_is_under_the_home_directory() {
    let home = Site::new();
    let _service = Running::until_ready(
        Command::new(PROGRAM)
            .env_clear()
            .env("HOME", home.dir())
            .current_dir(home.dir())
            .arg("serve"),
    );
    assert!(
        home.dir()
            .join(".local/state/goal-autonomy/owner.sock")
            .exists()
    );
}
