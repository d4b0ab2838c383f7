//! Request latency at 10, 1,000 and 10,000 conversations, beside the cost of a durable write.
//!
//! The three services take turns within each round, so that a noisy machine affects them alike.
#![allow(clippy::unwrap_used, clippy::expect_used)]

#[allow(dead_code)]
#[path = "../tests/service/harness.rs"]
mod harness;

use std::fs::{self, File};
use std::io::Write;
use std::time::{Duration, Instant};

use harness::{Client, PATIENCE_MS, Running, START, Site, request};
use serde_json::{Map, Value, json};

const SIZES: [usize; 3] = [10, 1000, 10_000];
const ROUNDS: usize = 300;

type Measure = fn(&mut Bench) -> Duration;

const MEASURES: [(&str, Measure); 7] = [
    ("one durable write (append 4 KiB, flush)", Bench::append),
    ("`status`", Bench::status),
    ("`events`, the last ten", Bench::recent_events),
    ("`send`", Bench::send),
    ("`send`, until a waiting tail has it", Bench::tail),
    (
        "replacing a file as large as `autonomy.json`",
        Bench::replace,
    ),
    ("`step` that charges tokens", Bench::charge),
];

struct Bench {
    _service: Running,
    site: Site,
    owner: Client,
    tail: Client,
    agent: Client,
    turn: Value,
    last_seq: usize,
    scratch: File,
}

fn timed<T>(work: impl FnOnce() -> T) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

impl Bench {
    /// Every conversation has a goal and a queued message, and `main` has as many past events as there are of them.
    fn new(size: usize) -> Self {
        let site = Site::new();
        let names: Vec<_> = (1..size)
            .map(|number| format!("conversation-{number}"))
            .chain(["main".into()])
            .collect();
        let goal = json!({"objective": "Keep the build green", "status": "active", "tokensUsed": 0, "createdAt": START, "updatedAt": START});
        let conversations: Map<_, _> = names
            .iter()
            .map(|name| (name.clone(), json!({"goal": goal})))
            .collect();
        let file = json!({"schemaVersion": 1, "enabled": false, "conversations": conversations});
        fs::write(site.state_file(), file.to_string()).unwrap();

        let service = site.serve();
        let (mut owner, mut agent) = (site.owner(), site.agent());
        owner.main("send", json!({"text": "start"}));
        let turn = agent.call("next_turn", json!({}))["turn"].take();
        for name in &names {
            owner.call("send", json!({"conversation": name, "text": "hello"}));
            owner.main("send", json!({"text": "hello"}));
        }
        let (last_seq, scratch) = (
            owner.events("main", 0).len(),
            File::create(site.dir().join("scratch")).unwrap(),
        );
        Self {
            _service: service,
            tail: site.owner(),
            site,
            owner,
            agent,
            turn,
            last_seq,
            scratch,
        }
    }

    fn append(&mut self) -> Duration {
        timed(|| {
            self.scratch
                .write_all(&[1; 4096])
                .and_then(|()| self.scratch.sync_all())
                .unwrap()
        })
    }

    fn replace(&mut self) -> Duration {
        let (bytes, dir) = (fs::read(self.site.state_file()).unwrap(), self.site.dir());
        timed(|| {
            let mut file = File::create(dir.join("copy.next")).unwrap();
            file.write_all(&bytes)
                .and_then(|()| file.sync_all())
                .unwrap();
            fs::rename(dir.join("copy.next"), dir.join("copy")).unwrap();
            File::open(dir).and_then(|dir| dir.sync_all()).unwrap();
        })
    }

    fn status(&mut self) -> Duration {
        timed(|| self.owner.main("status", json!({})))
    }

    fn recent_events(&mut self) -> Duration {
        timed(|| {
            self.owner
                .main("events", json!({"after": self.last_seq - 10}))
        })
    }

    fn send(&mut self) -> Duration {
        self.last_seq += 1;
        timed(|| self.owner.main("send", json!({"text": "hello"})))
    }

    fn tail(&mut self) -> Duration {
        self.tail.write(request(
            "events",
            json!({"conversation": "main", "after": self.last_seq, "waitMs": PATIENCE_MS}),
        ));
        // Once this is answered, the request before it is waiting.
        self.tail.main("status", json!({}));
        self.send()
            + timed(|| {
                assert_eq!(
                    self.tail.read().unwrap()["result"]["events"][0]["seq"],
                    self.last_seq
                )
            })
    }

    fn charge(&mut self) -> Duration {
        timed(|| {
            self.agent
                .call("step", json!({"turn": self.turn, "tokens": 1}))
        })
    }
}

fn main() {
    // `cargo test --all-targets` runs this too, without the flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return;
    }
    let mut benches = SIZES.map(Bench::new);
    let mut samples = MEASURES.map(|_| SIZES.map(|_| Vec::new()));
    for _ in 0..ROUNDS {
        for ((_, measure), row) in MEASURES.iter().zip(&mut samples) {
            for (bench, cell) in benches.iter_mut().zip(row) {
                cell.push(measure(bench));
            }
        }
    }
    let medians = samples.map(|row| row.map(|mut cell| *cell.select_nth_unstable(ROUNDS / 2).1));
    let unit = medians[0][0];
    println!("Medians of {ROUNDS}, in µs and as a multiple of one durable write.\n");
    println!("| Conversations | 10 | 1,000 | 10,000 |\n| --- | --- | --- | --- |");
    for ((name, _), row) in MEASURES.iter().zip(medians) {
        let cells = row.map(|median| {
            format!(
                "{} ({:.2})",
                median.as_micros(),
                median.div_duration_f64(unit)
            )
        });
        println!("| {name} | {} |", cells.join(" | "));
    }
}
