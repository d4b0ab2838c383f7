//! Runs of turns that got nowhere, and when to try again.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::event::Cause;
use crate::Time;

const FIRST_DELAY: Duration = Duration::from_secs(10);
const SECOND_DELAY: Duration = Duration::from_secs(60);
const LONGEST_DELAY: Duration = Duration::from_secs(15 * 60);

/// The setbacks of a goal, a wake or a queue. This is also a stored format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Setbacks {
    /// The turns that count towards giving up.
    pub(super) count: u32,
    /// The turns that met trouble which passes, such as an outage. They only lengthen the delay.
    #[serde(default)]
    waits: u32,
    pub(super) retry_at: Option<Time>,
    /// Why nothing is tried until the owner says so.
    pub(super) held: Option<Cause>,
}

impl Setbacks {
    pub(super) fn record(&mut self, failed: bool, now: Time) {
        self.count = self.count.saturating_add(1);
        self.waits = 0;
        self.retry_at = failed.then(|| now.after(self.delay()));
    }

    pub(super) fn wait(&mut self, now: Time) {
        self.waits = self.waits.saturating_add(1);
        self.retry_at = Some(now.after(self.delay()));
    }

    pub(super) fn are_too_many(&self) -> bool {
        self.count >= 3
    }

    /// From when the next try may run, if at all.
    pub(super) fn due(&self) -> Option<Time> {
        match self.held {
            Some(_) => None,
            None => Some(self.retry_at.unwrap_or(Time::MIN)),
        }
    }

    /// A retry that is further off than its whole delay was timed by a clock that has since been put back.
    pub(super) fn correct_clock(&mut self, now: Time) {
        let latest = now.after(self.delay());
        self.retry_at = self.retry_at.map(|time| time.min(latest));
    }

    fn delay(&self) -> Duration {
        match (self.waits, self.count) {
            (0, ..=1) => FIRST_DELAY,
            (0, _) => SECOND_DELAY,
            (waits, _) => FIRST_DELAY
                .saturating_mul(2_u32.saturating_pow(waits - 1))
                .min(LONGEST_DELAY),
        }
    }
}
