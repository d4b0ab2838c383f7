//! The cases that take a helper through each condition of a world, and through the pairs that matter.

use goal_spec::state::Command::{self, *};
use goal_spec::state::{Call, Entry, Files};

use super::Session;
use super::scenes::{self, CURRENT, STATE_DIR, Scene};
use crate::helper::context::Context;
use crate::helper::world::{self, Needs, Tolerance, World};
use crate::run::case::{Case, CaseResult, Settings};
use crate::run::finding::{Finding, add_new};

/// Enough that their order by name, by time and on disk all differ.
const ARCHIVES: usize = 6;
/// Characters of two, three and four bytes, which a careless reader or writer splits.
const WORD: &str = "é€🚀";
/// More than a pipe holds.
const LONG_TEXT: usize = 8_000;
const SHORT_TEXT: usize = 30;

/// Two conditions that a helper may meet well apart, and badly together.
const PAIRS: &[(&str, &[Command])] = &[
    ("clock=last-instant zone=far-east", &[New]),
    ("clock=evening zone=summer-time", &[New, Remember]),
    ("clock=midnight zone=summer-time", &[New]),
    ("clock=evening locale=other-calendar", &[New]),
    ("clock=still pid=same", &[New, New, Clear, Start, History]),
    ("clock=2100 age=years", &[New, History]),
    ("stdin=pieces locale=c", &[Checkpoint]),
    ("stdin=by-path reads=short", &[Checkpoint]),
    ("stdin=file reads=short", &[Checkpoint]),
    ("stdout=terminal locale=c", &[Checkpoint, Checkpoint, Read]),
    (
        "stdout=closed stderr=closed",
        &[Checkpoint, Checkpoint, New],
    ),
    ("stdin=closed stdout=closed stderr=closed", &[Clear]),
    ("stderr=closed rights=read-only-history", &[New]),
    ("locale=c rights=unreadable-records", &[Read]),
    ("links=two rights=read-only-records", &[Checkpoint]),
    ("listing=untyped links=two", &[History]),
];

pub(crate) fn cases(settings: &Settings) -> Vec<Case> {
    let usable = || {
        world::conditions().filter(|condition| settings.is_root || condition.needs != Needs::Root)
    };
    let mut cases = Vec::new();
    for condition in usable() {
        cases.push(case(condition.into(), condition.commands.to_vec()));
    }
    for (names, commands) in PAIRS {
        cases.extend(World::parse(names).map(|world| case(world, commands.to_vec())));
    }
    if settings.thorough {
        for (index, first) in usable().enumerate() {
            for (turn, second) in usable().enumerate().skip(index + 1) {
                let shared: Vec<_> = first
                    .commands
                    .iter()
                    .filter(|command| second.commands.contains(command))
                    .collect();
                if first.dimension() != second.dimension() && !shared.is_empty() {
                    cases.push(case(
                        World::from(first).with(second),
                        vec![*shared[(index + turn) % shared.len()]],
                    ));
                }
            }
        }
        let mut ids = std::collections::BTreeSet::new();
        cases.retain(|case| ids.insert(case.id.clone()));
    }
    cases
}

/// `io` is one of the groups that a user skips where there is no tracer.
pub(super) fn id(world: &World, rest: &str) -> String {
    let group = if world.needs(Needs::Tracer) {
        "io"
    } else {
        "cli"
    };
    format!(
        "{group}/world-{}{rest}",
        world.to_string().replace(' ', "-and-").replace('=', "-")
    )
}

fn case(world: World, commands: Vec<Command>) -> Case {
    let mut rules: Vec<&str> = Vec::new();
    for rule in world.conditions().flat_map(|condition| condition.rules) {
        if !rules.contains(rule) {
            rules.push(rule);
        }
    }
    Case::new(id(&world, ""), rules, move |context| {
        tour(context, &world, &commands)
    })
}

fn tour(context: &Context, world: &World, commands: &[Command]) -> anyhow::Result<CaseResult> {
    let mut session = Session::new(context)?;
    session.edit(|files| {
        Scene::Lived.build(files);
        scenes::add_archives(files, ARCHIVES);
        files.put(
            &format!("{STATE_DIR}/history/.tmp-left"),
            Entry::file("---\n"),
        );
        files.put(&format!("{STATE_DIR}/notes.txt"), Entry::file("mine"));
    })?;
    let is_stream = |dimension| matches!(dimension, "stdin" | "stdout");
    let length = if world.conditions().any(|it| is_stream(it.dimension()))
        && world.tolerance() < Tolerance::Silence
    {
        LONG_TEXT
    } else {
        SHORT_TEXT
    };
    let mut findings: Vec<Finding> = Vec::new();
    for (turn, &command) in commands.iter().enumerate() {
        let is_repeat = turn > 0 && commands[turn - 1] == command;
        session.edit(|files| make_fit(files, command, is_repeat, turn as u8))?;
        let mut call = call(session.files(), command, turn, length);
        if commands[..=turn].ends_with(&[Start; 3]) {
            let nested = ["--state-dir", "made/on/the-way"].map(String::from);
            call.args.splice(..0, nested);
        }
        let judged = session.run_in(&call, world, false)?;
        add_new(&mut findings, judged.findings());
        if context.waits.hung() && !findings.is_empty() {
            return Ok(findings.into());
        }
        if judged.breaks_a_must() && judged.world.is_plain() {
            session.put_right(&judged, &call, &scenes::fresh(45 + turn as u8))?;
        }
    }
    let mut result = CaseResult::whole(findings);
    if context.missed_world.get().is_none() {
        result.count("worlds", 1);
    }
    Ok(result)
}

/// Gives the command work to do, whatever came before it.
fn make_fit(files: &mut Files, command: Command, is_repeat: bool, turn: u8) {
    let has_goal = files.entries.contains_key(CURRENT);
    let prepare = |files: &mut Files, command| {
        scenes::changes(files, command, 30 + turn)
            .iter()
            .for_each(|change| files.apply(change));
    };
    match command {
        Start | Remember if is_repeat => {
            files.entries.retain(|path, _| !path.starts_with(STATE_DIR))
        }
        Start if has_goal => prepare(files, Clear),
        Migrate => Scene::Legacy.build(files),
        Checkpoint | Remember | New | Clear if !has_goal => prepare(files, Start),
        _ => {}
    }
}

/// A checkpoint completes the goal, so that it sets every time that it can and a second one is refused.
fn call(files: &Files, command: Command, turn: usize, length: usize) -> Call {
    let label = format!("turn-{turn}");
    let call = scenes::call(files, command, &label);
    let mut input = String::from_utf8_lossy(&call.stdin).replacen(
        &format!("{label}.\""),
        &format!("{label} {}\"", WORD.repeat(length)),
        1,
    );
    if command == Checkpoint {
        let done = r#"{"status": "completed", "criteria": [{"text": "It ships.", "done": true, "evidence": ["Seen."]}], "#;
        input = input.replacen('{', done, 1);
    }
    call.with_stdin(input)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pair_names_real_conditions() {
        for (names, _) in PAIRS {
            assert_eq!(
                World::parse(names).unwrap().conditions().count(),
                names.split(' ').count()
            );
        }
    }
}
