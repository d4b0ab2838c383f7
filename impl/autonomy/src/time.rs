//! Instants with millisecond precision, from the year 0 to the year 9999.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use jiff::SignedDuration;
use jiff::civil::{DateTime, datetime};
use jiff::fmt::temporal::Pieces;
use serde::{Deserialize, Serialize};

// Civil arithmetic, because `jiff::Timestamp` ends a day short of the year 9999, a popular way to say "never".
const EPOCH: DateTime = datetime(1970, 1, 1, 0, 0, 0, 0);

/// An instant. It is read from RFC 3339 with any UTC offset, and written as `2026-08-25T10:00:00.000Z`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Time(i64);

impl Time {
    pub(crate) const MIN: Self = Self(-62_167_219_200_000);
    const MAX: Self = Self(253_402_300_799_999);

    /// The time from the Unix epoch to this instant, or zero if it lies earlier.
    pub fn since_epoch(self) -> Duration {
        Duration::from_millis(u64::try_from(self.0).unwrap_or(0))
    }

    pub(crate) fn after(self, delay: Duration) -> Self {
        let millis = i64::try_from(delay.as_millis()).unwrap_or(i64::MAX);
        Self(self.0.saturating_add(millis)).min(Self::MAX)
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        Self(0).after(
            time.duration_since(SystemTime::UNIX_EPOCH)
                .unwrap_or_default(),
        )
    }
}

/// The text is not a date and time with a UTC offset.
#[derive(Debug)]
#[non_exhaustive]
pub struct InvalidTime;

impl fmt::Display for InvalidTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("must be a date and time with a UTC offset, such as 2026-08-25T10:00:00Z")
    }
}

impl std::error::Error for InvalidTime {}

impl FromStr for Time {
    type Err = InvalidTime;

    fn from_str(text: &str) -> Result<Self, InvalidTime> {
        let pieces = Pieces::parse(text).map_err(|_| InvalidTime)?;
        let (time, offset) = pieces
            .time()
            .zip(pieces.to_numeric_offset())
            .ok_or(InvalidTime)?;
        let local = pieces.date().to_datetime(time).duration_since(EPOCH);
        let nanos = local.as_nanos() - i128::from(offset.seconds()) * 1_000_000_000;
        // Rounded up, so that a wake never fires early.
        let millis =
            i64::try_from((nanos + 999_999).div_euclid(1_000_000)).map_err(|_| InvalidTime)?;
        Some(Self(millis))
            .filter(|time| (Self::MIN..=Self::MAX).contains(time))
            .ok_or(InvalidTime)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:.3}Z",
            EPOCH.saturating_add(SignedDuration::from_millis(self.0))
        )
    }
}

impl From<Time> for String {
    fn from(time: Time) -> Self {
        time.to_string()
    }
}

impl TryFrom<String> for Time {
    type Error = InvalidTime;

    fn try_from(text: String) -> Result<Self, InvalidTime> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_offset_is_written_as_utc() {
        for (text, utc) in [
            ("2026-08-25T12:30:00+02:30", "2026-08-25T10:00:00.000Z"),
            ("2026-08-25T10:00:00.0001Z", "2026-08-25T10:00:00.001Z"),
            ("1969-12-31T23:59:59.5Z", "1969-12-31T23:59:59.500Z"),
            ("0000-01-01T00:00:00Z", "0000-01-01T00:00:00.000Z"),
            ("9999-12-31T23:59:59.999Z", "9999-12-31T23:59:59.999Z"),
        ] {
            assert_eq!(text.parse::<Time>().unwrap().to_string(), utc);
        }
    }

    #[test]
    fn a_text_that_names_no_instant_is_refused() {
        for text in [
            "",
            "2026-08-25",
            "2026-08-25T10:00:00",
            "2026-02-30T10:00:00Z",
            "9999-12-31T23:59:59-01:00",
        ] {
            assert!(text.parse::<Time>().is_err(), "{text}");
        }
    }
}
