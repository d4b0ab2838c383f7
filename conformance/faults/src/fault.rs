//! A fault at a named call, as plain data with a text form: `ENOSPC at write .tmp-* (call 2)`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use signal_hook::low_level::signal_name;

use crate::call::{Errno, FileCall, Op};
use crate::site::Site;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Fault {
    /// The call fails and does nothing; but a `close` still closes, as it does in the kernel.
    Fail(Errno),
    /// A write takes only half of its bytes.
    Short,
    /// The call is made, and then every process of the program is killed.
    Kill,
    /// The call is made, and then the program's process group gets this signal, as from a terminal.
    Signal(i32),
}

/// How long a fault goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Repeat {
    /// For this many calls of the site's series, in all.
    Times(usize),
    /// For every later call of the kind, on any file, as when the file system lacks a facility. What cannot
    /// rename cannot link either.
    Always,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Injection {
    pub fault: Fault,
    pub at: Site,
    pub repeat: Repeat,
}

impl Injection {
    pub fn once(fault: Fault, at: Site) -> Injection {
        Injection {
            fault,
            at,
            repeat: Repeat::Times(1),
        }
    }
}

/// Follows one run, and says which of its calls meet a fault.
#[derive(Default)]
pub(crate) struct Plan {
    /// Each injection, and how many calls of its series have come.
    injections: Vec<(Injection, usize)>,
}

impl Plan {
    pub fn new(injections: &[Injection]) -> Plan {
        Plan {
            injections: injections.iter().map(|it| (it.clone(), 0)).collect(),
        }
    }

    /// The fault for the run's next call. If several name it, the first wins.
    pub fn next(&mut self, call: &FileCall) -> Option<Fault> {
        let mut due = None;
        for (Injection { fault, at, repeat }, seen) in &mut self.injections {
            let fits = at.fits(call);
            *seen += usize::from(fits);
            let strikes = match *repeat {
                _ if *seen < at.nth => false,
                Repeat::Times(times) => fits && *seen - at.nth < times,
                Repeat::Always => call.op == at.op || (at.op, call.op) == (Op::Rename, Op::Link),
            };
            if strikes {
                due = due.or(Some(*fault));
            }
        }
        due
    }

    /// How many injections have met their call.
    pub fn fired(&self) -> usize {
        let all = self.injections.iter();
        all.filter(|(it, seen)| *seen >= it.at.nth).count()
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Fault::Fail(errno) => errno.fmt(f),
            Fault::Short => f.write_str("short"),
            Fault::Kill => f.write_str("kill"),
            Fault::Signal(number) => f.write_str(signal_name(number).unwrap_or("a signal")),
        }
    }
}

impl fmt::Display for Injection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Injection { fault, at, repeat } = self;
        match repeat {
            Repeat::Times(1) => write!(f, "{fault} at {at}"),
            Repeat::Times(times) => write!(f, "{fault} {times} times at {at}"),
            Repeat::Always => write!(f, "{fault} always at {at}"),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct ParseError {
    text: String,
    expected: &'static str,
}

fn not(expected: &'static str, text: &str) -> ParseError {
    ParseError {
        text: text.into(),
        expected,
    }
}

fn count(text: &str) -> Result<usize, ParseError> {
    match text.parse() {
        Ok(count @ 1..) => Ok(count),
        _ => Err(not("a count from 1", text)),
    }
}

impl FromStr for Fault {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Fault, ParseError> {
        let errors = Errno::NAMES.iter().map(|&(errno, _)| Fault::Fail(errno));
        let signals = (1..32).map(Fault::Signal);
        let mut all = errors.chain(signals).chain([Fault::Short, Fault::Kill]);
        all.find(|fault| fault.to_string() == text)
            .ok_or_else(|| not("a fault, such as EIO, short, kill or SIGTERM", text))
    }
}

impl FromStr for Site {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Site, ParseError> {
        let (op, rest) = text
            .split_once(' ')
            .ok_or_else(|| not("a call and a path, such as `write f`", text))?;
        let &(op, _) = Op::NAMES
            .iter()
            .find(|(_, name)| *name == op)
            .ok_or_else(|| not("a call, such as open, write, flush or rename", op))?;
        let numbered = rest
            .strip_suffix(')')
            .and_then(|it| it.rsplit_once(" (call "));
        let (name, nth) = numbered.unwrap_or((rest, "1"));
        Ok(Site {
            op,
            name: name.into(),
            nth: count(nth)?,
        })
    }
}

impl FromStr for Injection {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Injection, ParseError> {
        let malformed = || not("a fault at a call, such as `EIO at write f (call 2)`", text);
        let (what, site) = text.split_once(" at ").ok_or_else(malformed)?;
        let (fault, repeat) = match what.split(' ').collect::<Vec<_>>()[..] {
            [fault] => (fault, Repeat::Times(1)),
            [fault, "always"] => (fault, Repeat::Always),
            [fault, times, "times"] => (fault, Repeat::Times(count(times)?)),
            _ => return Err(malformed()),
        };
        Ok(Injection {
            fault: fault.parse()?,
            at: site.parse()?,
            repeat,
        })
    }
}

impl TryFrom<String> for Injection {
    type Error = ParseError;

    fn try_from(text: String) -> Result<Injection, ParseError> {
        text.parse()
    }
}

impl From<Injection> for String {
    fn from(injection: Injection) -> String {
        injection.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_form_reads_back() {
        for text in [
            "EIO at flush .",
            "short 16 times at write d/.tmp-* (call 2)",
            "EXDEV always at rename a at b",
            "SIGTERM at remove f",
            "kill at mkdir d",
        ] {
            assert_eq!(text.parse::<Injection>().unwrap().to_string(), text);
        }
        for text in [
            "EIO",
            "EWHAT at write f",
            "EIO at jump f",
            "EIO at write f (call 0)",
        ] {
            assert!(text.parse::<Injection>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_fault_strikes_from_its_call_for_as_long_as_it_lasts() {
        let strikes = |text: &str| {
            let mut plan = Plan::new(&[text.parse().unwrap()]);
            ["a", "a", "b", "a", "a"]
                .map(|path| u8::from(plan.next(&FileCall::new(Op::Write, path.into())).is_some()))
        };
        assert_eq!(strikes("EIO at write a (call 2)"), [0, 1, 0, 0, 0]);
        assert_eq!(strikes("EIO 2 times at write a (call 2)"), [0, 1, 0, 1, 0]);
        assert_eq!(strikes("EIO always at write b"), [0, 0, 1, 1, 1]);
    }
}
