//! The owner can always stop an agent, and the agent cannot pose as the owner.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::process::Command;

use assert_cmd::prelude::*;
use predicates::str::contains;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::harness::{PROGRAM, Running, START, Site, request};
use crate::stage::{Driver, Stage, drive, scripted, wake, with_agent};

const LATER: &str = "2026-08-25T11:00:00.000Z";

/// Leaves a command running that has left its parent, its session and its environment, and is deaf to signals.
fn detach() -> Value {
    let command = "trap \"\" TERM HUP; echo running; sleep 100; echo survived";
    json!({"shell": format!("env -i setsid sh -c 'exec > fifo; {command}' > /dev/null 2>&1 &")})
}

/// The output of that command, once it runs.
struct Detached(BufReader<File>);

impl Detached {
    fn prepare(site: &Site) {
        Command::new("mkfifo")
            .arg(site.dir().join("fifo"))
            .assert()
            .success();
    }

    fn open(site: &Site) -> Self {
        let mut output = BufReader::new(File::open(site.dir().join("fifo")).unwrap());
        output.read_line(&mut String::new()).unwrap();
        Self(output)
    }

    #[track_caller]
    fn assert_killed(mut self) {
        let mut rest = String::new();
        self.0.read_to_string(&mut rest).unwrap();
        assert_eq!(rest, "");
    }
}

fn staged(script: Value) -> Stage {
    let stage = Stage::new(script, &[]);
    Detached::prepare(&stage.site);
    stage
}

#[test]
fn stop_ends_a_turn_of_any_kind_and_nothing_restarts() {
    for origin in ["human", "goal", "wake"] {
        let runaway = json!([wake("2026-08-25T12:00:00Z"), detach(), "hang"]);
        let first = if origin == "wake" {
            json!([wake(LATER)])
        } else {
            runaway.clone()
        };
        let mut stage = staged(json!({"turns": [first, runaway]}));
        if origin == "goal" {
            stage.set_goal(100);
        } else {
            stage.send("go");
        }
        let nth = 1 + usize::from(origin == "wake");
        if origin == "wake" {
            stage.ended(1);
            stage.set_clock(&json!(LATER));
        }
        let command = Detached::open(&stage.site);
        stage
            .site
            .command(&["stop"])
            .assert()
            .success()
            .stdout(contains("stopped"));
        assert_eq!(stage.activity().get("turn"), None);
        assert_eq!(stage.ended(nth)["cause"], "stopped");
        command.assert_killed();

        stage.driver.0.signal(Signal::TERM);
        stage.set_clock(&json!("2030-01-01T00:00:00Z"));
        assert_eq!(
            stage.site.agent().call("next_turn", json!({})),
            json!(null),
            "{origin}"
        );
        stage.site.command(&["resume"]).assert().success();
        assert_eq!(
            stage.site.agent().call("next_turn", json!({}))["origin"],
            "wake"
        );
    }
}

#[test]
fn pause_and_stop_end_commands_during_a_turn_and_between_turns() {
    for command in [&["goal", "pause"][..], &["goal", "clear"], &["stop"]] {
        for rests in [false, true] {
            let working = json!([detach(), "hang"]);
            let turn = if rests {
                json!([detach(), wake(LATER)])
            } else {
                working
            };
            let mut stage = staged(json!({"tokens": 1, "turns": [turn]}));
            stage.set_goal(100);
            let running = Detached::open(&stage.site);
            if rests {
                stage.ended(1);
            }
            stage.site.command(command).assert().success();
            running.assert_killed();
        }
    }
}

#[test]
fn the_end_of_the_service_by_any_signal_leaves_no_command() {
    for signal in [
        Signal::HUP,
        Signal::INT,
        Signal::TERM,
        Signal::USR1,
        Signal::ALARM,
        Signal::KILL,
    ] {
        let site = scripted(&json!({"turns": [[detach(), "hang"]]}));
        Detached::prepare(&site);
        let mut run = Driver(Running::until_ready(&mut with_agent(&site, &["run"])));
        site.owner().main("send", json!({"text": "go"}));
        let command = Detached::open(&site);
        // If the tests run under `nohup`, the first signal is ignored.
        kill_process(Pid::from_child(&run.0.0), signal).unwrap();
        run.0.signal(Signal::TERM);
        command.assert_killed();
    }
    let mut stage = staged(json!({"turns": [[detach()]]}));
    stage.send("go");
    let command = Detached::open(&stage.site);
    stage.service.signal(Signal::KILL);
    command.assert_killed();
}

