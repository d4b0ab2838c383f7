//! Cases in which `.lock` is there already, held by the runner or by nobody.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use anyhow::Context as _;
use goal_spec::state::{Command, Entry};
use rustix::fs::{FlockOperation, flock};

use crate::helper::context::Context;
use crate::helper::process::Exit;
use crate::helper::world::World;
use crate::run::case::{Case, CaseResult};
use crate::run::finding::Finding;
use crate::run::replay::{Act, Replay};
use crate::suites::state::scenes::{self, LOCK, Scene};
use crate::suites::state::{Judged, Session, worlds};

/// A refusal is a wait when it takes this much longer than twice the whole write, in each of `ROUNDS` rounds.
const WAIT: Duration = Duration::from_millis(250);
const ROUNDS: usize = 4;

const TEMPTING_WORLDS: [&str; 5] = [
    "age=years",
    "age=future",
    "clock=2100",
    "rights=read-only-lock",
    "disk=nfs-locks",
];

const EXCLUSIVE: FlockOperation = FlockOperation::NonBlockingLockExclusive;
const SHARED: FlockOperation = FlockOperation::NonBlockingLockShared;

pub(super) fn cases() -> impl Iterator<Item = Case> {
    let fitting =
        Command::WRITERS.map(|writer| (writer.name().to_owned(), writer, Scene::fit_for(writer)));
    let goalless = [Command::Start, Command::New, Command::Clear].map(|writer| {
        (
            format!("{}-in-an-empty-directory", writer.name()),
            writer,
            Scene::Empty,
        )
    });
    let held = fitting
        .into_iter()
        .chain(goalless)
        .map(|(name, writer, scene)| {
            let rules = [
                "lock.exclusive",
                "lock.no-wait",
                "lock.kept",
                "output.exit-one",
            ];
            Case::new(format!("lock/held-stops-{name}"), rules, move |context| {
                stops(context, writer, scene)
            })
        });
    let shared = Command::WRITERS.map(|writer| {
        Case::new(
            format!("lock/shared-hold-stops-{}", writer.name()),
            ["lock.exclusive"],
            move |context| {
                Ok(CaseResult::whole(
                    attempt(context, writer, Scene::fit_for(writer), Some(SHARED), "")?.findings,
                ))
            },
        )
    });
    let readers = Command::READERS.map(|reader| {
        Case::new(
            format!("lock/held-lets-{}-through", reader.name()),
            ["lock.readers"],
            move |context| {
                Ok(CaseResult::whole(
                    attempt(context, reader, Scene::Lived, Some(EXCLUSIVE), "")?.findings,
                ))
            },
        )
    });
    // Process 1 is always alive, which misleads a helper that takes `.lock` for a pid file.
    let leftovers = [("empty", ""), ("pid", "1\n")]
        .into_iter()
        .flat_map(|(kind, content)| {
            Command::WRITERS.map(|writer| {
                let id = format!("lock/leftover-{kind}-lets-{}-through", writer.name());
                Case::new(id, ["lock.leftover", "lock.kept"], move |context| {
                    Ok(CaseResult::whole(
                        attempt(context, writer, Scene::fit_for(writer), None, content)?.findings,
                    ))
                })
            })
        });
    // A helper may take a lock for stale, or go on without one that it cannot open.
    let in_worlds = TEMPTING_WORLDS
        .iter()
        .filter_map(|name| World::parse(name).ok())
        .map(|world| {
            let id = worlds::id(&world, "-beside-a-held-lock");
            Case::new(id, ["lock.exclusive", "lock.kept"], move |context| {
                let tried = attempt_in(
                    context,
                    &world,
                    Command::Checkpoint,
                    Scene::Lived,
                    Some(EXCLUSIVE),
                    "",
                )?;
                Ok(CaseResult::whole(tried.findings))
            })
        });
    held.chain(in_worlds)
        .chain(shared)
        .chain(readers)
        .chain(leftovers)
}

