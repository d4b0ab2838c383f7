//! Asks the helper to carry on in the state that a fault left, once for each shape of state.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use anyhow::Result;
use goal_spec::rules::Level;
use goal_spec::state::{Call, Command, Files, Fresh, Json, step};

use super::atomicity::{Side, Sides};
use super::normalize::{Shape, read_answers};
use super::stage::Stage;
use crate::helper::process::Exit;
use crate::run::finding::Finding;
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

type Verdict = Arc<Mutex<Option<Vec<Finding>>>>;

/// The run's memory of how the helper, or the peer, coped with each shape of state.
#[derive(Default)]
pub(super) struct Verdicts(Mutex<HashMap<(Shape, Question, bool), Verdict>>);

impl Verdicts {
    /// What goes wrong when commands follow in `state`, which is on one of the sides. The findings come under
    /// `rule`, and say which rule the later command broke.
    pub(super) fn recovery(
        &self,
        stage: &mut Stage,
        sides: &Sides,
        state: &Files,
        peer: bool,
        rule: &str,
    ) -> Result<Vec<Finding>> {
        let (shape, retry) = (stage.masks.shape(state), &sides.clean.call);
        if shape == stage.masks.shape(&sides.clean.before) {
            return Ok(Vec::new());
        }
        let mut questions = vec![
            Question::Readers,
            Question::Retry(
                retry.args.iter().skip(2).cloned().collect(),
                retry.stdin.clone(),
            ),
        ];
        let has_new_archive = |files: &Files| {
            let history = format!("{STATE_DIR}/history/");
            files.entries.iter().any(|(path, entry)| {
                path.starts_with(&history) && sides.clean.before.entries.get(path) != Some(entry)
            })
        };
        let half_retired = !shape.has_leftover()
            && has_new_archive(state)
            && sides
                .side_of(stage, state)
                .is_ok_and(|side| side == Side::Before);
        if shape.has_whole_leftover() || half_retired {
            questions.push(Question::OtherWriters);
        }
        for question in questions {
            let key = (shape.clone(), question.clone(), peer);
            let verdict = Arc::clone(
                self.0
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .entry(key)
                    .or_default(),
            );
            let mut verdict = verdict.lock().unwrap_or_else(PoisonError::into_inner);
            let findings = match &*verdict {
                Some(findings) => findings,
                None => {
                    let findings = ask(stage, state, &question, retry, peer)?;
                    // A verdict reached under a shortened time limit is not one to pass on.
                    anyhow::ensure!(
                        !stage.context.waits.cut_short(),
                        crate::helper::timeouts::GAVE_UP
                    );
                    verdict.insert(findings)
                }
            };
            if let Some(first) = findings.first() {
                let message = format!(
                    "a later command went wrong: {} ({})",
                    first.message, first.rule
                );
                return Ok(vec![
                    Finding {
                        rule: rule.into(),
                        message,
                        ..first.clone()
                    }
                    .cause(rule),
                ]);
            }
        }
        Ok(Vec::new())
    }
}

fn ask(
    stage: &mut Stage,
    state: &Files,
    question: &Question,
    retry: &Call,
    peer: bool,
) -> Result<Vec<Finding>> {
    use Command::{Checkpoint, Clear, Migrate, Remember, Start};
    stage.restore(state)?;
    let commands: &[Command] = match (question, &read_answers(state)[0]) {
        (Question::Readers, _) => &Command::READERS,
        (Question::Retry(..), _) => return run(stage, retry, peer),
        (Question::OtherWriters, None) => &[Migrate],
        (Question::OtherWriters, Some(Json::Null)) => &[Start],
        (Question::OtherWriters, Some(_)) => &[Checkpoint, Remember, Clear],
    };
    for &command in commands {
        // A short label makes short records, which show a leftover that is reused without being emptied.
        let findings = run(
            stage,
            &scenes::call(stage.session.files(), command, "x"),
            peer,
        )?;
        if !findings.is_empty() {
            return Ok(findings);
        }
    }
    Ok(Vec::new())
}

fn run(stage: &mut Stage, call: &Call, peer: bool) -> Result<Vec<Finding>> {
    let judged = stage
        .session
        .run_adjusted(call, |process| process.peer = peer)?;
    let musts = judged
        .violations
        .iter()
        .filter(|violation| violation.level() == Level::Must);
    let findings = musts
        .map(|violation| finding(violation, &judged.output))
        .chain(own_stumble(&judged, call));
    let owner = if peer { "the peer's " } else { "" };
    Ok(findings
        .map(|found| {
            judged.with_evidence(Finding {
                message: format!("{owner}{}", found.message),
                ..found
            })
        })
        .collect())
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
