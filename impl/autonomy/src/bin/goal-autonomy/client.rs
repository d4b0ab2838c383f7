//! A blocking client of the owner's socket, and the lines that both sockets take and give.

use std::fmt;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, ensure};
use goal_autonomy::Role;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::processes::{Badge, NOT_OWNER};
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
    pub fn connect(dir: &StateDir) -> Result<Self> {
        let stream = UnixStream::connect(dir.socket(Role::Owner)?)
            .with_context(|| unreachable_service(dir))?;
        // The service tells for itself, but only on Linux.
        if Badge::of_service(dir)?.is_ours() {
            let (code, message) = ("not_owner".into(), NOT_OWNER.into());
            return Err(Refused { code, message }.into());
        }
        Ok(Self(BufReader::new(stream)))
    }

    pub fn call<T: DeserializeOwned>(&mut self, method: &str, params: Value) -> Result<T> {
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
        "cannot reach a service in {} (start one with `goal-autonomy run` or `goal-autonomy serve`)",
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

#[derive(Deserialize)]
struct Reply {
    #[serde(default)]
    result: Value,
    error: Option<ReplyError>,
}

#[derive(Deserialize)]
struct ReplyError {
    message: String,
    data: ErrorData,
}

#[derive(Deserialize)]
struct ErrorData {
    code: String,
}

pub fn result_of<T: DeserializeOwned>(line: &str) -> Result<T> {
    const ODD: &str = "the service's answer is not understood";
    ensure!(line.ends_with('\n'), LOST);
    let reply: Reply = serde_json::from_str(line).context(ODD)?;
    match reply.error {
        Some(ReplyError { message, data }) => Err(Refused {
            code: data.code,
            message,
        }
        .into()),
        None => T::deserialize(reply.result).context(ODD),
    }
}
