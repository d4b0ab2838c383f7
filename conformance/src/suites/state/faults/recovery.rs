//! Asks the helper to carry on in the state that a fault left, once for each shape of state.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use anyhow::Result;
use goal_spec::rules::Level;
use goal_spec::state::{Call, Command, Files, Fresh, Json, step};

use super::atomicity::{Atomicity, Side, fresh_for};
use super::normalize::{Shape, read_answers};
use super::tally::Tally;
use super::testbed::Testbed;
use crate::helper::process::Exit;
use crate::helper::timeouts::GAVE_UP;
use crate::run::finding::Finding;
use crate::run::replay::{Act, CURRENT_GOAL, Replay};
use crate::suites::state::scenes::{self, STATE_DIR};
use crate::suites::state::{Judged, finding};

/// What is asked of a helper in a state.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Question {
    Readers,
    /// With the arguments that follow the workspace, and the input.
    Retry(Vec<String>, Vec<u8>),
    OtherWriters,
}

/// What went wrong, and the calls up to the one that it went wrong in.
#[derive(Default)]
struct Answer {
    findings: Vec<Finding>,
    calls: Vec<Call>,
    /// What the same commands get wrong where no fault has been.
    usual: Vec<Finding>,
}

type Verdict = Arc<Mutex<Option<Answer>>>;

/// The run's memory of how the helper, or the peer, coped with each shape of state.
#[derive(Default)]
pub(super) struct Verdicts(Mutex<HashMap<(Shape, Question, bool), Verdict>>);

/// The command that a fault interrupted, and who carries on after it.
pub(super) struct Interrupted<'a> {
    pub atomicity: &'a Atomicity,
    pub retry: &'a Call,
    pub peer: bool,
}

impl Verdicts {
    /// What goes wrong when commands follow in `state`, which is on one of the sides. The finding comes under
    /// `rule`, and says which rule the later command broke.
    pub fn recovery(
        &self,
        testbed: &mut Testbed,
        interrupted: &Interrupted,
        state: &Files,
        rule: &str,
        tally: &mut Tally,
    ) -> Result<Vec<Finding>> {
        if state.entries == interrupted.atomicity.start.entries {
            return Ok(Vec::new());
        }
        let state = &interrupted.atomicity.mended(state);
        let shape = testbed.normalizer.shape(state);
        if shape == testbed.normalizer.shape(&interrupted.atomicity.start) {
            return Ok(Vec::new());
        }
        let side = interrupted
            .atomicity
            .side_of(&testbed.normalizer, state)
            .ok();
        for question in questions(interrupted, state, &shape, side) {
            let key = (shape.clone(), question.clone(), interrupted.peer);
            let verdict = Arc::clone(
                self.0
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .entry(key)
                    .or_default(),
            );
            let mut verdict = verdict.lock().unwrap_or_else(PoisonError::into_inner);
            let answer = match &*verdict {
                Some(answer) => answer,
                None => {
                    let answer = ask_what_is_new(testbed, interrupted, state, side, &question)?;
                    // A verdict that a hang cut short is not one to pass on.
                    anyhow::ensure!(!testbed.context.waits.cut_short(), GAVE_UP);
                    if testbed.context.waits.hung() {
                        return Ok(Vec::from_iter(answer.finding(
                            testbed,
                            interrupted.peer,
                            rule,
                        )));
                    }
                    verdict.insert(answer)
                }
            };
            tally.add(answer.usual.iter().cloned());
            if let Some(finding) = answer.finding(testbed, interrupted.peer, rule) {
                return Ok(vec![finding]);
            }
        }
        Ok(Vec::new())
    }
}

impl Answer {
    fn finding(&self, testbed: &Testbed, peer: bool, rule: &str) -> Option<Finding> {
        let first = self.findings.first()?;
        // The answer may come from another case's sandbox.
        let here = |call: &Call| {
            let mut call = call.clone();
            call.args.splice(
                ..2,
                [
                    "--workspace".into(),
                    testbed.workspace().display().to_string(),
                ],
            );
            Act::Run(testbed.process_call(&for_replay(testbed, call), peer))
        };
        let finding = Finding {
            rule: rule.into(),
            message: format!(
                "a later command went wrong: {} ({})",
                first.message, first.rule
            ),
            replay: Some(Replay::following(self.calls.iter().map(here).collect())),
            ..first.clone()
        };
        Some(finding.cause(rule))
    }
}

/// The call, with a placeholder for a goal's id that the helper makes up anew in each run.
pub(super) fn for_replay(testbed: &Testbed, mut call: Call) -> Call {
    let position = call.args.iter().position(|word| word == "--goal-id");
    if let Some(id) = position.and_then(|option| call.args.get_mut(option + 1))
        && !testbed.normalizer.knows(id)
    {
        *id = CURRENT_GOAL.into();
    }
    call
}

