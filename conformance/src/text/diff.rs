//! A diff of expected and actual that a person can take in at a glance.

use similar::{Algorithm, ChangeTag};

use crate::text::visible;

const LINES_COMPARED: usize = 300;
const LINES_SHOWN: usize = 14;
const LINE_WIDTH: usize = 140;
/// How many bytes of a long line are shown before its first difference.
const LEAD_IN: usize = 40;

/// Lines start with `- ` (expected), `+ ` (actual) or two spaces.
pub(crate) fn short(expected: &[u8], actual: &[u8]) -> String {
    let same_lines = lines(expected)
        .zip(lines(actual))
        .take_while(|(old, new)| old == new)
        .count();
    let window = |text| {
        lines(text)
            .skip(same_lines.saturating_sub(1))
            .take(LINES_COMPARED)
            .collect()
    };
    let (old, new): (Vec<_>, Vec<_>) = (window(expected), window(actual));
    let show_missing_end = expected.ends_with(b"\n") != actual.ends_with(b"\n");

    let mut shown = Vec::new();
    for hunk in similar::group_diff_ops(
        similar::capture_diff_slices(Algorithm::Myers, &old, &new),
        1,
    ) {
        if !shown.is_empty() {
            shown.push("  …".to_owned());
        }
        for operation in hunk {
            let (olds, news) = (&old[operation.old_range()], &new[operation.new_range()]);
            for change in operation.iter_changes(&old, &new) {
                let index = change
                    .old_index()
                    .map(|index| index - operation.old_range().start);
                let index = index.or(change
                    .new_index()
                    .map(|index| index - operation.new_range().start));
                let (sign, counterparts) = match change.tag() {
                    ChangeTag::Equal => (' ', &[][..]),
                    ChangeTag::Delete => ('-', news),
                    ChangeTag::Insert => ('+', olds),
                };
                let counterpart = index.and_then(|index| counterparts.get(index)).copied();
                let text = excerpt(
                    change.value(),
                    counterpart.unwrap_or_default(),
                    show_missing_end,
                );
                shown.push(format!("{sign} {text}"));
            }
        }
    }
    if shown.len() > LINES_SHOWN {
        shown.truncate(LINES_SHOWN);
        shown.push("  … and more".to_owned());
    }
    shown.join("\n")
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

/// The part of `line` around its first difference from `counterpart`.
fn excerpt(line: &[u8], counterpart: &[u8], show_missing_end: bool) -> String {
    let same = line
        .iter()
        .zip(counterpart)
        .take_while(|(ours, theirs)| ours == theirs)
        .count();
    let from = if same > LINE_WIDTH - LEAD_IN {
        same - LEAD_IN
    } else {
        0
    };
    let continuation = |byte: &&u8| from > 0 && **byte & 0xc0 == 0x80;
    let from = from + line[from..].iter().take(3).take_while(continuation).count();

    let content = line.strip_suffix(b"\n").unwrap_or(line);
    let text = visible::line(&content[from..content.len().min(from + 4 * LINE_WIDTH + 4)]);
    let trimmed = text.trim_end_matches(' ');
    let text = visible::clip(
        &format!("{trimmed}{}", "␠".repeat(text.len() - trimmed.len())),
        LINE_WIDTH,
    );
    let start = if from > 0 { "…" } else { "" };
    let end = if show_missing_end && content.len() == line.len() {
        " (no line end)"
    } else {
        ""
    };
    format!("{start}{text}{end}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn differences_that_cannot_be_seen_are_spelled_out() {
        assert_eq!(short(b"a\nb\n", b"a\nb\r\n"), "  a\n- b\n+ b\\r");
        assert_eq!(short(b"a\n", b"a \n"), "- a\n+ a␠");
        assert_eq!(short(b"a\n", b"a"), "- a\n+ a (no line end)");
    }

    #[test]
    fn a_difference_deep_in_a_long_text_is_in_view() {
        let text = |middle| {
            format!(
                "{}{}{middle}{}",
                "same\n".repeat(9000),
                "é".repeat(9000),
                "z".repeat(9000)
            )
        };
        let diff = short(text("OLD").as_bytes(), text("NEW").as_bytes());
        assert!(
            diff.contains("éOLDz") && diff.contains("éNEWz") && diff.len() < 600,
            "{diff}"
        );
    }

    #[test]
    fn wholly_different_texts_give_a_short_diff() {
        let diff = short(
            "a\n".repeat(100_000).as_bytes(),
            "b\n".repeat(100_000).as_bytes(),
        );
        assert_eq!(diff.lines().count(), LINES_SHOWN + 1);
    }
}
