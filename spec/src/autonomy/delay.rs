//! What is known of a retry's delay, whose length is the service's to choose.

use std::ops::RangeInclusive;

use jiff::{SignedDuration, Timestamp};

const SHORTEST_DELAY: SignedDuration = SignedDuration::from_secs(1);
const LONGEST_DELAY: SignedDuration = SignedDuration::from_hours(1);

/// The wait before a retry.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Delay {
    /// The times at which the retry may fall due. Without them it is due now.
    window: Option<RangeInclusive<Timestamp>>,
    /// When the failure happened, while the wait is known to count from there.
    since: Option<Timestamp>,
    /// The longest wait seen in this run of failures. Later ones must be longer than that.
    longest: SignedDuration,
    /// There is no cause to wait, and waiting breaks this rule.
    pub needless: Option<&'static str>,
}

impl Delay {
    pub fn start(&mut self, now: Timestamp) {
        let shortest = SHORTEST_DELAY.max(self.longest + SignedDuration::from_millis(1));
        self.window = Some(later(now, shortest)..=later(now, LONGEST_DELAY));
        (self.since, self.needless) = (Some(now), None);
    }

    /// A wait that a service may take or leave.
    pub fn optional(now: Timestamp) -> Delay {
        Delay {
            window: Some(Timestamp::MIN..=later(now, LONGEST_DELAY)),
            ..Delay::default()
        }
    }

    /// After something that may or may not end the wait, or start it afresh.
    pub fn loosen(&mut self, now: Timestamp) {
        let needless = self.needless;
        *self = if self.window.is_some() {
            Delay {
                needless,
                ..Delay::optional(now)
            }
        } else {
            Delay::default()
        };
    }

    /// After the failure has ceased to matter: to go on waiting breaks `rule`.
    pub fn lose_cause(&mut self, rule: &'static str) {
        let window = self
            .window
            .take()
            .map(|window| Timestamp::MIN..=*window.end());
        *self = Delay {
            needless: window.is_some().then_some(rule),
            window,
            ..Delay::default()
        };
    }

    pub fn still_waiting(&mut self, now: Timestamp) {
        self.longest = self.since.map_or(self.longest, |since| {
            self.longest.max(now.duration_since(since))
        });
    }

    pub fn end(&mut self) {
        *self = Delay {
            longest: self.longest,
            ..Delay::default()
        };
    }

    pub fn is_pending(&self) -> bool {
        self.window.is_some()
    }

    pub fn is_early(&self, now: Timestamp) -> bool {
        self.window
            .as_ref()
            .is_some_and(|window| now < *window.start())
    }

    pub fn is_overdue(&self, now: Timestamp) -> bool {
        self.window
            .as_ref()
            .is_some_and(|window| now >= *window.end())
    }
}

fn later(time: Timestamp, by: SignedDuration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}
