//! The runner as a gate, on the reference helper with defects wrapped around it in shell.
#![cfg(test)]

mod action;
mod baselines;
mod early_deaths;
mod machine;
mod masking;
mod own_cases;
mod races;
mod repair;
mod replay;
mod verdicts;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use goal_selftest::{Run, binary};
use serde_json::Value;
use tempfile::TempDir;

/// Four cases, each of which calls one reader.
const READERS: [&str; 2] = ["--only", "lock/held-lets-*"];
const MEMORY_CASE: &str = "lock/held-lets-memory-through";

const NO_DEFECT: &str = "";
const MEMORY_IS_WRONG: &str = r#"case " $* " in *" memory "*) echo '{}'; exit;; esac"#;
const MEMORY_LITTERS: &str = r#"case " $* " in *" memory "*) : >litter;; esac"#;

/// A directory with a helper in it, whose defect can be changed between runs.
struct Port(TempDir);

impl Port {
    fn with(defect: &str) -> Self {
        let port = Self(
            tempfile::Builder::new()
                .prefix("it's a port")
                .tempdir()
                .unwrap(),
        );
        port.change(defect);
        port
    }

    /// `defect` is shell that runs before the reference, which it knows as `$reference`.
    fn change(&self, defect: &str) {
        let script = format!("reference=$1; shift\n{defect}\nexec \"$reference\" \"$@\"\n");
        fs::write(self.path("port.sh"), script).unwrap();
    }

    /// Adds an executable shell script. A child writes it, so that no other test's fork holds it open for writing.
    fn install(&self, name: &str, script: &str) {
        fs::write(self.path("source"), format!("#!/bin/sh\n{script}")).unwrap();
        let install = Command::new("install")
            .args([self.path("source"), self.path(name)])
            .status();
        assert!(install.unwrap().success());
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn conform(&self, args: &[&str], helper: &[PathBuf]) -> Run {
        let mut command = Command::new(binary("goal-conform"));
        command
            .current_dir(self.0.path())
            .env("XDG_CACHE_HOME", self.0.path());
        let finished = command
            .args(args)
            .args(["--json", "report.json"])
            .args(helper)
            .output()
            .unwrap();
        let output = String::from_utf8([finished.stdout, finished.stderr].concat()).unwrap();
        let report = serde_json::from_slice(&fs::read(self.path("report.json")).expect(&output))
            .expect(&output);
        assert_fits_the_schema(&report);
        Run {
            exit_code: finished.status.code().unwrap(),
            report,
            output,
        }
    }

    fn run(&self, options: &[&str]) -> Run {
        let helper = [
            "--".into(),
            "sh".into(),
            "port.sh".into(),
            binary("goal-state"),
        ];
        self.conform(&[&["run"], options].concat(), &helper)
    }

    fn run_readers(&self, options: &[&str]) -> Run {
        self.run(&[&READERS, options].concat())
    }

    /// Runs a line from a report, somewhere else.
    fn shell(&self, line: &str) -> Output {
        let mut command = Command::new("sh");
        command
            .args(["-c", line])
            .current_dir("/")
            .env("XDG_CACHE_HOME", self.0.path())
            .output()
            .unwrap()
    }
}

#[track_caller]
fn assert_exit(run: &Run, code: i32) {
    assert_eq!(run.exit_code, code, "{}", run.output);
}

fn ids<'a>(run: &'a Run, outcome: &str) -> Vec<&'a str> {
    run.cases(outcome)
        .iter()
        .map(|case| case["id"].as_str().unwrap())
        .collect()
}

/// The published schema lets later releases add keys. Here it may not, so that no key goes undescribed.
fn assert_fits_the_schema(report: &Value) {
    fn close(schema: &mut Value) {
        if schema.get("required").is_some() {
            schema["additionalProperties"] = false.into();
        }
        schema
            .as_object_mut()
            .into_iter()
            .flat_map(|object| object.values_mut())
            .for_each(close);
    }
    let mut schema = serde_json::from_str(include_str!("../../../report.schema.json")).unwrap();
    close(&mut schema);
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("urn:report", schema).unwrap();
    let index = compiler.compile("urn:report", &mut schemas).unwrap();
    schemas
        .validate(report, index)
        .map_err(|error| format!("{error:#}"))
        .unwrap();
}
