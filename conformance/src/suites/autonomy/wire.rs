//! One JSON-RPC connection to a service.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use goal_spec::autonomy::Reply;
use serde_json::{Value, json};

use super::stop::Stop;
use crate::helper::context::Context;
use crate::helper::process::OUTPUT_CAP;
use crate::helper::timeouts::TimeLimit;
use crate::text::visible;

const RULE: &str = "rpc.envelope";

pub(super) struct Connection {
    stream: BufReader<UnixStream>,
    time_limit: TimeLimit,
    last_id: u64,
}

impl Connection {
    pub fn open(context: &Context, socket: &Path) -> Result<Connection, Stop> {
        let time_limit = context.waits.allow(&[], context.timeout)?;
        let stream = UnixStream::connect(socket).map_err(|error| {
            let name = socket.file_name().unwrap_or_default().display();
            Stop::broken(
                "service.start",
                format!("{name} accepts no connection: {error}; any line on stdout, a wrapper's too, says that it does"),
            )
        })?;
        let connection = Connection {
            stream: BufReader::new(stream),
            time_limit,
            last_id: 0,
        };
        connection.allow_wait(Duration::ZERO)?;
        Ok(connection)
    }

    fn allow_wait(&self, wait: Duration) -> io::Result<()> {
        let limit = self.time_limit.limit().saturating_add(wait);
        let limit = limit.max(Duration::from_millis(1));
        self.stream.get_ref().set_read_timeout(Some(limit))?;
        self.stream.get_ref().set_write_timeout(Some(limit))
    }

    pub fn call(&mut self, method: &str, params: &Value) -> Result<Reply, Stop> {
        self.ask(method, params)?;
        self.reply(method)
    }

    /// A request that nothing entitles the service to refuse.
    pub fn result(&mut self, method: &str, params: Value) -> Result<Value, Stop> {
        self.call(method, &params)?
            .map_err(|error| Stop::broken(RULE, format!("{method} was refused: {error}")))
    }

    /// As [`Self::result`], for a request that the service is due to hold for `wait`. That time does not count
    /// against the limit.
    pub fn result_after(
        &mut self,
        wait: Duration,
        method: &str,
        params: Value,
    ) -> Result<Value, Stop> {
        self.allow_wait(wait)?;
        let result = self.result(method, params)?;
        self.allow_wait(Duration::ZERO)?;
        Ok(result)
    }

    /// Sends a request without waiting for its reply.
    pub fn ask(&mut self, method: &str, params: &Value) -> Result<(), Stop> {
        self.last_id += 1;
        let line = request_line(self.last_id, method, params);
        self.write(line.as_bytes())
            .map_err(|error| self.trouble(method, &error))
    }

    /// The reply to the last request, whose method was `method`.
    pub fn reply(&mut self, method: &str) -> Result<Reply, Stop> {
        let (id, reply) = self.any_reply(method)?;
        if id != self.last_id {
            return Err(Stop::broken(
                RULE,
                format!("{method} had the id {}, and its reply {id}", self.last_id),
            ));
        }
        Ok(reply)
    }

    /// The next reply and its id.
    pub fn any_reply(&mut self, asked: &str) -> Result<(Value, Reply), Stop> {
        let deadline = self.deadline();
        loop {
            let mut line = Vec::new();
            let read = (&mut self.stream)
                .take(OUTPUT_CAP as u64)
                .read_until(b'\n', &mut line);
            if read.map_err(|error| self.trouble(asked, &error))? == 0 {
                return Err(self.trouble(asked, &ErrorKind::UnexpectedEof.into()));
            }
            let message: Value = serde_json::from_slice(&line).unwrap_or_default();
            let reply = match (
                message.get("result"),
                message.get("error").filter(|error| !error.is_null()),
            ) {
                (Some(result), None) => Some(Ok(result.clone())),
                (None, Some(error)) if error["code"].is_i64() => Some(Err(error.clone())),
                // A notification is the service's own affair (`rpc.extensions`).
                (None, None) if message["method"].is_string() => {
                    if Instant::now() > deadline {
                        return Err(self.trouble(asked, &ErrorKind::TimedOut.into()));
                    }
                    continue;
                }
                _ => None,
            };
            return match reply {
                Some(reply) if message["jsonrpc"] == "2.0" => Ok((message["id"].clone(), reply)),
                _ => {
                    let shown = visible::clip(&visible::line(line.trim_ascii_end()), 300);
                    Err(Stop::broken(
                        RULE,
                        format!("{asked} got a line that is no JSON-RPC 2.0 reply: {shown}"),
                    ))
                }
            };
        }
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.get_mut().write_all(bytes)
    }

    /// Writes as much as the service takes without making the caller wait.
    pub fn offer(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.get_ref().set_nonblocking(true)?;
        let _ = self.write(bytes);
        self.stream.get_ref().set_nonblocking(false)
    }

    /// How many bytes the service has sent that are still in the socket.
    pub fn unread(&self) -> io::Result<u64> {
        Ok(rustix::io::ioctl_fionread(self.stream.get_ref())?)
    }

    /// When a wait that starts now has lasted too long.
    pub fn deadline(&self) -> Instant {
        Instant::now() + self.time_limit.limit().min(Duration::from_hours(24))
    }

    pub fn note_timeout(&self) {
        self.time_limit.note_timeout();
    }

    /// Returns once the other end is closed, which tells that a killed service is gone.
    pub fn await_close(mut self) -> io::Result<()> {
        let mut rest = (&mut self.stream).take(OUTPUT_CAP as u64);
        match io::copy(&mut rest, &mut io::sink()) {
            Err(error) if is_timeout(&error) => Err(io::Error::other(
                "the service still runs after its command was killed; end it, and give a command that keeps it in \
                 the foreground",
            )),
            _ => Ok(()),
        }
    }

    fn trouble(&self, asked: &str, error: &io::Error) -> Stop {
        if !is_timeout(error) {
            return Stop::broken(
                RULE,
                format!("the service closed the connection before it answered {asked}"),
            );
        }
        self.note_timeout();
        let limit = humantime::format_duration(self.time_limit.limit());
        Stop::broken(RULE, format!("{asked} got no reply within {limit}"))
    }
}

fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut)
}

impl Drop for Connection {
    /// Closing is not enough: a process that another thread is starting holds a copy for a moment.
    fn drop(&mut self) {
        let _ = self.stream.get_ref().shutdown(Shutdown::Both);
    }
}

pub(super) fn request_line(id: impl Into<Value>, method: &str, params: &Value) -> String {
    let request = json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params});
    // Some line readers end a line at these, and the contract does not say that they may not.
    format!("{request}\n")
        .replace('\u{2028}', "\\u2028")
        .replace('\u{2029}', "\\u2029")
}
