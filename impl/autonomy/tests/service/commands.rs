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
    serde_json::from_str(&run(site, &format!("--json {line}"))).unwrap()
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
        format!(
            "conversation main\nautonomy     on\ngoal         none\nwake         2026-08-26T10:00:00.000Z: look again\n\
         project      {}\nrunning      human turn t-2\nmessages     1 waiting\n\
         asks         (answer with `allow p-3` or `deny p-3`) git push\n",
            site.dir().canonicalize().unwrap().display()
        )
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

#[test]
fn a_text_arrives_whole_or_is_refused() {
    let site = Site::new();
    let _service = site.serve();
    for line in [
        "send try gcc -c main.c first",
        "send use tar -cvf x",
        "send why does df -h hang",
        "send ls -h",
        "send -h is broken",
        "send make it print --json",
        "send explain --queue to me",
        "send git checkout -- file",
        "goal set Make git checkout -b 2 work",
        "goal set Fix it --budget 5k",
    ] {
        let words = Vec::from_iter(line.split(' '));
        site.command(&words)
            .assert()
            .code(2)
            .stderr(contains("the text in quotes"));
    }
    assert_eq!(
        site.owner().call("list_conversations", json!({}))["conversations"],
        json!([])
    );

    for (words, text) in [
        (
            &["send", "-c", "a", "--", "gcc", "-c", "--", "x"][..],
            "gcc -c -- x",
        ),
        (&["send", "gcc -c x", "-c", "b"], "gcc -c x"),
        (
            &["send", "hello", "--conversation", "c", "--queue"],
            "hello",
        ),
        (&["-c", "d", "send", "a", "-", "b"], "a - b"),
    ] {
        site.command(words).assert().success();
        let name = words.iter().find(|word| word.len() == 1).unwrap();
        assert_eq!(site.owner().events(name, 0)[0]["text"], text);
    }
    site.command(&["goal", "set", "Fix it", "-b", "5k"])
        .assert()
        .stdout(contains("0 of 5000"));
    site.command(&["send", "--help"])
        .assert()
        .success()
        .stdout(contains("--steer"));
}

#[test]
fn in_the_morning_status_says_what_happened_and_its_advice_works() {
    let site = Site::new();
    let _service = site.serve();
    site.command(&["-c", "the night", "goal", "set", "-b", "2k", "Ship it"])
        .assert()
        .success();
    let mut agent = site.agent();
    for (outcome, reply) in [("idle", "Hm."), ("ok", "Two tests\nare left.")] {
        let turn = agent.call("next_turn", json!({}))["turn"].take();
        agent.call(
            "end_turn",
            json!({"turn": turn, "outcome": outcome, "tokens": 1200, "reply": reply}),
        );
    }
    let shown = site
        .command(&["-c", "the night", "status"])
        .output()
        .unwrap()
        .stdout;
    let shown = String::from_utf8(shown).unwrap();
    for line in [
        "status       budget_limited: the budget is spent\n".into(),
        "tokens       2400 of 2000\n".into(),
        format!("turns        1 ok, 1 idle, 0 failed and 2400 tokens since {START}\n"),
        format!("last turn    t-2 ended ok at {START}: Two tests are left.\n"),
    ] {
        assert!(shown.contains(&line), "{line} in {shown}");
    }
    for advised in shown.lines().last().unwrap().split('`').skip(1).step_by(2) {
        let words = shlex::split(advised).unwrap();
        Command::new(PROGRAM).args(&words[1..]).assert().success();
    }
    assert_eq!(agent.call("next_turn", json!({}))["tokensLeft"], 2600);
}

#[test]
fn an_empty_variable_counts_as_unset() {
    let site = Site::new();
    let _service = site.serve();
    run(&site, "goal set Ship");
    site.command(&["status"])
        .envs([
            ("GOAL_AUTONOMY_STATE_DIR", ""),
            ("GOAL_AUTONOMY_CONVERSATION", ""),
        ])
        .assert()
        .success()
        .stdout(contains("Ship"));
}
