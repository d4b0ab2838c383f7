//! A service and a driver with the scripted agent in `examples/`.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Client, PROGRAM, Running, Site};

/// A driver that is asked to stop when dropped, so that it takes its agents with it.
pub struct Driver(pub Running);

impl Drop for Driver {
    fn drop(&mut self) {
        self.0.signal(Signal::TERM);
    }
}

/// A service and a driver, with an agent that plays `script`.
pub struct Stage {
    pub owner: Client,
    pub driver: Driver,
    pub service: Running,
    pub site: Site,
}

pub fn with_agent(site: &Site, arguments: &[&str]) -> Command {
    let agent = Path::new(PROGRAM).with_file_name("examples/scripted-agent");
    assert!(
        agent.exists(),
        "run `cargo test` without --test, so that it builds the examples"
    );
    let mut command = site.command(arguments);
    command
        .arg("--")
        .arg(agent)
        .arg(site.dir().join("script.json"));
    command
}

pub fn scripted(script: &Value) -> Site {
    let site = Site::new();
    fs::write(site.dir().join("script.json"), script.to_string()).unwrap();
    site
}

pub fn drive(site: &Site, options: &[&str]) -> Driver {
    let mut command = with_agent(site, &[&["drive"], options].concat());
    Driver(Running(command.stderr(Stdio::null()).spawn().unwrap()))
}

impl Stage {
    pub fn new(script: Value, options: &[&str]) -> Self {
        let site = scripted(&script);
        let service = site.serve();
        Self {
            owner: site.owner(),
            driver: drive(&site, options),
            service,
            site,
        }
    }

    pub fn set_goal(&mut self, budget: u64) {
        self.owner.main(
            "set_goal",
            json!({"objective": "Ship it", "tokenBudget": budget}),
        );
    }

    pub fn send(&mut self, text: &str) -> Value {
        self.owner.main("send", json!({"text": text}))
    }

    /// Sends the steps as a message, which the agent then plays.
    pub fn play(&mut self, steps: Value) -> Value {
        self.send(&steps.to_string())
    }

    pub fn activity(&mut self) -> Value {
        self.owner.main("activity", json!({}))
    }

    pub fn set_clock(&mut self, now: &Value) {
        self.owner.call("set_clock", json!({"now": now}));
    }

    #[track_caller]
    pub fn ended(&mut self, nth: usize) -> Value {
        self.owner.await_event("turn_ended", nth)
    }

    /// The goal's status and the tokens that it has used.
    pub fn goal(&mut self) -> Value {
        let goal = &self.owner.main("status", json!({}))["goal"];
        json!([goal["status"], goal["tokensUsed"]])
    }

    pub fn answer(&mut self, nth: usize, allow: bool) {
        let request = self.owner.await_event("permission_requested", nth);
        self.owner.call(
            "answer_permission",
            json!({"permission": request["permission"], "allow": allow}),
        );
    }
}

/// The details of the requests of one kind that the agent got.
pub fn asked(site: &Site, kind: &str) -> Vec<Value> {
    let log = fs::read_to_string(site.dir().join("script.log")).unwrap();
    log.lines()
        .filter_map(|line| line.strip_prefix(kind))
        .map(|detail| serde_json::from_str(detail).unwrap())
        .collect()
}

pub fn sessions_prompted(site: &Site) -> Vec<Value> {
    asked(site, "prompt")
        .iter()
        .map(|prompt| prompt["session"].clone())
        .collect()
}

pub fn call(tool: &str, arguments: Value) -> Value {
    json!({"call": [tool, arguments]})
}

pub fn wake(at: &str) -> Value {
    call("schedule_wake", json!({"at": at, "reason": "look again"}))
}
