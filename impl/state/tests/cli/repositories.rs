//! What merges, containers and checkouts do around a state directory.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use assert_cmd::Command;

use crate::workspace::{HELPER, LEGACY, Workspace, extended, goal};

const USER: u32 = 1234;
const GROUP: u32 = 4321;
const NOTE: &str = r#"[{"id": "a", "kind": "fact", "text": "T", "evidence": ["E"], "valid_when": "V", "verified": null}]"#;

fn guards(revision: usize) -> String {
    format!("--goal-id ID --expected-revision {revision}")
}

fn checkpoint(workspace: &Workspace, revision: usize, input: &str) {
    workspace.answer(&format!("checkpoint --input - {}", guards(revision)), input);
}

/// Retires the goal at `archived`, then puts `current` back as a merge would.
fn revive(workspace: &Workspace, archived: usize, current: &str) -> PathBuf {
    workspace.answer(&format!("clear {}", guards(archived)), "");
    workspace.put("current.md", current);
    workspace.file(&format!("history/{}.md", workspace.id))
}

fn assert_every_change_is_refused(workspace: &Workspace, archive: &Path, revision: usize) {
    let kept = fs::read(archive).unwrap();
    for command in ["clear", "new --input -", "checkpoint --input -"] {
        let refusal = workspace.refusal(&format!("{command} {}", guards(revision)), goal(""));
        assert!(refusal.contains("brought a retired goal back"), "{refusal}");
    }
    assert_eq!(fs::read(archive).unwrap(), kept);
    workspace.answer("read", "");
}

