//! A mock of a model's API whose every answer the test writes, and a client as an agent would be.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use crate::harness::PATIENCE_MS;

pub const STREAM: &str =
    "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n";

pub struct Api(pub TcpListener);

/// Either end of a connection.
pub struct Wire(pub BufReader<TcpStream>);

impl Api {
    pub fn new() -> Self {
        Self(TcpListener::bind("127.0.0.1:0").unwrap())
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.0.local_addr().unwrap())
    }

    /// The next request, with its body, and the connection to answer on.
    pub fn request(&self) -> (String, Wire) {
        let mut wire = Wire::new(self.0.accept().unwrap().0);
        (wire.message().unwrap_or_default(), wire)
    }

    pub fn answer(&self, answer: &str) {
        self.request().1.write(answer);
    }

    pub fn has_request(&self) -> bool {
        self.0.set_nonblocking(true).unwrap();
        let has = self.0.accept().is_ok();
        self.0.set_nonblocking(false).unwrap();
        has
    }
}

pub fn whole(status: u16, body: &str) -> String {
    format!(
        "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
}

pub fn costing(tokens: u64) -> String {
    whole(200, &format!(r#"{{"usage":{{"input_tokens":{tokens}}}}}"#))
}

impl Wire {
    pub fn new(stream: TcpStream) -> Self {
        stream
            .set_read_timeout(Some(Duration::from_millis(PATIENCE_MS)))
            .unwrap();
        stream.set_nodelay(true).unwrap();
        Self(BufReader::new(stream))
    }

    /// Sends a request to `url`, which has a path. Each header ends with CRLF.
    pub fn post(url: &str, headers: &str, body: &str) -> Self {
        let (host, path) = url.trim_start_matches("http://").split_once('/').unwrap();
        let mut wire = Self::new(TcpStream::connect(host).unwrap());
        let length = body.len();
        wire.write(&format!("POST /{path} HTTP/1.1\r\nhost: {host}\r\n{headers}content-length: {length}\r\n\r\n{body}"));
        wire
    }

    pub fn write(&mut self, text: &str) {
        // The other end may have been cut off.
        let _ = self.0.get_mut().write_all(text.as_bytes());
    }

    /// Reads up to the line that has `end`, or `None` if the connection ends first.
    pub fn until(&mut self, end: &str) -> Option<String> {
        let mut text = String::new();
        while !text.contains(end) {
            if self.0.read_line(&mut text).ok()? == 0 {
                return None;
            }
        }
        Some(text)
    }

    /// A head, and a body of the length that it gives.
    pub fn message(&mut self) -> Option<String> {
        let mut text = self.until("\r\n\r\n")?;
        let length = text
            .lines()
            .find_map(|line| line.strip_prefix("content-length: "));
        let length = length.map_or(0, |length| length.parse().unwrap());
        self.0
            .by_ref()
            .take(length)
            .read_to_string(&mut text)
            .ok()?;
        Some(text)
    }

    pub fn status(&mut self) -> u16 {
        self.message()
            .unwrap()
            .split(' ')
            .nth(1)
            .unwrap()
            .parse()
            .unwrap()
    }
}
