//! What happens when the process's surroundings fail it.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use assert_cmd::prelude::*;
use predicates::str::contains;

use crate::workspace::{HELPER, Workspace, extended};

#[test]
fn an_answer_that_cannot_be_written_is_a_failure() {
    let workspace = Workspace::started();
    // Broken like a pipe with no reader, but not undone by a descriptor that leaks into another test's child.
    let (broken, _reader) = UnixStream::pair().unwrap();
    broken.shutdown(Shutdown::Write).unwrap();
    let read_only = File::open(workspace.file("current.md")).unwrap();
    let mut outputs = vec![Stdio::from(OwnedFd::from(broken)), read_only.into()];
    outputs.extend(
        File::options()
            .write(true)
            .open("/dev/full")
            .map(Stdio::from),
    );
    for stdout in outputs {
        let mut read = Command::new(HELPER);
        read.current_dir(&workspace.path).arg("read").stdout(stdout);
        read.assert()
            .code(1)
            .stderr(contains("Cannot write the answer"));
    }
}

#[test]
fn a_file_size_limit_is_reported_and_loses_nothing() {
    let workspace = Workspace::started();
    let before = workspace.current();
    after(
        "ulimit -f 0",
        &workspace,
        "clear --goal-id ID --expected-revision 1",
    )
    .code(1)
    .stdout("")
    .stderr(contains("File too large"));
    assert_eq!(workspace.current(), before);
    assert_eq!(
        fs::read_dir(workspace.file("history")).unwrap().count(),
        0,
        "a temporary file is left"
    );
}

/// One end for the test, and a non-blocking one for the helper.
fn non_blocking() -> (UnixStream, Stdio) {
    let (ours, theirs) = UnixStream::pair().unwrap();
    theirs.set_nonblocking(true).unwrap();
    (ours, OwnedFd::from(theirs).into())
}

/// Both texts are far larger than a socket's buffer, and the test moves them in small pieces. So the helper
/// finds its input empty and its output full many times.
#[test]
fn non_blocking_streams_are_waited_for() {
    let workspace = Workspace::empty();
    let long = format!("\"{}\"", "x".repeat(4 << 20));
    let ((mut input, stdin), (mut output, stdout)) = (non_blocking(), non_blocking());
    let mut helper = Command::new(HELPER)
        .current_dir(&workspace.path)
        .args(["start", "--input", "-"])
        .stdin(stdin)
        .stdout(stdout)
        .spawn()
        .unwrap();
    for piece in extended(&long).as_bytes().chunks(512) {
        input.write_all(piece).unwrap();
    }
    input.shutdown(Shutdown::Write).unwrap();
    let (mut answer, mut piece) = (Vec::<u8>::new(), [0; 512]);
    while let length @ 1.. = output.read(&mut piece).unwrap() {
        answer.extend(&piece[..length]);
    }
    assert!(helper.wait().unwrap().success());
    assert!(answer == workspace.answer("read", "").as_bytes());
}

/// Runs the helper after a shell has changed its surroundings.
fn after(setup: &str, workspace: &Workspace, words: &str) -> assert_cmd::assert::Assert {
    Command::new("sh")
        .current_dir(&workspace.path)
        .args(["-c", &format!(r#"{setup}; exec "$@""#), "sh", HELPER])
        .arg("--workspace")
        .arg(&workspace.path)
        .args(words.replace("ID", &workspace.id).split(' '))
        .assert()
}

#[test]
fn a_removed_working_directory_closed_streams_and_low_limits_do_no_harm() {
    for setup in [
        "mkdir gone; cd gone; rmdir ../gone",
        "exec <&- >&- 2>&-",
        "ulimit -n 8; ulimit -s 256",
    ] {
        let workspace = Workspace::started();
        after(
            setup,
            &workspace,
            "clear --goal-id ID --expected-revision 1",
        )
        .success();
        assert!(workspace.answer("previous", "").contains(&workspace.id));
        assert_eq!(fs::read(workspace.file(".lock")).unwrap(), b"");
    }
}