#[test]
fn an_archive_at_a_later_revision_is_neither_overwritten_nor_overtaken() {
    let workspace = Workspace::started();
    workspace.edit("revision: 1", "revision: 9");
    let old = workspace.current();
    checkpoint(&workspace, 9, r#"{"progress": ["Two days"]}"#);
    let archive = revive(&workspace, 10, &old);
    assert_every_change_is_refused(&workspace, &archive, 9);
}

#[test]
fn so_is_one_from_another_branch_at_the_same_revision() {
    let workspace = Workspace::started();
    let fork = workspace.current();
    checkpoint(&workspace, 1, r#"{"progress": ["Ours"]}"#);
    let ours = workspace.current();
    workspace.put("current.md", fork);
    checkpoint(&workspace, 1, r#"{"progress": ["Theirs"]}"#);
    let archive = revive(&workspace, 2, &ours);
    assert_every_change_is_refused(&workspace, &archive, 2);
}

#[test]
fn an_archive_that_differs_only_in_the_order_of_keys_is_provisional() {
    let workspace = Workspace::started();
    checkpoint(&workspace, 1, &extended(r#"[{"a": 1, "b": 2}]"#));
    let reordered = workspace
        .current()
        .replace(r#""a": 1, "b": 2"#, r#""b": 2, "a": 1"#);
    revive(&workspace, 2, &reordered);
    workspace.answer(&format!("clear {}", guards(2)), "");
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

fn owners(path: &Path) -> Vec<(PathBuf, u32, u32)> {
    let status = fs::metadata(path).unwrap();
    let mut found = vec![(path.to_owned(), status.uid(), status.gid())];
    for entry in fs::read_dir(path).into_iter().flatten() {
        found.extend(owners(&entry.unwrap().path()));
    }
    found
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

#[test]
fn all_that_root_makes_in_a_workspace_is_its_owners() {
    if !is_root() {
        return eprintln!("skipped: only root can write for another user");
    }
    let mut workspace = Workspace::empty();
    chown(&workspace.path, Some(USER), Some(GROUP)).unwrap();
    let answer = workspace.answer("--state-dir a/b start --input -", goal(""));
    workspace.id = answer.split_once(r#""id": ""#).unwrap().1[..36].to_owned();
    workspace.answer(
        &format!("--state-dir a/b remember --input - {}", guards(0)),
        NOTE,
    );
    workspace.answer(
        &format!("--state-dir a/b new --input - {}", guards(1)),
        goal(""),
    );
    let found = owners(&workspace.path);
    assert_eq!(found.len(), 8, "{found:?}");
    assert!(
        found
            .iter()
            .all(|&(_, user, group)| (user, group) == (USER, GROUP)),
        "{found:?}"
    );
}

#[test]
fn in_a_directory_that_anyone_may_write_the_record_tells_the_owner() {
    if !is_root() {
        return eprintln!("skipped: only root can write for another user");
    }
    let workspace = Workspace::holding("current.md", LEGACY);
    fs::create_dir(workspace.file("history")).unwrap();
    for directory in ["", "history"] {
        set_mode(&workspace.file(directory), 0o777);
    }
    chown(workspace.file("current.md"), Some(USER), Some(GROUP)).unwrap();
    let advice = workspace.refusal("read", "");
    let sha256 = &advice.split_once("--expected-sha256 ").unwrap().1[..64];
    workspace.answer(
        &format!("migrate --input - --expected-sha256 {sha256}"),
        goal(""),
    );
    for name in [
        "current.md",
        ".lock",
        &format!("history/legacy-{sha256}.md"),
    ] {
        assert_eq!(
            fs::metadata(workspace.file(name)).unwrap().uid(),
            USER,
            "{name}"
        );
    }
}

#[test]
fn a_strangers_file_beside_a_new_state_directory_gets_them_nothing() {
    if !is_root() {
        return eprintln!("skipped: only root can write for another user");
    }
    let workspace = Workspace::empty();
    set_mode(&workspace.path, 0o1777);
    fs::write(workspace.path.join(".lock"), "").unwrap();
    chown(workspace.path.join(".lock"), Some(USER), Some(GROUP)).unwrap();
    workspace.answer("start --input -", goal(""));
    assert!(
        owners(&workspace.file(""))
            .iter()
            .all(|&(_, user, _)| user == 0)
    );
}

#[test]
fn root_gives_away_no_file_that_is_linked_as_the_lock() {
    if !is_root() {
        return eprintln!("skipped: only root can write for another user");
    }
    let workspace = Workspace::started();
    chown(workspace.file(""), Some(USER), Some(GROUP)).unwrap();
    fs::hard_link(workspace.file(".lock"), workspace.path.join("roots")).unwrap();
    checkpoint(&workspace, 1, "{}");
    assert_eq!(fs::metadata(workspace.file(".lock")).unwrap().uid(), 0);
}

#[test]
fn read_only_files_and_a_read_only_lock_stop_no_writer() {
    let workspace = Workspace::started();
    let mut command = std::process::Command::new(HELPER);
    if is_root() {
        // The user may have no way to the build directory. A child copies, so that no test holds the copy open.
        let copy = workspace.path.join("helper");
        Command::new("cp").arg(HELPER).arg(&copy).assert().success();
        command = std::process::Command::new(copy);
        command.uid(USER).gid(GROUP);
        for directory in [&workspace.path, &workspace.file("")] {
            chown(directory, Some(USER), Some(GROUP)).unwrap();
        }
    }
    for name in [".lock", "current.md"] {
        set_mode(&workspace.file(name), 0o444);
    }
    command.current_dir(&workspace.path).arg("clear");
    command.args(guards(1).replace("ID", &workspace.id).split(' '));
    let mut command = Command::from_std(command);

    let held = fs::File::open(workspace.file(".lock")).unwrap();
    held.lock().unwrap();
    command
        .assert()
        .code(1)
        .stderr(predicates::str::contains("Another writer"));
    held.unlock().unwrap();
    command.assert().success();
    assert_eq!(workspace.answer("read", ""), "null\n");
}

#[test]
fn a_snapshot_made_of_hard_links_stays_as_it_was() {
    let workspace = Workspace::started();
    let (before, snapshot) = (workspace.current(), workspace.path.join("snapshot"));
    fs::hard_link(workspace.file("current.md"), &snapshot).unwrap();
    checkpoint(&workspace, 1, "{}");
    assert_eq!(fs::read_to_string(snapshot).unwrap(), before);
}
