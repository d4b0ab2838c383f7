//! Names a call so that it can be found again in another run.

use std::collections::HashMap;
use std::fmt;

use super::Op;

/// The nth call of one kind on one file. An index into the whole run would not last: threads interleave.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Site {
    pub op: Op,
    /// The file's path, with whatever is random in it masked.
    pub name: String,
    /// From 1.
    pub nth: usize,
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.op, self.name)?;
        if self.nth > 1 {
            write!(f, " (call {})", self.nth)
        } else {
            Ok(())
        }
    }
}

/// Counts the calls of one run.
#[derive(Default)]
pub(crate) struct Sites(HashMap<(Op, String), usize>);

impl Sites {
    pub(crate) fn next(&mut self, op: Op, name: String) -> Site {
        let count = self.0.entry((op, name.clone())).or_default();
        *count += 1;
        Site {
            op,
            name,
            nth: *count,
        }
    }
}
