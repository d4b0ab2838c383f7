//! Texts, times and ids: telling them, and making new ones.

use std::ops::Range;
use std::process::Command;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use sha2::{Digest, Sha256};
use uuid::{Builder, Uuid};

use crate::json::Json;
use crate::switches::{defect, habit};

pub fn is_text(value: &Json) -> bool {
    match value {
        Json::String(text) if defect("blank-text-accepted") => !text.is_empty(),
        Json::String(text) if defect("multi-line-text-refused") && text.contains('\n') => false,
        Json::String(text) if defect("text-limit-4096") && text.len() > 4096 => false,
        Json::String(text) => {
            !text.chars().all(is_blank) || text.is_empty() && defect("empty-text-accepted")
        }
        Json::Null => defect("null-text-accepted"),
        _ => defect("any-type-is-text"),
    }
}

fn is_blank(character: char) -> bool {
    match character {
        '\u{1c}'..='\u{1f}' => !defect("separators-not-blank"),
        '\u{85}' if defect("next-line-not-blank") => false,
        '\u{a0}' | '\u{2007}' | '\u{202f}' if defect("no-break-spaces-not-blank") => false,
        '\u{feff}' => defect("bom-is-blank"),
        '\u{180e}' => defect("vowel-separator-is-blank"),
        '\u{200b}' => defect("zero-width-space-is-blank"),
        '\0'..='\u{8}' => defect("controls-are-blank"),
        _ => character.is_whitespace() && (character.is_ascii() || !defect("only-ascii-is-blank")),
    }
}

/// Whether `text` follows `pattern`, in which `#` stands for any character that `wanted` takes.
fn follows(text: &str, pattern: &str, wanted: impl Fn(char) -> bool) -> bool {
    text.chars().count() == pattern.len()
        && text.chars().zip(pattern.chars()).all(|(got, mark)| {
            if mark == '#' {
                wanted(got)
            } else {
                got == mark
            }
        })
}

/// What a pattern that ends in `$` looks at.
pub fn anchored(text: &str) -> &str {
    text.strip_suffix('\n')
        .filter(|_| defect("dollar-allows-newline"))
        .unwrap_or(text)
}

pub fn is_time(text: &str) -> bool {
    let text = match anchored(text) {
        text if defect("time-offset-accepted") => text.replace("+00:00", "Z"),
        text if defect("time-any-case") => text.to_uppercase(),
        text if defect("time-space-accepted") => text.replace(' ', "T"),
        text if defect("time-comma-accepted") => text.replace(',', "."),
        text if defect("time-zone-optional") && !text.ends_with('Z') => format!("{text}Z"),
        text if defect("time-any-digits") => {
            text.replace(|c: char| c.is_numeric() && !c.is_ascii(), "1")
        }
        text => text.to_owned(),
    };
    let Some((seconds, fraction)) = text
        .strip_suffix('Z')
        .and_then(|text| text.split_at_checked(19))
    else {
        return defect("time-unchecked");
    };
    let places = match () {
        () if defect("time-nanoseconds-accepted") => 1..=9,
        () if defect("time-bare-point-accepted") => 0..=6,
        () if defect("time-needs-six-digits") => 6..=6,
        () => 1..=6,
    };
    let digits = |digits: &str| {
        places.contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_digit())
    };
    let fraction_fits = match fraction {
        "" => !defect("time-needs-fraction"),
        _ => fraction.strip_prefix('.').is_some_and(digits),
    };
    fraction_fits
        && follows(seconds, "####-##-##T##:##:##", |c| c.is_ascii_digit())
        && is_on_calendar(seconds)
        || defect("time-unchecked")
}

fn is_on_calendar(time: &str) -> bool {
    let field = |range: Range<usize>| time[range].parse::<u32>().unwrap_or_default();
    let year = field(0..4);
    let leap = year % 4 == 0
        && (year % 100 != 0
            || year % 400 == 0 && !defect("no-leap-centuries")
            || defect("every-fourth-year-leaps"));
    let days = match field(5..7) {
        1..=12 if defect("every-month-has-31-days") => 31,
        2 => 28 + u32::from(leap),
        4 | 6 | 9 | 11 => 30,
        1..=12 => 31,
        _ => 0,
    };
    let years = match () {
        () if defect("year-zero-accepted") => 0..=9999,
        () if defect("years-from-100") => 100..=9999,
        () if defect("years-to-2262") => 1..=2262,
        () => 1..=9999,
    };
    years.contains(&year)
        && (1..=days).contains(&field(8..10))
        && field(11..13) <= 23 + u32::from(defect("hour-24-accepted"))
        && field(14..16) <= 59
        && field(17..19) <= 59 + u32::from(defect("leap-second-accepted"))
}

