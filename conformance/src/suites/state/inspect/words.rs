//! Tells a body that a formatter has laid out anew from one whose words somebody has changed.
//!
//! Both bodies are reduced to their signs: the characters that must agree. Without a trace of a formatter, that
//! is all but the white space. A formatter adds and drops all sorts of punctuation, so then only words and numbers
//! count. It also renumbers lists and respells numbers in code, so those signs may be matched or skipped.

use std::iter::Peekable;
use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::Regex;
use similar::{Algorithm, DiffTag};

use crate::text::diff;

const LINES_COMPARED: usize = 1000;

pub(super) enum Comparison {
    SameWords,
    /// It has the first words of the generated body, and no others.
    CutShort,
    OtherWords {
        /// Of the body, from 0.
        line: usize,
        diff: String,
    },
}

/// How much a tool may have changed without changing what the body says.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Tolerance {
    Spacing,
    Markup,
    /// In code a formatter also changes the case of tags and colours, and the spelling of numbers.
    Code,
}

pub(super) fn compare(generated: &str, found: &str, is_formatted: bool) -> Comparison {
    // Dialects differ on what opens and closes a fence, so one fence makes all of the body code.
    let has_code = generated.contains("```") || generated.contains("~~~");
    let tolerance = match (is_formatted, has_code) {
        (false, _) => Tolerance::Spacing,
        (true, false) => Tolerance::Markup,
        (true, true) => Tolerance::Code,
    };
    let [mut ours, mut theirs] = [generated, found].map(|body| {
        let lines = body.lines().enumerate();
        lines
            .flat_map(|(number, line)| signs(line, number, tolerance))
            .peekable()
    });
    loop {
        match (ours.peek().copied(), theirs.peek().copied()) {
            (None, None) => return Comparison::SameWords,
            (Some(a), Some(b)) if a.spare.is_some() && b.spare.is_some() => {
                skip_spare(&mut ours, a);
                skip_spare(&mut theirs, b);
            }
            (Some(a), Some(b)) if a.character == b.character => drop((ours.next(), theirs.next())),
            (Some(a), _) if a.spare.is_some() => skip_spare(&mut ours, a),
            (_, Some(b)) if b.spare.is_some() => skip_spare(&mut theirs, b),
            (Some(_), None) => return Comparison::CutShort,
            (a, Some(b)) => {
                let from = a.map_or(usize::MAX, |a| a.line);
                let diff = differing_lines([(generated, from), (found, b.line)], tolerance);
                return Comparison::OtherWords { line: b.line, diff };
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Sign {
    character: char,
    line: usize,
    /// If it belongs to a run that may be skipped, where in its line that starts.
    spare: Option<usize>,
}

fn skip_spare(signs: &mut Peekable<impl Iterator<Item = Sign>>, first: Sign) {
    while signs
        .next_if(|sign| (sign.line, sign.spare) == (first.line, first.spare))
        .is_some()
    {}
}

fn signs(line: &str, number: usize, tolerance: Tolerance) -> Vec<Sign> {
    let spare = spare_runs(line, tolerance);
    let mut signs = Vec::new();
    for (at, character) in line.char_indices() {
        let is_in_number = matches!(character, '.' | '-')
            && line[at + 1..].starts_with(|next: char| next.is_ascii_digit());
        let is_markup = match tolerance {
            Tolerance::Spacing => false,
            Tolerance::Markup => character.is_ascii_punctuation() && !is_in_number,
            Tolerance::Code => character.is_ascii_punctuation(),
        };
        if is_markup
            || character.is_whitespace()
            || character.is_control()
            || "\u{feff}\u{fffd}".contains(character)
        {
            continue;
        }
        let has_any_case =
            tolerance == Tolerance::Code || (character == 'X' && line[..at].ends_with('['));
        let run = spare.get(spare.partition_point(|run| run.end <= at));
        signs.push(Sign {
            character: if has_any_case {
                character.to_ascii_lowercase()
            } else {
                character
            },
            line: number,
            spare: run.filter(|run| run.contains(&at)).map(|run| run.start),
        });
    }
    signs
}

/// The parts of a line that a formatter may rewrite, in order.
fn spare_runs(line: &str, tolerance: Tolerance) -> Vec<Range<usize>> {
    /// Quote marks, bullets and list numbers. To Markdown a lone CR ends a line too.
    static LEAD: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?:\A|\r)(?:[ \t>]|(?:[-+*]|\d{1,9}[.)])(?:\s|\z))+"));
    static ENTITY: LazyLock<Regex> = LazyLock::new(|| pattern(r"&#?\w+;"));
    /// Zeros that a number does not need.
    static ZEROS: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)\b(0)\.\d|\.\d*?(0+)(?:\D|\z)|\d\.?e[-+]?(0+)"));

    if tolerance == Tolerance::Spacing {
        return Vec::new();
    }
    let found = LEAD.find_iter(line).chain(ENTITY.find_iter(line));
    let mut runs: Vec<Range<usize>> = found.map(|run| run.range()).collect();
    if tolerance == Tolerance::Code {
        let mut from = 0;
        // A match may end with the start of the next, as in `0.0`.
        while let Some(zeros) = ZEROS
            .captures_at(line, from)
            .and_then(|groups| groups.iter().skip(1).flatten().next())
        {
            runs.push(zeros.range());
            from = zeros.end();
        }
    }
    runs.sort_by_key(|run| run.end);
    runs
}

#[expect(
    clippy::expect_used,
    reason = "the patterns are literals, and the tests use each"
)]
fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

