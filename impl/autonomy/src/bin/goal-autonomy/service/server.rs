//! The event loop. One thread serves every client, a request each in rotation, and sleeps when there is none.

use std::convert::Infallible;
use std::io::ErrorKind;
use std::os::unix::net::UnixListener;
use std::time::{Duration, Instant};

use anyhow::Result;
use goal_autonomy::{Envelope, Refusal, Request, Role, reply_line};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Resource, getrlimit};
use serde_json::Value;

use super::connection::Connection;
use super::host::Host;

/// A client with this many requests waiting is not read until one of them is answered.
const MAX_WAITING: usize = 256;

/// How soon to try again after the disk or the table of descriptors was full.
const RETRY: Duration = Duration::from_secs(1);

/// macOS counts a poll's timeout in 32 bits of milliseconds.
const LONGEST_SLEEP: Duration = Duration::from_secs(20 * 24 * 60 * 60);

pub struct Server {
    host: Host,
    listeners: [(Role, UnixListener); 2],
    /// Each socket gets half of the descriptors, so that the agent's clients cannot lock the owner out.
    clients_per_socket: usize,
    accept_again_at: Option<Instant>,
    clients: Vec<Client>,
    /// Turns whose connection has closed, and whose failure is not yet stored.
    orphans: Vec<String>,
}

struct Client {
    role: Role,
    connection: Connection,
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

    fn goes_on(&self, host: &mut Host) -> bool {
        !self.time_left().is_zero() && host.would_wait(&self.request)
    }
}

impl Server {
    pub fn new(host: Host, listeners: [(Role, UnixListener); 2]) -> Self {
        let descriptors = getrlimit(Resource::Nofile)
            .current
            .and_then(|limit| usize::try_from(limit).ok());
        let clients_per_socket = (descriptors.unwrap_or(usize::MAX).saturating_sub(32) / 2).max(1);
        Self {
            host,
            listeners,
            clients_per_socket,
            accept_again_at: None,
            clients: Vec::new(),
            orphans: Vec::new(),
        }
    }

    pub fn run(mut self) -> Result<Infallible> {
        loop {
            self.poll()?;
            for client in &mut self.clients {
                client.serve_request(&mut self.host)?;
                client.serve_waiting(&mut self.host)?;
            }
            self.orphans.extend(
                self.clients
                    .extract_if(.., |client| client.is_finished())
                    .flat_map(|client| client.turns),
            );
            while let Some(turn) = self.orphans.last()
                && self.host.abandon(turn)?.is_ok()
            {
                self.orphans.pop();
            }
        }
    }

    /// How long nothing can happen unless a client or the clock acts.
    fn idle_time(&mut self) -> Option<Duration> {
        let host = &mut self.host;
        let clients = self
            .clients
            .iter()
            .filter_map(|client| client.idle_time(host));
        let retries = self.accept_again_at.is_some() || !self.orphans.is_empty();
        clients.chain(retries.then_some(RETRY)).min()
    }

    fn poll(&mut self) -> Result<()> {
        self.accept_again_at.take_if(|time| *time <= Instant::now());
        let idle = self.idle_time();
        let wants_turn = |client: &Client| {
            client
                .waiting
                .iter()
                .any(|waiting| waiting.request.takes_turn())
        };
        let due = self
            .host
            .machine
            .next_due()
            .filter(|_| self.clients.iter().any(wants_turn));
        let (alarm, until_due) = self.host.clock.sleep_until(due)?;

        let listeners = self.listeners.iter().map(|(role, listener)| {
            let connected = self
                .clients
                .iter()
                .filter(|client| client.role == *role)
                .count();
            let open = connected < self.clients_per_socket && self.accept_again_at.is_none();
            PollFd::new(
                listener,
                if open {
                    PollFlags::IN
                } else {
                    PollFlags::empty()
                },
            )
        });
        let clients = self
            .clients
            .iter()
            .map(|client| client.connection.interest(client.wants_input()));
        let mut descriptors: Vec<_> = listeners.chain(clients).chain(alarm).collect();
        let timeout = idle
            .into_iter()
            .chain(until_due)
            .min()
            .map(|time| Timespec::try_from(time.min(LONGEST_SLEEP)));
        match poll(&mut descriptors, timeout.transpose()?.as_ref()) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }

