//! The rights, owners, links and ages of the files.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown, lchown};
use std::path::Path;
use std::sync::OnceLock;

use goal_spec::state::Command::{self, *};
use goal_spec::state::{Entry, Files};
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW};

use super::condition::{Aftermath, Condition, Needs, Setup, Tolerance};
use crate::text::shell;

/// The user and the group `nobody`.
const OTHER: u32 = 65534;
const WRITING: &[Command] = &[Checkpoint, Remember, New, Clear, Start, Migrate];
const LISTING: &[Command] = &[History, Previous, New, Clear, Start];
const RIGHTS: &[&str] = &["files.rights", "io.read-error"];
const ATTRIBUTES: &[&str] = &[
    "files.attributes",
    "retire.final",
    "files.bystanders",
    "history.order",
];

const fn limited(name: &'static str, tolerance: Tolerance, apply: fn(&mut Setup<'_>)) -> Condition {
    Condition::new(name, RIGHTS, apply).allowing(tolerance)
}

pub(super) const TABLE: &[Condition] = &[
    limited("rights=read-only", Tolerance::WriterRefuses, |setup| {
        chmod(setup, "a-w", "! -type l")
    }),
    limited(
        "rights=read-only-records",
        Tolerance::WriterRefuses,
        |setup| chmod(setup, "a-w", "-type f -name '*.md'"),
    )
    .on(WRITING),
    limited("rights=read-only-lock", Tolerance::WriterRefuses, |setup| {
        chmod(setup, "a-w", "-type f -name .lock")
    })
    .on(&[Read, Checkpoint, Clear]),
    limited(
        "rights=read-only-history",
        Tolerance::WriterRefuses,
        |setup| chmod(setup, "a-w", "-type d -name history"),
    )
    .on(&[History, New, Clear, Migrate]),
    limited("rights=unreadable-records", Tolerance::Refusal, |setup| {
        chmod(setup, "0", "-type f -name '*.md'")
    }),
    limited("rights=unreadable-archives", Tolerance::Refusal, |setup| {
        chmod(setup, "0", "-type f -path '*/history/*'")
    })
    .on(LISTING),
    limited("rights=unlistable-history", Tolerance::Refusal, |setup| {
        chmod(setup, "a-r", "-type d -name history")
    })
    .on(LISTING),
    limited("rights=closed-history", Tolerance::Refusal, |setup| {
        chmod(setup, "a-x", "-type d -name history")
    })
    .on(LISTING),
    limited("rights=closed-directory", Tolerance::Refusal, |setup| {
        chmod(setup, "0", "-type d -name .use-goal")
    })
    .on(&[Read, Memory, History, Previous, Clear, Start]),
    // The state directory is there, so nothing has to be made in the workspace.
    limited("rights=read-only-workspace", Tolerance::Nothing, |setup| {
        if setup.fits(setup.files.entries.contains_key("ws/.use-goal")) {
            chmod(setup, "a-w", "-type d -name ws");
        }
    })
    .on(&[Read, Checkpoint, New]),
    Condition::new("rights=another-owner", &["files.owner"], |setup| {
        setup.disturb(&format!(r#"chown -hR {OTHER}:{OTHER} "$0""#));
    })
    .needing(Needs::Root)
    .on(&[
        Read, History, Checkpoint, Remember, New, Clear, Start, Start, Start, Remember, Remember,
        Migrate,
    ])
    .checking(taken_from_owner),
    Condition::new("umask=0", &["files.mode"], |setup| setup.shell("umask 0")).on(&[Start, Start]),
    Condition::new("links=two", ATTRIBUTES, link_twice),
    Condition::new("age=years", ATTRIBUTES, |setup| {
        touch(setup, "201506070809")
    }),
    Condition::new("age=future", ATTRIBUTES, |setup| {
        touch(setup, "203706070809")
    })
    .on(&[Read, Checkpoint, New, History]),
];

fn chmod(setup: &mut Setup<'_>, mode: &str, which: &str) {
    setup.call.unprivileged = true;
    setup.disturb(&format!(
        r#"find "$0" -depth {which} -exec chmod {mode} {{}} +"#
    ));
}

fn touch(setup: &mut Setup<'_>, time: &str) {
    setup.disturb(&format!(r#"find "$0" -exec touch -h -t {time} {{}} +"#));
}

/// As a backup by `cp -l` leaves them. The second names have to keep their bytes.
fn link_twice(setup: &mut Setup<'_>) {
    const MOST: usize = 12;
    let is_record =
        |(path, entry): &(&String, &Entry)| path.ends_with(".md") && entry.bytes().is_some();
    let mut records: Vec<_> = setup
        .files
        .entries
        .iter()
        .filter(is_record)
        .map(|(p, e)| (p.clone(), e.clone()))
        .collect();
    records.sort_by_key(|(path, _)| path.len());
    for (number, (path, entry)) in records.into_iter().take(MOST).enumerate() {
        setup.files.put(&format!("backup/{number}"), entry);
        setup.shell(&format!(
            r#"ln -f "$0"/{} "$0"/backup/{number}"#,
            shell::quote(path)
        ));
    }
}

fn taken_from_owner(seen: &Aftermath<'_>) -> Option<String> {
    let root = Path::new(&seen.before.root);
    let mut entries = walkdir::WalkDir::new(root)
        .sort_by_file_name()
        .into_iter()
        .flatten();
    let taken = entries.find(|entry| {
        entry
            .metadata()
            .is_ok_and(|metadata| metadata.uid() != OTHER)
    })?;
    let path = taken.path().strip_prefix(root).ok()?.display();
    Some(format!(
        "{path} now belongs to root, and no longer to the owner of the workspace"
    ))
}

/// Whether this user can give files to another, and then still use them. Root in a user namespace, or with
/// fewer capabilities, may not.
pub(crate) fn can_give_files_away() -> bool {
    let attempt = || {
        let file = tempfile::NamedTempFile::new()?;
        fchown(&file, Some(OTHER), Some(OTHER))?;
        let used = fs::write(&file, "")
            .and_then(|()| fs::set_permissions(&file, Permissions::from_mode(0o600)));
        fchown(&file, Some(0), None).and(used)
    };
    static CAN: OnceLock<bool> = OnceLock::new();
    *CAN.get_or_init(|| rustix::process::geteuid().is_root() && attempt().is_ok())
}

/// Gives everything in the sandbox back to its user, with the modes that it had and the present time.
pub(crate) fn restore(before: &Files) -> io::Result<()> {
    restore_entry(before, Path::new(&before.root))
}

fn restore_entry(before: &Files, path: &Path) -> io::Result<()> {
    let metadata = fs::symlink_metadata(path)?;
    if metadata.uid() == OTHER && can_give_files_away() {
        lchown(path, Some(0), Some(rustix::process::getegid().as_raw()))?;
    }
    let now = Timespec {
        tv_sec: 0,
        tv_nsec: UTIME_NOW,
    };
    let times = Timestamps {
        last_access: now,
        last_modification: now,
    };
    rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)?;
    if metadata.is_dir() {
        fs::set_permissions(path, Permissions::from_mode(metadata.mode() | 0o700))?;
        for entry in fs::read_dir(path)? {
            restore_entry(before, &entry?.path())?;
        }
    } else if metadata.is_file() {
        let relative = path
            .strip_prefix(&before.root)
            .unwrap_or(path)
            .to_string_lossy();
        let mode = match before.entries.get(&*relative) {
            Some(Entry::File { mode, .. }) => *mode,
            _ => metadata.mode() | 0o600,
        };
        fs::set_permissions(path, Permissions::from_mode(mode))?;
    }
    Ok(())
}