/// The lines whose words differ, from the given line of each body on. Changes of layout would bury them.
fn differing_lines(bodies: [(&str, usize); 2], tolerance: Tolerance) -> String {
    let words = |line| -> String {
        let signs = signs(line, 0, tolerance).into_iter();
        signs
            .filter(|sign| sign.spare.is_none())
            .map(|sign| sign.character)
            .collect()
    };
    let [(our_words, our_lines), (their_words, their_lines)] = bodies.map(|(body, from)| {
        let lines = body.lines().skip(from).take(LINES_COMPARED);
        lines
            .map(|line| (words(line), line))
            .filter(|(words, _)| !words.is_empty())
            .unzip::<_, _, Vec<_>, Vec<_>>()
    });
    let (mut ours, mut theirs) = (String::new(), String::new());
    for operation in similar::capture_diff_slices(Algorithm::Myers, &our_words, &their_words) {
        if operation.tag() != DiffTag::Equal {
            ours.extend(
                our_lines[operation.old_range()]
                    .iter()
                    .flat_map(|line| [line, "\n"]),
            );
            theirs.extend(
                their_lines[operation.new_range()]
                    .iter()
                    .flat_map(|line| [line, "\n"]),
            );
        }
    }
    diff::short(ours.as_bytes(), theirs.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layout_changes_no_word() {
        for (generated, found) in [
            ("## A\nb  c\n", "## A\n\nb c"),
            ("* *a* __b__ c*d\n+ e\n", "- _a_ **b** c\\*d\n\n* e\n"),
            ("9) a\n9) 0b\n", "9. a\n10. 0b\n"),
            ("a\n2. b\n", "a 2. b\n"),
            ("A\n===\n***\n- [X] b\n", "# A\n---\n- [x] b\n"),
            ("a|b\n-|:-:\n", "| a | b |\n| --- | :-: |\n"),
            ("[a]: <b> 'c'\n", "[a]: b \"c\"\n"),
            (
                "~~~js\nx=>[1.50,.5,0XAB,1E+05]\n~~~\n",
                "```js\n(x) => [1.5, 0.5, 0xab, 1e5];\n```\n",
            ),
        ] {
            assert!(
                matches!(compare(generated, found, true), Comparison::SameWords),
                "{generated:?}"
            );
        }
    }

    #[test]
    fn without_a_formatter_punctuation_counts_too() {
        let compared = |found| compare("1. a >= b\n", found, false);
        assert!(matches!(compared("1.  a >= b"), Comparison::SameWords));
        assert!(matches!(
            compared("1. a > b\n"),
            Comparison::OtherWords { .. }
        ));
        assert!(matches!(
            compared("2. a >= b\n"),
            Comparison::OtherWords { .. }
        ));
    }

    #[test]
    fn an_edit_is_no_layout() {
        for (generated, found) in [
            ("- a\n", "- a\n- b\n"),
            ("- a\n- b\n- c\n", "- a\n- c\n"),
            ("- a\n- b\n", "- b\n- a\n"),
            ("- [ ] a\n", "- [x] a\n"),
            ("- [x] a\n", "- [ ] a\n"),
            ("wait 30. Go\n", "wait 60. Go\n"),
            ("to 1.5 or -5\n", "to 15 or -5\n"),
            ("to -5 now\n", "to 5 now\n"),
            ("ship it\n", "Ship it\n"),
            ("ship\n", "ship ✅\n"),
            ("```js\nf(10)\n```\na\n", "```js\nf(100)\n```\na\n"),
        ] {
            assert!(
                matches!(
                    compare(generated, found, true),
                    Comparison::OtherWords { .. }
                ),
                "{found:?}"
            );
        }
    }
}
