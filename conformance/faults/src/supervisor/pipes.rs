//! A child's standard streams, and the supervisor's ends of them, which never block.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags};

use super::ends;
use super::output::OUTPUT_CAP;
use crate::launch::{Launch, Sink, Source};

/// How much of a service's stderr is kept.
const LOG_TAIL: u64 = 1 << 16;

pub(super) struct Streams {
    pub stdin: Feed,
    pub stdout: Drain,
    pub stderr: Drain,
    /// Takes the place of `stderr` for a service.
    log: Option<File>,
}

impl Streams {
    /// Also gives the child's stdin, stdout and stderr.
    pub fn open(launch: &Launch) -> io::Result<(Streams, [OwnedFd; 3])> {
        let (stdin, childs_stdin) = Feed::open(launch.source, &launch.stdin)?;
        let (stdout, childs_stdout) = match launch.stdout {
            Sink::Captured => Drain::open()?,
            Sink::Full => (
                Drain::default(),
                File::options().write(true).open("/dev/full")?.into(),
            ),
            Sink::Closed => (Drain::default(), closed_sink()?),
            Sink::NonBlocking => Drain::from_ends(ends::non_blocking_pipe()?)?,
            Sink::Socket => Drain::from_ends(UnixStream::pair()?)?,
            Sink::Terminal => Drain::from_ends(ends::terminal()?)?,
        };
        let log = launch.service.then(tempfile::tempfile).transpose()?;
        let (stderr, childs_stderr) = match &log {
            Some(log) => (Drain::default(), log.try_clone()?.into()),
            None if launch.stdout == Sink::Terminal => Drain::from_ends(ends::terminal()?)?,
            None => Drain::open()?,
        };
        let streams = Streams {
            stdin,
            stdout,
            stderr,
            log,
        };
        Ok((streams, [childs_stdin, childs_stdout, childs_stderr]))
    }

    /// Moves what can be moved, and says whether the child has printed anything new.
    pub fn advance(&mut self) -> bool {
        self.stdin.advance();
        self.stdout.advance() | self.stderr.advance()
    }

    pub fn interests(&self) -> impl Iterator<Item = PollFd<'_>> {
        let all = [
            self.stdin.interest(),
            self.stdout.interest(),
            self.stderr.interest(),
        ];
        all.into_iter().flatten()
    }

    /// Whether anyone could still add to the output.
    pub fn are_open(&self) -> bool {
        self.stdout.pipe.is_some() || self.stderr.pipe.is_some()
    }

    pub fn are_flooded(&self) -> bool {
        self.stdout.bytes.len().max(self.stderr.bytes.len()) > OUTPUT_CAP
    }

    /// Stdout and stderr.
    pub fn take_output(&mut self) -> io::Result<(Vec<u8>, Vec<u8>)> {
        self.advance();
        let mut stderr = std::mem::take(&mut self.stderr.bytes);
        if let Some(log) = &mut self.log {
            log.seek(SeekFrom::Start(
                log.metadata()?.len().saturating_sub(LOG_TAIL),
            ))?;
            log.take(LOG_TAIL).read_to_end(&mut stderr)?;
        }
        Ok((std::mem::take(&mut self.stdout.bytes), stderr))
    }
}

/// A socket that was shut down refuses writes at once. A pipe would take them for as long as a fork on
/// another thread held a copy of its reading end.
fn closed_sink() -> io::Result<OwnedFd> {
    let (sink, _) = UnixStream::pair()?;
    let _ = sink.shutdown(Shutdown::Write);
    Ok(sink.into())
}

fn non_blocking(end: impl Into<OwnedFd>) -> io::Result<Option<File>> {
    let end = File::from(end.into());
    rustix::io::ioctl_fionbio(&end, true)?;
    Ok(Some(end))
}

/// Feeds stdin, and closes it after the last byte.
#[derive(Default)]
pub(super) struct Feed {
    pipe: Option<File>,
    bytes: Vec<u8>,
    sent: usize,
    /// Keeps the stream open after the last byte.
    _kept_open: Option<OwnedFd>,
}

impl Feed {
    fn open(source: Source, bytes: &[u8]) -> io::Result<(Self, OwnedFd)> {
        let (ours, childs_end): (OwnedFd, OwnedFd) = match source {
            Source::File => return Ok((Self::default(), ends::file(bytes)?.into())),
            Source::Pieces(delay) | Source::NonBlocking(delay) => {
                let childs_end = ends::in_pieces(bytes, delay)?;
                rustix::io::ioctl_fionbio(&childs_end, matches!(source, Source::NonBlocking(_)))?;
                return Ok((Self::default(), childs_end));
            }
            Source::Pipe | Source::Endless => {
                io::pipe().map(|(read, write)| (write.into(), read.into()))?
            }
            Source::Socket => UnixStream::pair().map(|(one, other)| (one.into(), other.into()))?,
            Source::Terminal => ends::terminal()?,
        };
        let stays_open = matches!(source, Source::Endless | Source::Terminal);
        let mut feed = Self {
            _kept_open: if stays_open {
                Some(ours.try_clone()?)
            } else {
                None
            },
            pipe: non_blocking(ours)?,
            bytes: if source == Source::Terminal {
                ends::typed(bytes)
            } else {
                bytes.to_vec()
            },
            sent: 0,
        };
        feed.advance();
        Ok((feed, childs_end))
    }

    fn interest(&self) -> Option<PollFd<'_>> {
        self.pipe
            .as_ref()
            .map(|pipe| PollFd::new(pipe, PollFlags::OUT))
    }

    fn advance(&mut self) {
        while let Some(pipe) = &mut self.pipe {
            match pipe.write(&self.bytes[self.sent..]) {
                Ok(count) if self.sent + count < self.bytes.len() => self.sent += count,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return,
                // A program may exit without reading its input.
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
    fn open() -> io::Result<(Self, OwnedFd)> {
        Self::from_ends(io::pipe()?)
    }

    fn from_ends(
        (pipe, childs_end): (impl Into<OwnedFd>, impl Into<OwnedFd>),
    ) -> io::Result<(Self, OwnedFd)> {
        let drain = Self {
            pipe: non_blocking(pipe)?,
            bytes: Vec::new(),
        };
        Ok((drain, childs_end.into()))
    }

    fn interest(&self) -> Option<PollFd<'_>> {
        self.pipe
            .as_ref()
            .map(|pipe| PollFd::new(pipe, PollFlags::IN))
    }

    /// Takes what is there, and says whether there was anything.
    fn advance(&mut self) -> bool {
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
