//! `goal-conform` as its users meet it, with helpers that are one line of shell.
#![allow(clippy::unwrap_used)]

mod arguments;
mod broken_helpers;
mod formats;
mod merging;
mod saved_cases;

use std::process::Command;

use assert_cmd::assert::{Assert, OutputAssertExt};
use serde_json::Value;
use tempfile::TempDir;

const RUNNER: &str = env!("CARGO_BIN_EXE_goal-conform");
/// A report of version 1, which every later release must read. Its texts are as hostile as JSON allows.
const SAMPLE: &str = include_str!("sample-report.json");

/// A working directory, which holds the runner's cache too.
struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.0.path())
            .env("XDG_CACHE_HOME", self.0.path());
        command.env_remove("CLICOLOR_FORCE").env_remove("NO_COLOR");
        command
    }

    fn conform(&self, args: &[&str]) -> Assert {
        self.command(RUNNER).args(args).assert()
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.0.path().join(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }
}

fn stdout(assert: &Assert) -> String {
    String::from_utf8(assert.get_output().stdout.clone()).unwrap()
}
