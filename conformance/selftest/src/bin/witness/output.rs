//! Prints the answer or the refusal, and picks the exit code.

use std::env;
use std::io::{self, Write};
use std::process::ExitCode;

use crate::json::Json;
use crate::switches::{defect, habit, within};
use crate::{Result, Stop, spell, streams};

pub fn report(outcome: Result<Json>) -> ExitCode {
    if habit("verbose-stderr") {
        let _ = io::stderr().write_all(&b"debug: caf\xe9 \x1b[2m{\n".repeat(4000));
    }
    if habit("warnings-first") {
        complain(
            "(node:1) Warning: {\"experimental\": true}\n    at a place that is no stack trace",
        );
    }
    match outcome.and_then(|answer| Ok(within("stdout", || print(answer))?)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Stop::Usage(reason)) if defect("usage-is-refusal") => refusal(&reason),
        Err(Stop::Usage(reason)) => {
            if defect("usage-on-stdout") {
                println!("usage: witness COMMAND");
            }
            if !habit("silent-usage") {
                complain(&reason);
            }
            ExitCode::from(2)
        }
        Err(Stop::Failed(error))
            if defect("io-error-uncaught")
                || defect("unflushable-directory-uncaught")
                    && error.kind() == io::ErrorKind::InvalidInput =>
        {
            complain(&format!(
                "Traceback (most recent call last):\nOSError: {error}"
            ));
            ExitCode::FAILURE
        }
        Err(Stop::Failed(error)) => {
            let scope = if error.kind() == io::ErrorKind::WouldBlock {
                "busy"
            } else {
                "failure"
            };
            within(scope, || refusal(&error.to_string()))
        }
        Err(Stop::Refused(reason)) => refusal(&reason),
    }
}

fn complain(text: &str) {
    // There is nowhere left to report a failure to.
    let _ = writeln!(io::stderr(), "{text}");
}

fn refusal(reason: &str) -> ExitCode {
    let object = |reason: &str| spelled(&Json::object([("error", reason.into())]));
    let text = match () {
        () if defect("plain-error") => format!("error: {reason}"),
        () if defect("error-unescaped") => format!("{{\"error\": \"{reason}\"}}"),
        () if defect("empty-error") => object(""),
        () if defect("text-after-error") => object(reason) + "\nexit status 1",
        () if habit("odd-wording") => object(&format!(
            "Nein \u{2014} {{\"error\": \"\"}}\nTraceback: panicked at }} {reason}"
        )),
        () => object(reason),
    };
    match text.as_bytes().get(..200) {
        Some(start) if defect("message-cut-at-200-bytes") => {
            _ = io::stderr().write_all(&[start, b"\"}"].concat())
        }
        _ => complain(&text),
    }
    if defect("error-also-on-stdout") {
        println!("{text}");
    }
    ExitCode::from(match () {
        () if defect("refusal-exits-0") => 0,
        () if defect("refusal-exits-2") => 2,
        () if defect("refusal-exits-3") => 3,
        () => 1,
    })
}

fn print(mut answer: Json) -> io::Result<()> {
    answer.rewrite(&|value| match value {
        Json::Float(number) if defect("prints-whole-float-as-integer") && number.fract() == 0.0 => {
            *value = Json::Integer(format!("{number:.0}"));
        }
        Json::Integer(digits) if defect("prints-integer-through-double") => {
            *digits = format!("{:.0}", digits.parse::<f64>().unwrap_or_default());
        }
        Json::Array(items) if items.is_empty() && defect("prints-empty-list-as-null") => {
            *value = Json::Null
        }
        _ if habit("pretty-output") => value.sort_keys(),
        _ => {}
    });
    let mut text = spelled(&answer);
    let c_locale = || env::var("LC_ALL").is_ok_and(|locale| locale == "C" || locale == "POSIX");
    match () {
        () if defect("chatty-stdout") => text.insert_str(0, "Done.\n"),
        () if defect("null-prints-nothing") && answer.is_null() => text.clear(),
        () if defect("stdout-cut-at-64k") => text.truncate(text.floor_char_boundary(65_536)),
        () if defect("prints-raw-control") => text = text.replace("\\u001b", "\u{1b}"),
        () if defect("stdout-follows-locale") && c_locale() => {
            text = text.replace(|c: char| !c.is_ascii(), "?")
        }
        () if !habit("terse-output") => text.push('\n'),
        () => {}
    }
    let written = streams::write_stdout(&text);
    if defect("stdout-error-ignored") {
        Ok(())
    } else {
        written
    }
}

fn spelled(value: &Json) -> String {
    let (open, colon) = match () {
        () if habit("pretty-output") => ("\r\n\t", " : "),
        () if habit("terse-output") => ("", ":"),
        () => return spell::value(value),
    };
    let wrap = |left, parts: Vec<String>, right| {
        format!(
            "{left}{open}{}{open}{right}",
            parts.join(&format!(",{open}"))
        )
    };
    let string = |text: &str| {
        let escape = |unit: u16| match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii_alphanumeric() || byte == b' ' => {
                char::from(byte).to_string()
            }
            Ok(b'/') => "\\/".to_owned(),
            _ => format!("\\u{unit:04X}"),
        };
        let terse = habit("terse-output");
        if terse {
            serde_json::json!(text).to_string()
        } else {
            format!(
                "\"{}\"",
                text.encode_utf16().map(escape).collect::<String>()
            )
        }
    };
    match value {
        Json::String(text) => string(text),
        Json::Float(number) => format!("{number:E}"),
        Json::Array(items) => wrap('[', items.iter().map(spelled).collect(), ']'),
        Json::Object(members) => wrap(
            '{',
            members
                .iter()
                .map(|(key, value)| [string(key), spelled(value)].join(colon))
                .collect(),
            '}',
        ),
        _ => spell::value(value),
    }
}
