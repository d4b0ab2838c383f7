//! Reading stdin and writing stdout, whatever they are.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::switches::defect;

pub fn read_stdin() -> io::Result<Vec<u8>> {
    let stdin = io::stdin();
    let reopened = defect("stdin-reopened")
        .then(|| File::open("/dev/stdin"))
        .transpose()?;
    let source = reopened.as_ref().map_or(stdin.as_fd(), File::as_fd);
    let second = Timespec {
        tv_sec: 1,
        tv_nsec: 0,
    };
    if defect("stdin-waits-a-second")
        && poll(&mut [PollFd::new(&source, PollFlags::IN)], Some(&second))? == 0
    {
        return Err(io::ErrorKind::TimedOut.into());
    }
    let (mut bytes, mut piece) = (Vec::new(), vec![0; 1 << 16]);
    loop {
        let count = patiently(source, PollFlags::IN, || {
            rustix::io::read(source, &mut piece[..])
        })?;
        bytes.extend(&piece[..count]);
        if count == 0 || (defect("stdin-first-piece") && count < piece.len()) {
            return Ok(bytes);
        }
    }
}

pub fn write_stdout(text: &str) -> io::Result<()> {
    let stdout = io::stdout();
    let reopened = defect("stdout-reopened")
        .then(|| File::options().write(true).open("/dev/stdout"))
        .transpose()?;
    let sink = reopened.as_ref().map_or(stdout.as_fd(), File::as_fd);
    let coloured;
    let mut left = text.as_bytes();
    if defect("colours-terminal") && stdout.is_terminal() {
        coloured = format!("\x1b[32m{text}\x1b[0m");
        left = coloured.as_bytes();
    }
    while !left.is_empty() {
        left = &left[patiently(sink, PollFlags::OUT, || rustix::io::write(sink, left))?..];
        if defect("stdout-one-write") {
            break;
        }
    }
    Ok(())
}

fn patiently(
    stream: BorrowedFd,
    event: PollFlags,
    mut transfer: impl FnMut() -> rustix::io::Result<usize>,
) -> io::Result<usize> {
    loop {
        match transfer() {
            Err(Errno::INTR) => {}
            Err(Errno::AGAIN) if !defect("eagain-is-an-error") => {
                _ = poll(&mut [PollFd::new(&stream, event)], None)
            }
            moved => return Ok(moved?),
        }
    }
}
