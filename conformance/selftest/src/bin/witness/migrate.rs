//! The `migrate` command.

use sha2::{Digest, Sha256};

use crate::args::Args;
use crate::json::Json;
use crate::store::{CURRENT, Store};
use crate::switches::{defect, habit, within};
use crate::validate::STATUSES;
use crate::{Result, disk, goal, refuse, require, values};

const HEADINGS: [&str; 8] = [
    "Objective",
    "Status",
    "Definition of done",
    "Constraints",
    "Progress",
    "Evidence",
    "Next action",
    "Blocker",
];

pub fn migrate(store: &Store, args: &Args, input: &Json) -> Result<Json> {
    let read = within(CURRENT, || disk::read(&store.directory.join(CURRENT)))?;
    let Some(document) = read else {
        return if defect("migrate-starts") {
            goal::start(store, input)
        } else {
            refuse("there is nothing to migrate")
        };
    };
    if defect("migrate-is-idempotent") && document.starts_with(b"---\n") {
        return Ok(store.current()?.into());
    }
    let hashed = match () {
        () if defect("hash-of-trimmed-text") => document.trim_ascii(),
        () if defect("hash-of-first-64k") => &document[..document.len().min(65_536)],
        () if defect("hash-ends-at-nul") => {
            document.split(|byte| *byte == 0).next().unwrap_or_default()
        }
        () => &document,
    };
    let hash: String = Sha256::digest(hashed)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    let given = args
        .hex("--expected-sha256")
        .unwrap_or_else(|| hash.clone());
    let prefix = defect("hash-prefix-matches") && hash.starts_with(&given);
    let half =
        defect("hash-compared-by-half") && given.len() == 64 && given.get(..32) == hash.get(..32);
    require(
        given == hash || prefix || half || defect("hash-unchecked"),
        "the document has changed",
    )?;
    let status = status(&document)?;
    if defect("backup-before-check") {
        back_up(store, &document, &hash)?;
    }
    let goal = migrated(store, input, status, &hash)?;
    if defect("backup-last") {
        has_backup(store, &document, &hash)?;
        store.save(CURRENT, &goal)?;
        back_up(store, &document, &hash)?;
    } else {
        if defect("migration-marked-afterwards") {
            back_up(store, &document, &hash)?;
            store.save(CURRENT, &goal::fresh(store, input)?)?;
        }
        match back_up(store, &document, &hash) {
            Err(crate::Stop::Failed(_)) if defect("backup-error-ignored") => {}
            done => done?,
        }
        store.save(CURRENT, &goal)?;
    }
    Ok(goal)
}

/// The status of a legacy document. Anything else is refused.
fn status(document: &[u8]) -> Result<&'static str> {
    require(
        str::from_utf8(document).is_ok() || defect("legacy-utf8-unchecked"),
        "the document is not UTF-8",
    )?;
    let text = String::from_utf8_lossy(document);
    let breaks: &[char] = if defect("legacy-splitlines") {
        &['\n', '\u{b}', '\u{c}', '\u{85}', '\u{2028}']
    } else {
        &['\n']
    };
    let lines: Vec<_> = match habit("loose-legacy") {
        true => text
            .trim_start_matches('\u{feff}')
            .split(breaks)
            .map(|line| line.trim_end_matches([' ', '\r']))
            .collect(),
        false => text.split(breaks).collect(),
    };
    let titled = match lines[0] {
        _ if defect("legacy-title-anywhere") => lines.contains(&"# Current Goal"),
        first if defect("legacy-title-by-prefix") => first.starts_with("# Current Goal"),
        first => first == "# Current Goal",
    };
    require(
        titled || defect("legacy-title-unchecked"),
        "not a legacy document",
    )?;
    require(
        has_headings(&lines),
        "the headings are not a legacy document's",
    )?;
    let mut section = lines
        .iter()
        .skip_while(|line| **line != "## Status")
        .skip(1);
    let word = section
        .find(|line| match () {
            () if defect("legacy-status-searched-for") => STATUSES.contains(line),
            () => !line.is_empty() || defect("legacy-status-on-next-line"),
        })
        .unwrap_or(&"");
    let more = section
        .take_while(|line| !line.starts_with("## "))
        .any(|line| !line.is_empty());
    require(
        !(more && defect("legacy-status-stands-alone")),
        "there is more than a status",
    )?;
    let word = if habit("loose-legacy") {
        word.trim_start_matches(' ')
    } else {
        word
    };
    let named = |status: &&str| match () {
        () if defect("legacy-status-by-prefix") => word.starts_with(status),
        () if defect("legacy-status-any-case") => word.eq_ignore_ascii_case(status),
        () => word == *status,
    };
    STATUSES
        .into_iter()
        .find(named)
        .map_or_else(|| refuse("the document has no status"), Ok)
}

