//! Small departures from what is valid, in a value or in its bytes. The model says which of them matter.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::record::{self, Values};
use super::text;
use crate::suites::state::generators::splice::{Edit, Splice};
use crate::suites::state::generators::value::{Style, Value};

/// Valid JSON, of the wrong type or the wrong value for most places.
#[rustfmt::skip]
const MISFITS: &[&str] = &[
    "null", "true", "false", "0", "1", "2", "-1", "1.0", "\"\"", "\"1\"", "\"true\"", "\"a\"", "[]", "{}", "[\"a\"]", "[\"\"]",
    "[null]", "[[\"a\"]]", "[1]", "[{}]", "{\"a\": \"a\"}",
];

/// What some parser or other takes for JSON.
#[rustfmt::skip]
const MALFORMED: &[&str] = &[
    "NaN", "Infinity", "-Infinity", "nan", "1e999", "-1e309", "1.7976931348623159e308", "01", "-01", "00", "1.", ".5", "-", "+1", "1e",
    "1e+", "1.e1", "0x10", "1_000", "1f", "１", "- 1", "True", "None", "NULL", "nul", "undefined", "a", "'a'", "\"a", "\"a\" \"b\"",
    r#""\ud800""#, r#""\udc00""#, r#""\ud800a""#, r#""\udc00\ud800""#, r#""\ud83d\u0041""#, r#""\ud83d\ud83d\ude00""#,
    r#"{"\udfff": 1}"#, r#""\x41""#, r#""\a""#, r#""\0""#, r#""\'""#, r#""\u12""#, r#""\u00g0""#, r#""\u+041""#, r#""\U00000041""#,
    r#""\u{41}""#, "\"a\nb\"", "\"a\tb\"", "\"\0\"", "\"\x1f\"", "\"a\\\nb\"", "[1, ]", "[, 1]", "[1 2]", "[1, , 2]", "[1}",
    r#"{"a": 1, }"#, "{a: 1}", "{1: 1}", r#"{"a"}"#, r#"{"a": }"#, r#"{"a" 1}"#, r#"{"a": 1, "a": 1}"#, r#"{"a": 1, "\u0061": 2}"#,
    r#"[{"a": null, "b": 1, "a": 2}]"#, r#"{"": 1, "": 1}"#, r#"{"__proto__": 1, "__proto__": 2}"#, "/* a */ 1", "1 // a\n",
    "1 # a\n", "\u{a0}1", "\x0c1", "\x0b1", "\u{feff}1", "1\u{2028}",
];

/// Valid JSON that the byte format spells otherwise.
#[rustfmt::skip]
const MISSPELLED: &[&str] = &[
    "-0", "1e5", "1E+16", "1e+16", "1.0e16", "1.0e-5", "1.0e-005", "0.00001", "1.50", "1.0e+15", "10000000000000000.0", "0.10000000000000001",
    "1.0e-400", r#""\/""#, r#""\u0041""#, r#""\u00e9""#, r#""\u000a""#, r#""\u001F""#, r#""\ud83d\ude00""#, "\"\x7f\"", "\"\u{85}\"",
    "\"\u{2028}\"", "[1,2]", "[ ]", "{ }", r#"{"a":1}"#, " 1", "1 ",
];

#[rustfmt::skip]
const STRAY_KEYS: &[&str] = &[
    "x", "", "Title", "title ", "id", "revision", "kind", "schema_version", "workspace", "updated", "started", "finished", "archived",
    "criteria_done", "previous_goal_id", "source_goal_id", "recorded", "entries", "text", "done", "__proto__", "constructor",
];

#[rustfmt::skip]
const STRAY_BYTES: &[&[u8]] = &[
    b" ", b"\t", b"\r", b"\n", b"\0", b"\x0b", b"\x1a", b"\"", b"\\", b",", b":", b"{", b"}", b"[", b"]", b"0", b"1", b"-", b".", b"e", b"x",
    b"#", b" # a", b"---\n", b"{}", b"null", b"\xef\xbb\xbf", b"\xc2\xa0", b"\xc2\x85", b"\xe2\x80\xa8", b"\xff", b"\x80", b"\xc3", b"\xc0\xaf",
    b"\xe2\x82", b"\xed\xa0\x80", b"\xed\xa0\xbd\xed\xb8\x80", b"\xf4\x90\x80\x80",
];

