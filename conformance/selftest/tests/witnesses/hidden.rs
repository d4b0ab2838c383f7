//! Defects that no golden case can see, and that the traced groups do.
#![cfg(target_os = "linux")]

use crate::judge;

/// Each with the group that shows what it costs.
const DEFECTS: [(&str, &str); 9] = [
    ("write-in-place", "crash"),
    ("current-before-archive", "crash"),
    ("backup-last", "crash"),
    ("fsync-error-ignored", "io"),
    ("short-write-ignored", "io"),
    ("no-fsync", "power"),
    ("no-directory-flush", "power"),
    ("read-before-lock", "race"),
    ("unlock-before-rename", "race"),
];

const GOLDEN: [&str; 8] = [
    "cli",
    "input",
    "lifecycle",
    "format",
    "damage",
    "history",
    "memory",
    "migration",
];

#[test]
fn they_pass_every_golden_case() {
    let only = GOLDEN.into_iter().flat_map(|group| ["--only", group]);
    // The worlds are in `cli` too, and show a write in place through a second link.
    let arguments: Vec<_> = ["run", "--strict", "--skip", "*/world-*"]
        .into_iter()
        .chain(only)
        .collect();
    // Writing in place leaves the other slips of a write nothing to act on, so it runs apart from them.
    let (in_place, others) = DEFECTS.split_at(1);
    for defects in [in_place, others] {
        let run = judge(
            &arguments,
            "--fault",
            &Vec::from_iter(defects.iter().map(|(defect, _)| *defect)),
        );
        assert_eq!(run.exit_code, 0, "{}", run.output);
    }
}

#[test]
fn each_fails_a_traced_group() {
    for (defect, group) in DEFECTS {
        let run = judge(
            &["run", "--strict", "--fail-fast", "--only", group],
            "--fault",
            &[defect],
        );
        assert_eq!(run.exit_code, 1, "{defect}: {}", run.output);
    }
}
