//! Times, which keep their spelling and compare as instants.

use std::time::SystemTime;

use jiff::Timestamp;
use jiff::civil::DateTime;

use super::values::string_value;
use crate::error::Expected;

#[derive(Clone)]
pub(crate) struct Time {
    spelled: Box<str>,
    instant: DateTime,
}

/// The longest spelling but for its `Z`, with `0` for any digit.
const PATTERN: &[u8] = b"0000-00-00T00:00:00.000000";

impl Time {
    /// `None` for a clock outside the years that a record can hold.
    pub(crate) fn from_clock(now: SystemTime) -> Option<Self> {
        Self::parse(&format!("{:.6}", Timestamp::try_from(now).ok()?))
    }

    fn parse(text: &str) -> Option<Self> {
        let local = text.strip_suffix('Z')?;
        let shape = local
            .bytes()
            .map(|byte| if byte.is_ascii_digit() { b'0' } else { byte });
        if !shape.eq(PATTERN.get(..local.len())?.iter().copied()) {
            return None;
        }
        // The library would take the year 0, and a leap second as the second before it.
        if local.starts_with("0000") || local.get(17..19)? == "60" {
            return None;
        }
        Some(Self {
            spelled: text.into(),
            instant: local.parse().ok()?,
        })
    }

    pub(crate) fn instant(&self) -> DateTime {
        self.instant
    }

    fn as_str(&self) -> &str {
        &self.spelled
    }
}

string_value!(Time, Expected::Time);
