//! Kills and starts the service, and checks what has to outlive that.

use anyhow::Context as _;
use goal_spec::autonomy::{Action, Socket, Violation};
use rustix::process::Signal;
use serde_json::Value;

use super::Player;
use crate::helper::sandbox::Content;
use crate::run::finding::Finding;
use crate::suites::autonomy::pattern;
use crate::suites::autonomy::recorder::Recorder;
use crate::suites::autonomy::service::STATE_FILE;
use crate::suites::autonomy::socket_mode;
use crate::suites::autonomy::stop::{Stop, require};

impl Player<'_> {
    pub fn start(&mut self, now: Option<&str>, file: Option<&Value>) -> Result<(), Stop> {
        if self.owner.is_some() {
            self.catch_up_everywhere()?;
        }
        self.kill()?;
        let file = file.map(|file| match pattern::expand(file) {
            Value::String(text) => text.into_bytes(),
            value => value.to_string().into_bytes(),
        });
        if let Some(bytes) = &file {
            std::fs::write(self.dir.path().join(STATE_FILE), bytes)?;
            self.note(&format!(
                "{STATE_FILE} is replaced with {}",
                String::from_utf8_lossy(bytes)
            ));
        }
        if let Some(now) = now {
            self.memory.now = now.to_owned();
        }
        let clock = self.memory.now.clone();
        self.note(&format!("the service starts at {clock}"));
        let action = Action::Start {
            now: clock.parse().context("`now` is no time")?,
            file: file.clone(),
        };
        let restarts = std::mem::replace(&mut self.memory.has_started, true);
        let damage = file.as_deref().and_then(goal_spec::autonomy::damage);
        let rule = match &damage {
            Some(damage) => damage.rule,
            None if file.is_some() => "store.load",
            None if restarts => "service.restart",
            None => "service.start",
        };
        self.launch(&action, &clock, rule)?;

        let abandoned = self.memory.end_turns(|_| true);
        if !abandoned.is_empty() || file.is_some() || now.is_some() {
            self.last_refusal = None;
        }
        if damage.is_some() {
            self.memory.damaged.extend(file);
        }
        self.judge(&action, None).map_err(|stop| match &damage {
            Some(damage) => stop.under(rule, &format!("with a damaged file ({})", damage.message)),
            None => stop,
        })?;
        self.recorder
            .map(|recorder| recorder.acknowledge(true))
            .inspect(|knowledge| knowledge.set(&self.memory));
        if restarts {
            self.reread_events()?;
        }
        for turn in abandoned.iter().filter(|turn| turn.is_human) {
            let told = self.catch_up(&turn.conversation, 0)?;
            require(told, "admission.no-loss", || {
                "no event tells that a message's turn died with the service".into()
            })?;
        }
        Ok(())
    }

    fn launch(&mut self, action: &Action, clock: &str, rule: &str) -> Result<(), Stop> {
        self.announce(action);
        match self.recorder {
            Some(recorder) => recorder.serve(self.context, self.dir, clock, rule)?,
            None => self.running = Some(self.dir.serve(self.context, Some(clock), rule)?),
        }
        self.owner = Some(self.dir.connect(self.context, Socket::Owner)?);
        self.look_at_sockets();
        Ok(())
    }

    fn look_at_sockets(&mut self) {
        if self.owner.is_some() && self.open_socket.is_none() {
            let found = socket_mode::finding(self.context, self.dir);
            self.open_socket = found.map(|found| self.with_transcript(found));
        }
    }

    fn kill(&mut self) -> Result<(), Stop> {
        self.look_at_sockets();
        self.running = None;
        self.recorder.map(Recorder::kill).transpose()?;
        if let Some(owner) = self.owner.take() {
            self.note("the service is killed");
            owner.await_close()?;
        }
        self.agents.clear();
        Ok(())
    }

    /// The checks that end every script.
    pub(super) fn conclude(&mut self) -> Result<(), Stop> {
        self.catch_up_everywhere()?;
        self.reread_events()?;
        self.kill()?;
        if self.memory.damaged.is_empty() {
            return Ok(());
        }
        let files = self.dir.0.snapshot()?;
        let is_kept = |bytes: &Vec<u8>| {
            let holds = |file: &[u8]| file.windows(bytes.len()).any(|part| part == bytes);
            bytes.is_empty()
                || files
                    .values()
                    .any(|entry| matches!(&entry.content, Content::File(file) if holds(file)))
        };
        if self.memory.damaged.iter().all(is_kept) {
            return Ok(());
        }
        self.report(Violation::new(
            "store.keep-damaged",
            "no file in the directory holds the damaged bytes",
        ))
    }

    /// Ends the service, if it still runs, and gives the end of its stderr.
    pub(super) fn last_words(&mut self) -> String {
        let Some(running) = self.running.take() else {
            return String::new();
        };
        running.signal(Signal::KILL);
        running
            .wait()
            .map(|output| Finding::default().output(&output).stderr)
            .unwrap_or_default()
    }
}
