//! Legacy documents and their backups, which are known by their SHA-256.

use goal_spec::state::legacy;

use super::examine::Repair;
use super::finding::Finding;
use crate::text::diff;

/// What to do with a `current.md` that is a legacy document, or `None` if it is not one.
pub(super) fn migration(bytes: &[u8]) -> Option<(String, Finding)> {
    let document = legacy::read(bytes).ok()?;
    let sha256 = legacy::sha256(bytes);
    let odd = if document.open {
        ", spelled in a way that some helpers refuse"
    } else {
        ""
    };
    let finding = Finding::new(
        format!("it needs migrating; SHA-256 {sha256}"),
        "an earlier version of the skill",
    )
    .advice(format!(
        "Map it to a goal's input, then run: migrate --expected-sha256 {sha256} --input FILE"
    ));
    Some((
        format!("a legacy document, {}{odd}", document.status),
        finding,
    ))
}

/// Why a `current.md` that starts as a legacy document is not one.
pub(super) fn near_miss(bytes: &[u8]) -> Option<Finding> {
    if !bytes.starts_with(b"# Current Goal") {
        return None;
    }
    let why = legacy::read(bytes).err()?.reason;
    let finding = Finding::new(
        format!("it starts as a legacy document, but {why}"),
        "an edit by hand",
    );
    Some(finding.rule("damage.legacy").advice(
        "Mend it so that `migrate` takes it (goal-conform explain migrate.document), then inspect it again.",
    ))
}

/// Undoes what tools usually do, in every combination. Only the right bytes have the hash in the backup's name.
pub(super) fn restore(bytes: &[u8], sha256: &str) -> Option<Repair> {
    let undoings: [fn(&str) -> String; 6] = [
        |text| text.replace("\r\n", "\n"),
        without_lines_after_headings,
        |text| format!("{}\n", text.trim_end()),
        |text| text.trim_end().to_owned(),
        |text| text.replace('\n', "\r\n"),
        |text| format!("\u{feff}{text}"),
    ];
    let (found, ..) = encoding_rs::UTF_8.decode(bytes);
    let text = search(&found, &undoings, sha256)?;
    let [old, new] = [&*found, &text].map(|text| text.replace("\r\n", "\n"));
    let diff = diff::short(old.as_bytes(), new.as_bytes());
    Some(Repair { text, diff })
}

fn search(text: &str, undoings: &[fn(&str) -> String], sha256: &str) -> Option<String> {
    let Some((undo, rest)) = undoings.split_first() else {
        return (legacy::sha256(text.as_bytes()) == sha256).then(|| text.to_owned());
    };
    search(text, rest, sha256).or_else(|| {
        let undone = undo(text);
        if undone == text {
            None
        } else {
            search(&undone, rest, sha256)
        }
    })
}

fn without_lines_after_headings(text: &str) -> String {
    let mut kept = String::new();
    let mut follows_heading = false;
    for line in text.split_inclusive('\n') {
        if !(follows_heading && line == "\n") {
            kept += line;
        }
        follows_heading = line.starts_with("## ");
    }
    kept
}
