//! The ids of turns, messages and requests for permission: `t-1`, `m-2`, `p-3`.

use std::fmt;

use serde::{Deserialize, Serialize};

/// All kinds draw on one counter, so a later id is a greater one and none is used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct Id<const KIND: char>(pub(crate) u64);

pub(crate) type TurnId = Id<'t'>;
pub(crate) type MessageId = Id<'m'>;
pub(crate) type PermissionId = Id<'p'>;

impl<const KIND: char> Id<KIND> {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let id = Self(text.strip_prefix(KIND)?.strip_prefix('-')?.parse().ok()?);
        // Ids are opaque, so `t-01` is not `t-1`.
        (id.to_string() == text).then_some(id)
    }
}

impl<const KIND: char> fmt::Display for Id<KIND> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{KIND}-{}", self.0)
    }
}

impl<const KIND: char> From<Id<KIND>> for String {
    fn from(id: Id<KIND>) -> Self {
        id.to_string()
    }
}

impl<const KIND: char> TryFrom<String> for Id<KIND> {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("not an id")
    }
}
