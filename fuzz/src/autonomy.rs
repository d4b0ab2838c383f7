//! The autonomy service's state file and request parser, and the state machine behind them.
//!
//! An input is a state file, a NUL, and request lines. Whatever parses is played, so that the parsers are also
//! judged by what they let through.

use std::collections::BTreeMap;

use goal_autonomy::{
    Change, Envelope, HostRequest, Machine, Refusal, Request, Role, StateFile, Time, reply_line,
};
use serde_json::{Value, json};

const START: &str = "2026-08-25T10:00:00.000Z";

pub fn check(input: &[u8]) {
    let mut parts = input.splitn(2, |byte| *byte == 0);
    let mut host = Host::start(parts.next().unwrap_or_default());
    for line in parts
        .next()
        .unwrap_or_default()
        .split(|byte| *byte == b'\n')
    {
        let [owner, agent] = [Role::Owner, Role::Agent].map(|role| Envelope::parse(role, line));
        assert!(
            owner.request.is_err() || agent.request.is_err(),
            "both sockets take this request"
        );
        let Envelope { id, request, .. } = if owner.request.is_ok() { owner } else { agent };
        let answer = request.and_then(|request| host.serve(&request));
        let reply = reply_line(&id.clone().unwrap_or_default(), &answer);
        assert_eq!(
            reply.find('\n'),
            Some(reply.len() - 1),
            "a reply is one line"
        );
        let reply: Value = serde_json::from_str(&reply).expect("a reply is JSON");
        assert_eq!(reply["id"], id.unwrap_or_default());
        assert_eq!(reply["error"]["data"]["code"].is_string(), answer.is_err());
    }
    host.check_restart();
}

/// A machine with its storage in memory.
struct Host {
    machine: Machine,
    now: Time,
    file: Vec<u8>,
    records: BTreeMap<String, String>,
    last_seq: BTreeMap<String, u64>,
}

impl Host {
    fn start(file: &[u8]) -> Self {
        let state = StateFile::parse(file);
        if let Ok(state) = &state {
            assert_eq!(
                StateFile::parse(state.render().as_bytes()).as_ref(),
                Ok(state),
                "writing changes the state"
            );
        }
        let mut host = Self {
            machine: Machine::restore(state, []).expect("there is no record to be damaged"),
            now: START.parse().expect("a time"),
            file: file.to_vec(),
            records: BTreeMap::new(),
            last_seq: BTreeMap::new(),
        };
        host.commit(host.machine.recover(host.now));
        host
    }

    fn serve(&mut self, request: &Request) -> Result<Value, Refusal> {
        if let Some(HostRequest::SetClock(now)) = request.for_host() {
            self.now = now;
            self.commit(self.machine.correct_clock(now));
        }
        let waits = self.machine.would_wait(request, self.now);
        let (result, change) = self.machine.decide(request, self.now)?;
        if request.takes_turn() {
            assert_eq!(waits, result.is_null(), "the agenda and the rules disagree");
        }
        if request.takes_turn() && !waits && result["origin"] != "human" {
            let status = look(
                &mut self.machine,
                "status",
                json!({"conversation": result["conversation"]}),
            );
            assert_eq!(
                status["enabled"], true,
                "an autonomous turn with autonomy off"
            );
            assert!(
                result["origin"] == "wake"
                    || (status["goal"]["status"] == "active" && result["tokensLeft"] != 0)
            );
            let prompt = result["prompt"].as_str().expect("a prompt");
            assert_eq!(prompt.matches(['<', '>']).count(), 4, "the frame is broken");
        }
        if self.machine.state_file_after(&change).is_some() && StateFile::parse(&self.file).is_err()
        {
            assert_eq!(result.as_object().map(|result| result.len()), Some(1));
            assert!(
                result["enabled"].is_boolean(),
                "only the switch may replace a damaged file"
            );
        }
        self.commit(change);
        Ok(result)
    }

    fn commit(&mut self, change: Change) {
        if let Some(text) = self.machine.state_file_after(&change) {
            StateFile::parse(text.as_bytes()).expect("the service can read what it writes");
            self.file = text.into_bytes();
        }
        for record in change.records() {
            match record.value {
                Some(value) => self.records.insert(record.key, value),
                None => self.records.remove(&record.key),
            };
        }
        for event in change.events() {
            let last = self.last_seq.insert(event.conversation.clone(), event.seq);
            assert_eq!(event.seq, last.unwrap_or(0) + 1);
        }
        self.machine.apply(change);
    }

    /// What is stored is all that the machine knows.
    fn check_restart(mut self) {
        self.machine.release_driver();
        let restored = Machine::restore(StateFile::parse(&self.file), self.records.into_values());
        let mut restored = restored.expect("the service can read its own records");
        let listed = look(&mut self.machine, "list_conversations", json!({}));
        for name in listed["conversations"].as_array().expect("a list") {
            for method in ["status", "activity"] {
                let params = json!({"conversation": name});
                assert_eq!(
                    look(&mut restored, method, params.clone()),
                    look(&mut self.machine, method, params)
                );
            }
        }
    }
}

