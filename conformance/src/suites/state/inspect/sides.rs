//! Shows two versions of a record side by side: those of a merge, a copy or an archive.

use goal_spec::state::Json;

use crate::text::diff;

const OURS: &str = "<<<<<<<";
const BASE: &str = "|||||||";
const THEIRS: &str = "=======";
const END: &str = ">>>>>>>";

/// The number of the line that opens the first conflict, from 1.
pub(super) fn first_marker(text: &str) -> Option<usize> {
    let position = text.lines().position(|line| line.starts_with(OURS));
    position.map(|index| index + 1)
}

/// The file as each side of a merge has it.
pub(super) fn of_merge(text: &str) -> [String; 2] {
    let mut sides = [String::new(), String::new()];
    let mut section = END;
    for line in text.split_inclusive('\n') {
        let next: &[&str] = match section {
            OURS => &[BASE, THEIRS],
            BASE => &[THEIRS],
            THEIRS => &[END],
            _ => &[OURS],
        };
        if let Some(marker) = next.iter().find(|marker| line.starts_with(**marker)) {
            section = marker;
            continue;
        }
        for (side, own) in sides.iter_mut().zip([OURS, THEIRS]) {
            if section == own || section == END {
                side.push_str(line);
            }
        }
    }
    sides
}

/// The values in which two records differ, with an item of a list on each line.
pub(super) fn differences(first: &Json, second: &Json) -> String {
    let own = |record: &Json, other: &Json| {
        let mut lines = String::new();
        for (key, value) in record.members() {
            if other.get(key) == Some(value) || key.starts_with("archive") {
                continue;
            }
            if value.items().is_empty() {
                lines += &format!("{key}: {value}\n");
            }
            for item in value.items() {
                lines += &format!("{key}[]: {item}\n");
            }
        }
        lines
    };
    diff::short(own(first, second).as_bytes(), own(second, first).as_bytes())
}
