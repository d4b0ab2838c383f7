//! Sample documents, and random values at the contract's edges.

use fastrand::Rng;
use goal_spec::state::Json;

pub(super) const GOAL: &str = r#"{"title": "T", "objective": "O", "next_action": "N", "criteria": [{"text": "C", "done": true, "evidence": ["E"]}]}"#;

pub(super) const NOTES: &str = r#"[{"id": "a", "kind": "fact", "text": "T", "evidence": ["E"], "valid_when": "V", "verified": null}]"#;

pub(super) const LEGACY: &str = "# Current Goal\n## Objective\n## Status\nactive\n## Definition of done\n\
                                 ## Constraints\n## Progress\n## Evidence\n## Next action\n## Blocker\n";

#[rustfmt::skip]
const KEYS: &[&str] = &[
    "title", "status", "agent", "run_id", "stop_reason", "objective", "criteria", "constraints", "progress",
    "next_action", "blocker", "extensions", "id", "finished", "legacy_sha256", "timestamps_inferred", "<<", "",
];

#[rustfmt::skip]
const STRINGS: &[&str] = &[
    "active", "paused", "blocked", "completed", "replaced", "cleared", "fact", "pitfall", "goal", "memory",
    "", " ", "\u{1c}\u{85}\u{3000}", "\u{200b}", "\n---\n", "\r\n", "None.", "## Blocker", "a: b #c", "~", "yes",
    "\0\u{7f}\u{9f}\u{2028}\u{2029}", "\u{feff}", "\u{ffff}", "\u{10ffff}", "\"\\/",
];

pub(super) fn object<const N: usize>(members: [(&str, Json); N]) -> Json {
    Json::Object(
        members
            .into_iter()
            .map(|(key, value)| (key.to_owned(), value))
            .collect(),
    )
}

pub(super) fn is_blank(text: &str) -> bool {
    text.chars()
        .all(|character| character.is_whitespace() || matches!(character, '\x1c'..='\x1f'))
}

/// The value and all inside it, parents first.
pub(super) fn descendants(value: &Json) -> Vec<&Json> {
    let children = value
        .items()
        .iter()
        .chain(value.members().map(|(_, member)| member));
    [value]
        .into_iter()
        .chain(children.flat_map(descendants))
        .collect()
}

pub(super) fn key(random: &mut Rng) -> String {
    match random.u8(..16) {
        0 => "k".repeat(random.usize(1021..1025)),
        1..4 => string(random),
        _ => KEYS[random.usize(..KEYS.len())].to_owned(),
    }
}

pub(super) fn string(random: &mut Rng) -> String {
    match random.u8(..8) {
        0 => time(random),
        1 => "a".repeat(random.usize(79..83)),
        2 => (0..random.u8(1..4))
            .map(|_| random.char(..='\u{3001}'))
            .collect(),
        3 => random.char(..).to_string(),
        _ => STRINGS[random.usize(..STRINGS.len())].to_owned(),
    }
}

/// Real or nearly so.
pub(super) fn time(random: &mut Rng) -> String {
    let mut pick = |choices: &[&'static str]| choices[random.usize(..choices.len())];
    let date = [
        pick(&["0000", "0001", "1900", "2000", "2024", "2027", "9999"]),
        pick(&["01", "02", "04", "12"]),
    ];
    let rest = [
        pick(&["-01", "-15", "-28", "-29", "-30", "-31"]),
        pick(&["T00:00", "T08:00", "T23:59", "T24:00"]),
        pick(&[":00", ":01", ":59", ":60"]),
        pick(&[
            "", "", ".", ".0", ".5", ".05", ".000120", ".999999", ".1234567",
        ]),
    ];
    format!("{}{}Z", date.join("-"), rest.concat())
}

pub(super) fn integer(random: &mut Rng) -> Json {
    Json::Integer(match random.u8(..32) {
        0 => "9".repeat([4000, 4001, 4300, 4301][random.usize(..4)]),
        1..6 => "9".repeat(random.usize(1..45)),
        6..16 => ((1_i128 << random.u8(..100)) * i128::from(random.i8(-1..=1))
            + random.i128(-1..=1))
        .to_string(),
        _ => random.u8(..4).to_string(),
    })
}

pub(super) fn float(random: &mut Rng) -> Json {
    let near = |float: f64, random: &mut Rng| {
        f64::from_bits(float.to_bits().saturating_add_signed(random.i64(-1..=1)))
    };
    let float = match random.u8(..4) {
        0 => f64::from_bits(random.u64(..)),
        1 => near(10_f64.powi(random.i32(-7..19)), random),
        2 => near(2_f64.powi(random.i32(-1074..1024)), random),
        _ => f64::from(random.i32(-9999..9999)) * 10_f64.powi(random.i32(-10..18)),
    };
    Json::Float(if float.is_finite() { float } else { -0.0 })
}

pub(super) fn any(random: &mut Rng) -> Json {
    match random.u8(..24) {
        0..3 => Json::Null,
        3..5 => Json::Bool(random.bool()),
        5..7 => integer(random),
        7..11 => float(random),
        11..14 => Json::Array((0..random.u8(..3)).map(|_| any(random)).collect()),
        14..16 => Json::Object(
            (0..random.u8(..3))
                .map(|_| (key(random), any(random)))
                .collect(),
        ),
        16 => object([
            ("reason", "R".into()),
            ("attempts", Json::Array(vec!["A".into()])),
            ("unblock_action", "U".into()),
        ]),
        17 => (0..[30, 96, 196][random.usize(..3)] + random.u8(..5))
            .fold(Json::Null, |inner, _| Json::Array(vec![inner])),
        _ => Json::String(string(random)),
    }
}
