//! `goal-conform inspect` on directories as users leave them.
#![cfg(test)]

use std::fs;
use std::path::Path;

use assert_cmd::cargo::cargo_bin_cmd;
use goal_spec::state::{Call, Entry, Files, Fresh, record, step};
use predicates::str::contains;
use tempfile::TempDir;

const INPUT: &str = r#"{"title": "Tidy \u001b[31m", "objective": "O", "next_action": "N",
    "criteria": [{"text": "C", "done": false, "evidence": []}]}"#;
const LEGACY: &str = "# Current Goal\n## Objective\n## Status\npaused\n## Definition of done\n## Constraints\n\
    ## Progress\n## Evidence\n## Next action\n## Blocker\n";

fn id(number: usize) -> String {
    format!("00000000-0000-4000-8000-{number:012}")
}

struct Workspace {
    _keep: TempDir,
    files: Files,
}

impl Workspace {
    fn new() -> Self {
        let keep = tempfile::tempdir().unwrap();
        let mut files = Files::new(keep.path().canonicalize().unwrap().to_str().unwrap());
        files.put("ws", Entry::Directory);
        Self { _keep: keep, files }
    }

    fn path(&self) -> String {
        format!("{}/ws", self.files.root)
    }

    fn goal(&self, number: usize) -> String {
        let call = Call::new(["--workspace", "ws", "start", "--input", "-"]).with_stdin(INPUT);
        let fresh = Fresh {
            id: id(number),
            time: "2024-01-01T00:00:00.000000Z".into(),
        };
        record::encode(&step(&self.files, &call, &fresh).outcome.unwrap().answer)
    }

    fn archive(&self, number: usize) -> String {
        let archived = "archived: \"2024-01-02T00:00:00Z\"\narchive_reason: \"cleared\"";
        self.goal(number)
            .replace("archived: null\narchive_reason: null", archived)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = Path::new(&self.path()).join(".use-goal").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    fn inspect(&self) -> assert_cmd::assert::Assert {
        cargo_bin_cmd!("goal-conform")
            .args(["inspect", &self.path()])
            .assert()
    }
}

#[test]
fn each_file_gets_its_cause_its_line_and_a_way_out() {
    let workspace = Workspace::new();
    workspace.write("current.md", workspace.goal(1));
    workspace.write(".tmp-abc", "torn");
    workspace.write("memory.md", [0; 300]);
    let damage: [fn(String) -> String; 9] = [
        |file| file,
        |file| file,
        |file| file.replace('\n', "\r\n"),
        |file| file.replace("- [ ] C", "- [x] C"),
        |file| {
            file.replace(
                "revision: 1\n",
                "<<<<<<< HEAD\nrevision: 2\n=======\nrevision: 3\n>>>>>>> other\n",
            )
        },
        |file| file.replace("/ws\"", "/old\""),
        |file| file.replace("\"active\"", "\"done\""),
        |file| format!("\u{feff}{file}"),
        |_| String::new(),
    ];
    for (damage, number) in damage.into_iter().zip(1..) {
        workspace.write(
            &format!("history/{}.md", id(number)),
            damage(workspace.archive(number)),
        );
    }
    workspace.write("history/copy.md", workspace.archive(2));

    let stdout =
        String::from_utf8(workspace.inspect().code(1).get_output().stdout.clone()).unwrap();
    insta::assert_snapshot!(stdout.replace(&workspace.files.root, "ROOT"));
    assert!(
        !Path::new(&workspace.path())
            .join(".use-goal/.lock")
            .exists()
    );
}

#[test]
fn a_legacy_document_gets_its_hash_and_is_no_damage() {
    let workspace = Workspace::new();
    workspace.write("current.md", LEGACY);
    let sha256 = "e4f906e78cb9fcf7949d76f477dbf293ec2c7e316ba1212d4ce4098107669bc7";
    workspace
        .inspect()
        .success()
        .stdout(contains(format!("migrate --expected-sha256 {sha256}")));
}

#[test]
fn a_directory_without_state_is_not_called_sound() {
    let workspace = Workspace::new();
    fs::create_dir_all(format!("{}/src", workspace.path())).unwrap();
    workspace
        .inspect()
        .code(2)
        .stderr(contains("name the state directory"));
}
