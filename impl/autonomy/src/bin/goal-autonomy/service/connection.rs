//! Serves one client. Its buffers are bounded, and a request that waits holds up no other.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use goal_autonomy::{Code, Envelope, MAX_REQUEST_BYTES, Refusal, Request, Role, reply_line};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::time::{Instant, sleep};

use super::server::Shared;
use crate::processes::{NOT_OWNER, Peer};

/// A client with this much to read, or this many requests waiting, is not read until that is less.
const MAX_UNSENT_BYTES: usize = 4 << 20;
const MAX_WAITING: usize = 256;

/// How long a stopped turn has to end, before the service ends it.
const STOP_GRACE: Duration = Duration::from_millis(850);

/// How often to see whether a client that has closed its writing half has closed the other.
const PROBE_EVERY: Duration = Duration::from_secs(1);

struct Client {
    shared: Rc<Shared>,
    role: Role,
    /// Whether it is a process that a driver's agent has started.
    is_agents: bool,
    is_driver: bool,
    output: OwnedWriteHalf,
    unsent: VecDeque<u8>,
    waiting: Vec<Waiting>,
    turns: Vec<String>,
}

struct Waiting {
    id: Option<Value>,
    request: Request,
    since: Instant,
}

impl Waiting {
    fn time_left(&self) -> Duration {
        self.request.wait().saturating_sub(self.since.elapsed())
    }
}

pub(super) async fn serve(shared: Rc<Shared>, role: Role, stream: UnixStream) -> Result<()> {
    let pid = stream.peer_cred().ok().and_then(|peer| peer.pid());
    let is_agents = match pid.map(|pid| shared.badge.identify(pid)) {
        Some(Peer::Agents) => true,
        // It left before it could be told apart, as an agent's process might do on purpose.
        Some(Peer::Gone) => shared.host.borrow().machine.has_driver(),
        Some(Peer::Other) | None => false,
    };
    let (input, output) = stream.into_split();
    let mut client = Client {
        shared,
        role,
        is_agents,
        is_driver: false,
        output,
        unsent: VecDeque::new(),
        waiting: Vec::new(),
        turns: Vec::new(),
    };
    client.converse(Lines::new(input)).await?;
    let mut host = client.shared.host.borrow_mut();
    if client.is_driver {
        host.machine.release_driver();
    }
    client
        .turns
        .drain(..)
        .try_for_each(|turn| host.abandon(turn))
}

impl Client {
    async fn converse(&mut self, mut lines: Lines) -> Result<()> {
        let mut changed = self.shared.host.borrow().changed.subscribe();
        let mut input_ended = false;
        while !input_ended || !self.waiting.is_empty() || !self.unsent.is_empty() {
            let waits = !self.waiting.is_empty() && !self.is_congested();
            let reads = !input_ended && !self.is_congested() && self.waiting.len() < MAX_WAITING;
            let pauses = self.waiting.iter().map(Waiting::time_left);
            let pause = pauses.chain((!reads).then_some(PROBE_EVERY)).min();
            tokio::select! {
                line = lines.next(), if reads => match line {
                    Some(line) => self.take(&line)?,
                    None => input_ended = true,
                },
                _ = self.output.writable(), if !self.unsent.is_empty() => self.flush(),
                _ = changed.changed(), if waits => {}
                () = sleep(pause.unwrap_or_default()), if waits => {}
            }
            if !reads || input_ended {
                self.forget_if_gone();
            }
            while !self.is_congested()
                && let Some(index) = self.waiting.iter().position(|it| !self.must_wait(it))
            {
                let waiting = self.waiting.remove(index);
                self.answer(waiting)?;
            }
            if lines.has_more() {
                // One request each in rotation, however many a client has sent ahead.
                tokio::task::yield_now().await;
            }
        }
        Ok(())
    }

    fn is_congested(&self) -> bool {
        self.unsent.len() > MAX_UNSENT_BYTES
    }

    fn must_wait(&self, waiting: &Waiting) -> bool {
        !waiting.time_left().is_zero() && self.shared.host.borrow_mut().would_wait(&waiting.request)
    }

