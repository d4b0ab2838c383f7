//! The versions that `--version` and the reports name.

use crate::report::Suite;

/// Cases are added with releases, so the suite's version is the crate's.
pub(crate) const SUITE: &str = env!("CARGO_PKG_VERSION");
/// It rises only when a key of the JSON report is removed or changes its meaning.
pub(crate) const REPORT: u32 = 1;

pub(crate) fn contract(suite: Suite) -> u32 {
    match suite {
        Suite::State | Suite::Autonomy => 1,
    }
}

pub(crate) fn line() -> String {
    let (state, autonomy) = (contract(Suite::State), contract(Suite::Autonomy));
    format!(
        "{SUITE} (suite {SUITE}, state contract {state}, autonomy contract {autonomy}, report {REPORT})"
    )
}
