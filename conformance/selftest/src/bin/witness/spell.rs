//! The one spelling of each value in a frontmatter.

use crate::json::Json;
use crate::switches::{defect, within};

pub fn value(json: &Json) -> String {
    let (comma, colon) = if defect("compact-separators") {
        (",", ":")
    } else {
        (", ", ": ")
    };
    match json {
        Json::Null => "null".to_owned(),
        Json::Bool(flag) => flag.to_string(),
        Json::Integer(digits) => digits.clone(),
        Json::Float(number) => float(*number),
        Json::String(text) if defect("separators-by-replace") => string(&text.replace(',', ", ")),
        Json::String(text) => string(text),
        Json::Array(items) => format!(
            "[{}]",
            items.iter().map(value).collect::<Vec<_>>().join(comma)
        ),
        Json::Object(members) if members.is_empty() && defect("padded-empty-object") => {
            "{ }".to_owned()
        }
        Json::Object(members) => {
            let member = |(key, item): &(String, Json)| {
                [within("key", || string(key)), value(item)].join(colon)
            };
            format!(
                "{{{}}}",
                members.iter().map(member).collect::<Vec<_>>().join(comma)
            )
        }
    }
}

fn string(text: &str) -> String {
    let mut spelled = String::with_capacity(text.len() + 2);
    spelled.push('"');
    for character in text.chars() {
        match character {
            '"' => spelled.push_str("\\\""),
            '\\' => spelled.push_str("\\\\"),
            '\n' => spelled.push_str("\\n"),
            '\r' => spelled.push_str("\\r"),
            '\t' => spelled.push_str("\\t"),
            '\u{8}' if !defect("no-short-escapes") => spelled.push_str("\\b"),
            '\u{c}' if !defect("no-short-escapes") => spelled.push_str("\\f"),
            '/' if defect("slash-escaped") => spelled.push_str("\\/"),
            _ if needs_escape(character) => {
                for unit in character.encode_utf16(&mut [0; 2]) {
                    let digits = format!("{unit:04x}");
                    spelled.push_str("\\u");
                    spelled.push_str(&if defect("upper-hex-escapes") {
                        digits.to_uppercase()
                    } else {
                        digits
                    });
                }
            }
            _ => spelled.push(character),
        }
    }
    spelled.push('"');
    spelled
}

fn needs_escape(character: char) -> bool {
    match character {
        '\0'..='\u{1f}' => true,
        '<' | '>' | '&' => defect("html-escaped"),
        '\'' | '=' => defect("apostrophe-escaped"),
        ' '..='~' => false,
        '\u{7f}' => !defect("delete-unescaped"),
        '\u{85}' => !defect("next-line-unescaped"),
        '\u{9f}' => !defect("last-control-unescaped"),
        '\u{80}'..='\u{9e}' => true,
        '\u{2028}' => true,
        '\u{2029}' => !defect("paragraph-separator-unescaped"),
        '\u{a0}' if defect("no-break-space-escaped") => true,
        '\u{feff}' if defect("bom-escaped") => true,
        '\u{fffd}' if defect("replacement-character-escaped") => true,
        '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}'
            if defect("format-characters-escaped") =>
        {
            true
        }
        '\u{e000}'..='\u{f8ff}' if defect("private-use-escaped") => true,
        '\u{10000}'.. if defect("astral-escaped") => true,
        _ => defect("ascii-only"),
    }
}

fn float(number: f64) -> String {
    let sign = if number.is_sign_negative() && !(number == 0.0 && defect("float-zero-unsigned")) {
        "-"
    } else {
        ""
    };
    if number == 0.0 {
        return format!("{sign}0.0");
    }
    let (digits, exponent) = shortest(number.abs());
    let lowest = if defect("small-floats-positional") {
        -5
    } else {
        -4
    };
    let highest = match () {
        () if defect("large-floats-positional") => 20,
        () if defect("scientific-from-1e15") => 14,
        () => 15,
    };
    if !(lowest..=highest).contains(&exponent) {
        let fraction = match &digits[1..] {
            "" if defect("scientific-without-point") => String::new(),
            "" => ".0".to_owned(),
            rest => format!(".{rest}"),
        };
        let exponent = match () {
            () if defect("exponent-unpadded") => format!("{exponent:+}"),
            () if defect("exponent-unsigned") && exponent > 0 => exponent.to_string(),
            () => format!("{exponent:+03}"),
        };
        return format!("{sign}{}{fraction}e{exponent}", &digits[..1]);
    }
    let Ok(last_whole) = usize::try_from(exponent) else {
        return format!(
            "{sign}0.{}{digits}",
            "0".repeat(exponent.unsigned_abs() as usize - 1)
        );
    };
    let padded = format!("{digits:0<width$}", width = last_whole + 2);
    format!(
        "{sign}{}.{}",
        &padded[..=last_whole],
        &padded[last_whole + 1..]
    )
}

/// The significant digits of a positive number, and the power of ten of the first.
fn shortest(number: f64) -> (String, i32) {
    let with_precision = |places: usize| format!("{number:.places$e}");
    let first_exact = |places: &[usize]| {
        places
            .iter()
            .map(|places| with_precision(*places))
            .find(|text| text.parse() == Ok(number))
    };
    let text = match () {
        () if defect("float-tie-rounds-up") => Some(format!("{number:e}")),
        () if defect("float-15-digits") => Some(with_precision(14)),
        () if defect("float-15-or-17-digits") => first_exact(&[14, 16]),
        () if defect("float-precision-loop") => first_exact(&Vec::from_iter(0..17)),
        () => None,
    };
    let text = text.unwrap_or_else(|| ryu::Buffer::new().format(number).to_owned());
    let (mantissa, power) = text.split_once('e').unwrap_or((&text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = [whole, fraction].concat();
    let zeros = all.len() - all.trim_start_matches('0').len();
    (
        all.trim_matches('0').to_owned(),
        power.parse::<i32>().unwrap_or(0) + whole.len() as i32 - zeros as i32 - 1,
    )
}
