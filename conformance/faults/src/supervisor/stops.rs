//! Takes a traced program through its file calls, one at a time.

use std::slice;
use std::time::Duration;

use rustix::process::Signal;

use super::running::{Position, Running};
use super::{interrupt, watch};
use crate::call::{FileCall, Outcome};
use crate::error::Result;
use crate::fault::Fault;
use crate::tracer::{Killer, Order};

/// A command that makes more calls than this is taken to loop for ever.
const MAX_CALLS: usize = 200_000;
/// Added to the time limit at each call, so that tracing does not make a chatty program late.
const TIME_PER_CALL: Duration = Duration::from_millis(2);

pub enum Event {
    /// The program is stopped before this call.
    Call(FileCall),
    /// A service has printed its first line. From here on it has no time limit.
    Announced,
    /// The command has exited, and the silent processes that it left behind are about to be killed.
    Outlived,
    Ended,
}

/// A call that has been made.
#[derive(Clone, Copy, Debug)]
pub struct Performed {
    pub fault: Option<Fault>,
    pub outcome: Outcome,
}

impl Running {
    /// Runs on, and stops before the next call. `None` means that the program has ended.
    pub fn next_call(&mut self) -> Result<Option<FileCall>> {
        loop {
            match self.next_event()? {
                Event::Call(call) => return Ok(Some(call)),
                Event::Announced | Event::Outlived => {}
                Event::Ended => return Ok(None),
            }
        }
    }

    pub fn next_event(&mut self) -> Result<Event> {
        if self.is_offered {
            self.perform(None)?;
        }
        if matches!(self.position, Position::After(..)) {
            self.let_through()?;
        }
        loop {
            self.take_in()?;
            if self.is_outlived() && !std::mem::replace(&mut self.has_told_of_survivors, true) {
                return Ok(Event::Outlived);
            }
            self.end_if_over()?;
            if self.is_service && !self.has_announced && self.has_line() {
                (self.has_announced, self.time_left) = (true, Duration::MAX);
                return Ok(Event::Announced);
            }
            match &self.position {
                _ if self.exit.is_some() => return interrupt::check().map(|()| Event::Ended),
                Position::Before(call, _) => {
                    self.is_offered = true;
                    return Ok(Event::Call(call.clone()));
                }
                _ => watch::sleep(slice::from_mut(self), Duration::MAX)?,
            };
        }
    }

    /// Makes the stopped call with `fault`, or else with the launch's, and stops again as it returns.
    pub fn perform(&mut self, fault: Option<Fault>) -> Result<Performed> {
        self.begin_call(fault);
        let time_left = self.time_left;
        let outcome = loop {
            match self.position {
                Position::After(outcome, _) => break outcome,
                _ if self.exit.is_some() || self.tracer.is_none() => break Outcome::Unknown,
                _ => watch::sleep(slice::from_mut(self), Duration::MAX)?,
            };
            self.advance()?;
        };
        // A call that returned spent nearly all of its time in the tracer.
        self.time_left = time_left;
        Ok(Performed {
            fault: self.fault,
            outcome,
        })
    }

    /// After [`Self::perform`]: the id of the task that made the call.
    pub fn caller(&self) -> Option<i32> {
        match self.position {
            Position::After(_, tid) => Some(tid),
            _ => None,
        }
    }

    /// Whether a traced program seems to wait for a lock: it has come up against one, and all of it is asleep.
    pub fn is_held_up(&self) -> bool {
        self.has_met_lock
            && self
                .tracer
                .as_ref()
                .is_some_and(|tracer| tracer.killer.is_asleep())
    }

    /// Ends the program from another thread. Only a traced one has this.
    pub fn killer(&self) -> Option<Killer> {
        self.tracer.as_ref().map(|tracer| tracer.killer.clone())
    }

    /// After [`Self::perform`] on a detachable program: leaves the caller of that call stopped by SIGSTOP and
    /// untraced, and gives its id. From here on there is no time limit.
    pub fn detach(&mut self) -> Option<i32> {
        let tid = self.caller()?;
        self.tracer.take()?.detach();
        self.exit_notice = self.group.exit_notice();
        (self.position, self.time_left) = (Position::Running, Duration::MAX);
        Some(tid)
    }

    /// Moves a stopped program on by one stop. It does not wait.
    pub(super) fn let_through(&mut self) -> Result<()> {
        match (&self.position, self.fault) {
            (Position::Running, _) => {}
            (Position::Before(..), _) => self.begin_call(None),
            (Position::After(..), Some(Fault::Kill)) => drop(self.end(None)?),
            (Position::After(..), fault) => {
                if let Some(Fault::Signal(number)) = fault
                    && let Some(signal) = Signal::from_named_raw(number)
                {
                    self.signal(signal);
                }
                self.order(None);
            }
        }
        Ok(())
    }

    fn begin_call(&mut self, fault: Option<Fault>) {
        let Position::Before(_, planned) = self.position else {
            return;
        };
        (self.fault, self.is_offered) = (fault.or(planned), false);
        self.calls += 1;
        self.time_left = if self.calls > MAX_CALLS && !self.is_service {
            Duration::ZERO
        } else {
            self.time_left.saturating_add(TIME_PER_CALL)
        };
        self.order(self.fault);
    }

    fn order(&mut self, fault: Option<Fault>) {
        self.position = Position::Running;
        if let Some(tracer) = &self.tracer {
            tracer.order(Order::Proceed(fault));
        }
    }
}
