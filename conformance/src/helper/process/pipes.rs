//! The runner's ends of a child's standard streams, which never block.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;

use rustix::event::{PollFd, PollFlags};

use super::OUTPUT_CAP;

fn non_blocking(end: Option<impl Into<OwnedFd>>) -> io::Result<Option<File>> {
    let end = end.map(|end| File::from(end.into()));
    if let Some(end) = &end {
        rustix::io::ioctl_fionbio(end, true)?;
    }
    Ok(end)
}

/// Feeds stdin, and closes it after the last byte.
#[derive(Default)]
pub(super) struct Feed {
    pipe: Option<File>,
    bytes: Vec<u8>,
    sent: usize,
}

impl Feed {
    pub fn new(pipe: Option<impl Into<OwnedFd>>, bytes: &[u8]) -> io::Result<Self> {
        let mut feed = Self {
            pipe: non_blocking(pipe)?,
            bytes: bytes.to_vec(),
            sent: 0,
        };
        feed.advance();
        Ok(feed)
    }

    pub fn interest(&self) -> Option<PollFd<'_>> {
        self.pipe
            .as_ref()
            .map(|pipe| PollFd::new(pipe, PollFlags::OUT))
    }

    pub fn advance(&mut self) {
        while let Some(pipe) = &mut self.pipe {
            match pipe.write(&self.bytes[self.sent..]) {
                Ok(count) if self.sent + count < self.bytes.len() => self.sent += count,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return,
                // A helper may exit without reading its input.
                Ok(_) | Err(_) => self.pipe = None,
            }
        }
    }
}

/// Collects stdout or stderr.
#[derive(Default)]
pub(super) struct Drain {
    pipe: Option<File>,
    pub bytes: Vec<u8>,
}

impl Drain {
    pub fn new(pipe: Option<impl Into<OwnedFd>>) -> io::Result<Self> {
        Ok(Self {
            pipe: non_blocking(pipe)?,
            bytes: Vec::new(),
        })
    }

    pub fn interest(&self) -> Option<PollFd<'_>> {
        self.pipe
            .as_ref()
            .map(|pipe| PollFd::new(pipe, PollFlags::IN))
    }

    pub fn is_open(&self) -> bool {
        self.pipe.is_some()
    }

    pub fn flooded(&self) -> bool {
        self.bytes.len() > OUTPUT_CAP
    }

    /// Takes what is there, and says whether there was anything.
    pub fn advance(&mut self) -> bool {
        let Some(pipe) = &self.pipe else { return false };
        let before = self.bytes.len();
        let result = pipe
            .take((OUTPUT_CAP + 1 - before) as u64)
            .read_to_end(&mut self.bytes);
        if !result.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
            self.pipe = None;
        }
        self.bytes.len() > before
    }
}
