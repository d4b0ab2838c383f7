//! Which defects and habits are on, and where.

use std::cell::RefCell;
use std::ffi::OsString;
use std::sync::OnceLock;

use goal_selftest::catalogue;

use crate::{Result, Stop};

#[derive(Default)]
struct Switches {
    /// Each defect's name, and the scopes that must all be entered for it to act.
    defects: Vec<(String, Vec<String>)>,
    habits: Vec<String>,
}

static SWITCHES: OnceLock<Switches> = OnceLock::new();

thread_local! {
    static SCOPES: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

/// Takes the leading `--fault` and `--habit` options, and returns the helper's own arguments.
pub fn take(mut words: Vec<OsString>) -> Result<Vec<OsString>> {
    let mut switches = Switches::default();
    while let [flag, value, ..] = words.as_slice() {
        let value = value.to_string_lossy();
        let mut parts = value.split('@').map(str::to_owned);
        let name = parts.next().unwrap_or_default();
        match flag.to_str() {
            Some("--fault") if known(catalogue::defects(), &name) => {
                switches.defects.push((name, parts.collect()))
            }
            Some("--habit") if known(catalogue::habits(), &name) => switches.habits.push(name),
            Some("--fault" | "--habit") => {
                return Err(Stop::Usage(format!("{name} is not in the catalogue")));
            }
            _ => break,
        }
        words.drain(..2);
    }
    SWITCHES.get_or_init(|| switches);
    Ok(words)
}

fn known(mut entries: impl Iterator<Item = catalogue::Entry>, name: &str) -> bool {
    entries.any(|entry| entry.name() == name)
}

pub fn defect(name: &str) -> bool {
    let Some(switches) = SWITCHES.get() else {
        return false;
    };
    switches.defects.iter().any(|(defect, scopes)| {
        defect == name
            && SCOPES.with_borrow(|entered| scopes.iter().all(|scope| entered.contains(scope)))
    })
}

pub fn habit(name: &str) -> bool {
    SWITCHES
        .get()
        .is_some_and(|switches| switches.habits.iter().any(|habit| habit == name))
}

/// Runs `work` inside a scope that a defect can be confined to: a command, a kind of file or a key.
pub fn within<T>(scope: &str, work: impl FnOnce() -> T) -> T {
    SCOPES.with_borrow_mut(|entered| entered.push(scope.to_owned()));
    let result = work();
    SCOPES.with_borrow_mut(Vec::pop);
    result
}
