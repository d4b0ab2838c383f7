//! Holds the golden cases and the model against each other, with no helper.

use std::time::SystemTime;

use anyhow::{Context as _, anyhow};
use goal_fixtures::{Exit, Step};
use goal_spec::state::{self, Ending, Entry, Files, Fresh, Observation};
use rayon::prelude::*;

use super::play::{entries, lay, makes_a_goal, take_call};
use super::*;
use crate::helper::process::{self, Output};

const ERROR: &[u8] = br#"{"error": "no"}"#;

fn output(code: i32, stdout: impl Into<Vec<u8>>, stderr: &[u8]) -> Output {
    Output {
        stdout: stdout.into(),
        stderr: stderr.into(),
        ..process::Exit::Code(code).into()
    }
}

/// The rules that the model finds broken by a failure that changes nothing.
fn broken_by(files: &Files, call: &Call, code: i32, stderr: &[u8]) -> Vec<&'static str> {
    let (began, ended) = (SystemTime::UNIX_EPOCH, SystemTime::UNIX_EPOCH);
    let seen = Observation {
        ending: Ending::Exit(code),
        stdout: b"",
        stderr,
        began,
        ended,
        after: files,
    };
    state::judge(files, call, &seen)
        .iter()
        .map(|violation| violation.rule)
        .collect()
}

fn agree(fixture: &fixtures::Case) -> anyhow::Result<()> {
    let mut files = Files::new("/an \"odd\"\\\tsandbox");
    files.put(fixtures::WORKSPACE, Entry::Directory);
    let mut goals_made = 0;
    for step in fixture.steps(&files.root)? {
        world_of(&step)?;
        lay(&mut files, entries(&step.files)?);
        let call = take_call(&mut step.clone())?;
        let fresh = Fresh {
            id: fixtures::fresh_id(goals_made + 1),
            time: fixtures::NOW.into(),
        };
        let model = state::step(&files, &call, &fresh);
        let next = model.next(&files);
        agree_on(fixture, &step, &model, &files, &next).context(step.location.clone())?;
        if let Ok(success) = &model.outcome {
            goals_made += usize::from(makes_a_goal(&call));
            files.own_writes =
                &files.own_writes | &success.changes.iter().map(|c| c.path.clone()).collect();
            files.entries = next.entries;
        } else if step.exit == Exit::Open {
            break;
        }
    }
    Ok(())
}

fn agree_on(
    fixture: &fixtures::Case,
    step: &Step,
    model: &state::Step,
    files: &Files,
    next: &Files,
) -> anyhow::Result<()> {
    let call = take_call(&mut step.clone())?;
    let names = |rule: &str| fixture.rules.iter().any(|own| own == rule);
    match &model.outcome {
        Ok(success) => {
            let answered = output(0, success.answer.to_string(), b"");
            expectation::check(step, &answered, next)
                .map_err(|mismatch| anyhow!("{mismatch:?}"))?;
            if let Some(change) = success
                .changes
                .iter()
                .find(|c| !step.after.contains_key(Path::new(&c.path)))
            {
                bail!("the model also changes {}", change.path);
            }
            // A helper that has taken an Open point is held to its choice in the steps that follow.
            let has_chosen =
                step.location != fixture.location && fixture.rules[0].starts_with("open.");
            if model.may_refuse() != (step.exit == Exit::Open)
                && !(has_chosen && model.may_refuse())
            {
                bail!("the model's `may_refuse` is {}", model.may_refuse());
            }
            // A case that a SHOULD could excuse has to say so, and one that is aimed at a MUST has no excuse.
            if !model.may_refuse()
                && let Some(rule) = broken_by(files, &call, 1, ERROR)
                    .into_iter()
                    .find(|rule| !is_must(rule))
                && fixture.rules[0] != rule
            {
                bail!("a refusal would break only {rule}");
            }
        }
        Err(refusal) if !names(refusal.rule) => {
            bail!(
                "the model refuses under {}: {}",
                refusal.rule,
                refusal.reason
            )
        }
        Err(refusal) if step.exit == Exit::Ok => bail!("the model refuses: {}", refusal.reason),
        Err(refusal) if !is_must(refusal.rule) && is_must(&fixture.rules[0]) => {
            bail!(
                "the case is aimed at a MUST, but depends on {}",
                refusal.rule
            )
        }
        Err(_) if step.exit == Exit::Any => {}
        Err(_) => {
            // A refusal that names every file also names the damaged one.
            let paths = Vec::from_iter(files.entries.keys().map(String::as_str)).join(" ");
            let error = serde_json::json!({ "error": format!("refused {paths}") }).to_string();
            for (code, stderr) in [(1, error.as_bytes()), (2, &b"usage"[..])] {
                let by_case = expectation::check(step, &output(code, "", stderr), files).is_ok();
                let by_model = broken_by(files, &call, code, stderr).is_empty();
                if by_case != by_model {
                    bail!(
                        "exit {code} is fine by the case: {by_case}, and by the model: {by_model}"
                    );
                }
            }
        }
    }
    Ok(())
}

#[test]
fn every_case_agrees_with_the_model() {
    let disagreements: Vec<String> = (fixtures::embedded().unwrap().par_iter())
        .filter_map(|fixture| {
            agree(fixture)
                .err()
                .map(|error| format!("{}: {error:#}", fixture.id))
        })
        .map(|line| line.chars().take(300).collect())
        .collect();
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
}

#[test]
fn every_case_is_in_a_golden_group() {
    for case in cases(&Settings::default()) {
        assert!(GROUPS.contains(&case.group()), "{}", case.id);
    }
}

#[test]
fn an_expectation_forgives_key_order_and_fresh_times_and_nothing_else() {
    let fixture = fixtures::embedded()
        .unwrap()
        .into_iter()
        .find(|case| case.id == "lifecycle/start")
        .unwrap();
    let step = fixture.steps("/sandbox").unwrap().remove(0);
    let passes = |old: &str, new: &str, in_file: bool| {
        let edit = |bytes: &[u8], apply: bool| {
            let text = String::from_utf8(bytes.to_vec()).unwrap();
            assert!(!apply || text.contains(old));
            if apply { text.replace(old, new) } else { text }
        };
        let mut files = Files::new("/sandbox");
        for (path, entry) in entries(&step.after).unwrap() {
            files.put(
                path,
                Entry::file(edit(entry.unwrap().bytes().unwrap(), in_file)),
            );
        }
        expectation::check(&step, &output(0, edit(&step.stdout, !in_file), b""), &files).is_ok()
    };
    for in_file in [true, false] {
        assert!(passes(
            fixtures::NOW,
            "2026-05-05T05:05:05.050505Z",
            in_file
        ));
        assert!(passes(
            r#""done": false, "evidence": []"#,
            r#""evidence": [], "done": false"#,
            in_file
        ));
        assert!(!passes("Fix the build", "Fix it", in_file));
        assert!(!passes(": 0", ": 0.0", in_file));
    }
    assert!(passes(", ", ",", false));
    assert!(!passes(", ", ",", true));
    assert!(!passes("None.", "None", true));
    assert!(expectation::check(&step, &output(1, "", ERROR), &Files::default()).is_err());
}
