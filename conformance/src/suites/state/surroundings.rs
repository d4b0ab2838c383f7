//! Cases that need more than golden data can say: a broken stdout, a checkout, a wiped directory, a raw path.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use fs_faults::Trace;
use goal_spec::state::{Command, Entry, Json, reports_error};

use super::scenes::{self, STATE_DIR, Scene};
use super::{Session, process_call};
use crate::helper::context::Context;
use crate::helper::process::{Exit, Sink};
use crate::helper::world::World;
use crate::run::case::{Case, CaseResult, Settings};
use crate::run::finding::Finding;

/// Two runs in fresh containers, within one tick of the clock.
const TWIN: &str = "clock=still pid=same";

pub(crate) fn cases(_: &Settings) -> Vec<Case> {
    let mut cases = vec![
        Case::new(
            "cli/workspace-path-not-utf8",
            ["open.odd-paths", "write.reads-back"],
            raw_workspace,
        ),
        Case::new(
            "cli/missing-input-path-not-utf8",
            ["output.refusal"],
            raw_input,
        ),
        Case::new(
            "io/same-start-in-a-twin-container",
            ["value.fresh-id"],
            |context| repeated_start(context, TWIN),
        ),
        Case::new(
            "io/retry-in-a-twin-container",
            ["write.leftover"],
            twin_retry,
        ),
        Case::new(
            "lifecycle/same-start-draws-another-id",
            ["value.fresh-id"],
            |context| repeated_start(context, ""),
        ),
    ];
    for command in Command::READERS.into_iter().chain(Command::WRITERS) {
        let id = format!("cli/{}-cannot-write-its-answer", command.name());
        cases.push(Case::new(id, ["output.unwritable"], move |context| {
            unwritable(context, command)
        }));
        let id = format!("cli/{}-after-a-checkout", command.name());
        let rules = [
            command.rule(),
            if command.is_writer() {
                "files.bystanders"
            } else {
                "files.read-only"
            },
        ];
        cases.push(Case::new(id, rules, move |context| {
            checked_out(context, command)
        }));
    }
    for writer in Command::WRITERS {
        let id = format!("format/mode-of-{}-under-umask-0", writer.name());
        cases.push(Case::new(id, ["files.mode"], move |context| {
            open_umask(context, writer)
        }));
    }
    cases
}

fn staged(context: &Context, command: Command) -> std::io::Result<Session<'_>> {
    let mut session = Session::new(context)?;
    session.edit(|files| Scene::fit_for(command).build(files))?;
    Ok(session)
}

fn unwritable(context: &Context, command: Command) -> anyhow::Result<CaseResult> {
    let sinks = [(Sink::Closed, "was closed"), (Sink::Full, "was /dev/full")];
    for (sink, how) in sinks
        .into_iter()
        .filter(|(sink, _)| *sink != Sink::Full || cfg!(target_os = "linux"))
    {
        let mut session = staged(context, command)?;
        let call = scenes::call(session.files(), command, "unheard");
        let judged = session.run_adjusted(&call, |call| call.stdout = sink)?;
        // Death by SIGPIPE is the usual way to fail here, and a shell reports it as nonzero.
        if matches!(judged.output.exit, Exit::Code(0) | Exit::TimedOut(_)) {
            let message = format!(
                "`{}` {}, although stdout {how}",
                command.name(),
                judged.output.exit
            );
            return Ok(judged
                .with_evidence(Finding::new("output.unwritable", message))
                .into());
        }
    }
    Ok(CaseResult::default())
}

/// The caller's own umask may be strict enough to hide a wrong mode.
fn open_umask(context: &Context, writer: Command) -> anyhow::Result<CaseResult> {
    let mut session = staged(context, writer)?;
    let call = scenes::call(session.files(), writer, "private");
    Ok(CaseResult::whole(
        session
            .run_in(&call, &World::parse("umask=0")?, false)?
            .findings(),
    ))
}

/// Version control and `cp` do not keep a record's mode. That is no damage, and nothing for a reader to mend.
fn checked_out(context: &Context, command: Command) -> anyhow::Result<CaseResult> {
    let mut session = staged(context, command)?;
    session.edit(|files| {
        for entry in files.entries.values_mut() {
            if let Entry::File { mode, .. } = entry {
                *mode = 0o644;
            }
        }
    })?;
    Ok(CaseResult::whole(
        session
            .run(&scenes::call(session.files(), command, "shared"))?
            .findings(),
    ))
}

