//! Finds the kind of value that sets a defect off, and takes it out of other scripts.

use std::collections::BTreeSet;

use super::script::{Action, Script};
use super::value::Value;

/// A script with more kinds than this was not shrunk far enough to tell which of them matter.
const MOST_TRIGGERS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Trigger {
    /// One ASCII sign, blank or line break.
    Sign(char),
    /// The byte format spells these four with `\u`.
    LowControl,
    Delete,
    HighControl,
    Separator,
    Blank,
    BasicPlane,
    OtherPlane,
    Zero,
    TinyFloat,
    Fraction,
    WholeFloat,
    HugeFloat,
    /// Past 32 bits.
    LargeInteger,
}

pub(super) fn avoiding(script: &Script, minimal: &Script) -> Option<Script> {
    let mut triggers = BTreeSet::new();
    replace(&mut minimal.clone(), &mut |trigger| {
        triggers.insert(trigger);
        false
    });
    let mut without = script.clone();
    replace(&mut without, &mut |trigger| {
        triggers.len() <= MOST_TRIGGERS && triggers.contains(&trigger)
    });
    (without != *script).then_some(without)
}

/// The script again for each kind of float, or of escaped character, with that in the place of those it has.
pub(super) fn relatives(minimal: &Script) -> Vec<Script> {
    const FLOATS: [&str; 5] = ["-0.0", "1.0e-05", "0.1", "100.0", "1.0e+16"];
    const ESCAPED: [char; 4] = ['\x01', '\x7f', '\u{85}', '\u{2028}'];
    let is_escaped = |character| ESCAPED.map(of_character).contains(&of_character(character));
    let with = |change: &dyn Fn(&mut Value)| {
        let mut relative = minimal.clone();
        for whole in relative.iter_mut().filter_map(Action::value_mut) {
            whole.visit(&mut |value| change(value));
        }
        relative
    };
    let floats = FLOATS.map(|float| {
        with(&|value| match value {
            Value::Number(token) if token.contains(['.', 'e', 'E']) => *token = float.into(),
            _ => {}
        })
    });
    let escaped = ESCAPED.map(|sample| {
        let swap = |text: &mut String| *text = text.replace(is_escaped, &sample.to_string());
        with(&|value| match value {
            Value::Text(text) => swap(text),
            Value::Map(members) => members.iter_mut().for_each(|(key, _)| swap(key)),
            _ => {}
        })
    });
    floats
        .into_iter()
        .chain(escaped)
        .filter(|relative| relative != minimal)
        .collect()
}

/// Puts a harmless character or number for each that `unwanted` picks.
fn replace(script: &mut Script, unwanted: &mut dyn FnMut(Trigger) -> bool) {
    let in_text = |text: &mut String, unwanted: &mut dyn FnMut(Trigger) -> bool| {
        *text = text
            .chars()
            .map(|c| {
                if of_character(c).is_some_and(&mut *unwanted) {
                    'a'
                } else {
                    c
                }
            })
            .collect();
    };
    for whole in script.iter_mut().filter_map(Action::value_mut) {
        whole.visit(&mut |value| match value {
            Value::Text(text) => in_text(text, unwanted),
            Value::Number(token) if of_number(token).is_some_and(&mut *unwanted) => {
                *token = "1".into()
            }
            Value::Map(members) => {
                let mut keys = BTreeSet::new();
                // Keys that differed only in what is replaced must not come out as a repeated key.
                members.retain_mut(|(key, _)| {
                    let old = key.clone();
                    in_text(key, unwanted);
                    keys.insert(key.clone()) || old == *key
                });
            }
            _ => {}
        });
    }
}

fn of_character(character: char) -> Option<Trigger> {
    Some(match character {
        _ if character.is_ascii_alphanumeric() => return None,
        ' '..='~' | '\x08' | '\t' | '\n' | '\x0c' | '\r' => Trigger::Sign(character),
        '\0'..' ' => Trigger::LowControl,
        '\x7f' => Trigger::Delete,
        '\u{80}'..='\u{9f}' => Trigger::HighControl,
        '\u{2028}' | '\u{2029}' => Trigger::Separator,
        _ if character.is_whitespace() => Trigger::Blank,
        ..='\u{ffff}' => Trigger::BasicPlane,
        _ => Trigger::OtherPlane,
    })
}

fn of_number(token: &str) -> Option<Trigger> {
    if token.contains(['.', 'e', 'E']) {
        Some(match token.parse::<f64>().ok()?.abs() {
            0.0 => Trigger::Zero,
            ..1e-4 => Trigger::TinyFloat,
            1e16.. => Trigger::HugeFloat,
            float if float.fract() == 0.0 => Trigger::WholeFloat,
            _ => Trigger::Fraction,
        })
    } else {
        token
            .parse::<i32>()
            .is_err()
            .then_some(Trigger::LargeInteger)
    }
}
