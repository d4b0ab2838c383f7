//! Plays steps to a service, and has the model judge each.

mod events;
mod expectations;
mod process;

use std::collections::BTreeMap;

use anyhow::Context as _;
use goal_fixtures::autonomy::{Act, Step};
use goal_spec::autonomy::{Action, Reply, Request, Snapshot, Socket, Violation};
use serde_json::{Value, json};

use super::memory::{Memory, Taken};
use super::pattern;
use super::recorder::Recorder;
use super::service::StateDir;
use super::stop::Stop;
use super::wire::Connection;
use crate::helper::context::Context;
use crate::helper::process::Running;
use crate::run::case::CaseResult;
use crate::run::finding::Finding;
use crate::text::visible;

const MAIN_CONNECTION: &str = "main";
const LINES_SHOWN: usize = 14;
const LINE_LENGTH: usize = 240;
/// Enough to empty any queue that a case builds; an active goal never runs dry.
const TURNS_DRAINED: usize = 6;

pub(super) struct Player<'a> {
    context: &'a Context,
    dir: &'a StateDir,
    pub memory: Memory,
    /// Starts the service under the tracer.
    recorder: Option<&'a Recorder>,
    running: Option<Running>,
    owner: Option<Connection>,
    agents: BTreeMap<String, Connection>,
    /// The last request and its code, while nothing has happened that could change the refusal.
    last_refusal: Option<(String, Value)>,
    transcript: Vec<String>,
    /// Broken SHOULDs. After one, the service is off the script and only the model can judge it.
    warnings: Vec<Finding>,
    /// It leaves the service on the script.
    open_socket: Option<Finding>,
}

impl<'a> Player<'a> {
    pub fn new(context: &'a Context, dir: &'a StateDir) -> Self {
        Player {
            context,
            dir,
            memory: Memory::default(),
            recorder: None,
            running: None,
            owner: None,
            agents: BTreeMap::new(),
            last_refusal: None,
            transcript: Vec::new(),
            warnings: Vec::new(),
            open_socket: None,
        }
    }

    pub fn recorded_by(self, recorder: &'a Recorder) -> Self {
        Player {
            recorder: Some(recorder),
            ..self
        }
    }

    /// Runs `script`, checks what can only be checked at the end, and stops the service.
    pub fn perform(
        mut self,
        script: impl FnOnce(&mut Self) -> Result<(), Stop>,
    ) -> anyhow::Result<CaseResult> {
        let ended = script(&mut self).and_then(|()| self.conclude());
        let stderr = self.last_words();
        let mut findings = std::mem::take(&mut self.warnings);
        findings.extend(self.open_socket.take());
        match ended {
            Ok(()) => return Ok(CaseResult::whole(findings)),
            Err(Stop::Runner(error)) => return Err(error),
            Err(Stop::Broken(found)) => {
                let stderr = if found.stderr.is_empty() {
                    stderr
                } else {
                    found.stderr.clone()
                };
                findings.insert(0, self.with_transcript(Finding { stderr, ..*found }));
            }
        }
        Ok(findings.into())
    }

    /// `rule` is behind each expectation that names no other.
    pub fn play(&mut self, steps: &[Step], rule: &str) -> Result<(), Stop> {
        for step in steps {
            if self.context.cancelled() {
                return Err(anyhow::anyhow!("the run was cancelled").into());
            }
            if self.owner.is_none() && !matches!(step.act, Act::Start(_)) {
                self.start(None, None)?;
            }
            let warned = self.warnings.len();
            match self.act(step) {
                Ok(seen) if self.warnings.is_empty() => {
                    self.check_expectations(step, &seen, rule)?
                }
                Ok(_) => self.echo_under(step.rule.as_deref(), self.warnings.get(warned).cloned()),
                Err(stop) => {
                    if let Stop::Broken(found) = &stop {
                        self.echo_under(step.rule.as_deref(), Some(Finding::clone(found)));
                    }
                    return Err(stop);
                }
            }
        }
        Ok(())
    }

    /// Sends one request, which the model alone judges.
    pub fn request(&mut self, socket: Socket, method: &str, params: Value) -> Result<Reply, Stop> {
        self.request_via(
            MAIN_CONNECTION,
            Request {
                socket,
                method: method.to_owned(),
                params,
            },
        )
    }

    /// Brings hidden state to light: ends every turn, lets every delay run out and takes what is queued.
    pub fn drain(&mut self) -> Result<(), Stop> {
        let later = self
            .memory
            .now
            .parse::<jiff::Timestamp>()
            .and_then(|now| now.checked_add(jiff::SignedDuration::from_hours(2)));
        let later = later.context("the clock cannot go on")?;
        self.request(
            Socket::Owner,
            "set_clock",
            json!({"now": format!("{later:.3}")}),
        )?
        .ok();
        for _ in 0..TURNS_DRAINED {
            for _ in 0..self.memory.in_flight().count() {
                self.request(
                    Socket::Agent,
                    "end_turn",
                    json!({"turn": "$first", "outcome": "ok"}),
                )?
                .ok();
            }
            if self.request(Socket::Agent, "next_turn", json!({}))? == Ok(Value::Null) {
                break;
            }
        }
        Ok(())
    }

