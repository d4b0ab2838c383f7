//! A service in a scratch directory, and clients of it.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_goal-autonomy");
pub const START: &str = "2026-08-25T10:00:00.000Z";

/// No test waits this long unless it is failing.
pub const PATIENCE_MS: u64 = 120_000;

/// A child process that is killed when dropped.
pub struct Running(pub Child);

impl Running {
    /// Starts a service and waits for the line that says that it listens.
    pub fn until_ready(command: &mut Command) -> Self {
        let mut running = Self(command.stdout(Stdio::piped()).spawn().unwrap());
        let mut line = String::new();
        BufReader::new(running.0.stdout.take().unwrap())
            .read_line(&mut line)
            .unwrap();
        assert!(line.ends_with('\n'), "the service did not start");
        running
    }

    /// Sends the signal, unless the process has been seen to end, and waits for its end.
    pub fn signal(&mut self, signal: Signal) {
        if let Ok(None) = self.0.try_wait() {
            let _ = kill_process(Pid::from_child(&self.0), signal);
            let _ = self.0.wait();
        }
    }
}

/// A limit on the size of files stands in for a full disk, since it needs no privilege and can be lifted.
#[cfg(target_os = "linux")]
impl Running {
    pub fn limit_files(&self, bytes: Option<u64>) {
        use rustix::process::{Resource, Rlimit, getrlimit, prlimit};
        let usual = getrlimit(Resource::Fsize);
        let limit = Rlimit {
            current: bytes.or(usual.current),
            ..usual
        };
        prlimit(Some(Pid::from_child(&self.0)), Resource::Fsize, limit).unwrap();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Site(TempDir);

impl Site {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn dir(&self) -> &Path {
        self.0.path()
    }

    pub fn state_file(&self) -> PathBuf {
        self.dir().join("autonomy.json")
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(PROGRAM);
        command
            .env_remove("GOAL_AUTONOMY_CONVERSATION")
            .env("NO_PROXY", "127.0.0.1")
            .current_dir(self.dir())
            .arg("--state-dir")
            .arg(self.dir())
            .args(arguments);
        command
    }

    pub fn serve(&self) -> Running {
        self.serve_at(START)
    }

    pub fn serve_at(&self, time: &str) -> Running {
        Running::until_ready(&mut self.command(&["serve", "--manual-clock", time]))
    }

    /// A service whose disk can be [filled](Running::limit_files).
    #[cfg(target_os = "linux")]
    pub fn serve_limitable(&self, time: &str) -> Running {
        let line = r#"trap '' XFSZ && exec "$0" --state-dir "$1" serve --manual-clock "$2""#;
        Running::until_ready(
            Command::new("sh")
                .args(["-c", line, PROGRAM])
                .arg(self.dir())
                .arg(time),
        )
    }

    pub fn owner(&self) -> Client {
        Client::connect(&self.dir().join("owner.sock"))
    }

    pub fn agent(&self) -> Client {
        Client::connect(&self.dir().join("agent.sock"))
    }
}

pub struct Client(pub BufReader<UnixStream>);

pub fn request(method: &str, params: Value) -> String {
    format!(
        "{}\n",
        json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    )
}

impl Client {
    fn connect(path: &Path) -> Self {
        let stream = UnixStream::connect(path).unwrap();
        stream
            .set_read_timeout(Some(Duration::from_millis(2 * PATIENCE_MS)))
            .unwrap();
        Self(BufReader::new(stream))
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
    }

    /// The next reply, or `None` if the service is gone.
    pub fn read(&mut self) -> Option<Value> {
        let mut line = String::new();
        self.0.read_line(&mut line).ok()?;
        line.ends_with('\n')
            .then(|| serde_json::from_str(&line).unwrap())
    }

    pub fn exchange(&mut self, method: &str, params: Value) -> Option<Value> {
        self.0
            .get_mut()
            .write_all(request(method, params).as_bytes())
            .ok()?;
        self.read()
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let mut reply = self.exchange(method, params).expect("the service is gone");
        assert!(reply.get("error").is_none(), "{method}: {reply}");
        reply["result"].take()
    }

    /// Calls an owner's method on the conversation `main`.
    #[track_caller]
    pub fn main(&mut self, method: &str, mut params: Value) -> Value {
        params["conversation"] = "main".into();
        self.call(method, params)
    }

    #[track_caller]
    pub fn refusal(&mut self, method: &str, params: Value) -> Value {
        self.exchange(method, params).expect("the service is gone")["error"]["data"]["code"].take()
    }

    pub fn events(&mut self, conversation: &str, after: usize) -> Vec<Value> {
        let mut events = Vec::new();
        loop {
            let page = self.call(
                "events",
                json!({"conversation": conversation, "after": after + events.len()}),
            );
            match page["events"].as_array().unwrap().as_slice() {
                [] => return events,
                page => events.extend_from_slice(page),
            }
        }
    }

    /// Waits for the `nth` event of a kind in `main`, counted from 1.
    #[track_caller]
    pub fn await_event(&mut self, kind: &str, nth: usize) -> Value {
        self.await_event_in("main", kind, nth)
    }

    #[track_caller]
    pub fn await_event_in(&mut self, conversation: &str, kind: &str, nth: usize) -> Value {
        let mut events = Vec::new();
        loop {
            events.extend(self.events(conversation, events.len()));
            if let Some(event) = events
                .iter()
                .filter(|event| event["kind"] == kind)
                .nth(nth - 1)
            {
                return event.clone();
            }
            let more = self.call(
                "events",
                json!({"conversation": conversation, "after": events.len(), "waitMs": PATIENCE_MS}),
            );
            assert_ne!(
                more["events"],
                json!([]),
                "no {kind} number {nth} after {events:#?}"
            );
        }
    }
}
