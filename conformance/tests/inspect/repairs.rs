//! What `--fix` and `--adopt` do, and what they leave alone.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

use assert_cmd::Command;
use goal_spec::state::legacy;
use predicates::str::contains;

use crate::workspace::{LEGACY, Workspace, inspect};

fn crlf(file: &str) -> Vec<u8> {
    file.replace('\n', "\r\n").into()
}

fn with_backup() -> Workspace {
    let workspace = Workspace::lived();
    workspace.write(
        &format!("history/legacy-{}.md", legacy::sha256(LEGACY.as_bytes())),
        LEGACY,
    );
    workspace
}

#[test]
fn what_editors_do_is_undone_in_every_kind_of_file() {
    let damage: [fn(&str) -> Vec<u8>; 6] = [
        crlf,
        |file| format!("\u{feff}{file}").into(),
        |file| file.trim_end().into(),
        |file| format!("{file}\n").into(),
        |file| {
            format!("\u{feff}{file}")
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect()
        },
        |file| {
            crlf(
                format!("\u{feff}{file}")
                    .replace("## Objective\n", "## Objective\n\n")
                    .trim_end(),
            )
        },
    ];
    for damage in damage {
        let workspace = with_backup();
        let sound = workspace.records();
        workspace.damage_all(damage);
        workspace.assert_mends_to(&sound);
    }
}

#[test]
fn a_file_with_two_answers_stays_as_it_is_and_the_others_are_mended() {
    for (old, new) in [
        ("## Blocker\n", "## Blocker\nAsk Dana first.\n"),
        ("- [ ] C", "- [x] C"),
        ("next_action: \"N\"", "next_action: \"M\""),
        ("agent: null\n", "agent: null # ask first\n"),
        ("agent: null\n", "agent: null\nagent: \"x\"\n"),
        (
            "agent: null\n",
            "<<<<<<< a\nagent: null\n=======\nagent: \"x\"\n>>>>>>> b\n",
        ),
        ("\nN\n", "\n<<<<<<< a\nN\n=======\nM\n>>>>>>> b\n"),
        ("criteria_done: 0", "criteria_done: 1"),
    ] {
        let workspace = Workspace::lived();
        let mut expected = workspace.records();
        workspace.write("current.md", workspace.goal(1).replace(old, new));
        workspace.damage_all(crlf);
        expected.insert(
            "current.md".into(),
            workspace.records()["current.md"].clone(),
        );
        workspace.inspect(&["--adopt"]).code(1);
        assert!(workspace.records() == expected, "{new}");
    }
}

#[test]
fn deleting_the_body_chooses_the_frontmatter() {
    let workspace = Workspace::lived();
    let sound = workspace.records();
    let goal = workspace.goal(1);
    workspace.write("current.md", &goal[..goal.find("\n\n# ").unwrap()]);
    workspace.assert_mends_to(&sound);
}

#[test]
fn only_adopt_takes_over_a_moved_workspace() {
    let (old, new) = (Workspace::lived(), Workspace::lived());
    let sound = new.records();
    for (name, bytes) in old.records() {
        new.write(&name, bytes);
    }
    new.damage_all(crlf);
    assert!(
        new.text(&["--fix"], 1)
            .contains("ROOT/ws/.use-goal --adopt")
    );
    assert!(new.records() == old.records());
    new.inspect(&["--adopt"]).success();
    assert!(new.records() == sound);
    let kept = new.contents();
    assert!(
        old.records()
            .values()
            .all(|bytes| kept.values().any(|kept| kept == bytes))
    );
}

