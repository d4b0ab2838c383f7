//! The `fs-faults` command, on real programs.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod command;
mod table;

use std::path::Path;
use std::process::Command;

use serde_json::Value;

struct Run {
    exit_code: i32,
    report: Value,
    printed: String,
}

/// `options` and then `--` and `program`, from `directory`.
fn run_from(directory: &Path, options: &[&str], program: &[&str]) -> Run {
    let place = tempfile::tempdir().unwrap();
    let json = place.path().join("report.json");
    let mut command = Command::new(env!("CARGO_BIN_EXE_fs-faults"));
    command
        .args(options)
        .arg("--json")
        .arg(&json)
        .arg("--")
        .args(program);
    // A flush is judged by its trace, so the tests need not wait for a disk.
    if Path::new("/dev/shm").is_dir() {
        command.env("TMPDIR", "/dev/shm");
    }
    let output = command.current_dir(directory).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    let report = std::fs::read(json).unwrap_or_else(|_| panic!("{printed}"));
    Run {
        exit_code: output.status.code().unwrap(),
        report: serde_json::from_slice(&report).unwrap(),
        printed,
    }
}

fn run(options: &[&str], program: &[&str]) -> Run {
    run_from(Path::new("/"), options, program)
}

fn shell(options: &[&str], script: &str) -> Run {
    run(options, &["sh", "-c", script])
}

impl Run {
    fn finding(&self, kind: &str) -> Option<&Value> {
        let mut findings = self.report["findings"].as_array().unwrap().iter();
        findings.find(|finding| finding["kind"] == kind)
    }

    #[track_caller]
    fn assert_kinds(&self, found: &[&str], not_found: &[&str]) {
        assert!(self.report["message"].is_null(), "{}", self.printed);
        for kind in found {
            assert!(self.finding(kind).is_some(), "no {kind}:\n{}", self.printed);
        }
        for kind in not_found {
            assert!(self.finding(kind).is_none(), "{kind}:\n{}", self.printed);
        }
    }

    #[track_caller]
    fn assert_incomplete(&self, cause: &str) {
        assert_eq!(
            (self.exit_code, &self.report["verdict"]),
            (3, &"incomplete".into()),
            "{}",
            self.printed
        );
        assert!(self.printed.contains(cause), "{}", self.printed);
    }
}
