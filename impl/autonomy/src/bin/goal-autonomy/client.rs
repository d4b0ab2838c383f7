//! A blocking client of either socket.

use std::fmt;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, ensure};
use goal_autonomy::Role;
use serde_json::{Value, json};

use crate::state_dir::StateDir;

/// A `waitMs` that stands for no limit.
pub const FOREVER_MS: u64 = (1 << 53) - 1;

const LOST: &str =
    "the service stopped before it answered, so the request may or may not have taken effect";

/// The service answered with an error. Any other failure of a call means that the service is gone.
#[derive(Debug)]
pub struct Refused {
    pub code: String,
    pub message: String,
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.message, self.code)
    }
}

impl std::error::Error for Refused {}

pub struct Client(BufReader<UnixStream>);

impl Client {
    pub fn connect(dir: &StateDir, role: Role) -> Result<Self> {
        let stream =
            UnixStream::connect(dir.socket(role)?).with_context(|| unreachable_service(dir))?;
        Ok(Self(BufReader::new(stream)))
    }

    pub fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.0
            .get_mut()
            .write_all(request_line(method, params).as_bytes())
            .context(LOST)?;
        let mut line = String::new();
        self.0.read_line(&mut line).context(LOST)?;
        result_of(&line)
    }
}

pub fn unreachable_service(dir: &StateDir) -> String {
    format!(
        "cannot reach a service in {} (start one with `goal-autonomy serve`)",
        dir.path().display()
    )
}

/// A request, without its null parameters.
pub fn request_line(method: &str, mut params: Value) -> String {
    if let Some(params) = params.as_object_mut() {
        params.retain(|_, value| !value.is_null());
    }
    format!(
        "{}\n",
        json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    )
}

pub fn result_of(line: &str) -> Result<Value> {
    ensure!(line.ends_with('\n'), LOST);
    let mut reply: Value =
        serde_json::from_str(line).context("the service's answer is not JSON")?;
    if let Some(error) = reply.get("error") {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        return Err(Refused {
            code: text(&error["data"]["code"]),
            message: text(&error["message"]),
        }
        .into());
    }
    reply
        .get_mut("result")
        .map(Value::take)
        .context("the service's answer has no result")
}
