//! Cases in which real processes run at once. They need luck to find a fault, but work on any Unix; the
//! `race` group needs no luck.

use std::io;
use std::time::SystemTime;

use goal_spec::state::{Call, Command, Files, Json, Observation, answers, judge};

use crate::helper::context::Context;
use crate::helper::process::{self, Exit};
use crate::report::Severity;
use crate::run::case::{Case, CaseResult};
use crate::run::finding::Finding;
use crate::suites::state::scenes::{self, Scene, WORKSPACE};
use crate::suites::state::{Judged, Session, ending, process_call};

use Command::{Checkpoint, Clear, History, Memory, Migrate, New, Read, Remember, Start};

/// Writers that all hold the same guards, and how many times they meet.
const CROWDS: [(&str, &[Command], usize); 7] = [
    ("start", &[Start; 4], 1),
    ("new", &[New; 4], 1),
    ("checkpoint", &[Checkpoint; 6], 2),
    ("clear", &[Clear; 4], 1),
    ("remember", &[Remember; 6], 2),
    ("migrate", &[Migrate; 4], 1),
    (
        "mixed",
        &[Checkpoint, New, Clear, Checkpoint, New, Clear],
        1,
    ),
];
const READ_ROUNDS: usize = 3;
/// Long enough to take many system calls to write.
const LONG_LABEL: usize = 100_000;

pub(super) fn cases() -> impl Iterator<Item = Case> {
    let crowds = CROWDS.map(|(name, writers, rounds)| {
        Case::new(
            format!("lock/one-winner-{name}"),
            ["race.serial"],
            move |context| {
                in_rounds(
                    context,
                    Scene::fit_for(writers[0]),
                    rounds,
                    |session, round| {
                        let call = |(index, &writer)| {
                            scenes::call(session.files(), writer, &format!("r{round}-w{index}"))
                        };
                        let calls: Vec<Call> = writers.iter().enumerate().map(call).collect();
                        Ok(Meeting::hold(context, session, calls)?.one_winner())
                    },
                )
            },
        )
    });
    let watched =
        [(Checkpoint, Read), (Remember, Memory), (New, History)].map(|(writer, reader)| {
            let id = format!("lock/{}-is-whole-during-{}", reader.name(), writer.name());
            Case::new(
                id,
                ["race.whole-records", "race.reader-succeeds"],
                move |context| {
                    in_rounds(context, Scene::Lived, READ_ROUNDS, |session, round| {
                        let write =
                            scenes::call(session.files(), writer, &format!("round-{round}"));
                        let long = format!("{round}.{}\"", "x".repeat(LONG_LABEL));
                        let input = String::from_utf8_lossy(&write.stdin).replacen(
                            &format!("{round}.\""),
                            &long,
                            1,
                        );
                        let read = scenes::call(session.files(), reader, "");
                        let calls = vec![write.with_stdin(input), read.clone(), read];
                        Ok(Meeting::hold(context, session, calls)?.whole_answers(reader))
                    })
                },
            )
        });
    crowds.into_iter().chain(watched)
}

