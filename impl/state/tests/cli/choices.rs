//! The reference's choice at the contract's Open points, where the suite accepts any.

use std::fs;
use std::os::unix::fs::symlink;

use crate::workspace::{LEGACY, Workspace, extended, goal};

#[test]
fn input_with_a_byte_order_mark_is_read() {
    let input = format!("\u{feff}{}", extended("\"é😀\""));
    let utf16 = |order: fn(u16) -> [u8; 2]| input.encode_utf16().flat_map(order).collect();
    for bytes in [
        input.clone().into_bytes(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ] {
        assert!(
            Workspace::empty()
                .answer("start --input -", bytes)
                .contains("{\"x\": \"é😀\"}")
        );
    }
}

#[test]
fn an_untidy_legacy_document_is_migrated_and_kept_exactly() {
    let untidy = [
        LEGACY.replace('\n', "\r\n"),
        format!("\u{feff}{LEGACY}"),
        LEGACY
            .replace("active", "  active ")
            .replace("## Progress", "## Progress  "),
        format!("{LEGACY}## \n"),
    ];
    for document in untidy {
        let workspace = Workspace::holding("current.md", &document);
        let advice = workspace.refusal("read", "");
        let sha256 = &advice.split_once("--expected-sha256 ").unwrap().1[..64];
        workspace.answer(
            &format!(
                "migrate --input - --expected-sha256 {}",
                sha256.to_uppercase()
            ),
            goal(""),
        );
        assert_eq!(
            fs::read_to_string(workspace.file(&format!("history/legacy-{sha256}.md"))).unwrap(),
            document
        );
    }
}

#[test]
fn a_revision_may_have_a_sign_or_leading_zeros() {
    let workspace = Workspace::started();
    workspace.answer(
        "checkpoint --goal-id ID --expected-revision 01 --input -",
        "{}",
    );
    workspace.answer(
        "checkpoint --goal-id=ID --expected-revision=+2 --input=-",
        "{}",
    );
    assert!(
        workspace
            .refusal("clear --goal-id ID --expected-revision -3", "")
            .contains("at revision 3")
    );
}

#[test]
fn clear_without_a_goal_takes_any_guards() {
    assert_eq!(
        Workspace::empty().answer("clear --goal-id nonsense --expected-revision -1", ""),
        "null\n"
    );
}

#[test]
fn abbreviated_repeated_and_misplaced_options_are_bad_arguments() {
    for words in [
        "--work . read",
        "--workspace . --workspace . read",
        "read --workspace .",
    ] {
        Workspace::empty()
            .command(words, "")
            .assert()
            .code(2)
            .stdout("");
    }
}

#[test]
fn an_empty_directory_name_is_refused() {
    for option in ["--workspace", "--state-dir"] {
        assert!(
            Workspace::empty()
                .refusal(&format!("{option}= read"), "")
                .contains(&format!("{option} is empty"))
        );
    }
}

#[test]
fn a_symlink_is_followed_above_the_state_directory_only() {
    let workspace = Workspace::started();
    symlink(".", workspace.path.join("here")).unwrap();
    assert_eq!(
        workspace.answer("--state-dir here/.use-goal read", ""),
        workspace.answer("read", "")
    );

    symlink(".use-goal", workspace.path.join("link")).unwrap();
    for name in ["link", "link/", "link/."] {
        assert!(
            workspace
                .refusal(&format!("--state-dir {name} read"), "")
                .contains("symlink")
        );
    }
    fs::remove_file(workspace.file(".lock")).unwrap();
    symlink("elsewhere", workspace.file(".lock")).unwrap();
    assert!(
        workspace
            .refusal("clear --goal-id ID --expected-revision 1", "")
            .contains("symlink")
    );
    assert!(!workspace.file("elsewhere").exists());
}

#[test]
fn history_skips_hidden_files_and_a_damaged_provisional_archive() {
    let workspace = Workspace::started();
    for name in [
        ".DS_Store",
        "._x.md",
        ".tmp-x.md",
        &format!("{}.md", workspace.id),
    ] {
        workspace.put(&format!("history/{name}"), "junk");
    }
    assert_eq!(workspace.answer("history", ""), "[]\n");
}

#[test]
fn what_yaml_cannot_carry_is_refused_in_input_but_read_in_a_file() {
    let key = |spelled: &str, times| format!("{{\"{}\": 0}}", spelled.repeat(times));
    for value in [
        "\"\u{fffe}\"".to_owned(),
        key("\u{ffff}", 1),
        key("é", 1023),
        key("\\n", 512),
    ] {
        assert!(
            Workspace::empty()
                .refusal("start --input -", extended(&value))
                .contains("YAML")
        );
        let workspace = Workspace::started();
        workspace.edit("extensions: {}", &format!("extensions: {{\"x\": {value}}}"));
        assert!(workspace.answer("read", "").contains(&value));
    }
    Workspace::empty().answer("start --input -", extended(&key("é", 1022)));
}
