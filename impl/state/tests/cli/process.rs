//! What happens when the process's surroundings fail it.

use std::fs::{self, File};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use assert_cmd::prelude::*;
use predicates::str::contains;

use crate::workspace::{HELPER, Workspace};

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
    let mut shell = Command::new("sh");
    shell
        .current_dir(&workspace.path)
        .args(["-c", r#"ulimit -f 0; exec "$@""#, "sh", HELPER]);
    shell.args([
        "clear",
        "--goal-id",
        &workspace.id,
        "--expected-revision",
        "1",
    ]);
    shell
        .assert()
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
