//! Decides, by the model alone, whether a state is as before a command, as after it, or a loss.

use std::path::Path;

use goal_spec::state::{Command, Entry, Files, Json, record};

use super::normalize::Answers;
use super::stage::{Recording, Stage};
use crate::run::finding::Finding;
use crate::suites::state::scenes::{self, CURRENT, STATE_DIR, WORKSPACE};
use crate::suites::state::{process_call, tree_of};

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
        Sides {
            clean,
            before: stage.masks.answers(&clean.before),
            after: stage.masks.answers(&clean.after),
        }
    }

    pub(super) fn side_of(&self, stage: &Stage, state: &Files) -> Result<Side, Loss> {
        let side = self.side_for_readers(stage, state)?;
        self.obstacle(state).map_or(Ok(side), |path| {
            let what = format!("history/{path} is left damaged, and stands in the way of a retry");
            Err(Loss {
                order_rule: None,
                what,
                diff: None,
                reader: Command::History,
            })
        })
    }

    /// A provisional archive or a backup that the command has spoilt. No reader shows either.
    fn obstacle<'s>(&self, state: &'s Files) -> Option<&'s str> {
        let (history, workspace) = (
            format!("{STATE_DIR}/history/"),
            format!("{}/{WORKSPACE}", state.root),
        );
        state.entries.iter().find_map(|(path, entry)| {
            let (name, bytes) = (path.strip_prefix(&history)?, entry.bytes()?);
            let held =
                |files: &Files| files.entries.get(path).and_then(Entry::bytes) == Some(bytes);
            let is_fine = !self.clean.after.entries.contains_key(path)
                || name.starts_with('.')
                || held(&self.clean.before)
                || held(&self.clean.after)
                || record::decode(bytes, record::Kind::Archive, &workspace).is_ok();
            (!is_fine).then_some(name)
        })
    }

    fn side_for_readers(&self, stage: &Stage, state: &Files) -> Result<Side, Loss> {
        let answers = stage.masks.answers(state);
        let same = |other: &Files, path: &str| {
            state.entries.get(path).map(|it| it.bytes())
                == other.entries.get(path).map(|it| it.bytes())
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
            Err(Loss {
                order_rule,
                what: what.into(),
                diff: None,
                reader: Command::Read,
            })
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
        let strange = readers()
            .find(|&(at, _)| answers[at] != self.before[at] && answers[at] != self.after[at]);
        let (what, diff, reader) =
            match strange.map(|(at, reader)| (&answers[at], &self.before[at], reader)) {
                Some((None, _, reader)) => (
                    format!("`{}` meets a damaged file", reader.name()),
                    None,
                    reader,
                ),
                Some((Some(Json::Null), _, reader)) => {
                    (format!("`{}` finds nothing", reader.name()), None, reader)
                }
                Some((Some(answer), before, reader)) => (
                    format!("`{}` answers neither as before nor as after", reader.name()),
                    before
                        .as_ref()
                        .map(|before| (by_lines(before), by_lines(answer))),
                    reader,
                ),
                None => (
                    "some readers answer as before and others as after".into(),
                    None,
                    Command::History,
                ),
            };
        Loss {
            order_rule: None,
            what,
            diff,
            reader,
        }
    }
}

fn by_lines(answer: &Json) -> String {
    match answer {
        Json::Array(goals) => goals
            .iter()
            .map(|goal| format!("{} {}\n", goal["id"], goal["title"]))
            .collect(),
        record => record
            .members()
            .map(|(key, value)| format!("{key}: {value}\n"))
            .collect(),
    }
}

impl Loss {
    /// The evidence is the state that was left, and a reader that shows the loss.
    pub(super) fn finding(&self, rule: &str, state: &Files) -> Finding {
        let root = Path::new(&state.root);
        let call = process_call(root, &scenes::call(state, self.reader, ""));
        let cause = self.order_rule.unwrap_or(rule);
        let finding = Finding::new(rule, &self.what)
            .cause(cause)
            .call(&call)
            .files(root, tree_of(state));
        match &self.diff {
            Some((expected, actual)) => finding.diff(expected, actual),
            None => finding,
        }
    }
}
