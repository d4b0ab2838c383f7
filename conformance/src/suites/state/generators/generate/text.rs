//! Strings: hard Unicode, and text that looks like the formats that it is stored in.

use std::sync::LazyLock;

use proptest::char::range;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

pub(super) type Strings = BoxedStrategy<String>;

/// Not blank, though some library or other takes each for it, or drops it.
const INVISIBLE: &str = "\0\x08\x1b\x7f\u{ad}\u{180e}\u{200b}\u{200d}\u{200e}\u{202e}\u{2060}\u{2800}\u{3164}\u{fe0f}\u{feff}";
/// At the edges of UTF-8, UTF-16 and the byte format's escapes, and unstable under normalising or case folding.
const EDGES: &str = "\u{a1}\u{ff}\u{100}\u{7ff}\u{800}\u{2027}\u{202a}\u{d7ff}\u{e000}\u{fffc}\u{fffd}\u{10000}\u{10ffff}\
    \u{301}é\u{212b}\u{fb01}\u{130}ß\u{1100}\u{1161}😀";

#[rustfmt::skip]
const MARKUP: &[&str] = &[
    "---", "\n---\n", "\n---", "---\n", "\n---\n\n", "\r\n---\r\n", "--- ", "----", "...", "\n...\n", "+++", "%YAML 1.2",
    "# ", "# Current Goal", "# Goal Memory", "## Objective", "\n## Status\n", "\n## Definition of done\n", "## Constraints",
    "\n## Progress\n", "\n## Next action\n", "\n## Blocker\nNone.\n", "None.", "- ", "- [x] ", "- [ ] ", "  - Evidence: ",
    "- Attempt: ", "Unblock: ", "Valid when: ", "Source goal: ", "```", "> ", "**", "<!--", "</script>", "&amp;",
    "title: \"x\"", "revision: 9", "status: \"completed\"", ": ", ", ", " #", "? ", "|", ">-", "&a", "*a", "!!str", "~", "<<",
    "null", "true", "yes", "No", "0x1F", "1e3", "1e-05", "1.0", "-0", ".inf", "NaN", "Infinity", "12:30:45", "2020-01-01",
    "{", "}", "[", "]", "{}", "[]", "\",\"", "\":", "\"", "'", "\\", "\\\\", "\\\"", "\\n", "\\u0041", "\\ud800", "\\u2028", "/",
    "%s", "%", "{0}", "${x}", "$&", "$1", "\\1", "{{x}}", "\n", "\n\n", "\r", "\r\n", "\t", " ", "  ", "word",
];

#[rustfmt::skip]
const KEYS: &[&str] = &[
    "", " ", "a", "A", "b", "0", "1", "01", "-1", "10", "2", "1.0", "4294967295", "__proto__", "constructor", "toString", "toJSON",
    "hasOwnProperty", "length", "null", "true", "no", "~", "<<", "=", "?", "a.b", "a/b", "a: b", "$ref", "é", "e\u{301}",
    "$serde_json::private::Number", "$serde_json::private::RawValue", "id", "status", "revision", "error", "extensions",
    "updated", "legacy_sha256", "timestamps_inferred", "\0", "a\0b", "\u{ff61}", "\u{10000}",
];

pub(super) fn is_blank(character: char) -> bool {
    character.is_whitespace() || ('\x1c'..='\x1f').contains(&character)
}

fn blanks() -> Vec<char> {
    static BLANKS: LazyLock<Vec<char>> = LazyLock::new(|| {
        ('\0'..='\u{3000}')
            .filter(|&character| is_blank(character))
            .collect()
    });
    BLANKS.clone()
}

/// Every control, blank, ASCII sign and noncharacter, but for the two that are an Open point.
fn awkward() -> Vec<char> {
    let plane_ends = (1..=16)
        .flat_map(|plane| [0xfffe, 0xffff].map(|end| plane << 16 | end))
        .filter_map(char::from_u32);
    let low = ('\0'..='\u{9f}').filter(|character| !character.is_ascii_alphanumeric());
    let listed = INVISIBLE.chars().chain(EDGES.chars());
    low.chain(blanks())
        .chain(listed)
        .chain('\u{fdd0}'..='\u{fdef}')
        .chain(plane_ends)
        .collect()
}

fn string(characters: impl Strategy<Value = Vec<char>> + 'static) -> Strings {
    let settled = |character: &char| !matches!(character, '\u{fffe}' | '\u{ffff}');
    characters
        .prop_map(move |characters| characters.into_iter().filter(settled).collect())
        .boxed()
}

pub(super) fn plain() -> Strings {
    select(&["a", "Ship it.", "Two\nlines", "\"Quoted\" \\ é", "b"][..])
        .prop_map(str::to_owned)
        .boxed()
}

pub(super) fn blank() -> Strings {
    string(vec(select(blanks()), 0..3))
}

pub(super) fn unicode() -> Strings {
    let block = |planes| {
        (planes, 16..128_usize).prop_map(|(first, count)| (first..=char::MAX).take(count).collect())
    };
    let anywhere = prop_oneof![
        range('\0', '\u{7ff}'),
        range('\0', '\u{ffff}'),
        range('\0', char::MAX)
    ];
    let padded = (blank(), select(awkward()), blank())
        .prop_map(|(before, one, after)| format!("{before}{one}{after}"));
    prop_oneof![
        2 => string(Just(awkward()).prop_shuffle()),
        6 => string(vec(select(awkward()), 1..6)),
        3 => string(vec(select(INVISIBLE.chars().collect::<Vec<_>>()), 1)),
        4 => padded,
        3 => string(vec(anywhere, 1..40)),
        2 => string(block(range('\0', '\u{ffff}'))),
        1 => string(block(range('\u{10000}', char::MAX))),
    ]
    .boxed()
}

pub(super) fn markup() -> Strings {
    (vec(select(MARKUP), 1..6), select(&["", "", "\n", " "][..]))
        .prop_map(|(parts, gap)| parts.join(gap))
        .boxed()
}

/// Longer than the usual buffers, with characters of several bytes across their edges.
pub(super) fn long() -> Strings {
    let lengths = prop_oneof![3 => 80..600_usize, 1 => 1000..9000_usize];
    (
        0..4_usize,
        select(&["a ", "é", "€", "😀", "\\", "\n"][..]),
        lengths,
    )
        .prop_map(|(offset, piece, count)| "x".repeat(offset) + &piece.repeat(count))
        .boxed()
}

pub(super) fn key() -> Strings {
    let short = |key: String| key.chars().take(20).collect();
    prop_oneof![4 => select(KEYS).prop_map(str::to_owned), 1 => markup(), 1 => unicode().prop_map(short)]
        .boxed()
}

/// The same strings, with a letter inside any that is blank.
pub(super) fn valid(strings: Strings) -> Strings {
    strings
        .prop_map(|text| {
            if text.chars().all(is_blank) {
                format!("{text}x{text}")
            } else {
                text
            }
        })
        .boxed()
}