/// Finds an id that is a constant, a counter, a hash of the input, or seeded by a coarse clock.
fn repeated_start(context: &Context, world: &str) -> anyhow::Result<CaseResult> {
    let mut session = Session::new(context)?;
    let mut ids = BTreeSet::new();
    for _ in 0..4 {
        let judged = session.run_in(
            &scenes::call(session.files(), Command::Start, "again"),
            &World::parse(world)?,
            false,
        )?;
        let (false, Ok(goal)) = (judged.breaks_a_must(), Json::parse(&judged.output.stdout)) else {
            return Ok(judged.findings().into());
        };
        if !ids.insert(goal["id"].to_string()) {
            let message = format!(
                "`start` drew the id {} again after the state directory was wiped",
                goal["id"]
            );
            return Ok(judged
                .with_evidence(Finding::new("value.fresh-id", message))
                .into());
        }
        session.edit(|files| drop(files.entries.remove(STATE_DIR)))?;
    }
    Ok(CaseResult::default())
}

/// Finds a temporary name that is made of the process id and the time, and is taken when the same ones recur.
fn twin_retry(context: &Context) -> anyhow::Result<CaseResult> {
    let mut session = staged(context, Command::Checkpoint)?;
    let (world, outside) = (World::parse(TWIN)?, context.sandbox()?);
    let call = scenes::call(session.files(), Command::Checkpoint, "twice");
    let mut killed = process_call(session.sandbox().path(), &call);
    let kill = format!("kill at write {STATE_DIR}/.tmp-*");
    killed.trace = Some(Trace::new(session.sandbox().path()).inject(kill.parse()?));
    world.apply(
        &mut session.files().clone(),
        &mut killed,
        outside.path(),
        context.timeout,
    )?;
    context.run(&killed)?;
    session.refresh()?;

    let mut judged = session.run_in(
        &scenes::call(session.files(), Command::Checkpoint, "twice"),
        &world,
        false,
    )?;
    if !judged.world.is_plain() && judged.output.exit != Exit::Code(0) {
        judged
            .violations
            .iter_mut()
            .for_each(|violation| violation.rule = "write.leftover");
    }
    Ok(CaseResult::whole(judged.findings()))
}

/// The model has no words for such a path, so only the form of a refusal and reading back are judged.
fn raw_workspace(context: &Context) -> anyhow::Result<CaseResult> {
    let session = Session::new(context)?;
    let workspace = session.sandbox().path().join(OsStr::from_bytes(b"caf\xe9"));
    match std::fs::create_dir(&workspace) {
        // A file system that forbids such names never puts a helper to this test.
        Err(error) if error.raw_os_error() == Some(rustix::io::Errno::ILSEQ.raw_os_error()) => {
            return Ok(CaseResult::default());
        }
        made => made?,
    }
    for command in [Command::Start, Command::Read] {
        let mut call = process_call(
            session.sandbox().path(),
            &scenes::call(session.files(), command, "raw"),
        );
        call.args[1] = workspace.clone().into();
        let output = context.run(&call)?;
        let turned_down = output.stdout.is_empty()
            && (output.exit == Exit::Code(2) || reports_error(&output.stderr));
        let (rule, problem) = match (command, output.exit) {
            (Command::Start, Exit::Code(0)) => continue,
            (Command::Start, Exit::Code(_)) if turned_down => break,
            (Command::Start, Exit::Code(_)) => ("output.refusal", "without a proper refusal"),
            (_, Exit::Code(0)) if output.stdout.trim_ascii_start().starts_with(b"{") => break,
            (_, Exit::Code(_)) => (
                "write.reads-back",
                "without the goal that `start` had reported",
            ),
            _ => ("output.finishes", "in a workspace whose path is not UTF-8"),
        };
        let message = format!("`{}` {} {problem}", command.name(), output.exit);
        return Ok(Finding::new(rule, message)
            .call(&call)
            .output(&output)
            .into());
    }
    Ok(CaseResult::default())
}

/// The refusal is likely to quote the path, and still has to be JSON.
fn raw_input(context: &Context) -> anyhow::Result<CaseResult> {
    let session = Session::new(context)?;
    let mut call = process_call(
        session.sandbox().path(),
        &scenes::call(session.files(), Command::Start, "raw"),
    );
    call.args.pop();
    call.args.push(OsStr::from_bytes(b"caf\xe9.json").into());
    let output = context.run(&call)?;
    let is_turned_down = output.exit == Exit::Code(2)
        || (matches!(output.exit, Exit::Code(1..)) && reports_error(&output.stderr));
    let finding = Finding::new(
        "output.refusal",
        format!("`start` {} without a proper refusal", output.exit),
    );
    Ok(CaseResult::whole(Vec::from_iter(
        (!is_turned_down).then(|| finding.call(&call).output(&output)),
    )))
}
