//! Both sides of each limit.

use std::fs::File;

use crate::workspace::{Workspace, extended, goal};

fn nested(levels: usize) -> String {
    "[".repeat(levels) + &"]".repeat(levels)
}

fn stored(value: &str) -> Workspace {
    let workspace = Workspace::started();
    workspace.edit("extensions: {}", &format!("extensions: {{\"x\": {value}}}"));
    workspace
}

#[test]
fn input_may_have_16_mib() {
    let mut input = goal("").into_bytes();
    input.resize(16 << 20, b' ');
    Workspace::empty().answer("start --input -", input.clone());
    input.push(b' ');
    assert!(
        Workspace::empty()
            .refusal("start --input -", input)
            .contains("16 MiB")
    );
}

#[test]
fn endless_input_is_refused() {
    assert!(
        Workspace::empty()
            .refusal("start --input /dev/zero", "")
            .contains("16 MiB")
    );
}

#[test]
fn a_stored_file_past_128_mib_is_refused() {
    let workspace = Workspace::started();
    File::options()
        .write(true)
        .open(workspace.file("current.md"))
        .unwrap()
        .set_len((128 << 20) + 1)
        .unwrap();
    assert!(workspace.refusal("read", "").contains("128 MiB"));
}

#[test]
fn a_goal_may_not_grow_too_large_to_archive() {
    let workspace = stored("\"\"");
    let room = (128 << 20) - workspace.current().len();
    workspace.edit("\"x\": \"", &format!("\"x\": \"{}", "x".repeat(room - 1)));
    let refusal = workspace.refusal(
        "checkpoint --input - --goal-id ID --expected-revision 1",
        "{}",
    );
    assert!(
        refusal.contains("would be over the limit of 128 MiB"),
        "{refusal}"
    );
}

#[test]
fn input_may_have_100_levels_and_a_file_200() {
    // The record and `extensions` are two of them.
    Workspace::empty().answer("start --input -", extended(&nested(98)));
    assert!(
        Workspace::empty()
            .refusal("start --input -", extended(&nested(99)))
            .contains("100 levels")
    );
    stored(&nested(198)).answer("clear --goal-id ID --expected-revision 1", "");
    assert!(
        stored(&nested(199))
            .refusal("read", "")
            .contains("200 in a stored file")
    );
}

#[test]
fn input_may_have_4000_digits_and_a_file_4300() {
    let integer = |digits| format!("-{}", "7".repeat(digits));
    assert!(
        Workspace::empty()
            .answer("start --input -", extended(&integer(4000)))
            .contains(&integer(4000))
    );
    assert!(
        Workspace::empty()
            .refusal("start --input -", extended(&integer(4001)))
            .contains("4000 digits")
    );
    assert!(
        stored(&integer(4300))
            .answer("read", "")
            .contains(&integer(4300))
    );
    assert!(
        stored(&integer(4301))
            .refusal("read", "")
            .contains("4300 in a stored file")
    );
}

fn at_revision(revision: &str) -> (Workspace, String) {
    let workspace = Workspace::started();
    workspace.edit("revision: 1", &format!("revision: {revision}"));
    (
        workspace,
        format!("--goal-id ID --expected-revision {revision}"),
    )
}

#[test]
fn revisions_do_not_overflow() {
    let longest = ("9".repeat(4299), format!("1{}", "0".repeat(4299)));
    let steps = [
        ("1899", "1900"),
        ("18446744073709551615", "18446744073709551616"),
        (&longest.0, &longest.1),
    ];
    for (before, after) in steps {
        let (workspace, guards) = at_revision(before);
        workspace.answer(&format!("checkpoint --input - {guards}"), "{}");
        assert!(
            workspace
                .answer("read", "")
                .contains(&format!("\"revision\": {after},"))
        );
    }
}

#[test]
fn the_last_revision_takes_no_checkpoint_but_can_be_retired() {
    let (workspace, guards) = at_revision(&"9".repeat(4300));
    assert!(
        workspace
            .refusal(&format!("checkpoint --input - {guards}"), "{}")
            .contains("4300 digits")
    );
    workspace.answer(&format!("clear {guards}"), "");
    assert!(workspace.answer("previous", "").contains(&workspace.id));
}

#[test]
fn the_longest_path_that_takes_a_goal_also_takes_its_archive() {
    let limit = nix::libc::PATH_MAX as usize - "/history/.md".len() - 36 - 1;
    let mut workspace = Workspace::empty();
    let room = limit - workspace.path.as_os_str().len() - 1;
    let parents = format!("{}/", "d".repeat(99)).repeat((room - 1) / 100);
    let longest = format!("--state-dir {parents}{}", "d".repeat(room - parents.len()));

    let refusal = workspace.refusal(&format!("{longest}d start --input -"), goal(""));
    assert!(refusal.contains("no room for the name of an archive"));
    let answer = workspace.answer(&format!("{longest} start --input -"), goal(""));
    workspace.id = answer.split_once(r#""id": ""#).unwrap().1[..36].to_owned();
    workspace.answer(
        &format!("{longest} clear --goal-id ID --expected-revision 1"),
        "",
    );
}
