//! Judges the state that a fault left: first by the model alone, then by what the helper makes of it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use goal_spec::rules::Level;
use goal_spec::state::{Call, Command, Json, World};

use super::masks::{Answers, Shape};
use super::stage::{Recording, Stage};
use crate::finding::Finding;
use crate::process::Exit;
use crate::state::scenes::{self, CURRENT, STATE_DIR};
use crate::state::{Judged, finding, process_call, tree_of};

/// The two states that a command may leave, taken from a run that the model has approved.
pub(super) struct Sides<'a> {
    pub clean: &'a Recording,
    before: Answers,
    after: Answers,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Before,
    After,
}

/// A state that is on neither side.
pub(super) struct Loss {
    /// A rule on the order of changes that explains it.
    pub order_rule: Option<&'static str>,
    what: String,
    diff: Option<(String, String)>,
    reader: Command,
}

impl<'a> Sides<'a> {
    pub(super) fn new(stage: &Stage, clean: &'a Recording) -> Sides<'a> {
        Sides { clean, before: stage.masks.answers(&clean.before), after: stage.masks.answers(&clean.after) }
    }

    pub(super) fn side_of(&self, stage: &Stage, state: &World) -> Result<Side, Loss> {
        let answers = stage.masks.answers(state);
        let same = |other: &World, path: &str| {
            state.entries.get(path).map(|it| it.bytes()) == other.entries.get(path).map(|it| it.bytes())
        };
        // No reader shows a legacy document or its backup.
        let backup = format!("{STATE_DIR}/history/legacy-");
        let backed_up = self
            .clean
            .after
            .entries
            .keys()
            .all(|path| !path.starts_with(&backup) || same(&self.clean.after, path));
        let was_legacy = self.before[0].is_none();
        if answers == self.after && backed_up && answers[0].is_some() {
            Ok(Side::After)
        } else if answers == self.before && (!was_legacy || same(&self.clean.before, CURRENT)) {
            Ok(Side::Before)
        } else if was_legacy {
            let what = match answers[0] {
                Some(_) if !backed_up => "the legacy document is gone and its backup is not whole",
                _ => "current.md holds neither the legacy document nor the new goal",
            };
            let order_rule = Some("migrate.backup-first");
            Err(Loss { order_rule, what: what.into(), diff: None, reader: Command::Read })
        } else {
            Err(self.loss(&answers))
        }
    }

    fn loss(&self, answers: &Answers) -> Loss {
        let [goal, _, history, _] = answers;
        let retired = goal.is_some() && *goal != self.before[0] && self.before[2] != self.after[2];
        if retired && *history == self.before[2] {
            let what = "the old goal is lost: it is no longer current, and has no archive".into();
            return Loss {
                order_rule: Some("retire.archive-first"),
                what,
                diff: None,
                reader: Command::History,
            };
        }
        let readers = || (0..answers.len()).zip(Command::READERS);
        let strange =
            readers().find(|&(at, _)| answers[at] != self.before[at] && answers[at] != self.after[at]);
        let (what, diff, reader) = match strange.map(|(at, reader)| (&answers[at], &self.before[at], reader))
        {
            Some((None, _, reader)) => (format!("`{}` meets a damaged file", reader.name()), None, reader),
            Some((Some(Json::Null), _, reader)) => {
                (format!("`{}` finds nothing", reader.name()), None, reader)
            }
            Some((Some(answer), before, reader)) => (
                format!("`{}` answers neither as before nor as after", reader.name()),
                before.as_ref().map(|before| (by_lines(before), by_lines(answer))),
                reader,
            ),
            None => ("some readers answer as before and others as after".into(), None, Command::History),
        };
        Loss { order_rule: None, what, diff, reader }
    }
}

fn by_lines(answer: &Json) -> String {
    match answer {
        Json::Array(goals) => {
            goals.iter().map(|goal| format!("{} {}\n", goal["id"], goal["title"])).collect()
        }
        record => record.members().map(|(key, value)| format!("{key}: {value}\n")).collect(),
    }
}

impl Loss {
    /// The evidence is the state that was left, and a reader that shows the loss.
    pub(super) fn finding(&self, rule: &str, state: &World) -> Finding {
        let root = Path::new(&state.root);
        let call = process_call(root, &scenes::call(state, self.reader, ""));
        let finding = Finding::new(rule, &self.what).call(&call).files(root, tree_of(state));
        match &self.diff {
            Some((expected, actual)) => finding.diff(expected, actual),
            None => finding,
        }
    }
}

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
        state: &World,
        peer: bool,
        rule: &str,
    ) -> Result<Vec<Finding>> {
        let (shape, retry) = (stage.masks.shape(state), &sides.clean.call);
        if shape == stage.masks.shape(&sides.clean.before) {
            return Ok(Vec::new());
        }
        let mut questions = vec![
            Question::Readers,
            Question::Retry(retry.args.iter().skip(2).cloned().collect(), retry.stdin.clone()),
        ];
        let has_new_archive = |world: &World| {
            let history = format!("{STATE_DIR}/history/");
            world.entries.iter().any(|(path, entry)| {
                path.starts_with(&history) && sides.clean.before.entries.get(path) != Some(entry)
            })
        };
        let half_retired = !shape.has_leftover()
            && has_new_archive(state)
            && sides.side_of(stage, state).is_ok_and(|side| side == Side::Before);
        if shape.has_whole_leftover() || half_retired {
            questions.push(Question::OtherWriters);
        }
        for question in questions {
            let key = (shape.clone(), question.clone(), peer);
            let verdict =
                Arc::clone(self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default());
            let mut verdict = verdict.lock().unwrap_or_else(PoisonError::into_inner);
            let findings = match &*verdict {
                Some(findings) => findings,
                None => {
                    let findings = ask(stage, state, &question, retry, peer)?;
                    // A verdict reached under a shortened time limit is not one to pass on.
                    anyhow::ensure!(!stage.context.waits.cut_short(), crate::patience::GAVE_UP);
                    verdict.insert(findings)
                }
            };
            if let Some(first) = findings.first() {
                let message = format!("a later command went wrong: {} ({})", first.message, first.rule);
                return Ok(vec![Finding { rule: rule.into(), message, ..first.clone() }.cause(rule)]);
            }
        }
        Ok(Vec::new())
    }
}

