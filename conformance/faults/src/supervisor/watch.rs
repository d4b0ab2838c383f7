//! Waits for running programs with `poll(2)`.

use std::slice;
use std::time::{Duration, Instant};

use rustix::event::Timespec;

use super::interrupt;
use super::output::{Exit, Output};
use super::running::Running;
use crate::error::{Error, Result};

/// The longest single wait. A wait never counts for more than was asked for, so a suspension of this process
/// costs a program no more than this.
const SLICE: Duration = Duration::from_millis(100);

impl Running {
    /// Runs the program to its end. If it is traced, its calls meet only the launch's faults.
    pub fn wait(mut self) -> Result<Output> {
        self.renew_time();
        run_until(slice::from_mut(&mut self), Duration::MAX, |_| false)?;
        self.kill()
    }

    /// As [`Self::wait`], but for no longer than `time`. Says whether the program has ended.
    pub fn wait_for(&mut self, time: Duration) -> Result<bool> {
        run_until(slice::from_mut(self), time, |_| false)?;
        Ok(self.exit.is_some())
    }

    /// Waits for a whole line on stdout. If this is false the program has ended, and [`Self::wait`] says how.
    pub fn wait_for_line(&mut self) -> Result<bool> {
        self.renew_time();
        run_until(slice::from_mut(self), Duration::MAX, Running::has_line)?;
        // The line may have come as the time ran out, and its writer is then dead.
        Ok(self.has_line() && !matches!(self.exit, Some(Exit::TimedOut(_))))
    }

    pub(super) fn has_line(&self) -> bool {
        self.streams.stdout.bytes.contains(&b'\n')
    }

    fn renew_time(&mut self) {
        if self.is_service {
            self.time_left = self.timeout;
        }
    }
}

/// Waits for several programs at once, so that none stalls on a full pipe or on another's lock. Outputs come
/// in the same order.
pub fn wait_all(mut programs: Vec<Running>) -> Result<Vec<Output>> {
    run_until(&mut programs, Duration::MAX, |_| false)?;
    programs.into_iter().map(Running::kill).collect()
}

/// Lets the programs run until each has ended or is `done`.
fn run_until(
    programs: &mut [Running],
    mut time: Duration,
    done: impl Fn(&Running) -> bool,
) -> Result<()> {
    loop {
        for program in programs.iter_mut() {
            program.advance()?;
            program.let_through()?;
        }
        if time.is_zero() || programs.iter().all(|it| it.exit.is_some() || done(it)) {
            return interrupt::check();
        }
        time -= sleep(programs, time)?;
    }
}

/// Sleeps until one of the programs needs a look, or for `most`. Gives the time that it charged them.
pub(super) fn sleep(programs: &mut [Running], most: Duration) -> Result<Duration> {
    interrupt::check()?;
    let live = || programs.iter().filter(|program| program.exit.is_none());
    let asked = live()
        .map(Running::patience)
        .fold(most.min(SLICE), Duration::min);
    let mut interests: Vec<_> = live().flat_map(Running::interests).collect();
    let began = Instant::now();
    match rustix::event::poll(&mut interests, Timespec::try_from(asked).ok().as_ref()) {
        Ok(_) | Err(rustix::io::Errno::INTR) => {}
        Err(error) => return Err(Error::machine("wait for a process")(error)),
    }
    let waited = began.elapsed().min(asked);
    programs
        .iter_mut()
        .for_each(|program| program.charge(waited));
    Ok(waited)
}
