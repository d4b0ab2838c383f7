//! Builds valid records around any JSON value, has the reference write them, and reads them back four ways.

use goal_spec::state::{Command, Json, record, yaml};
use saphyr::{LoadableYamlNode, Scalar, Yaml};

use super::disk::MemoryDisk;
use super::request::{Place, Request, STARTED};
use super::tally::{self, Reach};
use super::values::{descendants, is_blank, object};

const PLACE: Place = Place::DEFAULT;

/// The `records` target. The value goes into `extensions`, and its strings into every text.
pub fn records(data: &[u8]) {
    let value = Json::parse(data).unwrap_or_else(|_| String::from_utf8_lossy(data).as_ref().into());
    let strings = descendants(&value)
        .into_iter()
        .filter(|value| value.as_str().is_some_and(|text| !is_blank(text)));
    let texts: Vec<Json> = strings.cloned().chain(["x".into()]).collect();
    let mut texts = texts.into_iter().cycle();
    let mut text = || texts.next().unwrap_or(Json::Null);

    let disk = MemoryDisk::new(STARTED.clone());
    let edits = edits(value, data.len(), &mut text);
    let goal = match write(&disk, Command::Checkpoint, &edits) {
        Ok(goal) => goal,
        Err(message) => {
            assert!(
                message.contains("over the limit") || message.contains("YAML"),
                "{message}"
            );
            return tally::count(Reach::Validation);
        }
    };
    tally::count(Reach::Accepted);
    assert_holds(&goal, &edits);
    assert_reads_back(&disk, Command::Read, "current.md", &goal);

    if data.len().is_multiple_of(3) {
        let note = object([
            ("id", "a".into()),
            ("kind", "fact".into()),
            ("text", text()),
            ("evidence", Json::Array(vec![text(), text()])),
            ("valid_when", text()),
            ("verified", Json::Null),
        ]);
        let memory = write(&disk, Command::Remember, &Json::Array(vec![note.clone()]))
            .expect("the note is valid");
        assert_holds(&memory["entries"].items()[0], &note);
        assert_reads_back(&disk, Command::Memory, "memory.md", &memory);

        assert_eq!(
            write(&disk, Command::Clear, &Json::Null).as_ref(),
            Ok(&goal),
            "a goal can be retired"
        );
        let name = format!("history/{}.md", goal["id"].as_str().unwrap_or_default());
        let archive = PLACE.values(&disk.files(), &name);
        assert_holds(&archive, &edits);
        assert_reads_back(&disk, Command::Previous, &name, &archive);
    }
}

fn edits(value: Json, choice: usize, text: &mut impl FnMut() -> Json) -> Json {
    let status = ["active", "paused", "blocked", "completed"][choice % 4];
    let completed = status == "completed";
    let mut list = |length: usize| Json::Array((0..length).map(|_| text()).collect());
    let (evidence, attempts, constraints, progress) =
        (list(2), list(2), list(choice % 3), list(choice % 5));
    let criterion = object([
        ("text", text()),
        ("done", Json::Bool(completed)),
        ("evidence", evidence),
    ]);
    let blocker = object([
        ("reason", text()),
        ("attempts", attempts),
        ("unblock_action", text()),
    ]);
    object([
        ("title", text()),
        ("objective", text()),
        ("next_action", text()),
        ("agent", text()),
        ("run_id", text()),
        ("status", status.into()),
        ("criteria", Json::Array(vec![criterion])),
        ("constraints", constraints),
        ("progress", progress),
        ("stop_reason", if completed { Json::Null } else { text() }),
        ("blocker", if completed { Json::Null } else { blocker }),
        ("extensions", object([("value", value)])),
    ])
}

fn write(disk: &MemoryDisk, command: Command, input: &Json) -> Result<Json, String> {
    let input = input.to_string();
    let answer = Request::new(command, PLACE, input.as_bytes())
        .informed(&disk.files())
        .execute(disk);
    Ok(
        Json::parse(answer.map_err(|error| error.to_string())?.as_bytes())
            .expect("the answer is JSON"),
    )
}

fn assert_holds(record: &Json, given: &Json) {
    given
        .members()
        .for_each(|(key, value)| assert_eq!(record[key.as_str()], *value, "{key}"));
}

fn assert_reads_back(disk: &MemoryDisk, reader: Command, name: &str, expected: &Json) {
    assert_eq!(
        write(disk, reader, &Json::Null).as_ref(),
        Ok(expected),
        "by the reference"
    );
    let files = disk.files();
    let file = str::from_utf8(PLACE.bytes(&files, name)).expect("a record is UTF-8");
    assert_eq!(file, record::encode(expected), "by the model");
    assert_eq!(
        yaml::disagreement(file.as_bytes()),
        None,
        "by libyaml, with the types of YAML 1.1 and 1.2"
    );

    let (frontmatter, _) = file
        .split_once("\n---\n")
        .expect("a record has a frontmatter");
    let documents = Yaml::load_from_str(frontmatter).expect("saphyr reads the frontmatter");
    assert!(
        same(&documents[0], expected),
        "saphyr, a YAML 1.2 parser, reads {documents:?}"
    );
}

fn same(yaml: &Yaml, json: &Json) -> bool {
    match (yaml, json) {
        (Yaml::Value(Scalar::Null), Json::Null) => true,
        (Yaml::Value(Scalar::Boolean(read)), Json::Bool(written)) => read == written,
        (Yaml::Value(Scalar::String(read)), Json::String(written)) => read == written,
        (Yaml::Value(Scalar::Integer(read)), Json::Integer(written)) => {
            read.to_string() == *written
        }
        (Yaml::Value(Scalar::FloatingPoint(read)), Json::Float(written)) => {
            read.to_bits() == written.to_bits()
        }
        // This parser has no integers past 64 bits.
        (Yaml::Value(Scalar::FloatingPoint(read)), Json::Integer(written)) => {
            written.parse::<i64>().is_err() && written.parse() == Ok(read.0)
        }
        (Yaml::Sequence(read), Json::Array(written)) => {
            read.len() == written.len()
                && read
                    .iter()
                    .zip(written)
                    .all(|(read, written)| same(read, written))
        }
        (Yaml::Mapping(read), Json::Object(written)) => {
            let mut pairs = read.iter().zip(written);
            read.len() == written.len()
                && pairs.all(|((key, read), (name, written))| {
                    key.as_str() == Some(name) && same(read, written)
                })
        }
        _ => false,
    }
}