    /// Does the step, and gives what it saw.
    fn act(&mut self, step: &Step) -> Result<Reply, Stop> {
        let via = step.via.as_deref().unwrap_or(MAIN_CONNECTION);
        let params = if step.params.is_null() {
            json!({})
        } else {
            pattern::expand(&step.params)
        };
        let request = |socket, method: &String| Request {
            socket,
            method: method.clone(),
            params,
        };
        match &step.act {
            Act::Owner(method) => self.request_via(via, request(Socket::Owner, method)),
            Act::Agent(method) => self.request_via(via, request(Socket::Agent, method)),
            Act::Start(start) => self
                .start(start.now.as_deref(), start.file.as_ref())
                .map(|()| Ok(Value::Null)),
            Act::Disconnect(name) => self.disconnect(name).map(|()| Ok(Value::Null)),
            Act::Events(conversation) => self.unread_events(conversation).map(Ok),
            Act::Read(name) => {
                let bytes = std::fs::read(self.dir.path().join(name)).unwrap_or_default();
                Ok(Ok(serde_json::from_slice(&bytes).unwrap_or_default()))
            }
            other => Err(anyhow::anyhow!("this runner cannot play {other:?}").into()),
        }
    }

    fn request_via(&mut self, via: &str, mut request: Request) -> Result<Reply, Stop> {
        if let Some(placeholder) = request.params["turn"]
            .as_str()
            .and_then(|turn| turn.strip_prefix('$'))
        {
            request.params["turn"] = self.memory.turn_id(placeholder);
        }
        if let Some(name) = request.params["conversation"]
            .as_str()
            .filter(|name| !name.is_empty())
        {
            self.memory.watch(name);
        }
        let side = if request.socket == Socket::Owner {
            "owner"
        } else {
            "agent"
        };
        let asked = format!("{side} {} {}", request.method, request.params);
        self.note(&asked);
        let action = Action::Request(request.clone());
        self.announce(&action);
        let reply = self
            .connection(request.socket, via)?
            .call(&request.method, &request.params)?;
        let acknowledged = self
            .recorder
            .map(|recorder| recorder.acknowledge(reply.is_ok()));
        self.note(&reply.as_ref().map_or_else(
            |error| format!("  refused {error}"),
            |result| format!("  = {result}"),
        ));

        self.check_refusal_is_stable(asked, &reply)?;
        if let Ok(result) = &reply {
            self.remember(via, &request, result);
        }
        self.judge(&action, Some(&reply))?;
        acknowledged.inspect(|knowledge| knowledge.set(&self.memory));
        Ok(reply)
    }

    fn remember(&mut self, via: &str, request: &Request, result: &Value) {
        match (request.method.as_str(), request.params["now"].as_str()) {
            ("set_clock", Some(now)) => self.memory.now = now.to_owned(),
            ("end_turn", _) => {
                _ = self
                    .memory
                    .end_turns(|turn| turn.id == request.params["turn"])
            }
            ("next_turn", _) if !result.is_null() => self.memory.turns.push(Taken {
                id: result["turn"].clone(),
                conversation: result["conversation"]
                    .as_str()
                    .unwrap_or_default()
                    .to_owned(),
                connection: via.to_owned(),
                is_human: result["origin"] == "human",
                in_flight: true,
            }),
            _ => {}
        }
    }

    fn check_refusal_is_stable(&mut self, asked: String, reply: &Reply) -> Result<(), Stop> {
        let refusal = reply
            .as_ref()
            .err()
            .map(|error| (asked, error["data"]["code"].clone()));
        match (
            std::mem::replace(&mut self.last_refusal, refusal),
            &self.last_refusal,
        ) {
            (Some((before, was)), Some((asked, code))) if before == *asked && was != *code => {
                Err(Stop::broken(
                    "rpc.refusal",
                    format!("the same refusal had the code {was}, and now {code}"),
                ))
            }
            _ => Ok(()),
        }
    }

    fn announce(&self, action: &Action) {
        self.recorder
            .inspect(|recorder| recorder.begin(&self.memory, action));
    }

    /// Shows the model the action, and what the service says of itself afterwards.
    fn judge(&mut self, action: &Action, reply: Option<&Reply>) -> Result<(), Stop> {
        let mut after = Snapshot::default();
        for name in Vec::from_iter(self.memory.conversations.keys().cloned()) {
            let status = self
                .owner()?
                .result("status", json!({"conversation": name}))?;
            after.statuses.insert(name, status);
        }
        after.file = self.dir.state_file();
        self.memory
            .judge
            .observe(action, reply, &after)
            .or_else(|violation| self.report(violation))
    }

    /// Where the model can go on, so does the case, lest a broken SHOULD hide a MUST further on.
    fn report(&mut self, violation: Violation) -> Result<(), Stop> {
        if violation.is_fatal {
            return Err(violation.into());
        }
        if self
            .warnings
            .iter()
            .all(|warning| warning.rule != violation.rule)
        {
            self.warnings
                .push(self.with_transcript(Finding::new(violation.rule, violation.message)));
        }
        Ok(())
    }

    fn owner(&mut self) -> Result<&mut Connection, Stop> {
        Ok(self
            .owner
            .as_mut()
            .context("the service has not been started")?)
    }

    fn connection(&mut self, socket: Socket, name: &str) -> Result<&mut Connection, Stop> {
        use std::collections::btree_map::Entry;
        if socket == Socket::Owner {
            return self.owner();
        }
        Ok(match self.agents.entry(name.to_owned()) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(slot) => slot.insert(self.dir.connect(self.context, socket)?),
        })
    }

    pub fn note(&mut self, line: &str) {
        self.transcript.push(visible::clip(line, LINE_LENGTH));
    }

    fn with_transcript(&self, finding: Finding) -> Finding {
        let skipped = self.transcript.len().saturating_sub(LINES_SHOWN);
        let opening = (skipped > 0).then(|| "…".to_owned());
        let lines = opening
            .into_iter()
            .chain(self.transcript.iter().skip(skipped).map(visible::line));
        Finding {
            transcript: Some(Vec::from_iter(lines).join("\n")),
            ..finding
        }
    }
}
