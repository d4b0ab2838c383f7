//! Finds a helper's own limits, and sees whether it can live with what it accepts at the edge.

use std::io;

use bstr::ByteSlice;
use goal_spec::state::Command::*;
use goal_spec::state::{Call, Entry, reports_error};

use super::scenes::{self, CURRENT, Scene};
use super::{Session, large, process_call, tree_of};
use crate::helper::context::Context;
use crate::helper::process::{Exit, Output};
use crate::run::case::{Case, CaseResult, Settings};
use crate::run::finding::Finding;

/// An entry's text is stored twice, so this passes 16 MiB.
const TEXT_IN_ALL: usize = 9_000_000;

pub(crate) fn cases(settings: &Settings) -> Vec<Case> {
    let mut cases = vec![Case::new(
        "memory/grows-without-end",
        ["write.reads-back", "open.limits"],
        |context| large::take_turn(|| grow_memory(context)),
    )];
    for measure in MEASURES {
        let most = if settings.thorough {
            measure.most_if_thorough
        } else {
            measure.most
        };
        let id = format!("input/edge-of-{}", measure.name);
        cases.push(Case::new(
            id,
            ["write.reads-back", "open.limits"],
            move |context| large::in_turn(most, || edge(context, measure, most)),
        ));
    }
    cases
}

/// One way in which a value can grow past `input.capacity`.
struct Measure {
    name: &'static str,
    /// Every helper takes this much.
    least: usize,
    most: usize,
    most_if_thorough: usize,
    /// A member of `extensions`.
    value: fn(usize) -> String,
    /// A byte that the value has at least that many of.
    mark: u8,
}

