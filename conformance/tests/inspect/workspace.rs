//! A temporary workspace whose records come from the model.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use assert_cmd::assert::Assert;
use assert_cmd::cargo::cargo_bin_cmd;
use goal_spec::state::{Call, Entry, Files, Fresh, Json, record, step};
use serde_json::Value;
use tempfile::TempDir;

const INPUT: &str = r#"{"title": "Tidy \u001b[31m", "objective": "Say \"hi\"", "next_action": "N",
    "criteria": [{"text": "C", "done": false, "evidence": []}], "progress": ["One\r\nstep"],
    "extensions": {"big": 123456789012345678901234567890, "floats": [1.0, 1e-5, -0.0]}}"#;
const NOTES: &str = r#"[{"id": "a", "kind": "fact", "text": "T", "evidence": ["E"], "valid_when": "V", "verified": null}]"#;

pub const LEGACY: &str = "# Current Goal\n\n## Objective\nO\n\n## Status\npaused\n\n## Definition of done\nD\n\n\
    ## Constraints\nC\n\n## Progress\nP\n\n## Evidence\nE\n\n## Next action\nN\n\n## Blocker\nNone.\n";

/// Files by their path from the state directory.
pub type Contents = BTreeMap<String, Vec<u8>>;

pub fn id(number: usize) -> String {
    format!("00000000-0000-4000-8000-{number:012}")
}

pub fn archive_name(number: usize) -> String {
    format!("history/{}.md", id(number))
}

pub struct Workspace {
    _keep: TempDir,
    pub root: String,
    pub path: PathBuf,
}

impl Workspace {
    pub fn new() -> Self {
        let keep = tempfile::tempdir().unwrap();
        let root = keep.path().canonicalize().unwrap();
        fs::create_dir(root.join("ws")).unwrap();
        Self {
            _keep: keep,
            path: root.join("ws"),
            root: root.to_str().unwrap().to_owned(),
        }
    }

    /// With a goal, two archives and a memory.
    pub fn lived() -> Self {
        let workspace = Self::new();
        workspace.write("current.md", workspace.goal(1));
        workspace.write("memory.md", workspace.memory());
        for number in [2, 3] {
            workspace.write(&archive_name(number), workspace.archive(number));
        }
        workspace
    }

    fn answer(&self, number: usize, words: &str, input: &str, current: Option<String>) -> Json {
        let mut files = Files::new(&self.root);
        files.put("ws", Entry::Directory);
        if let Some(goal) = current {
            files.put("ws/.use-goal/current.md", Entry::file(goal));
        }
        let call =
            Call::new(format!("--workspace ws {words} --input -").split(' ')).with_stdin(input);
        let fresh = Fresh {
            id: id(number),
            time: "2024-01-01T00:00:00.000000Z".into(),
        };
        step(&files, &call, &fresh).outcome.unwrap().answer
    }

    pub fn goal(&self, number: usize) -> String {
        record::encode(&self.answer(number, "start", INPUT, None))
    }

    pub fn archive(&self, number: usize) -> String {
        self.archive_of(number, INPUT)
    }

    pub fn archive_of(&self, number: usize, input: &str) -> String {
        let mut goal = self.answer(number, "start", input, None);
        goal.set("archived", "2024-01-02T00:00:00Z");
        goal.set("archive_reason", "cleared");
        record::encode(&goal)
    }

    pub fn memory(&self) -> String {
        let remember = format!("remember --goal-id {} --expected-revision 0", id(1));
        record::encode(&self.answer(1, &remember, NOTES, Some(self.goal(1))))
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.path.join(".use-goal").join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.file(name).parent().unwrap()).unwrap();
        fs::write(self.file(name), bytes).unwrap();
    }

    pub fn damage_all(&self, damage: impl Fn(&str) -> Vec<u8>) {
        for (name, bytes) in self.records() {
            self.write(&name, damage(str::from_utf8(&bytes).unwrap()));
        }
    }

    /// Every file but the lock.
    pub fn contents(&self) -> Contents {
        let mut contents = Contents::new();
        for directory in ["", "history/", "originals/"] {
            for entry in fs::read_dir(self.file(directory)).into_iter().flatten() {
                let name = format!("{directory}{}", entry.unwrap().file_name().display());
                if name != ".lock" && self.file(&name).is_file() {
                    contents.insert(name.clone(), fs::read(self.file(&name)).unwrap());
                }
            }
        }
        contents
    }

    pub fn records(&self) -> Contents {
        let mut contents = self.contents();
        contents.retain(|name, _| name.ends_with(".md"));
        contents
    }

    pub fn inspect(&self, options: &[&str]) -> Assert {
        inspect(&self.path, options)
    }

    /// The text of a run that ends with `code`.
    pub fn text(&self, options: &[&str], code: i32) -> String {
        let stdout = self.inspect(options).code(code).get_output().stdout.clone();
        String::from_utf8(stdout)
            .unwrap()
            .replace(&self.root, "ROOT")
    }

    pub fn report(&self, options: &[&str]) -> Value {
        let run = self.inspect(&[options, &["--json"]].concat());
        serde_json::from_slice(&run.get_output().stdout).unwrap()
    }

    /// Checks that `--fix` brings back `sound`, keeps what it replaces, and has nothing to do a second time.
    pub fn assert_mends_to(&self, sound: &Contents) {
        let damaged = self.records();
        assert!(damaged != *sound, "nothing was damaged");
        let report = self.report(&["--fix"]);
        let mended = self.contents();
        for file in report["files"].as_array().unwrap() {
            let name = file["path"].as_str().unwrap();
            let Some(bytes) = sound.get(name) else {
                continue;
            };
            let [sound_text, damaged_text] =
                [bytes, &damaged[name]].map(|bytes| String::from_utf8_lossy(bytes));
            assert!(
                mended[name] == *bytes,
                "{file:#}\n{sound_text}\n{damaged_text}"
            );
            let original = file["original"]
                .as_str()
                .map_or(bytes, |original| &mended[original]);
            assert!(*original == damaged[name], "{name} was not kept");
        }
        assert!(self.records() == *sound);
        assert!(self.text(&["--fix"], 0).contains("Nothing was changed."));
        assert!(self.contents() == mended);
    }
}

pub fn inspect(directory: &Path, options: &[&str]) -> Assert {
    cargo_bin_cmd!("goal-conform")
        .arg("inspect")
        .arg(directory)
        .args(options)
        .assert()
}