fn look(machine: &mut Machine, method: &str, params: Value) -> Value {
    let request = Request::new(Role::Owner, method, params).expect("a valid request");
    let (result, change) = machine
        .decide(&request, START.parse().expect("a time"))
        .expect("a read is never refused");
    assert!(change.is_empty(), "a read changes nothing");
    result
}

/// Every method, against a full, an empty and a damaged state file.
pub fn seeds() -> Vec<Vec<u8>> {
    let goal = json!({"objective": "o", "status": "active", "tokenBudget": 9, "tokensUsed": 1, "timeUsedSeconds": 0.5, "createdAt": START, "updatedAt": START});
    let wake = json!({"at": START, "reason": "r", "createdAt": START});
    let file = |conversations| {
        json!({"schemaVersion": 1, "enabled": true, "conversations": conversations}).to_string()
    };
    let files = [
        file(json!({"c": {"goal": goal, "wake": wake}})),
        file(json!({"c": {"goal": goal}})),
        file(json!({})),
        "{".into(),
    ];

    let later = "2026-08-25T13:00:00+01:00";
    let owner = |method, mut params: Value| {
        params["conversation"] = "c".into();
        (method, params)
    };
    let tool = |name, arguments| {
        (
            "tool",
            json!({"turn": "t-1", "name": name, "arguments": arguments}),
        )
    };
    let next = || ("next_turn", json!({"waitMs": 1}));
    let fail = |turn, now| {
        [
            next(),
            ("end_turn", json!({"turn": turn, "outcome": "failed"})),
            ("set_clock", json!({"now": now})),
        ]
    };
    let scripts = [
        vec![
            owner("set_goal", json!({"objective": " x ", "tokenBudget": 5})),
            next(),
            owner("send", json!({"text": "t", "delivery": "steer"})),
            (
                "step",
                json!({"turn": "t-1", "tokens": 8, "acceptMessages": true}),
            ),
            owner("set_budget", json!({"tokenBudget": 20})),
            owner("set_goal_status", json!({"status": "active"})),
            (
                "end_turn",
                json!({"turn": "t-1", "outcome": "ok", "reply": "r", "unmetered": true}),
            ),
        ],
        vec![
            next(),
            tool("schedule_wake", json!({"at": later, "reason": "<r>"})),
            tool("get_goal", json!({})),
            tool("update_goal", json!({"status": "complete"})),
            tool("create_goal", json!({"objective": "x", "token_budget": 1})),
            tool("cancel_wake", json!({})),
        ],
        vec![
            next(),
            (
                "ask_permission",
                json!({"turn": "t-1", "action": "a", "details": "d"}),
            ),
            (
                "answer_permission",
                json!({"permission": "p-2", "allow": true}),
            ),
            (
                "await_permission",
                json!({"turn": "t-1", "permission": "p-2"}),
            ),
            owner("send", json!({"text": "t"})),
            ("watch_turn", json!({"turn": "t-1", "after": "m-1"})),
            ("take_message", json!({"turn": "t-1", "message": "m-3"})),
            ("set_session", json!({"turn": "t-1", "session": "s"})),
            ("get_session", json!({"turn": "t-1"})),
            ("turn_in_flight", json!({})),
        ],
        vec![
            owner("clear_wake", json!({})),
            owner("clear_goal", json!({})),
            ("set_enabled", json!({"enabled": false})),
            owner("events", json!({"after": 0})),
            next(),
        ],
        vec![
            owner(
                "claim_driver",
                json!({"project": "/p", "named": true, "metered": false}),
            ),
            owner("send", json!({"text": "t", "from": "/q", "project": "/r"})),
            ("next_turn", json!({"forDriver": true})),
            ("confirm_turn", json!({"turn": "t-2"})),
            (
                "end_turn",
                json!({"turn": "t-2", "outcome": "failed", "failure": "outage", "keepMessage": true, "bypassed": true}),
            ),
            owner("charge_turn", json!({"turn": "t-2", "tokens": 3})),
            owner("stop", json!({})),
            owner("watch_agent", json!({"generation": 0})),
            owner("set_project", json!({"project": "/s"})),
            owner("clear_session", json!({})),
            owner("resume", json!({})),
            next(),
        ],
        [
            fail("t-1", later),
            fail("t-2", "2027-01-01T00:00:00Z"),
            fail("t-3", START),
        ]
        .concat(),
    ];
    let line = |(method, params): &(&str, Value)| {
        format!(
            "{}\n",
            json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        )
    };
    let seed = |file: &String, script: &Vec<_>| {
        format!("{file}\0{}", script.iter().map(line).collect::<String>()).into_bytes()
    };
    files
        .iter()
        .flat_map(|file| scripts.iter().map(|script| seed(file, script)))
        .collect()
}