fn in_rounds(
    context: &Context,
    scene: Scene,
    rounds: usize,
    play: impl Fn(&mut Session<'_>, usize) -> io::Result<Vec<Finding>>,
) -> anyhow::Result<CaseResult> {
    let mut session = Session::new(context)?;
    session.edit(|files| scene.build(files))?;
    let mut findings = Vec::new();
    for round in 0..rounds {
        findings.extend(play(&mut session, round)?);
        if findings
            .iter()
            .any(|finding| !Severity::of(&finding.rule).advisory)
        {
            // Every round has the same checks, and the next would start from a wrong state.
            break;
        }
    }
    Ok(CaseResult::whole(findings))
}

/// Calls that ran at the same time.
struct Meeting {
    before: Files,
    after: Files,
    began: SystemTime,
    ended: SystemTime,
    calls: Vec<(Call, process::Output)>,
}

impl Meeting {
    fn hold(context: &Context, session: &mut Session<'_>, calls: Vec<Call>) -> io::Result<Meeting> {
        let (before, began) = (session.files().clone(), SystemTime::now());
        let started = |call| process_call(session.sandbox().path(), call);
        let outputs = context.run_together(&Vec::from_iter(calls.iter().map(started)))?;
        let ended = SystemTime::now();
        session.refresh()?;
        Ok(Meeting {
            before,
            after: session.files().clone(),
            began,
            ended,
            calls: calls.into_iter().zip(outputs).collect(),
        })
    }

    /// Judges one call as if it alone had led from `before` to the final state.
    fn alone(&self, (call, output): &(Call, process::Output), before: &Files) -> Judged {
        let (stdout, stderr, after) = (&output.stdout, &output.stderr, &self.after);
        let seen = Observation {
            ending: ending(output.exit),
            stdout,
            stderr,
            began: self.began,
            ended: self.ended,
            after,
        };
        let violations = judge(before, call, &seen);
        Judged {
            before: before.clone(),
            call: process_call(before.root.as_ref(), call),
            output: output.clone(),
            violations,
            world: Default::default(),
            excused: false,
            misfits: false,
            anyway: Vec::new(),
        }
    }

    fn one_winner(&self) -> Vec<Finding> {
        // A `clear` that comes after the goal is gone succeeds too, with `null`.
        let wrote = |output: &process::Output| {
            output.exit == Exit::Code(0) && output.stdout.trim_ascii() != b"null"
        };
        let (winners, losers): (Vec<_>, Vec<_>) =
            self.calls.iter().partition(|(_, output)| wrote(output));
        let mut findings = Vec::new();
        match winners[..] {
            [winner] => findings = self.alone(winner, &self.before).findings(),
            // The one that would have won may be among those that hang.
            [] if losers
                .iter()
                .any(|loser| matches!(loser.1.exit, Exit::TimedOut(_))) => {}
            // Whoever takes the lock first must win, so one of these refusals is wrongful.
            [] => findings.extend(losers.first().map(|loser| {
                let message = format!("none of {} writers on one revision succeeded", losers.len());
                let finding = Finding::new("race.serial", message).cause_from(&loser.1);
                self.alone(loser, &self.before).with_evidence(finding)
            })),
            [_, second, ..] => {
                let message = format!("{} writers on one revision all succeeded", winners.len());
                return vec![
                    self.alone(second, &self.before)
                        .with_evidence(Finding::new("race.serial", message)),
                ];
            }
        }
        for loser in losers {
            let mut later = self.after.clone();
            later.locked = loser.1.exit != Exit::Code(0);
            findings.extend(self.alone(loser, &later).findings());
        }
        findings
    }

    /// The first call is the writer, and the others are `reader`.
    fn whole_answers(&self, reader: Command) -> Vec<Finding> {
        let Some((writer, readers)) = self.calls.split_first() else {
            return Vec::new();
        };
        let writer = self.alone(writer, &self.before);
        let answers_in = |files| {
            answers(files, &["--workspace", WORKSPACE])
                .into_iter()
                .flatten()
        };
        let answers: Vec<Json> = answers_in(&self.before)
            .chain(answers_in(&self.after))
            .collect();
        let existed = |record: &Json| {
            answers
                .iter()
                .any(|answer| records(answer).contains(record))
        };
        let mut findings = writer.findings();
        for read in readers {
            let judged = self.alone(read, &self.after);
            let name = reader.name();
            let finding = match Json::parse(&read.1.stdout) {
                Ok(printed) if read.1.exit == Exit::Code(0) => {
                    if records(&printed).iter().all(existed) {
                        continue;
                    }
                    Finding::new(
                        "race.whole-records",
                        format!("`{name}` printed a record that never existed"),
                    )
                }
                _ if read.1.exit != Exit::Code(0)
                    && goal_spec::state::reports_error(&read.1.stderr) =>
                {
                    Finding::new(
                        "race.reader-succeeds",
                        format!("`{name}` failed while a writer ran"),
                    )
                    .cause_from(&read.1)
                }
                _ => {
                    findings.extend(judged.findings());
                    continue;
                }
            };
            findings.push(judged.with_evidence(finding));
        }
        findings
    }
}

fn records(answer: &Json) -> &[Json] {
    if matches!(answer, Json::Object(_)) {
        std::slice::from_ref(answer)
    } else {
        answer.items()
    }
}
