//! The sockets, with a thread for each connection.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::state::{Answer, State, parse_time, show_time, text};
use crate::{agent, on, owner, store};

const LINE_LIMIT: usize = 1 << 20;
/// How often a waiting request looks at the real clock.
const TICK: Duration = Duration::from_millis(20);

struct Core {
    state: State,
    manual_clock: Option<i64>,
    refusals: u64,
}

struct Server<'a> {
    directory: &'a Path,
    core: Mutex<Core>,
    changed: Condvar,
}

pub fn serve(directory: &Path, manual_clock: Option<i64>) -> io::Result<()> {
    let lock = File::create(directory.join("lock"))?;
    if lock.try_lock().is_err() && !on("no-lock") {
        if on("rival-removes-sockets") {
            fs::remove_file(directory.join("owner.sock"))?;
        }
        if on("rival-empties-store") {
            fs::remove_file(directory.join(store::LEDGER))?;
        }
        return Err(io::Error::other("another service is running"));
    }
    let mut core = Core {
        state: State::default(),
        manual_clock,
        refusals: 0,
    };
    let is_restart = directory.join(store::LEDGER).exists();
    core.state = store::load(directory, core.now())?;
    let listen = |name: &str| {
        let path = directory.join(name);
        if !on("stale-socket-blocks") {
            let _ = fs::remove_file(&path);
        }
        let listener = UnixListener::bind(&path)?;
        let is_open = (name == "agent.sock" && on("open-agent-socket"))
            || (is_restart && on("open-after-restart"))
            || (manual_clock.is_none() && on("open-on-the-real-clock"));
        let mode = if is_open { 0o666 } else { 0o600 };
        fs::set_permissions(path, Permissions::from_mode(mode)).map(|()| listener)
    };
    let listeners = [
        (true, listen("owner.sock")?),
        (
            false,
            listen(if on("misnamed-socket") {
                "model.sock"
            } else {
                "agent.sock"
            })?,
        ),
    ];
    let server = &Server {
        directory,
        core: Mutex::new(core),
        changed: Condvar::new(),
    };
    println!("ready");
    thread::scope(|scope| {
        for (is_owner, listener) in listeners {
            scope.spawn(move || {
                for (connection, stream) in (1..).zip(listener.incoming().flatten()) {
                    scope.spawn(move || server.attend(&stream, is_owner, connection));
                }
            });
        }
    });
    Ok(())
}

impl Core {
    fn now(&self) -> i64 {
        self.manual_clock
            .unwrap_or_else(|| jiff::Timestamp::now().as_millisecond())
    }

    fn call(&mut self, is_owner: bool, connection: u64, method: &str, params: &Value) -> Answer {
        let now = self.now();
        if is_owner
            && method == "set_clock"
            && (self.manual_clock.is_some() || on("sets-the-real-clock"))
        {
            let now = parse_time(text(params, "now")?).ok_or("invalid_params")?;
            self.manual_clock = Some(now);
            Ok(json!({"now": show_time(now)}))
        } else if is_owner {
            owner::call(&mut self.state, method, params, now)
        } else {
            agent::call(&mut self.state, connection, method, params, now)
        }
    }
}

impl Server<'_> {
    fn lock(&self) -> MutexGuard<'_, Core> {
        self.core.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change<T>(&self, core: &mut Core, action: impl FnOnce(&mut Core) -> T) -> T {
        let before = (core.state.clone(), core.manual_clock);
        let result = action(core);
        core.state.settle();
        if core.state != before.0
            && store::save(self.directory, &before.0, &core.state).is_err()
            && !on("ignores-failed-save")
        {
            std::process::exit(1);
        }
        if core.state != before.0 || core.manual_clock != before.1 {
            self.changed.notify_all();
        }
        result
    }

    fn attend(&self, mut stream: &UnixStream, is_owner: bool, connection: u64) {
        let (mut lines, mut line) = (BufReader::new(stream), Vec::new());
        while lines
            .by_ref()
            .take(LINE_LIMIT as u64 + 1)
            .read_until(b'\n', &mut line)
            .is_ok_and(|length| length > 0)
        {
            let reply = format!("{}\n", self.reply(&line, is_owner, connection));
            let _held = on("writes-under-lock").then(|| self.lock());
            if stream.write_all(reply.as_bytes()).is_err() || !line.ends_with(b"\n") {
                break;
            }
            line.clear();
            if on("one-request-a-read") {
                lines = BufReader::new(stream);
            }
        }
        if is_owner != on("owner-leaving-fails-turns") || on("ignores-disconnect") {
            return;
        }
        self.change(&mut self.lock(), |core| {
            let now = core.now();
            for it in core.state.conversations.values_mut() {
                let taken = it
                    .turn
                    .as_ref()
                    .is_some_and(|turn| turn.connection == connection);
                if taken || on("disconnect-fails-all") {
                    agent::abandon(it, "disconnected", now);
                }
            }
        });
    }

    fn reply(&self, line: &[u8], is_owner: bool, connection: u64) -> Value {
        let request: Result<Value, _> = serde_json::from_slice(line);
        let answer = match &request {
            _ if line.len() > LINE_LIMIT => Err("request_too_large"),
            Err(_) if on("garbage-is-fatal") => std::process::exit(1),
            Err(_) => Err("parse_error"),
            Ok(request) => match request["method"].as_str() {
                Some(method) => self.answer(is_owner, connection, method, &request["params"]),
                None => Err("invalid_request"),
            },
        };
        let id = request.map_or(Value::Null, |request| request["id"].clone());
        let id = if on("numbers-text-ids") {
            id.as_str().and_then(|id| id.parse().ok()).unwrap_or(id)
        } else {
            id
        };
        match answer {
            Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
            Err(code) => json!({"jsonrpc": "2.0", "id": id, "error": self.error(code)}),
        }
    }

    fn answer(&self, is_owner: bool, connection: u64, method: &str, params: &Value) -> Answer {
        let wait = params["waitMs"]
            .as_u64()
            .filter(|_| !on("never-waits"))
            .unwrap_or(0);
        let deadline = Instant::now() + Duration::from_millis(wait);
        let mut core = self.lock();
        loop {
            let result = if ["status", "events"].contains(&method) {
                core.call(is_owner, connection, method, params)?
            } else {
                self.change(&mut core, |core| {
                    core.call(is_owner, connection, method, params)
                })?
            };
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() || !(result.is_null() || result["events"] == json!([])) {
                return Ok(result);
            }
            let pause = if core.manual_clock.is_some() {
                left
            } else {
                left.min(TICK)
            };
            core = self
                .changed
                .wait_timeout(core, pause)
                .unwrap_or_else(PoisonError::into_inner)
                .0;
            if on("wakes-waiters-empty") && method == "next_turn" {
                return Ok(result);
            }
        }
    }

    fn error(&self, code: &str) -> Value {
        let number = match code {
            "parse_error" => -32700,
            "invalid_request" | "request_too_large" => -32600,
            "unknown_method" => -32601,
            "invalid_params" => -32602,
            _ => -32000,
        };
        let mut core = self.lock();
        core.refusals += 1;
        let code = match () {
            _ if on("no-codes") || (on("foreign-codes") && number != -32000) => None,
            _ if on("foreign-codes") => Some(code.to_uppercase()),
            _ if on("numbered-codes") => Some(format!("{code}_{}", core.refusals)),
            _ => Some(code.to_owned()),
        };
        json!({"code": number, "message": "No.", "data": {"code": code}})
    }
}