#[derive(Clone, Debug)]
enum Flaw {
    Replace(Value),
    /// Of a member, the key too.
    RepeatChild(Index),
    AddChild(&'static str, Value),
    Respell(Style),
    /// Puts a string for one of a keyword's, id's or time's characters, or after the last.
    Misspell(Index, &'static str),
    UpperCase,
}

impl Flaw {
    fn fits(&self, value: &Value) -> bool {
        match (self, value) {
            (Self::Replace(_), _) => true,
            (Self::RepeatChild(_), Value::List(items)) => !items.is_empty(),
            (Self::RepeatChild(_), Value::Map(members) | Value::Record(_, members)) => {
                !members.is_empty()
            }
            (Self::AddChild(..), Value::List(_) | Value::Record(..)) => true,
            (Self::Respell(style), _) => value.spelled(*style) != value.spelled(Style::default()),
            (Self::Misspell(..) | Self::UpperCase, Value::Token(token)) => token.starts_with('"'),
            _ => false,
        }
    }

    fn apply(&self, value: &mut Value) {
        match (self, &mut *value) {
            (Self::Replace(other), _) => *value = other.clone(),
            (Self::RepeatChild(which), Value::List(items)) => items.push(which.get(items).clone()),
            (Self::RepeatChild(which), Value::Map(members) | Value::Record(_, members)) => {
                members.push(which.get(members).clone());
            }
            (Self::AddChild(_, child), Value::List(items)) => items.push(child.clone()),
            (Self::AddChild(key, child), _) => *value = value.clone().with(key, child.clone()),
            (Self::Respell(style), _) => *value = Value::Token(value.spelled(*style)),
            (Self::Misspell(which, new), _) => {
                let old: Vec<char> = value.json().as_str().unwrap_or_default().chars().collect();
                // Half of the time at the end, which a careless pattern leaves open.
                let at = which.index(2 * old.len() + 1).min(old.len());
                let (before, after) = (old[..at].iter(), old.iter().skip(at + 1));
                *value = Value::word(&format!(
                    "{}{new}{}",
                    String::from_iter(before),
                    String::from_iter(after)
                ));
            }
            (Self::UpperCase, _) => {
                *value = Value::word(&value.json().as_str().unwrap_or_default().to_uppercase())
            }
            _ => {}
        }
    }

    /// Applies the flaw at one of the places that it fits.
    fn plant(&self, mut whole: Value, place: Index, also_the_whole: bool) -> Value {
        let mut places = 0;
        whole.visit(&mut |value| places += usize::from(self.fits(value)));
        // The whole is visited last.
        let replaces = matches!(self, Self::Replace(_) | Self::Respell(_));
        places -= usize::from(replaces && !also_the_whole && self.fits(&whole));
        let mut left = (places > 0).then(|| place.index(places));
        whole.visit(&mut |value| {
            if left.is_some() && self.fits(value) {
                if left == Some(0) {
                    self.apply(value);
                }
                left = left.and_then(|left| left.checked_sub(1));
            }
        });
        whole
    }
}

fn tokens(tokens: &'static [&'static str]) -> Values {
    select(tokens).prop_map(Value::token).boxed()
}

pub(super) fn malformed() -> Values {
    tokens(MALFORMED)
}

pub(super) fn misspelled() -> Values {
    tokens(MISSPELLED)
}

fn flaw() -> impl Strategy<Value = Flaw> {
    let characters = select(
        &[
            "", " ", "\n", "\0", "0", "9", "a", "A", "g", "z", "-", "_", ".", "é", "٣",
        ][..],
    );
    prop_oneof![
        6 => tokens(MISFITS).prop_map(Flaw::Replace),
        2 => text::blank().prop_map(|blank| Flaw::Replace(Value::word(&blank))),
        2 => Just(Flaw::Replace(Value::Absent)),
        2 => any::<Index>().prop_map(Flaw::RepeatChild),
        3 => (select(STRAY_KEYS), tokens(MISFITS)).prop_map(|(key, child)| Flaw::AddChild(key, child)),
        3 => (any::<Index>(), characters).prop_map(|(at, new)| Flaw::Misspell(at, new)),
        1 => Just(Flaw::UpperCase),
    ]
}

pub(super) fn in_input(inputs: Values) -> Values {
    (inputs, flaw(), any::<Index>())
        .prop_map(|(input, flaw, place)| flaw.plant(input, place, true))
        .boxed()
}

pub(super) fn in_stored(records: Values) -> Values {
    let flaw = prop_oneof![6 => flaw(), 1 => record::style().prop_map(Flaw::Respell)];
    let plant = |(mut record, flaw, place): (Value, Flaw, Index)| {
        // Spelled out, so that the flaw can land on a member that the form would have supplied.
        record.visit(&mut |value| {
            if let Value::Record(form, _) = *value {
                *value = Value::Record(form, value.members(0));
            }
        });
        flaw.plant(record, place, false)
    };
    (records, flaw, any::<Index>()).prop_map(plant).boxed()
}

/// A time with one field at or past its edge.
pub(super) fn time() -> Values {
    #[rustfmt::skip]
    const FIELDS: [&[&str]; 6] = [
        &["2023-06-15", "2023-02-29", "1900-02-29", "2000-02-29", "2024-02-30", "2023-04-31", "2023-13-01", "2023-00-10", "2023-01-00",
          "0000-01-01", "0001-01-01", "10000-01-01", "+2023-01-01", "2023-6-15", "20230615", "２０２３-06-15"],
        &["T", "t", " "],
        &["12:30", "24:00", "23:60", "1:30", "1230"],
        &[":45", ":60", ":61", ":5", ""],
        &["", ".", ".1", ".123456", ".1234567", ".123456789", ",5"],
        &["Z", "z", "", "+00:00", "-00:00", "+01:00", "Z\n", "ZZ", " Z"],
    ];
    let spell = |(odd, choice): (usize, Index)| {
        let fields = FIELDS.iter().enumerate().map(|(at, all)| {
            if at == odd {
                choice.get(&all[1..])
            } else {
                &all[0]
            }
        });
        Value::word(&fields.copied().collect::<String>())
    };
    (prop_oneof![Just(0), 0..FIELDS.len()], any::<Index>())
        .prop_map(spell)
        .boxed()
}

pub(super) fn entry_id() -> Values {
    let odd = select(
        &[
            "", "-", "-a", "A", "a_b", "a.b", "a b", "a\n", "\na", "é", "٣", "ａ", "../a",
        ][..],
    );
    prop_oneof![3 => odd.prop_map(Value::word), 1 => (79..=82_usize).prop_map(|length| Value::word(&"a".repeat(length)))]
        .boxed()
}

pub(super) fn splices() -> impl Strategy<Value = Vec<Splice>> {
    let stray = || select(STRAY_BYTES);
    let edit = prop_oneof![
        4 => stray().prop_map(Edit::Insert),
        2 => stray().prop_map(Edit::Overwrite),
        2 => stray().prop_map(Edit::StartLine),
        3 => stray().prop_map(Edit::EndLine),
        1 => stray().prop_map(Edit::StartFile),
        2 => stray().prop_map(Edit::EndFile),
        2 => (0..8_u8).prop_map(Edit::FlipBit),
        1 => select(vec![&b"\r\n"[..], b"\r", b"\n\n"]).prop_map(Edit::LineEnds),
        9 => select(&[Edit::Delete, Edit::CutOff, Edit::DropLine, Edit::RepeatLine, Edit::SwapLines, Edit::DropLastByte][..]),
    ];
    let splice = (0..1000_usize, 0..1000_usize, edit)
        .prop_map(|(line, column, edit)| Splice { line, column, edit })
        .boxed();
    prop_oneof![5 => vec(splice.clone(), 1), 1 => vec(splice, 2)]
}
