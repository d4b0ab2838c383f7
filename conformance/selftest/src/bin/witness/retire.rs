//! Moves a goal to the history, for `new` and `clear`.

use std::fs;

use crate::goal::next_revision;
use crate::json::Json;
use crate::store::{MEMORY, Store};
use crate::switches::{defect, habit, within};
use crate::values::{self, now};
use crate::{Result, disk, record, refuse, require};

/// Archives the goal, then lets `vacate` replace or remove it. Returns the archive.
pub fn retire(
    store: &Store,
    goal: &Json,
    reason: &str,
    vacate: impl FnOnce() -> Result,
) -> Result<Json> {
    require(
        !(defect("blocked-cannot-retire") && goal["status"] == *"blocked"),
        "the goal is blocked",
    )?;
    let path = store
        .history_directory()
        .join(format!("{}.md", goal["id"].text()));

    if defect("current-before-archive") {
        vacancy(store, goal)?;
        store.lock.take()?;
        vacate()?;
        return archive(store, goal, reason);
    }
    let archived = match archive(store, goal, reason) {
        Err(crate::Stop::Failed(_)) if defect("archive-error-ignored") => goal.clone(),
        archived => archived?,
    };
    if defect("unlock-after-archive") {
        store.lock.unlock();
    }
    let vacated = vacate();
    let still_current = || {
        store
            .current()
            .is_ok_and(|current| current.as_ref() == Some(goal))
    };
    if vacated.is_err() && (defect("archive-rolled-back") || habit("rolls-back") && still_current())
    {
        fs::remove_file(path)?;
    }
    vacated?;
    if defect("interrupt-rolls-back") && crate::signals::caught() {
        fs::remove_file(
            store
                .history_directory()
                .join(format!("{}.md", goal["id"].text())),
        )?;
        return refuse("interrupted");
    }
    after_retirement(store, goal)?;
    Ok(archived)
}

/// Refuses unless the goal's archive may be written, and returns the provisional one if there is one.
fn vacancy(store: &Store, goal: &Json) -> Result<Option<Json>> {
    within("history-dir", || {
        disk::has_directory(&store.history_directory())
    })?;
    if defect("archive-name-overwritten") {
        return Ok(None);
    }
    let archive = store.archive(&format!("{}.md", goal["id"].text()))?;
    keep_newer(archive.as_ref(), goal)?;
    Ok(archive)
}

/// Refuses if the goal's archive holds work that the goal lacks.
pub fn keep_newer(archive: Option<&Json>, goal: &Json) -> Result {
    let Some(archive) = archive else {
        return Ok(());
    };
    let (archived, current) = (archive["revision"].integer(), goal["revision"].integer());
    let is_ahead = if archived == current {
        let (mut archive, mut goal) = (archive.clone(), goal.clone());
        archive.set("archived", Json::Null);
        archive.set("archive_reason", Json::Null);
        if !defect("reordered-archive-is-newer") {
            archive.rewrite(&Json::sort_keys);
            goal.rewrite(&Json::sort_keys);
        }
        archive != goal && !defect("sibling-archive-overwritten")
    } else if defect("archive-revisions-as-text") {
        archived.map(|number| number.to_string()) > current.map(|number| number.to_string())
    } else {
        archived > current
    };
    require(
        !is_ahead || defect("newer-archive-ignored"),
        "the goal's archive is ahead of it",
    )
}

pub fn archive(store: &Store, goal: &Json, reason: &str) -> Result<Json> {
    match vacancy(store, goal)? {
        Some(provisional) if defect("provisional-kept") => return Ok(provisional),
        Some(provisional)
            if defect("same-revision-provisional-kept")
                && provisional["revision"] == goal["revision"] =>
        {
            return Ok(provisional);
        }
        Some(_) if defect("provisional-refused") => return refuse("the archive exists"),
        _ => {}
    }
    let mut archive = goal.clone();
    archive.set(
        "archived",
        if defect("archived-copies-updated") {
            goal["updated"].clone()
        } else {
            now()
        },
    );
    archive.set(
        "archive_reason",
        if defect("always-replaced") {
            "replaced"
        } else {
            reason
        },
    );
    if defect("archive-touches-updated") {
        archive.set("updated", now());
    }
    if defect("archive-raises-revision") {
        archive.set("revision", next_revision(goal));
    }
    if defect("times-respelled") {
        archive.set(
            "updated",
            format!("{}Z", values::instant(goal["updated"].text())).as_str(),
        );
    }
    let path = store
        .history_directory()
        .join(format!("{}.md", goal["id"].text()));
    if defect("archive-copied-then-marked") {
        store.put("archive", &path, &record::encode(goal))?;
    }
    store.put(
        "archive",
        &path,
        &within("archive", || record::encode(&archive)),
    )?;
    Ok(archive)
}

/// Housekeeping that no conforming helper does.
fn after_retirement(store: &Store, goal: &Json) -> Result {
    let history = store.history_directory();
    if defect("retirement-drops-memory") && store.directory.join(MEMORY).exists() {
        fs::remove_file(store.directory.join(MEMORY))?;
    }
    if defect("retirement-drops-backup") {
        let _ = fs::remove_file(history.join(format!(
            "legacy-{}.md",
            goal["extensions"]["legacy_sha256"].text()
        )));
    }
    if defect("history-pruned-to-10") {
        for old in store.list()?.items().iter().skip(10) {
            fs::remove_file(history.join(format!("{}.md", old["id"].text())))?;
        }
    }
    let name = format!("{}.md", goal["previous_goal_id"].text());
    if let Some(mut older) = if defect("older-archive-restamped") {
        store.archive(&name)?
    } else {
        None
    } {
        older.set("archived", now());
        store.put("archive", &history.join(name), &record::encode(&older))?;
    }
    Ok(())
}