/// A valid time, spelled so that text order is time order.
pub fn instant(time: &str) -> String {
    let bare = time.trim_end_matches('Z');
    format!(
        "{:0<26}",
        if bare.contains('.') {
            bare.to_owned()
        } else {
            format!("{bare}.")
        }
    )
}

pub fn now() -> Json {
    static FIRST: OnceLock<SystemTime> = OnceLock::new();
    let moment = if defect("clock-read-each-time") {
        SystemTime::now()
    } else {
        *FIRST.get_or_init(SystemTime::now)
    };
    let moment = if defect("clock-an-hour-behind") {
        moment - Duration::from_secs(3600)
    } else {
        moment
    };
    let time = humantime::format_rfc3339_micros(moment).to_string();
    let calendar = |format| {
        time.parse::<jiff::Timestamp>()
            .unwrap_or_default()
            .strftime(format)
            .to_string()
    };
    Json::String(match () {
        () if defect("now-in-milliseconds") => format!("{}Z", &time[..23]),
        () if defect("now-without-final-zeros") => format!("{}Z", time[..26].trim_end_matches('0')),
        () if defect("twelve-hour-clock") => calendar("%Y-%m-%dT%I:%M:%S") + &time[19..],
        () if defect("week-based-year") => calendar("%G-%m-%dT%H:%M:%S") + &time[19..],
        () if defect("whole-second-has-no-fraction") => time.replace(".000000", ""),
        () if defect("microseconds-rounded-up") => {
            let nanoseconds = moment
                .duration_since(UNIX_EPOCH)
                .unwrap_or_default()
                .subsec_nanos();
            format!("{}.{:06}Z", &time[..19], (nanoseconds + 500) / 1000)
        }
        () if defect("now-in-local-time") => local_seconds().unwrap_or_default() + &time[19..],
        () if habit("second-clock") => format!("{}.000000Z", &time[..19]),
        () if habit("millisecond-clock") => format!("{}000Z", &time[..23]),
        () => time,
    })
}

fn local_seconds() -> Option<String> {
    let printed = Command::new("date")
        .arg("+%Y-%m-%dT%H:%M:%S")
        .output()
        .ok()?;
    Some(String::from_utf8_lossy(&printed.stdout).trim().to_owned())
}

pub fn is_id(text: &str) -> bool {
    let text = anchored(text);
    let any_case = defect("id-any-case") || defect("id-written-upper-case");
    let hex = |c: char| c.is_ascii_hexdigit() && (!c.is_ascii_uppercase() || any_case);
    let digit = |c: char| hex(c) || c.is_ascii_lowercase() && defect("id-any-letter");
    match () {
        () if defect("id-unchecked") => true,
        () if defect("id-any-form") => Uuid::try_parse(text).is_ok() && text == text.to_lowercase(),
        () if defect("id-version-4-only") => {
            follows(text, "########-####-4###-####-############", digit)
        }
        () if defect("nil-id-refused") && text == Uuid::nil().to_string() => false,
        () => follows(text, "########-####-####-####-############", digit),
    }
}

pub fn fresh_id(workspace: &str) -> Json {
    let seeded = |seed: &str| {
        Builder::from_random_bytes(Sha256::digest(seed)[..16].try_into().unwrap_or_default())
            .into_uuid()
    };
    let second = || {
        SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_secs()
            .to_string()
    };
    let id = match () {
        () if defect("id-unseeded") => seeded(""),
        () if defect("id-seeded-by-second") => seeded(&second()),
        () if defect("id-from-process-and-time") => {
            seeded(&format!("{} {:?}", std::process::id(), SystemTime::now()))
        }
        () if defect("id-from-workspace") => seeded(workspace),
        () if defect("id-version-7") => Uuid::from_u128(Uuid::new_v4().as_u128() | 0x3 << 76),
        () if defect("id-variant-unset") => Uuid::from_u128(Uuid::new_v4().as_u128() & !(1 << 63)),
        () => Uuid::new_v4(),
    };
    Json::String(if defect("id-written-upper-case") {
        format!("{id:X}")
    } else {
        id.to_string()
    })
}
