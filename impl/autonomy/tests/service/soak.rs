//! A long night: 2,000 turns among crashing agents, outages, a full disk, restarts and clock jumps.
//!
//! `GOAL_AUTONOMY_SEED` picks the messages and the faults. Where they fall among the turns is up to the machine.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use goal_autonomy::Time;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::api::{Api, costing, whole};
use crate::harness::{Client, Running, Site};
use crate::kills::setting;
use crate::stage::{Driver, asked, drive, scripted};

const TURNS: usize = 2000;
const CONVERSATIONS: [&str; 3] = ["a", "b", "goal"];
const BUDGET: u64 = 100;
const CALL: u64 = 30;

struct Night {
    rng: Rng,
    owner: Client,
    driver: Driver,
    service: Running,
    site: Site,
    upstream: String,
    outage: Arc<AtomicBool>,
    /// Seconds since 1970 on the service's clock.
    now: u64,
    events: BTreeMap<&'static str, Vec<Value>>,
    turns: usize,
    /// The texts that were accepted, with their ids, and those that were refused.
    accepted: Vec<(String, Value)>,
    refused: Vec<String>,
    faults: BTreeMap<&'static str, usize>,
}

fn time(seconds: u64) -> String {
    Time::from(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).to_string()
}

impl Night {
    fn begin(seed: u64) -> Self {
        let (api, outage) = (Api::new(), Arc::new(AtomicBool::new(false)));
        let (upstream, is_down) = (api.url(), outage.clone());
        std::thread::spawn(move || {
            loop {
                let (_, mut wire) = api.request();
                wire.write(&if is_down.load(Relaxed) {
                    whole(529, "{}")
                } else {
                    costing(CALL)
                });
            }
        });
        let site = scripted(
            &json!({"loads": true, "turns": [], "otherwise": [{"model": 2}, {"work": "edit"}]}),
        );
        let now = 1_800_000_000;
        let service = site.serve_limitable(&time(now));
        Self {
            rng: Rng::with_seed(seed),
            owner: site.owner(),
            driver: drive(&site, &["--upstream", &upstream]),
            service,
            site,
            upstream,
            outage,
            now,
            events: BTreeMap::new(),
            turns: 0,
            accepted: Vec::new(),
            refused: Vec::new(),
            faults: BTreeMap::new(),
        }
    }

    fn send(&mut self) {
        let step = match self.rng.u8(..100) {
            0 => json!("crash"),
            1 => json!({"error": -32603}),
            2 => json!({"shell": "setsid sleep 1000 > /dev/null 2>&1 &"}),
            3..30 => json!({"model": 1}),
            _ => json!({"work": "edit"}),
        };
        let text = json!([step, {"say": self.rng.u64(..).to_string()}]).to_string();
        let conversation = self.rng.choice(["a", "a", "a", "b", "b", "b", "goal"]);
        let params = json!({"conversation": conversation, "text": text});
        match self.owner.exchange("send", params).unwrap().get("result") {
            Some(result) => self.accepted.push((text, result["message"].clone())),
            None => self.refused.push(text),
        }
    }

    /// Starts a goal whenever the last one has stopped, which must be within a call of its budget.
    fn renew_goal(&mut self) {
        let goal = self.owner.call("status", json!({"conversation": "goal"}))["goal"].take();
        if goal["status"] != "active" {
            // A kill may make the driver charge its call twice.
            assert!(
                goal["tokensUsed"].as_u64() < Some(BUDGET + 2 * CALL),
                "{goal}"
            );
            self.owner
                .exchange("clear_goal", json!({"conversation": "goal"}));
            let params =
                json!({"conversation": "goal", "objective": "Go on", "tokenBudget": BUDGET});
            self.owner.exchange("set_goal", params);
        }
    }

    fn jump(&mut self, seconds: i64) {
        self.now = self.now.saturating_add_signed(seconds);
        self.owner.call("set_clock", json!({"now": time(self.now)}));
    }

    fn inject(&mut self) {
        let signal = self.rng.choice([Signal::KILL, Signal::TERM]).unwrap();
        let fault = match self.rng.u8(..5) {
            0 => {
                self.outage.store(true, Relaxed);
                "outages"
            }
            1 => {
                self.service.limit_files(Some(0));
                "full disks"
            }
            2 => {
                self.service.signal(signal);
                self.service = self.site.serve_limitable(&time(self.now));
                self.owner = self.site.owner();
                "restarts of the service"
            }
            3 => {
                self.driver.0.signal(signal);
                self.driver = drive(&self.site, &["--upstream", &self.upstream]);
                "restarts of the driver"
            }
            _ => {
                let seconds = self.rng.i64(-30_000_000..30_000_000);
                self.jump(seconds);
                "clock jumps"
            }
        };
        *self.faults.entry(fault).or_default() += 1;
    }

