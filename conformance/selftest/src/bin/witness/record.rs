//! A record as bytes: written one way, and refused unless it is spelled that way.

use crate::json::Json;
use crate::switches::{defect, habit, within};
use crate::validate::GOAL_KEYS;
use crate::{Result, Stop, body, parse, refuse, require, spell};

fn body_of(record: &Json) -> String {
    if record.get("entries").is_some() {
        body::memory(record)
    } else {
        body::goal(record)
    }
}

fn gap() -> &'static str {
    if defect("no-empty-line") { "" } else { "\n" }
}

pub fn encode(record: &Json) -> Vec<u8> {
    let mut ordered = record.clone();
    if habit("sorted-keys") || defect("goal-keys-sorted") {
        ordered.rewrite(&Json::sort_keys);
    }
    if habit("reversed-keys") {
        ordered.rewrite(&Json::reverse_keys);
    }
    let mut members = ordered.members().to_vec();
    if record["kind"] == *"goal" && !defect("goal-keys-sorted") && !defect("stored-order-kept") {
        members.sort_by_key(|(key, _)| GOAL_KEYS.iter().position(|known| known == key));
    }
    let lines: String = members
        .iter()
        .map(|(key, value)| match key.as_str() {
            "workspace" if defect("workspace-unescaped") => {
                format!("{key}: \"{}\"\n", value.text())
            }
            _ => format!("{key}: {}\n", within(key, || spell::value(value))),
        })
        .collect();
    format!("---\n{lines}---\n{}{}", gap(), body_of(record)).into_bytes()
}

pub fn decode(bytes: &[u8]) -> Result<Json> {
    let text = text(bytes)?;
    let Some(rest) = text.strip_prefix("---\n") else {
        return refuse("no frontmatter");
    };
    let parts = match () {
        () if defect("split-at-any-dashes") => rest
            .split_once("---")
            .map(|(a, b)| (a.trim_end(), &b[b.len().min(1)..])),
        () if defect("split-at-last-dashes") => rest.rsplit_once("\n---\n"),
        () if defect("body-ends-at-dashes") => rest
            .split_once("\n---\n")
            .map(|(a, b)| (a, b.split("\n---\n").next().unwrap_or(b))),
        () => rest.split_once("\n---\n"),
    };
    let Some((frontmatter, body)) = parts else {
        return refuse("the frontmatter does not end");
    };
    let mut record = Json::object([]);
    for line in frontmatter.split('\n') {
        if line.is_empty() && defect("blank-line-skipped")
            || line.starts_with('#') && defect("comment-skipped")
        {
            continue;
        }
        let (key, value) = member(line)?;
        require(
            record.get(key).is_none() || defect("repeated-line-wins"),
            "duplicate key",
        )?;
        record.set(key, value);
    }
    let in_order =
        record.members().iter().map(|(key, _)| key).eq(&GOAL_KEYS) || record["kind"] != *"goal";
    require(
        in_order || !defect("table-order-required"),
        "keys out of order",
    )?;
    let expected = [gap(), &body_of(&record)].concat();
    let matches = match () {
        () if defect("body-unchecked") => true,
        () if defect("body-compared-trimmed") => body.trim_end() == expected.trim_end(),
        () if defect("body-start-trimmed") => body.trim_start() == expected.trim_start(),
        () if defect("body-compared-by-prefix") => body.starts_with(&expected),
        () if defect("body-compared-by-length") => body.len() == expected.len(),
        () if defect("body-compared-to-nul") => {
            body.split('\0').next() == expected.split('\0').next()
        }
        () if defect("body-compared-by-lines") => body.lines().eq(expected.lines()),
        () => body == expected,
    };
    require(matches, "the body differs")?;
    Ok(record)
}

fn text(bytes: &[u8]) -> Result<String> {
    for (limited, mebibytes) in [
        (defect("stored-limit-1-mib"), 1),
        (defect("stored-limit-4-mib"), 4),
    ] {
        require(
            !(limited && bytes.len() > mebibytes << 20),
            "the file is too long",
        )?;
    }
    let text = match str::from_utf8(bytes) {
        Err(_) if !defect("stored-utf8-replaced") => return refuse("not UTF-8"),
        _ => String::from_utf8_lossy(bytes),
    };
    Ok(match () {
        () if defect("stored-bom-skipped") => text.trim_start_matches('\u{feff}').to_owned(),
        () if defect("stored-crlf-accepted") && text.starts_with("---\r") => {
            text.replace("\r\n", "\n")
        }
        () if defect("universal-newlines") => text.replace("\r\n", "\n").replace('\r', "\n"),
        () if defect("leading-space-skipped") => text.trim_start().to_owned(),
        () => text.into_owned(),
    })
}

fn member(line: &str) -> Result<(&str, Json)> {
    require(
        !(defect("line-limit-64k") && line.len() > 65_536),
        "the line is too long",
    )?;
    let parts = match () {
        () if defect("line-parts-trimmed") => line
            .split_once(':')
            .map(|(key, value)| (key.trim(), value.trim())),
        () => line.split_once(": "),
    };
    let (key, spelled) =
        parts.ok_or_else(|| Stop::Refused("not a `key: value` line".to_owned()))?;
    let value = match within(key, || parse::parse(spelled, 1)) {
        Err(_) if defect("bare-word-is-string") => return Ok((key, spelled.into())),
        parsed => parsed?,
    };
    let mut respelled = value.clone();
    match &mut respelled {
        _ if defect("nested-keys-respelled-sorted") => respelled.rewrite(&Json::sort_keys),
        _ if defect("integer-keys-respelled-first") => respelled.rewrite(&|value| {
            if let Json::Object(members) = value {
                members.sort_by_key(|(key, _)| key.parse::<u32>().unwrap_or(u32::MAX));
            }
        }),
        _ => {}
    }
    let respelled = within(key, || spell::value(&respelled));
    let unchecked = within(key, || defect("spelling-unchecked"));
    let same_length = defect("spelling-compared-by-length") && respelled.len() == spelled.len();
    require(
        respelled == spelled || unchecked || same_length,
        "a value is misspelled",
    )?;
    Ok((key, value))
}
