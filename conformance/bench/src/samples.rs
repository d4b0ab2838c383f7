//! Workspaces to measure on, all written by the reference.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::Bench;

/// A goal of ordinary size: its file has about 1.4 kB.
pub fn goal() -> Value {
    json!({
        "title": "Fix the rounding of refunds",
        "objective": "A refund and its charge round to the same amount, in every currency.",
        "agent": "bench",
        "criteria": [
            {"text": "One function rounds both.", "done": true, "evidence": ["Both call sites use `round_money`."]},
            {"text": "Half-cent cases are tested.", "done": false, "evidence": []},
            {"text": "The payment tests pass.", "done": false, "evidence": []},
        ],
        "constraints": ["Keep the public API."],
        "progress": ["Found the two call sites.", "Moved the rule into one function."],
        "next_action": "Add the half-cent tests.",
    })
}

pub struct Workspace {
    directory: TempDir,
    pub goal_id: String,
}

impl Workspace {
    /// A workspace with a current goal.
    pub fn started(bench: &Bench) -> Result<Self> {
        let mut workspace = Self {
            directory: bench.scratch()?,
            goal_id: String::new(),
        };
        let input = workspace.input(goal().to_string())?;
        let goal = answer(
            &mut bench
                .reference
                .call(workspace.path(), &["start", "--input", &input]),
        )?;
        workspace.goal_id = goal["id"]
            .as_str()
            .context("the goal has no id")?
            .to_owned();
        Ok(workspace)
    }

    /// A workspace with `count` archives: copies of a real one, with ids and times of their own in no order.
    pub fn with_archives(bench: &Bench, count: u32) -> Result<Self> {
        let workspace = Self::started(bench)?;
        let clear = [
            "clear",
            "--goal-id",
            &workspace.goal_id,
            "--expected-revision",
            "1",
        ];
        answer(&mut bench.reference.call(workspace.path(), &clear))?;
        let archive = answer(&mut bench.reference.call(workspace.path(), &["previous"]))?;
        let archived = archive["archived"]
            .as_str()
            .context("the archive has no time")?;

        let history = workspace.path().join(".use-goal/history");
        let original = fs::read_to_string(history.join(format!("{}.md", workspace.goal_id)))?;
        for number in 1..count {
            let id = format!(
                "{:08x}-0000-4000-8000-000000000000",
                number.wrapping_mul(0x9e37_79b9)
            );
            let copy = original
                .replace(&workspace.goal_id, &id)
                .replace(archived, &format!("2026-01-01T00:00:00.{number:06}Z"));
            fs::write(history.join(format!("{id}.md")), copy)?;
        }
        Ok(workspace)
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    /// Saves an input file, and gives its path.
    pub fn input(&self, bytes: impl AsRef<[u8]>) -> Result<String> {
        let path = self.path().join("input.json");
        fs::write(&path, bytes)?;
        Ok(path.to_str().context("--tmp-dir is not UTF-8")?.to_owned())
    }
}

pub fn answer(command: &mut Command) -> Result<Value> {
    let output = command
        .stdout(Stdio::piped())
        .output()
        .with_context(|| format!("cannot start {command:?}"))?;
    ensure!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// A speed is worth comparing only if the answers are the same.
pub fn ensure_agreement(bench: &Bench, workspace: &Workspace, command: &str) -> Result<()> {
    let [ours, theirs] = [&bench.reference, &bench.peer]
        .map(|helper| answer(&mut helper.call(workspace.path(), &[command])));
    ensure!(
        ours? == theirs?,
        "the peer gives another answer to `{command}`"
    );
    Ok(())
}
