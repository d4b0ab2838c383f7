//! `goal-conform fuzz` and `corpus`, against the reference and against helpers with known defects.
#![cfg(test)]

mod corpus;
mod finds;
mod outcomes;

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use goal_selftest::{Run, binary, conform};
use tempfile::TempDir;

type Helper = Vec<OsString>;

fn reference() -> Helper {
    vec![binary("goal-state").into()]
}

fn witness(defects: &[&str]) -> Helper {
    let switches = defects
        .iter()
        .flat_map(|defect| ["--fault".into(), defect.into()]);
    [binary("witness").into()]
        .into_iter()
        .chain(switches)
        .collect()
}

/// One search, and what it saved.
struct Search {
    run: Run,
    saved: TempDir,
}

impl Search {
    fn of(helper: &Helper, cases: u32, options: &[&str]) -> Self {
        let saved = tempfile::tempdir().unwrap();
        let (cases, directory) = (cases.to_string(), saved.path().to_str().unwrap());
        let arguments = [
            "fuzz",
            "--seed",
            "1",
            "--timeout",
            "2m",
            "--max-cases",
            &cases,
            "--save",
            directory,
        ];
        Self {
            run: conform(&[&arguments, options].concat(), helper),
            saved,
        }
    }

    /// The text of each saved case, by name.
    fn saved_cases(&self) -> Vec<String> {
        let mut paths: Vec<PathBuf> = fs::read_dir(&self.saved)
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect();
        paths.sort();
        paths
            .iter()
            .map(|path| fs::read_to_string(path).unwrap())
            .collect()
    }

    fn replay(&self, helper: &Helper) -> Run {
        conform(
            &[
                "run",
                "--timeout",
                "2m",
                "--cases",
                self.saved.path().to_str().unwrap(),
            ],
            helper,
        )
    }
}
