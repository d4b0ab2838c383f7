//! Counts how far the inputs get, since a fuzzer stopped at the first check tests little.

use std::sync::Mutex;

#[derive(Clone, Copy)]
pub(super) enum Reach {
    /// Turned down for its encoding or syntax.
    Syntax,
    /// Parsed, and turned down by a later rule.
    Validation,
    Accepted,
}

const REPORT_EVERY: usize = 10_000;

pub(super) fn count(reach: Reach) {
    static COUNTS: Mutex<[usize; 3]> = Mutex::new([0; 3]);
    let Ok(mut counts) = COUNTS.lock() else {
        return;
    };
    counts[reach as usize] += 1;
    let total: usize = counts.iter().sum();
    if total.is_multiple_of(REPORT_EVERY) {
        let [syntax, _, accepted] = *counts;
        let (reached, accepted) = (100 * (total - syntax) / total, 100 * accepted / total);
        eprintln!(
            "of {total} inputs counted, {reached}% reached validation and {accepted}% were accepted"
        );
    }
}
