//! The exported verdicts hold for a helper that had no part in making them.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use goal_selftest::binary;
use serde_json::Value;

const SEEDS_TRIED: usize = 15;

#[test]
fn the_reference_accepts_and_refuses_what_the_corpus_says() {
    let scratch = tempfile::tempdir().unwrap();
    let sandbox = scratch.path().canonicalize().unwrap();
    let (corpus, workspace) = (sandbox.join("corpus"), sandbox.join("ws"));
    let export = Command::new(binary("goal-conform"))
        .arg("corpus")
        .arg(&corpus)
        .arg("--sandbox")
        .arg(&sandbox)
        .output();
    assert!(export.unwrap().status.success());
    let verdicts: Value =
        serde_json::from_slice(&fs::read(corpus.join("verdicts.json")).unwrap()).unwrap();

    let mut sorted: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for seed in verdicts["seeds"].as_array().unwrap() {
        let file = seed["file"].as_str().unwrap();
        let kind = file.split('/').next().unwrap();
        sorted
            .entry((kind, seed["verdict"].as_str().unwrap()))
            .or_default()
            .push(corpus.join(file));
    }
    for kind in [
        "current",
        "archive",
        "memory",
        "legacy",
        "start-input",
        "checkpoint-input",
        "remember-input",
    ] {
        assert!(
            sorted.contains_key(&(kind, "accept")) && sorted.contains_key(&(kind, "refuse")),
            "{kind}"
        );
    }

    let uses = [
        ("current", ".use-goal/current.md", &["read"][..]),
        ("memory", ".use-goal/memory.md", &["memory"]),
        (
            "start-input",
            "input.json",
            &["start", "--input", "input.json"],
        ),
    ];
    for (kind, place, arguments) in uses {
        for verdict in ["accept", "refuse"] {
            let seeds = &sorted[&(kind, verdict)];
            for seed in seeds.iter().step_by(seeds.len().div_ceil(SEEDS_TRIED)) {
                fs::create_dir_all(workspace.join(".use-goal")).unwrap();
                fs::copy(seed, workspace.join(place)).unwrap();
                let output = Command::new(binary("goal-state"))
                    .args(arguments)
                    .current_dir(&workspace)
                    .output()
                    .unwrap();
                assert_eq!(
                    output.status.success(),
                    verdict == "accept",
                    "{}: {output:?}",
                    seed.display()
                );
                fs::remove_dir_all(&workspace).unwrap();
            }
        }
    }
}
