//! Which release added each case, so that a baseline can tell a new case from a regression.

use wildmatch::WildMatch;

/// A `[version]` line, and then a pattern a line for the ids that the release added.
const ADDED: &str = include_str!("added-cases.txt");

/// The release that added the case, if that came after `version`.
pub(crate) fn added_after(version: &str, case: &str) -> Option<&'static str> {
    let mut release = "";
    for line in ADDED.lines().filter(|line| !line.starts_with('#')) {
        if let Some(heading) = line.strip_prefix('[') {
            release = heading.trim_end_matches(']');
        } else if numbers(release) > numbers(version) && WildMatch::new(line).matches(case) {
            return Some(release);
        }
    }
    None
}

pub(super) fn numbers(version: &str) -> Vec<u64> {
    version
        .split('.')
        .map_while(|number| number.parse().ok())
        .collect()
}