#[test]
fn adopt_does_not_guess_the_workspace_of_an_unusual_directory() {
    let workspace = Workspace::new();
    let state = workspace.path.join("docs/my goals");
    fs::create_dir_all(&state).unwrap();
    fs::write(state.join("current.md"), crlf(&workspace.goal(1))).unwrap();
    inspect(&state, &["--adopt"])
        .code(2)
        .stderr(contains("--workspace"));
    inspect(
        &state,
        &["--adopt", "--workspace", workspace.path.to_str().unwrap()],
    )
    .success()
    .stdout(contains("docs/my[[:space:]]goals/** -text"));
    assert_eq!(
        fs::read_to_string(state.join("current.md")).unwrap(),
        workspace.goal(1)
    );
}

#[test]
fn nothing_is_mended_while_a_writer_holds_the_lock() {
    let workspace = Workspace::lived();
    workspace.damage_all(crlf);
    let before = workspace.contents();
    let lock = File::create(workspace.file(".lock")).unwrap();
    lock.lock().unwrap();
    workspace
        .inspect(&["--fix"])
        .code(2)
        .stderr(contains("a writer holds"));
    workspace.inspect(&[]).code(1);
    assert!(workspace.contents() == before);
}

#[test]
fn nothing_is_written_through_a_symlink() {
    let workspace = Workspace::lived();
    workspace.damage_all(crlf);
    let before = workspace.records();
    let elsewhere = workspace.path.join("elsewhere");
    fs::create_dir(&elsewhere).unwrap();
    symlink(&elsewhere, workspace.file("originals")).unwrap();
    workspace
        .inspect(&["--fix"])
        .code(1)
        .stdout(contains("mending it failed"));
    assert!(workspace.records() == before);
    assert_eq!(fs::read_dir(&elsewhere).unwrap().count(), 0);

    symlink(workspace.file(""), elsewhere.join(".use-goal")).unwrap();
    inspect(&elsewhere, &["--adopt"])
        .code(2)
        .stderr(contains("symlink"));
}

#[test]
fn a_mended_file_keeps_its_mode_and_all_that_is_written_its_owner() {
    let workspace = Workspace::new();
    workspace.write("current.md", crlf(&workspace.goal(1)));
    fs::set_permissions(workspace.file("current.md"), Permissions::from_mode(0o640)).unwrap();
    if rustix::process::geteuid().is_root() {
        for name in ["", "current.md"] {
            chown(workspace.file(name), Some(1234), Some(1234)).unwrap();
        }
    }
    workspace.inspect(&["--fix"]).success();
    let status = |name: &str| fs::metadata(workspace.file(name)).unwrap();
    assert_eq!(status("current.md").mode() & 0o777, 0o640);
    for name in workspace
        .contents()
        .keys()
        .map(String::as_str)
        .chain([".lock", "originals"])
    {
        assert_eq!(status(name).uid(), status("").uid(), "{name}");
    }
}

#[test]
fn a_checkout_under_autocrlf_is_mended_and_the_given_line_prevents_a_repeat() {
    let workspace = with_backup();
    let sound = workspace.records();
    let commit_and_check_out = || {
        let script = "git init -q && git config core.autocrlf true && git add -A && rm -r .use-goal && git checkout .";
        let mut shell = Command::new("sh");
        shell
            .current_dir(&workspace.path)
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        for inherited in ["GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"] {
            shell.env_remove(inherited);
        }
        shell.args(["-c", script]).assert().success();
    };
    commit_and_check_out();
    workspace.assert_mends_to(&sound);

    // An original with LF line ends, which Git would convert if it could.
    workspace.write("memory.md", workspace.memory().trim_end());
    let report = workspace.report(&["--fix"]);
    let mut originals = workspace.contents();
    originals.retain(|name, _| name.starts_with("originals/"));
    commit_and_check_out();
    assert!(
        originals
            .iter()
            .all(|(name, bytes)| workspace.contents()[name] == *bytes)
    );

    workspace.assert_mends_to(&sound);
    let line = report["prevention"]["gitattributes"].as_str().unwrap();
    fs::write(workspace.path.join(".gitattributes"), line).unwrap();
    commit_and_check_out();
    assert!(workspace.records() == sound);
}
