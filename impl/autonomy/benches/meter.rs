//! The delay that the meter adds to a streamed call, beside a direct call and a durable write.
//!
//! The provider answers at once, so that all of the time is overhead. The two routes take turns.
#![allow(clippy::unwrap_used, clippy::expect_used)]

#[allow(dead_code)]
#[path = "../tests/service/api.rs"]
mod api;
#[allow(dead_code)]
#[path = "../tests/service/harness.rs"]
mod harness;

use std::fs::{self, File};
use std::io::Write;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use api::{Api, Wire};
use harness::{Running, Site};
use serde_json::{Value, json};

const ROUNDS: usize = 300;
const REQUEST_BYTES: usize = 100_000;

/// An agent that saves the meter's address, asks for permission, and so leaves its turn open.
fn be_agent() {
    fs::write("meter", std::env::var("GOAL_AUTONOMY_METER_URL").unwrap()).unwrap();
    for line in std::io::stdin().lines() {
        let request: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let question = json!({"toolCall": {"toolCallId": "c"}, "options": [{"optionId": "y", "kind": "allow_once"}]});
        let mut message = match request["method"].as_str() {
            Some("session/prompt") => {
                json!({"id": "q", "method": "session/request_permission", "params": question})
            }
            _ => json!({"id": request["id"], "result": {"protocolVersion": 1, "sessionId": "s"}}),
        };
        message["jsonrpc"] = "2.0".into();
        println!("{message}");
    }
}

struct Route {
    request: String,
    agent: Wire,
    provider: Option<Wire>,
}

impl Route {
    fn new(url: &str) -> Self {
        let (host, path) = url.trim_start_matches("http://").split_once('/').unwrap();
        let body = "x".repeat(REQUEST_BYTES);
        Self {
            request: format!(
                "POST /{path} HTTP/1.1\r\nhost: {host}\r\ncontent-length: {REQUEST_BYTES}\r\n\r\n{body}"
            ),
            agent: Wire::new(TcpStream::connect(host).unwrap()),
            provider: None,
        }
    }

    /// The times until the agent has the first event, a further one, and the last.
    fn call(&mut self, api: &Api) -> [Duration; 3] {
        let mut start = Instant::now();
        self.agent.write(&self.request);
        let provider = self
            .provider
            .get_or_insert_with(|| Wire::new(api.0.accept().unwrap().0));
        provider.message().unwrap();
        [
            (
                "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n",
                "message_start",
                "",
                "message_start",
            ),
            ("", "content_block_delta", "", "content_block_delta"),
            ("", "message_stop", "0\r\n\r\n", "\r\n0\r\n\r\n"),
        ]
        .map(|(before, kind, after, awaited)| {
            let event = format!(
                "data: {}\n\n",
                json!({"type": kind, "usage": {"input_tokens": 1}})
            );
            provider.write(&format!("{before}{:x}\r\n{event}\r\n{after}", event.len()));
            self.agent.until(awaited).unwrap();
            std::mem::replace(&mut start, Instant::now()).elapsed()
        })
    }
}

fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("--bench") => {}
        Some("agent") => return be_agent(),
        // `cargo test --all-targets` runs this too, without the flag.
        _ => return,
    }
    let (site, api) = (Site::new(), Api::new());
    let mut run = site.command(&["run", "--upstream", &api.url(), "--"]);
    let _run = Running::until_ready(run.arg(std::env::current_exe().unwrap()).arg("agent"));
    site.owner()
        .main("set_goal", json!({"objective": "Measure"}));
    site.owner().await_event("permission_requested", 1);
    let meter = fs::read_to_string(site.dir().join("meter")).unwrap();
    let mut routes = [api.url(), meter].map(|base| Route::new(&format!("{base}/v1/messages")));

    let mut scratch = File::create(site.dir().join("scratch")).unwrap();
    let (mut writes, mut calls) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        calls.push(routes.each_mut().map(|route| route.call(&api)));
        let start = Instant::now();
        scratch
            .write_all(&[1; 4096])
            .and_then(|()| scratch.sync_all())
            .unwrap();
        writes.push(start.elapsed());
    }
    assert_eq!(
        site.owner().main("status", json!({}))["goal"]["tokensUsed"],
        ROUNDS
    );

    let median = |mut samples: Vec<Duration>| *samples.select_nth_unstable(ROUNDS / 2).1;
    println!(
        "Medians of {ROUNDS}, in µs. One durable write takes {}.\n",
        median(writes).as_micros()
    );
    println!("| Until the agent has | Direct | Metered | Ratio |\n| --- | --- | --- | --- |");
    for (phase, name) in ["the first event", "a further event", "the last event"]
        .iter()
        .enumerate()
    {
        let [direct, metered] =
            [0, 1].map(|route| median(calls.iter().map(|call| call[route][phase]).collect()));
        let ratio = metered.div_duration_f64(direct);
        println!(
            "| {name} | {} | {} | {ratio:.1} |",
            direct.as_micros(),
            metered.as_micros()
        );
    }
}