    /// Drops the waits of a client that has left, and returns whether it has.
    fn forget_if_gone(&mut self) -> bool {
        let mut socket = [PollFd::new(self.output.as_ref(), PollFlags::OUT)];
        let gone = poll(&mut socket, Some(&Timespec::default())).is_ok()
            && socket[0].revents().contains(PollFlags::HUP);
        if gone {
            self.waiting.clear();
        }
        gone
    }

    fn take(&mut self, line: &[u8]) -> Result<()> {
        let Envelope { id, request, .. } = Envelope::parse(self.role, line);
        match request {
            Ok(request) if self.is_agents && !request.is_for_tools() => {
                self.reply(id, &Err(Code::NotOwner.because(NOT_OWNER)));
            }
            Ok(request) => {
                let since = Instant::now();
                let waiting = Waiting { id, request, since };
                if !self.must_wait(&waiting) {
                    return self.answer(waiting);
                }
                self.waiting.push(waiting);
            }
            Err(refusal) => self.reply(id, &Err(refusal)),
        }
        Ok(())
    }

    fn answer(&mut self, Waiting { id, request, .. }: Waiting) -> Result<()> {
        // A turn that its taker cannot hear of would only fail.
        if request.takes_turn() && (id.is_none() || self.forget_if_gone()) {
            return Ok(());
        }
        let answer = self.shared.host.borrow_mut().handle(&request)?;
        self.is_driver |= request.claims_driver() && answer.is_ok();
        match answer.as_ref().map(|result| result["turn"].as_str()) {
            Ok(Some(turn)) if request.takes_turn() => self.note_turn(turn),
            Ok(Some(turn)) if request.stops().is_some() => {
                let (shared, turn) = (self.shared.clone(), turn.to_owned());
                self.shared.spawn(async move {
                    sleep(STOP_GRACE).await;
                    shared.host.borrow_mut().abandon(turn)
                });
            }
            _ => {}
        }
        self.reply(id, &answer);
        Ok(())
    }

    fn note_turn(&mut self, turn: &str) {
        // Pruning only before the list would grow keeps the cost of a turn constant.
        if self.turns.len() == self.turns.capacity() {
            let host = self.shared.host.borrow();
            self.turns.retain(|turn| host.machine.is_in_flight(turn));
            self.turns.reserve(self.turns.len());
        }
        self.turns.push(turn.to_owned());
    }

    fn reply(&mut self, id: Option<Value>, answer: &Result<Value, Refusal>) {
        if let Some(id) = id {
            self.unsent.extend(reply_line(&id, answer).as_bytes());
            self.flush();
        }
    }

    fn flush(&mut self) {
        while !self.unsent.is_empty() {
            match self.output.try_write(self.unsent.as_slices().0) {
                Ok(sent @ 1..) => drop(self.unsent.drain(..sent)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Ok(_) | Err(_) => self.unsent.clear(),
            }
        }
    }
}

/// A client's lines. One that is too long comes as soon as that is plain, cut just past the limit.
struct Lines {
    input: BufReader<OwnedReadHalf>,
    line: Vec<u8>,
    /// The rest of an oversized line is being thrown away.
    skipping: bool,
}

impl Lines {
    fn new(input: OwnedReadHalf) -> Self {
        Self {
            input: BufReader::new(input),
            line: Vec::new(),
            skipping: false,
        }
    }

    fn has_more(&self) -> bool {
        !self.input.buffer().is_empty()
    }

    /// Nothing is lost if the future is dropped.
    async fn next(&mut self) -> Option<Vec<u8>> {
        loop {
            let room = MAX_REQUEST_BYTES + 1 - self.line.len();
            let mut limited = (&mut self.input).take(room as u64);
            limited.read_until(b'\n', &mut self.line).await.ok()?;
            let mut line = std::mem::take(&mut self.line);
            let unfinished = line.pop_if(|byte| *byte == b'\n').is_none();
            if unfinished && line.len() <= MAX_REQUEST_BYTES {
                // A line that was never finished is no request.
                return None;
            }
            if !std::mem::replace(&mut self.skipping, unfinished) {
                return Some(line);
            }
        }
    }
}