fn ask(
    stage: &mut Stage,
    state: &World,
    question: &Question,
    retry: &Call,
    peer: bool,
) -> Result<Vec<Finding>> {
    use Command::{Checkpoint, Clear, Migrate, Remember, Start};
    stage.restore(state)?;
    let commands: &[Command] = match (question, &super::masks::read_answers(state)[0]) {
        (Question::Readers, _) => &Command::READERS,
        (Question::Retry(..), _) => return run(stage, retry, peer),
        (Question::OtherWriters, None) => &[Migrate],
        (Question::OtherWriters, Some(Json::Null)) => &[Start],
        (Question::OtherWriters, Some(_)) => &[Checkpoint, Remember, Clear],
    };
    for &command in commands {
        // A short label makes short records, which show a leftover that is reused without being emptied.
        let findings = run(stage, &scenes::call(stage.session.world(), command, "x"), peer)?;
        if !findings.is_empty() {
            return Ok(findings);
        }
    }
    Ok(Vec::new())
}

fn run(stage: &mut Stage, call: &Call, peer: bool) -> Result<Vec<Finding>> {
    let judged = stage.session.run_adjusted(call, |process| process.peer = peer)?;
    let musts = judged.violations.iter().filter(|violation| violation.level() == Level::Must);
    let findings =
        musts.map(|violation| finding(violation, &judged.output)).chain(own_stumble(&judged, call));
    let owner = if peer { "the peer's " } else { "" };
    Ok(findings
        .map(|found| judged.with_evidence(Finding { message: format!("{owner}{}", found.message), ..found }))
        .collect())
}

/// A stranger's `.tmp-x.md` in `history/` may be refused, but a helper cannot make one and then refuse it.
fn own_stumble(judged: &Judged, call: &Call) -> Option<Finding> {
    use goal_spec::state::{Fresh, step};
    let leftover = format!("{STATE_DIR}/history/.tmp-");
    let mut tidy = judged.before.clone();
    tidy.entries.retain(|path, _| !path.starts_with(&leftover));
    let due = step(&tidy, call, &Fresh::at(std::time::SystemTime::now()));
    let stumbled = judged.output.exit != Exit::Code(0) && due.outcome.is_ok() && !due.may_refuse();
    let stumbled =
        stumbled && !judged.call.peer && tidy != judged.before && call.command() != Some(Command::Memory);
    stumbled
        .then(|| Finding::new("write.leftover", "a command is stopped by the temporary file that was left"))
}