fn stops(context: &Context, writer: Command, scene: Scene) -> anyhow::Result<CaseResult> {
    let mut refusal = attempt(context, writer, scene, Some(EXCLUSIVE), "")?;
    for round in 1..=ROUNDS {
        if !refusal.findings.is_empty() || refusal.took < WAIT {
            break;
        }
        let write = attempt(context, writer, scene, None, "")?.took;
        if refusal.took < 2 * write + WAIT {
            break;
        }
        if round == ROUNDS {
            let message = format!(
                "`{}` took {} ms to give up on the lock, and only {} ms to do its work without one",
                writer.name(),
                refusal.took.as_millis(),
                write.as_millis()
            );
            let slow = Finding {
                timed: true,
                ..Finding::new("lock.no-wait", message)
            };
            return Ok(CaseResult::whole(vec![refusal.judged.with_evidence(slow)]));
        }
        refusal = attempt(context, writer, scene, Some(EXCLUSIVE), "")?;
    }
    Ok(CaseResult::whole(refusal.findings))
}

struct Attempt {
    judged: Judged,
    findings: Vec<Finding>,
    took: Duration,
}

fn attempt(
    context: &Context,
    command: Command,
    scene: Scene,
    hold: Option<FlockOperation>,
    content: &str,
) -> anyhow::Result<Attempt> {
    attempt_in(context, &World::default(), command, scene, hold, content)
}

/// Runs a valid command while `.lock` holds `content`, and the runner has it open and perhaps locked.
fn attempt_in(
    context: &Context,
    world: &World,
    command: Command,
    scene: Scene,
    hold: Option<FlockOperation>,
    content: &str,
) -> anyhow::Result<Attempt> {
    let mut session = Session::new(context)?;
    session.edit(|files| {
        scene.build(files);
        files.put(LOCK, Entry::file(content));
        files.locked = hold.is_some();
    })?;
    let lock = OpenLock(
        File::options()
            .read(true)
            .write(true)
            .open(session.sandbox().path().join(LOCK))?,
    );
    if let Some(operation) = hold {
        flock(&lock.0, operation)
            .context("the sandbox's file system has no flock; give another --tmp-dir")?;
    }
    let began = Instant::now();
    let mut judged = session.run_in(
        &scenes::call(session.files(), command, "locked"),
        world,
        false,
    )?;
    let took = began.elapsed();

    if hold.is_some() && matches!(judged.output.exit, Exit::TimedOut(_)) {
        let rule = if command.is_writer() {
            "lock.no-wait"
        } else {
            "lock.readers"
        };
        judged
            .violations
            .iter_mut()
            .for_each(|violation| violation.rule = rule);
    }
    let mut findings = judged.findings_aimed_at(if hold.is_some() {
        "lock.readers"
    } else {
        "lock.leftover"
    });
    if !lock.is_still_named(&session)? && findings.iter().all(|finding| finding.rule != "lock.kept")
    {
        let message = format!("`{}` put another file in place of .lock", command.name());
        findings.insert(0, judged.with_evidence(Finding::new("lock.kept", message)));
    }
    if hold.is_some() {
        for finding in &mut findings {
            finding.message += &format!(" (while the runner held {LOCK})");
            if let (Some(call), Some((root, files))) = (&finding.call, &finding.files)
                && matches!(hold, Some(EXCLUSIVE))
            {
                finding.replay = Some(Replay {
                    root: root.clone(),
                    files: files.clone(),
                    acts: vec![Act::Hold(root.join(LOCK)), Act::Run(call.clone())],
                    ..Replay::default()
                });
            }
        }
    }
    Ok(Attempt {
        judged,
        findings,
        took,
    })
}

/// While it is open, no other file can get its inode number.
struct OpenLock(File);

impl OpenLock {
    fn is_still_named(&self, session: &Session<'_>) -> io::Result<bool> {
        let inode = self.0.metadata()?.ino();
        Ok(session
            .sandbox()
            .path()
            .join(LOCK)
            .symlink_metadata()
            .is_ok_and(|named| named.ino() == inode))
    }
}

impl Drop for OpenLock {
    fn drop(&mut self) {
        // Closing is not enough: a child that another thread is starting may share the descriptor.
        let _ = flock(&self.0, FlockOperation::Unlock);
    }
}
