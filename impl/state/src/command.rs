//! What a caller can ask of a store.

use std::str::FromStr;

use crate::error::{Cause, Error};

/// One of the contract's ten commands. An `input` is the bytes of a JSON document.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Command<'a> {
    Read,
    Memory,
    History,
    Previous,
    Start {
        input: &'a [u8],
    },
    New {
        input: &'a [u8],
        goal_id: Option<&'a str>,
        revision: Option<&'a ExpectedRevision>,
    },
    Checkpoint {
        input: &'a [u8],
        goal_id: &'a str,
        revision: &'a ExpectedRevision,
    },
    Clear {
        goal_id: &'a str,
        revision: &'a ExpectedRevision,
    },
    Remember {
        input: &'a [u8],
        goal_id: &'a str,
        revision: &'a ExpectedRevision,
    },
    Migrate {
        input: &'a [u8],
        sha256: &'a str,
    },
}

/// The revision that a caller last saw: an integer of any size and sign, made with [`str::parse`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExpectedRevision(String);

impl ExpectedRevision {
    /// The integer as JSON spells it.
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for ExpectedRevision {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
        if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(Cause::RevisionNotInteger.into());
        }
        Ok(Self(match digits.trim_start_matches('0') {
            "" => "0".to_owned(),
            digits if text.starts_with('-') => format!("-{digits}"),
            digits => digits.to_owned(),
        }))
    }
}
