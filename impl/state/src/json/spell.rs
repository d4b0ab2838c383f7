//! Writes values in the contract's one spelling.

use std::fmt::Write;

pub(crate) trait Encode {
    fn encode(&self, out: &mut String);
}

pub(crate) fn to_json(value: &(impl Encode + ?Sized)) -> String {
    let mut out = String::new();
    value.encode(&mut out);
    out
}

/// Writes the members of an object, or the lines of a frontmatter.
pub(crate) struct Members<'a> {
    out: &'a mut String,
    /// What the next key follows.
    lead: &'static str,
    /// What each later key follows.
    separator: &'static str,
    colon: &'static str,
}

impl Members<'_> {
    pub(crate) fn object(out: &mut String, write: impl FnOnce(&mut Members)) {
        write(&mut Members {
            out,
            lead: "{\"",
            separator: ", \"",
            colon: "\": ",
        });
        out.push('}');
    }

    pub(crate) fn frontmatter(out: &mut String, write: impl FnOnce(&mut Members)) {
        write(&mut Members {
            out,
            lead: "---\n",
            separator: "\n",
            colon: ": ",
        });
        out.push_str("\n---\n");
    }

    pub(crate) fn put(&mut self, key: &'static str, value: &(impl Encode + ?Sized)) {
        self.out.extend([self.lead, key, self.colon]);
        self.lead = self.separator;
        value.encode(self.out);
    }
}

impl Encode for str {
    fn encode(&self, out: &mut String) {
        out.push('"');
        let mut copied = 0;
        // Most text is plain ASCII, and a loop with no early exit checks many bytes at a time.
        let is_plain = self
            .bytes()
            .fold(true, |plain, byte| plain & is_plain_ascii(byte));
        for (at, character) in if is_plain { "" } else { self }.char_indices() {
            if matches!(character, '\0'..='\x1f' | '"' | '\\' | '\x7f'..='\u{9f}' | '\u{2028}' | '\u{2029}')
            {
                out.push_str(&self[copied..at]);
                escape(character, out);
                copied = at + character.len_utf8();
            }
        }
        out.push_str(&self[copied..]);
        out.push('"');
    }
}

fn is_plain_ascii(byte: u8) -> bool {
    matches!(byte, b' '..=b'!' | b'#'..=b'[' | b']'..=b'~')
}

fn escape(character: char, out: &mut String) {
    out.push('\\');
    match character {
        '"' | '\\' => out.push(character),
        '\x08' => out.push('b'),
        '\x0c' => out.push('f'),
        '\n' => out.push('n'),
        '\r' => out.push('r'),
        '\t' => out.push('t'),
        _ => {
            let [_, _, high, low] = u32::from(character).to_be_bytes();
            out.push('u');
            out.extend(
                [high / 16, high % 16, low / 16, low % 16].map(|digit| HEX[usize::from(digit)]),
            );
        }
    }
}

const HEX: [char; 16] = [
    '0', '1', '2', '3', '4', '5', '6', '7', '8', '9', 'a', 'b', 'c', 'd', 'e', 'f',
];

/// Spells a finite float. The digits come from `zmij`: the standard library breaks ties another way.
pub(super) fn float(value: f64, out: &mut String) {
    if value.is_sign_negative() {
        out.push('-');
    }
    let mut buffer = zmij::Buffer::new();
    let shortest = buffer.format_finite(value.abs());
    // `zmij` stays positional for one power of ten longer than the contract does.
    let (digits, exponent) = match (shortest.split_once('e'), shortest.strip_prefix("0.0000")) {
        (Some(scientific), _) => scientific,
        (None, Some(digits)) => (digits, "-5"),
        (None, None) => return out.push_str(shortest),
    };
    let (first, rest) = digits.split_at(1);
    let (sign, power) = exponent.split_at(1);
    let _ = write!(
        out,
        "{first}.{:0<1}e{sign}{power:0>2}",
        rest.trim_start_matches('.')
    );
}

impl Encode for bool {
    fn encode(&self, out: &mut String) {
        out.push_str(if *self { "true" } else { "false" });
    }
}

impl Encode for usize {
    fn encode(&self, out: &mut String) {
        let _ = write!(out, "{self}");
    }
}

impl<T: Encode + ?Sized> Encode for &T {
    fn encode(&self, out: &mut String) {
        T::encode(self, out);
    }
}

impl<T: Encode> Encode for Option<T> {
    fn encode(&self, out: &mut String) {
        match self {
            Some(value) => value.encode(out),
            None => out.push_str("null"),
        }
    }
}

impl<T: Encode> Encode for Vec<T> {
    fn encode(&self, out: &mut String) {
        out.push('[');
        let mut separator = "";
        for item in self {
            out.push_str(separator);
            item.encode(out);
            separator = ", ";
        }
        out.push(']');
    }
}
