//! An agent's standard streams as lines, and whether it has read its prompt.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures_util::{Sink, Stream, sink, stream};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};

use super::repair;
use crate::terminal::{shortened, warn};

/// The pieces of a longer line are no messages, and are skipped.
const MAX_LINE_BYTES: u64 = 64 << 20;

/// The pipe to the agent's standard input.
pub struct Inbox {
    pipe: OwnedFd,
    written: AtomicU64,
    /// Where the awaited prompt ends, once it has been written.
    prompt_end: AtomicU64,
}

impl Inbox {
    pub fn new(input: &ChildStdin) -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            pipe: input.as_fd().try_clone_to_owned()?,
            written: AtomicU64::new(0),
            prompt_end: AtomicU64::new(u64::MAX),
        }))
    }

    pub fn await_prompt(&self) {
        self.prompt_end.store(u64::MAX, Relaxed);
    }

    /// What an agent never read is still in the pipe, also after it has died.
    pub fn prompt_was_read(&self) -> bool {
        let unread = rustix::io::ioctl_fionread(&self.pipe).unwrap_or(0);
        self.written.load(Relaxed).saturating_sub(unread) >= self.prompt_end.load(Relaxed)
    }
}

pub fn outgoing(input: ChildStdin, inbox: Arc<Inbox>) -> impl Sink<String, Error = io::Error> {
    sink::unfold((input, inbox), async |(mut input, inbox), line: String| {
        let is_prompt = line.contains(r#""method":"session/prompt""#);
        let line = line + "\n";
        input.write_all(line.as_bytes()).await?;
        inbox.written.fetch_add(line.len() as u64, Relaxed);
        if is_prompt {
            inbox.prompt_end.store(inbox.written.load(Relaxed), Relaxed);
        }
        Ok((input, inbox))
    })
}

pub fn incoming(output: ChildStdout) -> impl Stream<Item = io::Result<String>> {
    stream::unfold(BufReader::new(output), async |mut output| {
        loop {
            let mut line = Vec::new();
            let mut limited = (&mut output).take(MAX_LINE_BYTES);
            if limited.read_until(b'\n', &mut line).await.ok()? == 0 {
                return None;
            }
            match repair::message(&line) {
                Some(message) => return Some((Ok(message), output)),
                None if line.trim_ascii().is_empty() => {}
                None => warn(format_args!(
                    "agent: {}",
                    shortened(&String::from_utf8_lossy(&line), 1000)
                )),
            }
        }
    })
}
