//! Reads what `--input` names.

use std::io;
use std::path::Path;
use std::{fs, process};

use crate::args::Args;
use crate::json::Json;
use crate::switches::{defect, habit};
use crate::validate::GOAL_KEYS;
use crate::{Result, Stop, parse, require, streams, surroundings};

const MEBIBYTE: usize = 1 << 20;

/// The input, or null for a command that has none.
pub fn read(args: &Args, workspace: &str) -> Result<Json> {
    let Some(source) = args.get("--input") else {
        return Ok(Json::Null);
    };
    let bytes = bytes(source, workspace)?;
    require(
        !(habit("minimum-limits") && bytes.len() > MEBIBYTE),
        "the input is too long",
    )?;
    require(
        !(defect("input-limit-exclusive") && bytes.len() >= MEBIBYTE),
        "the input is too long",
    )?;
    let text = decode(bytes, source)?;
    let text = match () {
        () if defect("input-ends-at-nul") => text.split('\0').next().unwrap_or_default(),
        () if defect("input-cut-at-limit") => &text[..text.floor_char_boundary(16 * MEBIBYTE)],
        () if defect("input-first-line-only") => text.lines().next().unwrap_or_default(),
        () if defect("input-trimmed") => text.trim(),
        () if defect("empty-input-is-object") && text.is_empty() => "{}",
        () => &text,
    };
    let parsed = parse::parse(text, 0);
    if parsed.is_err() && defect("abort-on-bad-json") {
        process::abort();
    }
    let mut input = parsed?;
    input.rewrite(&spoil);
    require(
        !habit("refuses-yaml-values") || yaml_can_carry(&input),
        "YAML cannot carry a value",
    )?;
    Ok(input)
}

fn bytes(source: &str, workspace: &str) -> io::Result<Vec<u8>> {
    if source == "-" && !defect("no-stdin") {
        let mut bytes = streams::read_stdin()?;
        if defect("stdin-one-read") {
            bytes.truncate(65_536);
        }
        return Ok(bytes);
    }
    let base = Path::new(if defect("input-relative-to-workspace") {
        workspace
    } else {
        ""
    });
    let path = base.join(surroundings::named(source));
    match fs::read(&path) {
        Ok(mut bytes) if defect("input-sized-by-stat") => {
            bytes.truncate(path.metadata()?.len() as usize);
            Ok(bytes)
        }
        Err(_) if defect("missing-input-is-object") => Ok(b"{}".to_vec()),
        read => read,
    }
}

fn decode(bytes: Vec<u8>, source: &str) -> Result<String> {
    if defect("utf8-replaced") || defect("stdin-utf8-replaced") && source == "-" {
        return Ok(String::from_utf8_lossy(&bytes).into_owned());
    }
    if defect("file-utf8-replaced") && source != "-" {
        return Ok(String::from_utf8_lossy(&bytes).into_owned());
    }
    if defect("chunks-decoded-apart") && str::from_utf8(&bytes).is_ok() {
        return Ok(bytes.chunks(65_536).map(String::from_utf8_lossy).collect());
    }
    let text =
        String::from_utf8(bytes).map_err(|_| Stop::Refused("the input is not UTF-8".to_owned()))?;
    require(
        !(defect("replacement-character-refused") && text.contains('\u{fffd}')),
        "the input is not UTF-8",
    )?;
    Ok(match text.strip_prefix('\u{feff}') {
        _ if defect("every-bom-stripped") => text.replace('\u{feff}', ""),
        Some(rest) if habit("reads-bom") => rest.to_owned(),
        _ => text,
    })
}

/// What runtimes and well-meaning porters do to a value on its way in.
fn spoil(value: &mut Json) {
    match value {
        Json::String(text) if defect("text-trimmed") => *text = text.trim().to_owned(),
        Json::String(text) if defect("final-newline-lost") => {
            *text = text.trim_end_matches('\n').to_owned()
        }
        Json::String(text) if defect("text-crlf-normalised") => *text = text.replace("\r\n", "\n"),
        Json::String(text) if defect("text-composed") => *text = text.replace("e\u{301}", "\u{e9}"),
        Json::String(text) if defect("text-ends-at-nul") => {
            text.truncate(text.find('\0').unwrap_or(text.len()))
        }
        Json::String(text) if defect("text-cut-at-64k") => {
            text.truncate(text.floor_char_boundary(65_535))
        }
        Json::Array(items) if defect("repeated-items-dropped") => items.dedup(),
        Json::Object(members) if defect("null-members-dropped") => {
            members.retain(|(key, value)| {
                !value.is_null() || GOAL_KEYS.contains(&key.as_str()) || key == "verified"
            })
        }
        Json::Object(members) if defect("keys-trimmed") => members
            .iter_mut()
            .for_each(|(key, _)| *key = key.trim().to_owned()),
        Json::Array(items) if defect("list-cut-at-256") => items.truncate(256),
        _ => {}
    }
}

fn yaml_can_carry(value: &Json) -> bool {
    let plain = |text: &str| !text.contains(['\u{fffe}', '\u{ffff}']);
    let short = |key: &str| crate::spell::value(&key.into()).chars().count() <= 1024;
    plain(value.text())
        && value.items().iter().all(yaml_can_carry)
        && value
            .members()
            .iter()
            .all(|(key, value)| plain(key) && short(key) && yaml_can_carry(value))
}
