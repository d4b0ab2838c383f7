//! The service's clock, real or manual.

use std::time::{Duration, SystemTime};

use goal_autonomy::{Code, Refusal, Time};

pub enum Clock {
    Real,
    Manual(Time),
}

impl Clock {
    pub fn now(&self) -> Time {
        match self {
            Self::Real => SystemTime::now().into(),
            Self::Manual(now) => *now,
        }
    }

    pub fn set(&mut self, time: Time) -> Result<(), Refusal> {
        let Self::Manual(now) = self else {
            return Err(Code::UnknownMethod
                .because("set_clock needs a service started with --manual-clock"));
        };
        *now = time;
        Ok(())
    }

    /// How long until `due`, if the clock gets there by itself.
    pub fn until(&self, due: Time) -> Option<Duration> {
        match self {
            Self::Real => Some(due.since_epoch().saturating_sub(self.now().since_epoch())),
            Self::Manual(_) => None,
        }
    }
}
