//! The kinds of stream, other than a plain pipe, that a program may be given.

use std::fs::File;
use std::io::{self, PipeWriter, Seek, Write};
use std::os::fd::OwnedFd;
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, InputModes, LocalModes, OptionalActions, OutputModes};

const PIECES: usize = 6;
/// Long enough for a reader to find the pipe empty.
const PAUSE: Duration = Duration::from_millis(15);
const TICK: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 1_000_000,
};
/// Well under the longest line that a terminal holds.
const LINE: usize = 250;
/// The usual keys: Ctrl-D ends a line or the input, and Ctrl-V quotes the next byte.
const END: u8 = 0x04;
const QUOTE: u8 = 0x16;

/// A terminal that changes no byte, as (our end, the program's).
pub(super) fn terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let ours = rustix::fs::open(
        "/dev/ptmx",
        OFlags::from(OpenptFlags::RDWR | OpenptFlags::NOCTTY) | OFlags::CLOEXEC,
        Mode::empty(),
    )?;
    pty::grantpt(&ours)?;
    pty::unlockpt(&ours)?;
    let name = pty::ptsname(&ours, Vec::new())?;
    let theirs = rustix::fs::open(
        name,
        OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC,
        Mode::empty(),
    )?;
    let mut settings = termios::tcgetattr(&theirs)?;
    settings.input_modes = InputModes::empty();
    settings.output_modes = OutputModes::empty();
    settings.local_modes = LocalModes::ICANON | LocalModes::IEXTEN;
    termios::tcsetattr(&theirs, OptionalActions::Now, &settings)?;
    Ok((ours, theirs))
}

/// The keys that give a terminal's reader these bytes, and then the end of input however often it asks.
pub(super) fn typed(bytes: &[u8]) -> Vec<u8> {
    let mut keys = Vec::new();
    for line in bytes.chunks(LINE) {
        for &byte in line {
            if byte.is_ascii_control() {
                keys.push(QUOTE);
            }
            keys.push(byte);
        }
        keys.push(END);
    }
    keys.extend([END; 8]);
    keys
}

pub(super) fn file(bytes: &[u8]) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    file.write_all(bytes)?;
    file.rewind()?;
    Ok(file)
}

/// A pipe that gets its first piece after `delay`, and each further one when the last has been read.
pub(super) fn in_pieces(bytes: &[u8], delay: Duration) -> io::Result<OwnedFd> {
    let (theirs, mut ours) = io::pipe()?;
    let bytes = bytes.to_vec();
    // The thread ends with an error once the program is gone.
    thread::Builder::new().spawn(move || {
        let (mut start, mut pause) = (0, delay);
        for end in cuts(&bytes) {
            thread::sleep(pause);
            ours.write_all(&bytes[start..end])?;
            until_read(&ours)?;
            (start, pause) = (end, PAUSE);
        }
        io::Result::Ok(())
    })?;
    Ok(theirs.into())
}

/// The ends of the pieces, each inside a character where there is one of several bytes.
fn cuts(bytes: &[u8]) -> Vec<usize> {
    let size = bytes.len().div_ceil(PIECES).max(1);
    let cut = |(index, piece): (usize, &[u8])| {
        index * size
            + piece
                .iter()
                .position(|byte| byte & 0xc0 == 0x80)
                .unwrap_or(1)
    };
    bytes
        .chunks(size)
        .enumerate()
        .map(cut)
        .chain([bytes.len()])
        .collect()
}

fn until_read(pipe: &PipeWriter) -> io::Result<()> {
    while rustix::io::ioctl_fionread(pipe)? > 0 {
        // With no event asked for, only the loss of the reader is reported.
        match rustix::event::poll(&mut [PollFd::new(pipe, PollFlags::empty())], Some(&TICK)) {
            Ok(0) | Err(rustix::io::Errno::INTR) => {}
            _ => return Err(io::ErrorKind::BrokenPipe.into()),
        }
    }
    Ok(())
}

/// A pipe whose writer is refused, and not held up, while it is full. It fills as early as the system allows.
pub(super) fn non_blocking_pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    let (ours, theirs) = io::pipe()?;
    #[cfg(target_os = "linux")]
    rustix::pipe::fcntl_setpipe_size(&ours, 1)?;
    rustix::io::ioctl_fionbio(&theirs, true)?;
    Ok((ours.into(), theirs.into()))
}