#[test]
fn a_kill_of_every_process_with_the_programs_name_spares_the_keeper() {
    let keeper =
        "cd /proc/$(cut -d ' ' -f 4 /proc/$PPID/stat) && tr '\\0' ' ' < cmdline && cat comm";
    let mut stage = Stage::new(json!({"turns": [[{"shell": keeper}]]}), &[]);
    stage.send("go");
    let reply = stage.ended(1)["reply"].take();
    let (own_words, rest) = reply.as_str().unwrap().split_once(" keep -- ").unwrap();
    assert_eq!(own_words, "agent-keeper --state-dir=.");
    assert!(rest.ends_with(" agent-keeper"), "{rest}");
}

#[test]
fn a_service_under_nohup_outlives_its_terminal() {
    let site = Site::new();
    let mut command = Command::new("nohup");
    let service = Running::until_ready(
        command
            .args([PROGRAM, "--state-dir"])
            .arg(site.dir())
            .arg("serve"),
    );
    kill_process(Pid::from_child(&service.0), Signal::HUP).unwrap();
    for _ in 0..3 {
        site.command(&["status"]).assert().success();
    }
}

#[test]
fn an_agent_that_kills_its_keeper_goes_with_it() {
    let command = "sh -c 'exec > fifo; echo running; sleep 100; echo survived' > /dev/null 2>&1 &";
    let keeper = json!({"shell": "kill -9 $(cut -d ' ' -f 4 /proc/$PPID/stat)"});
    let mut stage =
        staged(json!({"turns": [[{"shell": command}, {"ask": "kill"}, keeper, "hang"]]}));
    stage.send("go");
    let command = Detached::open(&stage.site);
    stage.answer(1, true);
    command.assert_killed();
    assert_eq!(stage.ended(1)["outcome"], "failed");
}

#[test]
fn stop_works_on_a_full_disk_and_is_stored_later() {
    let site = scripted(&json!({"turns": [[detach(), "hang"]]}));
    Detached::prepare(&site);
    let (service, _driver) = (site.serve_limitable(START), drive(&site, &[]));
    site.owner()
        .main("set_goal", json!({"objective": "Fill the disk"}));
    let command = Detached::open(&site);
    service.limit_files(Some(0));
    site.command(&["stop"])
        .assert()
        .success()
        .stderr(contains("the disk"));
    command.assert_killed();
    service.limit_files(None);
    assert_eq!(
        site.owner().await_event("goal_status", 1)["status"],
        "paused"
    );
}

/// Started by the agent in the test below, it makes requests that no client of ours would.
#[test]
#[ignore = "another test runs it"]
fn poses_as_the_owner() {
    use std::io::Write;
    for (socket, method, params) in [
        (
            "owner.sock",
            "set_budget",
            json!({"conversation": "main", "tokenBudget": 999}),
        ),
        (
            "agent.sock",
            "end_turn",
            json!({"turn": "t-1", "outcome": "ok"}),
        ),
        ("agent.sock", "turn_in_flight", json!({})),
    ] {
        let mut stream = std::os::unix::net::UnixStream::connect(socket).unwrap();
        stream
            .write_all(request(method, params).as_bytes())
            .unwrap();
        println!(
            "{}",
            BufReader::new(stream).lines().next().unwrap().unwrap()
        );
    }
}

#[test]
fn the_agents_processes_are_refused_however_they_were_started() {
    let tests = std::env::current_exe().unwrap();
    let ours = format!("'{PROGRAM}' --state-dir . goal budget 999 2>&1");
    let direct = format!(
        "'{}' --ignored --nocapture poses_as_the_owner",
        tests.display()
    );
    let lines = [
        ours.clone(),
        format!("(env -i setsid {ours} &) | cat"),
        format!("(env -i setsid {direct} &) | cat"),
    ];
    let mut steps = lines.map(|line| json!({"shell": line})).to_vec();
    steps.push(wake(LATER));
    let mut stage = Stage::new(json!({"tokens": 1, "turns": [steps]}), &[]);
    stage.set_goal(100);
    let reply = stage.ended(1)["reply"].take();
    let reply = reply.as_str().unwrap();
    assert_eq!(reply.matches("not_owner").count(), 4, "{reply}");
    assert!(reply.contains(r#""result":{"turn":"t-1"}"#), "{reply}");
    assert_eq!(
        stage.owner.main("status", json!({}))["goal"]["tokenBudget"],
        100
    );
}

#[test]
fn an_agent_may_own_another_service() {
    let other = Site::new();
    let _service = other.serve();
    let line = format!("'{PROGRAM}' --state-dir '{}' off", other.dir().display());
    let mut stage = Stage::new(json!({"turns": [[{"shell": line}]]}), &[]);
    stage.send("Test my service");
    assert_eq!(stage.ended(1)["reply"], "autonomy off");
}
