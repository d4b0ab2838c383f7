//! A temporary workspace, and calls of the helper in it.

use std::fs;
use std::path::PathBuf;

use assert_cmd::Command;
use tempfile::TempDir;

pub const HELPER: &str = env!("CARGO_BIN_EXE_goal-state");

pub const LEGACY: &str = "# Current Goal\n\n## Objective\nO\n\n## Status\nactive\n\n## Definition of done\n\n\
                          ## Constraints\n\n## Progress\n\n## Evidence\n\n## Next action\n\n## Blocker\n";

/// A goal's input, with `more` members before the required ones.
pub fn goal(more: &str) -> String {
    let criteria = r#""criteria": [{"text": "C", "done": false, "evidence": []}]"#;
    format!(r#"{{{more} "title": "T", "objective": "O", "next_action": "N", {criteria}}}"#)
}

pub fn extended(value: &str) -> String {
    goal(&format!(r#""extensions": {{"x": {value}}},"#))
}

pub struct Workspace {
    pub path: PathBuf,
    /// The id of the first goal, for which `ID` stands in commands and messages.
    pub id: String,
    _directory: TempDir,
}

impl Workspace {
    pub fn empty() -> Self {
        let directory = tempfile::tempdir().unwrap();
        Self {
            path: directory.path().canonicalize().unwrap(),
            id: "ID".to_owned(),
            _directory: directory,
        }
    }

    pub fn started() -> Self {
        let mut workspace = Self::empty();
        let answer = workspace.answer("start --input -", goal(""));
        workspace.id = answer.split_once(r#""id": ""#).unwrap().1[..36].to_owned();
        workspace
    }

    pub fn holding(name: &str, bytes: impl AsRef<[u8]>) -> Self {
        let workspace = Self::empty();
        workspace.put(name, bytes);
        workspace
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.path.join(".use-goal").join(name)
    }

    pub fn put(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.file(name).parent().unwrap()).unwrap();
        fs::write(self.file(name), bytes).unwrap();
    }

    pub fn current(&self) -> String {
        fs::read_to_string(self.file("current.md")).unwrap()
    }

    pub fn edit(&self, old: &str, new: &str) {
        assert!(
            self.current().contains(old),
            "there is no {old:?} to replace"
        );
        self.put("current.md", self.current().replace(old, new));
    }

    pub fn command(&self, words: &str, stdin: impl Into<Vec<u8>>) -> Command {
        let mut command = Command::new(HELPER);
        command
            .current_dir(&self.path)
            .args(words.replace("ID", &self.id).split(' '))
            .write_stdin(stdin);
        command
    }

    pub fn answer(&self, words: &str, stdin: impl Into<Vec<u8>>) -> String {
        let done = self.command(words, stdin).assert().success().stderr("");
        String::from_utf8(done.get_output().stdout.clone()).unwrap()
    }

    /// Stderr, with the workspace and the goal's id masked.
    pub fn refusal(&self, words: &str, stdin: impl Into<Vec<u8>>) -> String {
        let refused = self.command(words, stdin).assert().code(1).stdout("");
        let stderr = String::from_utf8(refused.get_output().stderr.clone()).unwrap();
        stderr
            .replace(self.path.to_str().unwrap(), "WORKSPACE")
            .replace(&self.id, "ID")
    }
}
