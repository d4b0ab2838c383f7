//! One client's socket, as lines in and lines out. It never blocks, and its buffers are bounded.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;

use goal_autonomy::MAX_REQUEST_BYTES;
use rustix::event::{PollFd, PollFlags};

/// A client with more than this to read is not served until it has read some.
const MAX_UNSENT_BYTES: usize = 4 << 20;

/// Elsewhere, a poll may report a hang-up for a client that has closed only its writing half.
const HANG_UP_MEANS_GONE: bool = cfg!(target_os = "linux");

pub struct Connection {
    stream: BufReader<UnixStream>,
    line: Vec<u8>,
    /// The rest of an oversized line is being thrown away.
    skipping: bool,
    /// The socket may have input that no poll will announce again.
    readable: bool,
    unsent: VecDeque<u8>,
    /// The client will send no more.
    pub input_ended: bool,
    /// The client will read no more.
    output_ended: bool,
}

impl Connection {
    pub fn new(stream: UnixStream) -> std::io::Result<Self> {
        stream.set_nonblocking(true)?;
        Ok(Self {
            stream: BufReader::new(stream),
            line: Vec::new(),
            skipping: false,
            readable: true,
            unsent: VecDeque::new(),
            input_ended: false,
            output_ended: false,
        })
    }

    /// Whether the client has left, as far as this system can tell.
    pub fn is_gone(&self) -> bool {
        self.output_ended || (self.input_ended && !HANG_UP_MEANS_GONE)
    }

    pub fn is_congested(&self) -> bool {
        self.unsent.len() > MAX_UNSENT_BYTES
    }

    pub fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }

    /// Whether `next_line` is worth calling without a poll.
    pub fn has_input(&self) -> bool {
        self.readable && !self.input_ended
    }

    pub fn interest(&self, wants_input: bool) -> PollFd<'_> {
        let mut flags = PollFlags::empty();
        flags.set(PollFlags::IN, wants_input && !self.input_ended);
        flags.set(PollFlags::OUT, self.has_unsent());
        PollFd::new(self.stream.get_ref(), flags)
    }

    pub fn polled(&mut self, flags: PollFlags) {
        let hung_up = flags.intersects(PollFlags::HUP | PollFlags::ERR);
        self.readable |= hung_up || flags.contains(PollFlags::IN);
        if hung_up && HANG_UP_MEANS_GONE {
            self.end_output();
        } else if hung_up || flags.contains(PollFlags::OUT) {
            self.flush();
        }
    }

    /// The next whole line. One that is too long is returned as soon as that is plain, cut just past the limit.
    pub fn next_line(&mut self) -> Option<Vec<u8>> {
        let room = MAX_REQUEST_BYTES + 1 - self.line.len();
        match self
            .stream
            .by_ref()
            .take(room as u64)
            .read_until(b'\n', &mut self.line)
        {
            Err(error) if error.kind() == ErrorKind::WouldBlock => self.readable = false,
            Ok(_) if self.line.ends_with(b"\n") || self.line.len() > MAX_REQUEST_BYTES => {
                let mut line = std::mem::take(&mut self.line);
                let unfinished = line.pop_if(|byte| *byte == b'\n').is_none();
                let skipped = std::mem::replace(&mut self.skipping, unfinished);
                self.readable = !self.stream.buffer().is_empty();
                return (!skipped).then_some(line);
            }
            // A line that was never finished is no request.
            Ok(_) | Err(_) => self.input_ended = true,
        }
        None
    }

    pub fn send(&mut self, line: &str) {
        if !self.output_ended {
            self.unsent.extend(line.as_bytes());
            self.flush();
        }
    }

    fn flush(&mut self) {
        while self.has_unsent() {
            match self.stream.get_mut().write(self.unsent.as_slices().0) {
                Ok(sent @ 1..) => drop(self.unsent.drain(..sent)),
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
                {
                    return;
                }
                Ok(_) | Err(_) => self.end_output(),
            }
        }
    }

    fn end_output(&mut self) {
        self.output_ended = true;
        self.unsent.clear();
    }
}
