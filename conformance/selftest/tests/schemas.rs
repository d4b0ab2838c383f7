//! The JSON Schemas give the model's verdict on every input and record in the fixtures.
#![cfg(test)]

use std::collections::BTreeSet;
use std::time::UNIX_EPOCH;

use goal_fixtures::{Entry as Laid, Step};
use goal_spec::state::record::{self, Kind};
use goal_spec::state::{Call, Entry, Files, Fresh, Json, Refusal, legacy, step};

const ROOT: &str = "/sandbox";
const WORKSPACE: &str = "/sandbox/ws";
const SOME_ID: &str = "00000000-0000-4000-8000-000000000001";
/// What the schemas say that they cannot see.
const BEYOND_SCHEMAS: [&str; 5] = [
    "value.integer",
    "record.counts",
    "record.predecessor",
    "memory.distinct",
    "damage.workspace",
];
/// The validator holds numbers in 64 bits and recurses, and large values add nothing here.
const LARGEST: usize = 8192;

struct Schema {
    schemas: boon::Schemas,
    index: boon::SchemaIndex,
    verdicts: [usize; 2],
}

impl Schema {
    fn load(name: &str) -> Schema {
        let path = format!(
            "{}/../../spec/schemas/{name}.schema.json",
            env!("CARGO_MANIFEST_DIR")
        );
        let mut schemas = boon::Schemas::new();
        let index = boon::Compiler::new().compile(&path, &mut schemas).unwrap();
        Schema {
            schemas,
            index,
            verdicts: [0; 2],
        }
    }

    fn agrees<T>(&mut self, value: &Json, model: Result<T, Refusal>) {
        let Ok(instance) = serde_json::from_str(&value.to_string()) else {
            return;
        };
        if model
            .as_ref()
            .is_err_and(|refusal| BEYOND_SCHEMAS.contains(&refusal.rule))
        {
            return;
        }
        let valid = self.schemas.validate(&instance, self.index).is_ok();
        assert_eq!(
            valid,
            model.is_ok(),
            "{value}: the model says {:?}",
            model.err()
        );
        self.verdicts[usize::from(valid)] += 1;
    }

    fn saw_both_verdicts(&self) {
        assert!(
            self.verdicts.iter().all(|&count| count >= 5),
            "{:?}",
            self.verdicts
        );
    }
}

fn steps() -> impl Iterator<Item = Step> {
    goal_fixtures::embedded()
        .unwrap()
        .into_iter()
        .flat_map(|case| case.steps(ROOT).unwrap())
}

fn run(files: &Files, args: &[&str], input: &str) -> Result<Files, Refusal> {
    let call = Call::new([&["--workspace", WORKSPACE], args, &["--input", "-"]].concat())
        .with_stdin(input);
    let step = step(
        files,
        &call,
        &Fresh {
            id: SOME_ID.into(),
            ..Fresh::at(UNIX_EPOCH)
        },
    );
    step.outcome.clone().map(|_| step.next(files))
}

#[test]
fn input_schemas_agree_with_the_model() {
    let mut empty = Files::new(ROOT);
    empty.put("ws", Entry::Directory);
    let plain = r#"{"title": "T", "objective": "O", "next_action": "N",
        "criteria": [{"text": "C", "done": false, "evidence": []}]}"#;
    let started = run(&empty, &["start"], plain).unwrap();
    let mut schemas = [
        "start-input",
        "checkpoint-input",
        "remember-input",
        "migrate-input",
    ]
    .map(Schema::load);
    let [start, checkpoint, remember, migrate] = &mut schemas;

    let inputs: BTreeSet<Vec<u8>> = steps()
        .map(|step| step.stdin)
        .filter(|input| input.len() < LARGEST)
        .collect();
    for value in inputs.iter().filter_map(|input| Json::parse(input).ok()) {
        let input = value.to_string();
        start.agrees(&value, run(&empty, &["start"], &input));
        remember.agrees(
            &value,
            run(
                &started,
                &["remember", "--goal-id", SOME_ID, "--expected-revision", "0"],
                &input,
            ),
        );
        // Whether a status fits depends on the stored goal too.
        match run(
            &started,
            &[
                "checkpoint",
                "--goal-id",
                SOME_ID,
                "--expected-revision",
                "1",
            ],
            &input,
        ) {
            Err(refusal) if ["record.blocked", "record.completed"].contains(&refusal.rule) => {}
            verdict => checkpoint.agrees(&value, verdict),
        }
        let document = format!(
            "# Current Goal\n## Objective\n## Status\n{}\n## Definition of done\n## Constraints\n## Progress\n\
             ## Evidence\n## Next action\n## Blocker\n",
            value["status"].as_str().unwrap_or("active")
        );
        let mut old = empty.clone();
        old.put("ws/.use-goal/current.md", Entry::file(&document));
        migrate.agrees(
            &value,
            run(
                &old,
                &[
                    "migrate",
                    "--expected-sha256",
                    &legacy::sha256(document.as_bytes()),
                ],
                &input,
            ),
        );
    }
    schemas.iter().for_each(Schema::saw_both_verdicts);
}

#[test]
fn record_schemas_agree_with_the_model() {
    let [mut goal, mut memory] = ["goal", "memory"].map(Schema::load);
    let files: BTreeSet<Vec<u8>> = steps()
        .flat_map(|step| step.files.into_values().chain(step.after.into_values()))
        .filter_map(|entry| {
            if let Laid::File(bytes) = entry {
                Some(bytes)
            } else {
                None
            }
        })
        .filter(|bytes| bytes.len() < LARGEST)
        .collect();
    for value in files.iter().filter_map(|bytes| record::values(bytes).ok()) {
        // Spelled anew, so that only the values are on trial.
        let decode = |kind| record::decode(record::encode(&value).as_bytes(), kind, WORKSPACE);
        goal.agrees(
            &value,
            decode(if value["archived"].is_null() {
                Kind::Current
            } else {
                Kind::Archive
            }),
        );
        memory.agrees(&value, decode(Kind::Memory));
    }
    goal.saw_both_verdicts();
    memory.saw_both_verdicts();
}