        let found: Vec<_> = descriptors.iter().map(PollFd::revents).collect();
        for (client, flags) in self
            .clients
            .iter_mut()
            .zip(found.iter().skip(self.listeners.len()))
        {
            client.connection.polled(*flags);
        }
        for ((role, listener), _) in self
            .listeners
            .iter()
            .zip(found)
            .filter(|(_, flags)| !flags.is_empty())
        {
            match listener
                .accept()
                .and_then(|(stream, _)| Connection::new(stream))
            {
                Ok(connection) => {
                    self.clients.push(Client {
                        role: *role,
                        connection,
                        waiting: Vec::new(),
                        turns: Vec::new(),
                    });
                }
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::WouldBlock | ErrorKind::ConnectionAborted
                    ) => {}
                Err(_) => self.accept_again_at = Some(Instant::now() + RETRY),
            }
        }
        Ok(())
    }
}

impl Client {
    fn wants_input(&self) -> bool {
        !self.connection.is_congested() && self.waiting.len() < MAX_WAITING
    }

    fn is_finished(&self) -> bool {
        self.connection.input_ended && self.waiting.is_empty() && !self.connection.has_unsent()
    }

    fn idle_time(&self, host: &mut Host) -> Option<Duration> {
        if self.wants_input() && self.connection.has_input() {
            return Some(Duration::ZERO);
        }
        let left = |waiting: &Waiting| {
            if waiting.goes_on(host) {
                waiting.time_left()
            } else {
                Duration::ZERO
            }
        };
        self.waiting
            .iter()
            .filter(|_| !self.connection.is_congested())
            .map(left)
            .min()
    }

    fn serve_request(&mut self, host: &mut Host) -> Result<()> {
        if !(self.wants_input() && self.connection.has_input()) {
            return Ok(());
        }
        let Some(line) = self.connection.next_line() else {
            return Ok(());
        };
        let Envelope { id, request, .. } = Envelope::parse(self.role, &line);
        match request.map(|request| Waiting {
            id: id.clone(),
            request,
            since: Instant::now(),
        }) {
            Ok(waiting) if waiting.goes_on(host) => self.waiting.push(waiting),
            Ok(waiting) => self.answer(waiting, host)?,
            Err(refusal) => self.reply(id, &Err(refusal)),
        }
        Ok(())
    }

    fn serve_waiting(&mut self, host: &mut Host) -> Result<()> {
        if self.connection.is_gone() {
            self.waiting.clear();
        }
        while !self.connection.is_congested()
            && let Some(index) = self
                .waiting
                .iter()
                .position(|waiting| !waiting.goes_on(host))
        {
            let waiting = self.waiting.remove(index);
            self.answer(waiting, host)?;
        }
        Ok(())
    }

    fn answer(&mut self, Waiting { id, request, .. }: Waiting, host: &mut Host) -> Result<()> {
        // A turn that its taker cannot hear of would only fail.
        if request.takes_turn() && (id.is_none() || self.connection.is_gone()) {
            return Ok(());
        }
        let answer = host.handle(&request)?;
        if let Some(turn) = answer
            .as_ref()
            .ok()
            .filter(|_| request.takes_turn())
            .and_then(|offer| offer["turn"].as_str())
        {
            // Pruning only before the list would grow keeps the cost of a turn constant.
            if self.turns.len() == self.turns.capacity() {
                self.turns.retain(|turn| host.machine.is_in_flight(turn));
                self.turns.reserve(self.turns.len());
            }
            self.turns.push(turn.to_owned());
        }
        self.reply(id, &answer);
        Ok(())
    }

    fn reply(&mut self, id: Option<Value>, answer: &Result<Value, Refusal>) {
        if let Some(id) = id {
            self.connection.send(&reply_line(&id, answer));
        }
    }
}