    fn mend(&mut self) {
        self.outage.store(false, Relaxed);
        self.service.limit_files(None);
    }

    /// Reads the news, waiting a little for some. Returns how many messages wait and turns run.
    fn listen(&mut self) -> u64 {
        let mut open = 0;
        for name in CONVERSATIONS {
            let activity = self.owner.call("activity", json!({"conversation": name}));
            open += activity["waitingMessages"].as_u64().unwrap()
                + u64::from(activity.get("turn").is_some());
            let events = self.events.entry(name).or_default();
            let wait = if activity.get("turn").is_some() { 5 } else { 1 };
            self.owner.call(
                "events",
                json!({"conversation": name, "after": events.len(), "waitMs": wait}),
            );
            let news = self.owner.events(name, events.len());
            self.turns += news
                .iter()
                .filter(|event| event["kind"] == "turn_ended")
                .count();
            events.extend(news);
        }
        open
    }

    fn ended(&self) -> impl Iterator<Item = &Value> {
        self.events
            .values()
            .flatten()
            .filter(|event| event["kind"] == "turn_ended")
    }

    fn audit_messages(&self) {
        let mut prompts = asked(&self.site, "prompt");
        let read: HashSet<_> = prompts
            .iter_mut()
            .map(|it| it["prompt"][0]["text"].take())
            .collect();
        let mut turns_of = BTreeMap::<_, Vec<_>>::new();
        for turn in self.ended() {
            for message in turn["messages"].as_array().unwrap() {
                turns_of.entry(message.to_string()).or_default().push(turn);
            }
        }
        assert_eq!(turns_of.len(), self.accepted.len());
        let mut unlogged = 0;
        for (text, id) in &self.accepted {
            let [turn] = turns_of[&id.to_string()][..] else {
                panic!("{id} has had several turns");
            };
            // A kill may fall between an agent's reading of a prompt and its note of that.
            if !read.contains(&json!(text)) {
                assert!(turn["cause"].is_string(), "{turn} reached no agent");
                unlogged += 1;
            }
            assert!(
                turn["failure"] != "outage" && turn["failure"] != "start",
                "{turn}"
            );
        }
        assert!(unlogged <= 1, "{unlogged} messages reached no agent");
        assert!(self.refused.iter().all(|text| !read.contains(&json!(text))));
    }

    fn agents_processes(&self) -> usize {
        let dir = fs::metadata(self.site.dir()).unwrap();
        let badge = format!("GOAL_AUTONOMY_AGENT_OF={}:{}:", dir.dev(), dir.ino());
        let environments = fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .flat_map(|it| fs::read(it.path().join("environ")));
        environments
            .filter(|bytes| String::from_utf8_lossy(bytes).contains(&badge))
            .count()
    }
}

#[test]
fn a_night_of_faults_loses_no_message_and_leaves_no_process() {
    let mut night = Night::begin(setting("GOAL_AUTONOMY_SEED", 1));
    let (mut next_fault, mut rounds_to_mend, mut idle_rounds) = (20, 0_u32, 0);
    loop {
        let (before, open) = (night.turns, night.listen());
        let turns = night.turns;
        idle_rounds = if turns == before { idle_rounds + 1 } else { 0 };
        assert!(idle_rounds < 20_000, "no turn ends any more");
        if turns >= next_fault && turns < TURNS {
            night.mend();
            night.inject();
            (next_fault, rounds_to_mend) = (turns + night.rng.usize(10..60), 12);
        }
        rounds_to_mend = rounds_to_mend.saturating_sub(1);
        if rounds_to_mend == 0 {
            night.mend();
            night.jump(60);
        }
        if turns < TURNS && (open < 12 || rounds_to_mend > 0) {
            (0..3).for_each(|_| night.send());
            if night.rng.u8(..8) == 0 {
                night.renew_goal();
            }
        } else if turns >= TURNS && open == 0 {
            break;
        }
    }
    night.mend();
    night.owner.call("set_enabled", json!({"enabled": false}));
    night.owner.main(
        "send",
        json!({"text": r#"[{"shell": "setsid sleep 1000 > /dev/null 2>&1 &"}]"#}),
    );
    night.owner.await_event("turn_ended", 1);
    assert!(night.agents_processes() > 0);
    night.driver.0.signal(Signal::TERM);
    assert_eq!(night.agents_processes(), 0);

    night.listen();
    night.audit_messages();
    let failed = |failure| {
        night
            .ended()
            .filter(|turn| turn["failure"] == failure)
            .count()
    };
    assert!(
        night.faults.len() == 5
            && failed("agent") > 0
            && failed("outage") > 0
            && !night.refused.is_empty()
    );
    println!(
        "{} turns, {} messages accepted and {} refused, {} crashes and errors of agents, {:?}",
        night.turns,
        night.accepted.len(),
        night.refused.len(),
        failed("agent"),
        night.faults,
    );
}