const MEASURES: &[Measure] = &[
    Measure {
        name: "array-depth",
        least: 30,
        most: 1 << 17,
        most_if_thorough: 1 << 20,
        value: |depth| "[".repeat(depth) + &"]".repeat(depth),
        mark: b'[',
    },
    Measure {
        name: "object-depth",
        least: 29,
        most: 1 << 17,
        most_if_thorough: 1 << 20,
        value: |depth| format!("{}1{}", r#"{"a": "#.repeat(depth), "}".repeat(depth)),
        mark: b'{',
    },
    Measure {
        name: "digits",
        least: 40,
        most: 1 << 14,
        most_if_thorough: 1 << 17,
        value: |digits| "7".repeat(digits),
        mark: b'7',
    },
    Measure {
        name: "size",
        least: 1_000_000,
        most: 9 << 20,
        most_if_thorough: 40 << 20,
        value: |size| format!(r#""{}""#, "x".repeat(size)),
        mark: b'x',
    },
];

/// Finds by bisection the most that `start` accepts, and then sees whether that goal can be read and retired.
///
/// The model reads no such value, so only exit codes and the value's presence are judged.
fn edge(context: &Context, measure: &Measure, most: usize) -> anyhow::Result<CaseResult> {
    let mut session = Session::new(context)?;
    let empty = session.files().clone();
    let (mut accepted, mut refused, mut size) = (measure.least - 1, most + 1, most);
    let mut at_edge = None;
    while refused - accepted > 1 {
        session.reset(&empty)?;
        let input = format!(r#"{{"extensions": {{"x": {}}}, "#, (measure.value)(size));
        let call = scenes::call(&empty, Start, "edge");
        let call = call.clone().with_stdin(call.stdin.replacen("{", input, 1));
        let (output, evidence) = run(&mut session, &call)?;
        match output.exit {
            Exit::Code(0) => {
                accepted = size;
                at_edge = Some((session.files().clone(), output));
            }
            // Past `input.capacity` a helper may be slow, and the golden cases judge the form of a refusal.
            Exit::TimedOut(_) => return Ok(CaseResult::unchecked()),
            _ if session.files().entries.contains_key(CURRENT) => {
                let message = format!(
                    "`start` {} at {} {size}, but left a goal",
                    output.exit, measure.name
                );
                return Ok(CaseResult::whole(vec![Finding {
                    rule: "files.refusal".into(),
                    cause: "files.refusal".into(),
                    message,
                    ..evidence
                }]));
            }
            Exit::Signal(_) => return Ok(death(&output, evidence)),
            _ => refused = size,
        }
        size = next_probe(accepted, refused);
    }
    let Some((files, started)) = at_edge else {
        return Ok(CaseResult::unchecked());
    };
    session.reset(&files)?;
    Ok(CaseResult::whole(Vec::from_iter(live_on(
        &mut session,
        &started,
        measure,
        accepted,
    )?)))
}

/// Halves the ratio while that is large, since most limits are near the lower end.
fn next_probe(accepted: usize, refused: usize) -> usize {
    if refused > 4 * accepted {
        (accepted * refused).isqrt()
    } else {
        accepted.midpoint(refused)
    }
}

fn live_on(
    session: &mut Session<'_>,
    started: &Output,
    measure: &Measure,
    size: usize,
) -> io::Result<Option<Finding>> {
    let stored = session
        .files()
        .entries
        .get(CURRENT)
        .and_then(Entry::bytes)
        .unwrap_or(&started.stdout);
    let id = stored
        .lines()
        .find_map(|line| line.strip_prefix(b"id: "))
        .unwrap_or_default();
    let id = id
        .trim_with(|quote| quote == '"')
        .to_str_lossy()
        .into_owned();
    for command in [Read, Clear, History, Start] {
        let mut call = scenes::call(
            session.files(),
            if command == Clear { Read } else { command },
            "next",
        );
        if command == Clear {
            call.args.pop();
            call.args
                .extend(["clear", "--goal-id", &id, "--expected-revision", "1"].map(String::from));
        }
        let (output, evidence) = run(session, &call)?;
        let is_whole = command == Start
            || output
                .stdout
                .iter()
                .filter(|&&byte| byte == measure.mark)
                .count()
                >= size;
        let problem = match output.exit {
            Exit::TimedOut(_) => break,
            Exit::Code(0) if is_whole => continue,
            Exit::Code(0) => "printed it without that value".to_owned(),
            Exit::Code(_) if reports_error(&output.stderr) => "refused".to_owned(),
            exit => exit.to_string(),
        };
        let message = format!(
            "`start` took a goal of {} {size}, but then `{}` {problem}",
            measure.name,
            command.name()
        );
        return Ok(Some(Finding {
            message,
            ..evidence
        }));
    }
    Ok(None)
}

/// Memory grows past any limit on one input. Whatever a helper lets it reach, it has to read again.
fn grow_memory(context: &Context) -> anyhow::Result<CaseResult> {
    const ALWAYS_TAKEN: usize = 1_000_000;
    let mut session = Session::new(context)?;
    session.edit(|files| Scene::Goal.build(files))?;
    let first = scenes::call(session.files(), Remember, "grown");
    let read = scenes::call(session.files(), Memory, "");
    let (mut size, mut grown, mut revision) = (TEXT_IN_ALL / 2, 0, 0);
    while grown < TEXT_IN_ALL {
        let input = first
            .stdin
            .replacen("grown", format!("grown-{revision}"), 1);
        let mut call = first
            .clone()
            .with_stdin(input.replacen("Learnt", "x".repeat(size), 1));
        if let Some(option) = call
            .args
            .iter()
            .position(|word| word == "--expected-revision")
        {
            call.args[option + 1] = revision.to_string();
        }
        let (output, evidence) = run(&mut session, &call)?;
        match output.exit {
            Exit::Code(0) => (grown, revision) = (grown + size, revision + 1),
            Exit::TimedOut(_) => return Ok(CaseResult::unchecked()),
            Exit::Signal(_) => return Ok(death(&output, evidence)),
            _ if size > ALWAYS_TAKEN => size = ALWAYS_TAKEN,
            _ => break,
        }
    }
    let (output, evidence) = run(&mut session, &read)?;
    if revision == 0 || matches!(output.exit, Exit::TimedOut(_)) {
        return Ok(CaseResult::unchecked());
    }
    let is_whole = output.exit == Exit::Code(0) && output.stdout.len() >= grown;
    let message = format!(
        "`remember` took {grown} bytes of text in {revision} calls, but `memory` does not print them"
    );
    Ok(CaseResult::whole(Vec::from_iter((!is_whole).then_some(
        Finding {
            message,
            ..evidence
        },
    ))))
}

/// A helper may refuse what is past its limit, but not die of it.
fn death(output: &Output, evidence: Finding) -> CaseResult {
    CaseResult::from(Finding {
        rule: "output.finishes".into(),
        cause: "output.finishes".into(),
        message: format!("given a large input, the command {}", output.exit),
        ..evidence
    })
}

/// Also gives a finding on `write.reads-back` that lacks only its message.
fn run(session: &mut Session<'_>, call: &Call) -> io::Result<(Output, Finding)> {
    let started = process_call(session.sandbox().path(), call);
    let before = tree_of(session.files());
    let output = session.context.run(&started)?;
    session.refresh()?;
    let finding = Finding::new("write.reads-back", "")
        .call(&started)
        .output(&output);
    Ok((output, finding.files(session.sandbox().path(), before)))
}
