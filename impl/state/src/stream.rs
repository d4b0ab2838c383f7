//! Reads and writes a stream to its end, even one that the caller has left non-blocking.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};

/// A descriptor that waits until it is ready. Its flags stay as they are, because the caller shares them.
///
/// Unlike `Stdin` and `Stdout`, it does not take a descriptor that is open the wrong way as a success.
pub(crate) struct Waiting<F>(pub(crate) F);

impl<F: AsFd> Waiting<F> {
    fn when_ready(
        &self,
        ready: PollFlags,
        mut call: impl FnMut() -> Result<usize, Errno>,
    ) -> io::Result<usize> {
        loop {
            match retry_on_intr(&mut call) {
                Err(Errno::AGAIN) => {
                    retry_on_intr(|| poll(&mut [PollFd::new(&self.0, ready)], None))?;
                }
                result => return Ok(result?),
            }
        }
    }
}

impl<F: AsFd> Read for Waiting<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.when_ready(PollFlags::IN, || rustix::io::read(&self.0, &mut *buffer))
    }
}

impl<F: AsFd> Write for Waiting<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.when_ready(PollFlags::OUT, || rustix::io::write(&self.0, bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
