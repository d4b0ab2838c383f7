//! Faulty and oddly behaved helpers, and the tests that hold the suite against them.
//!
//! The library is what those tests share: it finds the workspace's binaries and runs `goal-conform`.

// Only tests call this library, and a panic is how a test fails.
#![allow(clippy::expect_used, clippy::panic)]

pub mod catalogue;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use serde_json::Value;

/// The groups that need a tracer.
pub const TRACED: [&str; 4] = ["crash", "io", "power", "race"];

/// The path of one of the workspace's binaries, built with the same profile as the running test.
pub fn binary(name: &str) -> PathBuf {
    let test = env::current_exe().expect("a running test has a path");
    let profile = test
        .parent()
        .and_then(Path::parent)
        .expect("tests run from target/PROFILE/deps");
    let path = profile.join(name);
    assert!(
        path.is_file(),
        "{} is not built: run `cargo test --workspace`, or `cargo build --workspace --bin {name}` first",
        path.display()
    );
    path
}

/// What one run of `goal-conform` said.
#[derive(Debug)]
pub struct Run {
    pub exit_code: i32,
    /// The JSON report.
    pub report: Value,
    /// Stdout, then stderr.
    pub output: String,
}

impl Run {
    /// The report's cases that have this outcome, such as `fail` or `warn`.
    pub fn cases(&self, outcome: &str) -> Vec<&Value> {
        let cases = self.report["cases"].as_array().into_iter().flatten();
        cases.filter(|case| case["outcome"] == outcome).collect()
    }

    /// The rules named by the cases that have this outcome, sorted and each once.
    pub fn rules(&self, outcome: &str) -> Vec<&str> {
        let lists = self
            .cases(outcome)
            .into_iter()
            .filter_map(|case| case["rules"].as_array());
        let mut rules: Vec<_> = lists.flatten().filter_map(Value::as_str).collect();
        rules.sort_unstable();
        rules.dedup();
        rules
    }
}

/// Runs `goal-conform ARGUMENTS --json FILE -- HELPER...`, where `arguments` starts with the subcommand.
pub fn conform(arguments: &[&str], helper: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Run {
    let scratch = tempfile::tempdir().expect("a temporary directory can be made");
    let report_path = scratch.path().join("report.json");
    let finished = Command::new(binary("goal-conform"))
        .args(arguments)
        .arg("--json")
        .arg(&report_path)
        .arg("--")
        .args(helper)
        .stdin(Stdio::null())
        // In memory where possible: the tests judge a flush by its trace, so need not wait for a disk.
        .envs(Some(("TMPDIR", "/dev/shm")).filter(|(_, path)| Path::new(path).is_dir()))
        .output()
        .expect("goal-conform starts");
    let output = String::from_utf8_lossy(&[finished.stdout, finished.stderr].concat()).into_owned();
    let (Some(exit_code), Ok(report)) = (finished.status.code(), fs::read(&report_path)) else {
        panic!(
            "goal-conform {arguments:?} left no report ({}):\n{output}",
            finished.status
        );
    };
    Run {
        exit_code,
        report: serde_json::from_slice(&report).expect("the report is JSON"),
        output,
    }
}
