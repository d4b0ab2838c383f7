//! Starting states, written by the model rather than by the helper, and valid calls for any state.

use goal_spec::state::{Call, Change, Command, Entry, Files, Fresh, Json, legacy, record, step};

pub(crate) const WORKSPACE: &str = "ws";
pub(crate) const STATE_DIR: &str = "ws/.use-goal";
pub(crate) const CURRENT: &str = "ws/.use-goal/current.md";
pub(crate) const MEMORY: &str = "ws/.use-goal/memory.md";
pub(crate) const LOCK: &str = "ws/.use-goal/.lock";

/// The id given to a command that needs one when there is no goal.
const NO_GOAL: &str = "00000000-0000-4000-8000-000000000000";

const LEGACY_DOCUMENT: &str = "# Current Goal\n\n## Objective\nRetire the old importer.\n\n## Status\nactive\n\n\
    ## Definition of done\n- [ ] No caller is left.\n\n## Constraints\nNone.\n\n## Progress\nNone.\n\n\
    ## Evidence\nNone.\n\n## Next action\nList the callers.\n\n## Blocker\nNone.\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scene {
    /// No state directory.
    Empty,
    /// A first goal, and nothing else.
    Goal,
    /// A second goal, the first one's archive, and memory.
    Lived,
    /// Two archives and memory, but no goal.
    Cleared,
    Legacy,
}

impl Scene {
    /// The scene in which `command` has the most to do.
    pub fn fit_for(command: Command) -> Scene {
        match command {
            Command::Start => Scene::Cleared,
            Command::Migrate => Scene::Legacy,
            _ => Scene::Lived,
        }
    }

    /// Adds the scene to a sandbox that holds an empty workspace.
    pub fn build(self, files: &mut Files) {
        use Command::{Checkpoint, Clear, New, Remember, Start};
        let story: &[Command] = match self {
            Scene::Empty => &[],
            Scene::Goal => &[Start],
            Scene::Lived => &[Start, Remember, New, Checkpoint],
            Scene::Cleared => &[Start, Remember, New, Clear],
            Scene::Legacy => return files.put(CURRENT, Entry::file(LEGACY_DOCUMENT)),
        };
        for (&command, tick) in story.iter().zip(1..) {
            changes(files, command, tick)
                .iter()
                .for_each(|change| files.apply(change));
            files.put(LOCK, Entry::file(""));
        }
    }
}

/// Adds the archives of this many earlier goals, each the successor of the last. Their ids are in no order.
pub(crate) fn add_archives(files: &mut Files, count: usize) {
    let mut first = Files::new(&files.root);
    first.put(WORKSPACE, Entry::Directory);
    Scene::Goal.build(&mut first);
    let bytes = first
        .entries
        .get(CURRENT)
        .and_then(Entry::bytes)
        .unwrap_or_default();
    let Ok(mut goal) = record::values(bytes) else {
        return;
    };
    goal.set("archive_reason", "replaced");
    for number in 0..count {
        let id = format!(
            "{:08x}-0a1c-4e5f-8a70-{number:012}",
            (number as u32 + 1).wrapping_mul(0x9e37_79b9)
        );
        // Past the few that any sort keeps in order, they tie in threes.
        let second = if number < 12 { number } else { number / 3 * 3 };
        let time = format!(
            "2023-07-14T{:02}:{:02}:{:02}.500000Z",
            second / 3600 % 24,
            second / 60 % 60,
            second % 60
        );
        let previous = if number == 0 {
            Json::Null
        } else {
            goal["id"].clone()
        };
        goal.set("previous_goal_id", previous);
        goal.set("id", id.as_str());
        goal.set("archived", time.as_str());
        files.put(
            &format!("{STATE_DIR}/history/{id}.md"),
            Entry::file(record::encode(&goal)),
        );
    }
}

/// An id and a time long ago. A later `tick` (up to 59) is a later time, with an id of its own.
pub(crate) fn fresh(tick: u8) -> Fresh {
    Fresh {
        id: format!("5ce2e0{tick:02x}-7d1c-4b6a-9f30-a1b2c3d4e5f6"),
        time: format!("2024-03-05T09:{tick:02}:00.250000Z"),
    }
}

/// What a valid `command` writes, in order, if run at that tick.
pub(crate) fn changes(files: &Files, command: Command, tick: u8) -> Vec<Change> {
    let outcome = step(
        files,
        &call(files, command, &format!("step-{tick}")),
        &fresh(tick),
    )
    .outcome;
    outcome.map(|success| success.changes).unwrap_or_default()
}

/// `command` with the guards that `files` ask for. `label`, which must do as an entry id, marks its input.
pub(crate) fn call(files: &Files, command: Command, label: &str) -> Call {
    let bytes = |path: &str| files.entries.get(path).and_then(Entry::bytes);
    let stored = |path: &str| bytes(path).and_then(|bytes| record::values(bytes).ok());
    let revision =
        |record: Option<&Json>| record.map_or("0".into(), |record| record["revision"].to_string());
    let goal = stored(CURRENT);
    let id = goal
        .as_ref()
        .and_then(|goal| goal["id"].as_str())
        .unwrap_or(NO_GOAL);
    let guards =
        |revision: String| ["--goal-id", id, "--expected-revision", &revision].map(String::from);

    let mut call = Call::new([
        "--workspace",
        &format!("{}/{WORKSPACE}", files.root),
        command.name(),
    ]);
    match command {
        Command::New if goal.is_none() => {}
        Command::New | Command::Checkpoint | Command::Clear => {
            call.args.extend(guards(revision(goal.as_ref())))
        }
        Command::Remember => call.args.extend(guards(revision(stored(MEMORY).as_ref()))),
        Command::Migrate => {
            call.args.extend([
                "--expected-sha256".into(),
                legacy::sha256(bytes(CURRENT).unwrap_or_default()),
            ]);
        }
        _ => {}
    }
    let input = match command {
        Command::Start | Command::New | Command::Migrate => format!(
            r#"{{"title": "Goal {label}", "objective": "Ship {label}.", "next_action": "Begin.", "criteria": [{{"text": "It ships.", "done": false, "evidence": []}}]}}"#
        ),
        Command::Checkpoint => format!(r#"{{"progress": ["Did {label}."]}}"#),
        Command::Remember => format!(
            r#"[{{"id": "{label}", "kind": "fact", "text": "Learnt {label}.", "evidence": ["Saw it."], "valid_when": "Always.", "verified": null}}]"#
        ),
        _ => return call,
    };
    call.args.extend(["--input".into(), "-".into()]);
    call.with_stdin(input)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_writer_has_work_in_its_scene() {
        for command in Command::WRITERS {
            let mut files = Files::new("/sandbox");
            files.put(WORKSPACE, Entry::Directory);
            Scene::fit_for(command).build(&mut files);
            assert!(
                !changes(&files, command, 30).is_empty(),
                "{}",
                command.name()
            );
        }
    }
}
