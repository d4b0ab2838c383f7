//! The service's clock, real or manual, and an alarm on it.

use std::io;
use std::time::{Duration, SystemTime};

use goal_autonomy::{Code, Refusal, Time};
use rustix::event::PollFd;

pub enum Clock {
    Real(Alarm),
    Manual(Time),
}

/// How to sleep until a time: on a descriptor, or with a timeout.
pub type Sleep<'a> = (Option<PollFd<'a>>, Option<Duration>);

impl Clock {
    pub fn new(manual: Option<Time>) -> io::Result<Self> {
        manual.map_or_else(|| Alarm::new().map(Self::Real), |now| Ok(Self::Manual(now)))
    }

    pub fn now(&self) -> Time {
        match self {
            Self::Real(_) => SystemTime::now().into(),
            Self::Manual(now) => *now,
        }
    }

    pub fn set(&mut self, time: Time) -> Result<(), Refusal> {
        match self {
            Self::Real(_) => Err(Code::UnknownMethod
                .because("set_clock needs a service started with --manual-clock")),
            Self::Manual(now) if time < *now => {
                Err(Code::InvalidParams.because(format!("the clock cannot go back from {now}")))
            }
            Self::Manual(now) => {
                *now = time;
                Ok(())
            }
        }
    }

    pub fn sleep_until(&self, due: Option<Time>) -> io::Result<Sleep<'_>> {
        match (self, due) {
            (Self::Real(alarm), Some(due)) => alarm.set(due),
            _ => Ok((None, None)),
        }
    }
}

/// A timer on the wall clock. Unlike a timeout, it stays right when the machine sleeps or its clock is set.
#[cfg(target_os = "linux")]
pub struct Alarm(std::os::fd::OwnedFd);

#[cfg(target_os = "linux")]
impl Alarm {
    fn new() -> io::Result<Self> {
        use rustix::time::{TimerfdClockId, TimerfdFlags, timerfd_create};
        Ok(Self(timerfd_create(
            TimerfdClockId::Realtime,
            TimerfdFlags::CLOEXEC,
        )?))
    }

    fn set(&self, due: Time) -> io::Result<Sleep<'_>> {
        use rustix::time::{Itimerspec, TimerfdTimerFlags, Timespec, timerfd_settime};
        let it_value = due.since_epoch().try_into().map_err(io::Error::other)?;
        let once = Itimerspec {
            it_interval: Timespec::default(),
            it_value,
        };
        timerfd_settime(&self.0, TimerfdTimerFlags::ABSTIME, &once)?;
        Ok((
            Some(PollFd::new(&self.0, rustix::event::PollFlags::IN)),
            None,
        ))
    }
}

/// A timeout stands still while the machine sleeps, so a pending time is looked at once a minute.
#[cfg(not(target_os = "linux"))]
pub struct Alarm;

#[cfg(not(target_os = "linux"))]
impl Alarm {
    fn new() -> io::Result<Self> {
        Ok(Self)
    }

    fn set(&self, due: Time) -> io::Result<Sleep<'_>> {
        let left = due
            .since_epoch()
            .saturating_sub(Time::from(SystemTime::now()).since_epoch());
        Ok((None, Some(left.min(Duration::from_secs(60)))))
    }
}
