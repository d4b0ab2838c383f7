//! A workspace that has been in use for years.

use goal_spec::state::Command::{self, *};
use goal_spec::state::{Entry, Files, Json, record};

use super::Session;
use super::scenes::{self, CURRENT, MEMORY, STATE_DIR, Scene};
use crate::helper::world::World;
use crate::run::case::{Case, CaseResult, Settings};

/// Past 1,000, 1,024, 2,000 and 2,048, which are the limits that people choose.
const MANY: usize = 2_100;
const VERY_MANY: usize = 11_000;

pub(crate) fn cases(settings: &Settings) -> Vec<Case> {
    let many = if settings.thorough { VERY_MANY } else { MANY };
    let history = [
        "history.lists",
        "history.scale",
        "retire.final",
        "start.predecessor",
    ];
    vec![
        aged(
            "history/thousands-of-archives",
            &history,
            "",
            &[History, Previous, Clear, Start],
            move |files| {
                scenes::add_archives(files, many);
            },
        ),
        aged(
            "history/few-descriptors",
            &history[1..2],
            "limit=descriptors",
            &[History, Previous, Clear, Start],
            |files| {
                scenes::add_archives(files, 150);
            },
        ),
        aged(
            "history/among-thousands-of-other-files",
            &["history.other-files", "write.leftover"],
            "",
            &[History, New],
            |files| {
                for number in 0..MANY / 2 {
                    for name in [format!(".tmp-{number}"), format!("legacy-{number:064}.md")] {
                        files.put(&format!("{STATE_DIR}/history/{name}"), Entry::file(""));
                    }
                }
            },
        ),
        aged(
            "memory/thousands-of-entries",
            &["memory.merges", "read.memory"],
            "",
            &[Remember, Memory],
            many_entries,
        ),
        aged(
            "lifecycle/long-lived-goal",
            &["checkpoint.keeps", "retire.archive"],
            "",
            &[Remember, New, Previous],
            long_lived,
        ),
    ]
}

fn aged(
    id: &str,
    rules: &[&'static str],
    world: &'static str,
    commands: &'static [Command],
    age: impl Fn(&mut Files) + Send + Sync + 'static,
) -> Case {
    Case::new(id, rules, move |context| {
        let mut session = Session::new(context)?;
        session.edit(|files| {
            Scene::Lived.build(files);
            age(files);
        })?;
        let mut findings = Vec::new();
        for (&command, tick) in commands.iter().zip(40..) {
            let call = scenes::call(session.files(), command, "at-last");
            let judged = session.run_in(&call, &World::parse(world)?, false)?;
            findings.extend(judged.findings());
            if context.waits.hung() {
                return Ok(findings.into());
            }
            if judged.breaks_a_must() && judged.world.is_plain() {
                session.put_right(&judged, &call, &scenes::fresh(tick))?;
            }
        }
        Ok(CaseResult::whole(findings))
    })
}

fn rewrite(files: &mut Files, path: &str, change: impl FnOnce(&mut Json)) {
    let bytes = files
        .entries
        .get(path)
        .and_then(Entry::bytes)
        .unwrap_or_default();
    let mut values = record::values(bytes).unwrap_or(Json::Null);
    change(&mut values);
    files.put(path, Entry::file(record::encode(&values)));
}

fn many_entries(files: &mut Files) {
    rewrite(files, MEMORY, |memory| {
        let first = memory["entries"]
            .items()
            .first()
            .cloned()
            .unwrap_or(Json::Null);
        let entry = |number| {
            let mut entry = first.clone();
            entry.set("id", format!("note-{}", MANY - number).as_str());
            entry
        };
        memory.set("entries", Json::Array((0..MANY).map(entry).collect()));
        memory.set("revision", 9_999);
    });
}

fn long_lived(files: &mut Files) {
    rewrite(files, CURRENT, |goal| {
        let step = |number| Json::from(format!("Step {}.", number % 1_500).as_str());
        goal.set("progress", Json::Array((0..VERY_MANY).map(step).collect()));
        goal.set("started", "2015-01-01T00:00:00.000000Z");
        goal.set("revision", 99_999);
    });
}