fn questions(
    interrupted: &Interrupted,
    state: &Files,
    shape: &Shape,
    side: Option<Side>,
) -> Vec<Question> {
    let retry = interrupted.retry;
    let mut questions = vec![
        Question::Readers,
        Question::Retry(
            retry.args.iter().skip(2).cloned().collect(),
            retry.stdin.clone(),
        ),
    ];
    let history = format!("{STATE_DIR}/history/");
    let has_new_archive = state.entries.iter().any(|(path, entry)| {
        path.starts_with(&history) && interrupted.atomicity.start.entries.get(path) != Some(entry)
    });
    let half_retired = !shape.has_leftover() && has_new_archive && side == Some(Side::Before);
    if shape.has_whole_leftover() || half_retired {
        questions.push(Question::OtherWriters);
    }
    questions
}

/// Sets apart the rules that the same commands break where no fault has been.
fn ask_what_is_new(
    testbed: &mut Testbed,
    interrupted: &Interrupted,
    state: &Files,
    side: Option<Side>,
    question: &Question,
) -> Result<Answer> {
    let mut answer = ask(testbed, interrupted, state, question, &mut |_, _| false)?;
    if answer.findings.is_empty() || testbed.context.waits.hung() {
        return Ok(answer);
    }
    let Atomicity { start, end, .. } = interrupted.atomicity;
    let (mut known, mut usual) = (BTreeSet::new(), Vec::new());
    let tidy = if side == Some(Side::After) {
        end
    } else {
        start
    };
    ask(
        testbed,
        interrupted,
        tidy,
        question,
        &mut |command, found| {
            known.insert((command.name(), found.rule.clone()));
            if found.exit != Some(Exit::Code(0)) {
                // It fails with no leftover in its way.
                known.insert((command.name(), "write.leftover".into()));
            }
            usual.push(found.clone());
            true
        },
    )?;
    let mut is_usual =
        |command: Command, found: &Finding| known.contains(&(command.name(), found.rule.clone()));
    // What is new may not show a second time.
    let command = answer.calls.last().and_then(Call::command);
    (answer.findings).retain(|found| !command.is_some_and(|it| is_usual(it, found)));
    if answer.findings.is_empty() {
        answer = ask(testbed, interrupted, state, question, &mut is_usual)?;
    }
    Ok(Answer { usual, ..answer })
}

/// Stops at the first command with a finding that `is_excused` does not excuse.
fn ask(
    testbed: &mut Testbed,
    interrupted: &Interrupted,
    state: &Files,
    question: &Question,
    is_excused: &mut dyn FnMut(Command, &Finding) -> bool,
) -> Result<Answer> {
    use Command::{Checkpoint, Clear, Migrate, Remember, Start};
    let session = &mut testbed.session;
    session.edit(|files| files.entries.clone_from(&state.entries))?;
    let commands: &[Command] = match (question, &read_answers(state)[0]) {
        (Question::Readers, _) => &Command::READERS,
        (Question::Retry(..), _) => &Vec::from_iter(interrupted.retry.command()),
        (Question::OtherWriters, None) => &[Migrate],
        (Question::OtherWriters, Some(Json::Null)) => &[Start],
        (Question::OtherWriters, Some(_)) => &[Checkpoint, Remember, Clear],
    };
    let mut answer = Answer::default();
    for &command in commands {
        let call = match question {
            Question::Retry(..) => interrupted.retry.clone(),
            // A short label makes short records, which show a leftover that is reused without being emptied.
            _ => scenes::call(session.files(), command, "x"),
        };
        let judged = session.run_adjusted(&call, |process| process.peer = interrupted.peer)?;
        answer.findings = findings_of(&judged, &call);
        answer.findings.retain(|finding| {
            !interrupted.atomicity.broken_anyway.contains(&*finding.rule)
                && !is_excused(command, finding)
        });
        if judged.breaks_a_must() {
            session.put_right(
                &judged,
                &call,
                &fresh_for(&judged.before, SystemTime::now()),
            )?;
        }
        answer.calls.push(call);
        if !answer.findings.is_empty() {
            break;
        }
    }
    Ok(answer)
}

fn findings_of(judged: &Judged, call: &Call) -> Vec<Finding> {
    let musts = judged
        .violations
        .iter()
        .filter(|violation| violation.level() == Level::Must);
    let findings = musts
        .map(|violation| finding(violation, &judged.output))
        .chain(own_stumble(judged, call));
    let owner = if judged.call.peer { "the peer's " } else { "" };
    let with_owner = |found: Finding| Finding {
        message: format!("{owner}{}", found.message),
        ..found
    };
    findings
        .map(|found| judged.with_evidence(with_owner(found)))
        .collect()
}

/// A stranger's `.tmp-x.md` in `history/` may be refused, but a helper cannot make one and then refuse it.
fn own_stumble(judged: &Judged, call: &Call) -> Option<Finding> {
    let leftover = format!("{STATE_DIR}/history/.tmp-");
    let mut tidy = judged.before.clone();
    tidy.entries.retain(|path, _| !path.starts_with(&leftover));
    let due = step(&tidy, call, &Fresh::at(SystemTime::now()));
    let stumbled = judged.output.exit != Exit::Code(0) && due.outcome.is_ok() && !due.may_refuse();
    let stumbled = stumbled
        && !judged.call.peer
        && tidy != judged.before
        && call.command() != Some(Command::Memory);
    stumbled.then(|| {
        Finding::new(
            "write.leftover",
            "a command is stopped by the temporary file that was left",
        )
    })
}
