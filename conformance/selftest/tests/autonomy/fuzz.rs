//! `fuzz` finds a fault, shrinks it, and saves a case that `run` replays.

use std::fs;
use std::path::Path;

use crate::{assert_passes, conform, witness};

/// The one case that a search saves, as its file's text.
fn search(fault: &str, rule: &str, findings: &Path) -> String {
    let options = [
        "--seed",
        "1",
        "--max-cases",
        "8",
        "--save",
        findings.to_str().unwrap(),
    ];
    let run = conform("fuzz", &options, witness(&[fault]));
    assert_eq!(
        (run.exit_code, run.rules("fail")),
        (1, vec![rule]),
        "{}",
        run.output
    );
    let saved = fs::read_dir(findings).unwrap().next().unwrap().unwrap();
    fs::read_to_string(saved.path()).unwrap()
}

#[test]
fn a_finding_is_shrunk_saved_and_replayed() {
    let (fault, rule) = ("automatic-steers-humans", "admission.table");
    let findings = tempfile::tempdir().unwrap();
    let saved = search(fault, rule, findings.path());
    // Two lines of heading; then a message, its turn, and a second message.
    assert_eq!(saved.lines().count(), 5, "{saved}");
    assert_eq!(
        search(fault, rule, tempfile::tempdir().unwrap().path()),
        saved
    );

    let replay = |switches: &[&str]| {
        conform(
            "run",
            &["--cases", findings.path().to_str().unwrap()],
            witness(switches),
        )
    };
    assert_eq!(replay(&[fault]).rules("fail"), [rule]);
    assert_passes(&replay(&[]));
}