fn has_headings(lines: &[&str]) -> bool {
    let deeper = |line: &&str| defect("legacy-subheadings-count") && line.starts_with("###");
    let mut found: Vec<_> = lines
        .iter()
        .filter_map(|line| line.strip_prefix("## ").or(deeper(line).then_some(line)))
        .collect();
    if defect("legacy-fences-respected") {
        let outside = lines
            .split(|line| line.starts_with("```"))
            .step_by(2)
            .flatten();
        found = outside
            .filter_map(|line| line.strip_prefix("## "))
            .collect();
    }
    if defect("legacy-indented-headings-count") {
        found = lines
            .iter()
            .filter_map(|line| line.trim_start().strip_prefix("## "))
            .collect();
    }
    if defect("legacy-extra-headings-accepted") {
        found.retain(|heading| HEADINGS.contains(heading));
    }
    if defect("legacy-repeated-headings-accepted") {
        let mut seen = std::collections::HashSet::new();
        found.retain(|heading| seen.insert(*heading));
    }
    if defect("legacy-headings-any-order") {
        found.sort_by_key(|heading| HEADINGS.iter().position(|known| known == heading));
    }
    if defect("legacy-headings-after-last-ignored") {
        found.truncate(HEADINGS.len());
    }
    let same = |(found, known): (&&str, &str)| {
        *found == known
            || defect("legacy-headings-any-case") && found.eq_ignore_ascii_case(known)
            || defect("legacy-headings-by-prefix") && found.starts_with(known)
    };
    (found.len() == HEADINGS.len() || defect("legacy-last-headings-optional"))
        && found.iter().zip(HEADINGS).all(same)
}

fn migrated(store: &Store, input: &Json, status: &str, hash: &str) -> Result<Json> {
    let mut input = input.clone();
    if defect("legacy-status-is-default") && input.get("status").is_none() {
        input.set("status", status);
    }
    let mut goal = goal::fresh(store, &input)?;
    require(
        goal["status"] == *status || defect("legacy-status-unchecked"),
        "the status is not the document's",
    )?;
    if !defect("migration-sets-started") {
        goal.set("started", Json::Null);
    }
    if defect("migration-links-predecessor") {
        let archives = disk::names(&store.history_directory())?;
        let ids = archives.iter().filter_map(|name| name.strip_suffix(".md"));
        goal.set(
            "previous_goal_id",
            ids.rev().find(|id| values::is_id(id)).map(Json::from),
        );
    }
    let mut extensions = if defect("migration-drops-extensions") {
        Json::object([])
    } else {
        goal["extensions"].clone()
    };
    let completed = status == "completed";
    for (key, value) in [
        ("legacy_sha256", hash.into()),
        ("timestamps_inferred", Json::Bool(completed)),
    ] {
        let omitted = value == Json::Bool(false) && defect("not-inferred-omitted");
        let overridden =
            extensions.get(key).is_some() && within(key, || defect("input-extensions-win"));
        if !omitted && !overridden {
            extensions.set(key, value);
        }
    }
    goal.set("extensions", extensions);
    goal::check(store, &goal)?;
    Ok(goal)
}

fn backup_path(store: &Store, hash: &str) -> std::path::PathBuf {
    store.history_directory().join(format!("legacy-{hash}.md"))
}

/// Whether the backup is there already. Other bytes under its name are refused.
fn has_backup(store: &Store, document: &[u8], hash: &str) -> Result<bool> {
    within("history-dir", || {
        disk::has_directory(&store.history_directory())
    })?;
    match within("backup", || disk::read(&backup_path(store, hash)))? {
        None => Ok(false),
        Some(_) if defect("backup-overwritten") => Ok(false),
        Some(_) if defect("existing-backup-refused") => refuse("the backup exists"),
        Some(_) if defect("existing-backup-trusted") => Ok(true),
        Some(bytes) if defect("backup-compared-by-length") && bytes.len() == document.len() => {
            Ok(true)
        }
        Some(bytes) => require(bytes == document, "the backup holds other bytes").map(|()| true),
    }
}

fn back_up(store: &Store, document: &[u8], hash: &str) -> Result {
    let path = backup_path(store, hash);
    if has_backup(store, document, hash)? && !habit("rewrites-backup") {
        // The writer that left it may not have lived to flush its name.
        return Ok(disk::flush_directory(disk::parent(&path))?);
    }
    if defect("backup-by-rename") {
        disk::make_directory(disk::parent(&path))?;
        std::fs::rename(store.directory.join(CURRENT), &path)?;
        return Ok(disk::flush_directory(disk::parent(&path))?);
    }
    let with_newline = [document.trim_ascii_end(), b"\n"].concat();
    store.put(
        "backup",
        &path,
        if defect("backup-newline-normalised") {
            &with_newline
        } else {
            document
        },
    )
}
