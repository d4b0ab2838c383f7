//! Decides, by the model alone, whether a state is as before a command, as after it, or a loss.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::LazyLock;
use std::time::SystemTime;

use anyhow::{Result, ensure};
use goal_spec::state::{Command, Entry, Files, Fresh, Json, record, step};
use regex_lite::Regex;

use super::normalize::{Answers, Normalizer};
use super::recording::Recording;
use super::tally::Tally;
use super::testbed::Testbed;
use crate::helper::process::Exit;
use crate::run::finding::Finding;
use crate::run::replay::{Act, Replay};
use crate::suites::state::scenes::{self, CURRENT, STATE_DIR, WORKSPACE};
use crate::suites::state::{process_call, tree_of};

/// The two states that a command may leave.
pub(super) struct Atomicity {
    pub start: Files,
    pub end: Files,
    /// The rules that the command breaks with no fault. Under one, they would be mere echoes.
    pub broken_anyway: BTreeSet<&'static str>,
    before: Answers,
    after: Answers,
    /// For each file that the command writes wrongly with no fault: its path, and its text without ids and times.
    flawed: Vec<(String, String)>,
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

impl Atomicity {
    pub fn between(normalizer: &Normalizer, start: &Files, end: &Files) -> Atomicity {
        Atomicity {
            before: normalizer.answers(start),
            after: normalizer.answers(end),
            start: start.clone(),
            end: end.clone(),
            broken_anyway: BTreeSet::new(),
            flawed: Vec::new(),
        }
    }

    /// Reports what is wrong with a run that met no fault, and takes the two states from it.
    ///
    /// Faults go on past such a flaw: a file that is as wrong as in that run stands for the right one. It is an
    /// error if the run did not do its work at all, since then there is nothing to interrupt.
    pub fn of(normalizer: &Normalizer, clean: &Recording, tally: &mut Tally) -> Result<Atomicity> {
        let broken_anyway: BTreeSet<_> = clean.violations().iter().map(|it| it.rule).collect();
        if broken_anyway.is_empty() {
            return Ok(Atomicity::between(normalizer, &clean.before, &clean.after));
        }
        tally.add(clean.findings());
        let due = step(
            &clean.before,
            &clean.call,
            &fresh_for(&clean.before, clean.began),
        );
        let mut atomicity = Atomicity::between(normalizer, &clean.before, &due.next(&clean.before));
        atomicity.broken_anyway = broken_anyway;
        for (path, entry) in &clean.after.entries {
            let is_written = |files: &Files| {
                files
                    .entries
                    .get(path)
                    .is_some_and(|it| Some(it) != clean.before.entries.get(path))
            };
            if let Some(bytes) = entry.bytes()
                && is_written(&clean.after)
                && is_written(&atomicity.end)
            {
                atomicity
                    .flawed
                    .push((path.clone(), without_particulars(bytes)));
            }
        }
        let did_its_work = matches!(clean.output.exit, Exit::Code(_))
            && clean.succeeded() == due.outcome.is_ok()
            && normalizer.answers(&atomicity.mended(&clean.after)) == atomicity.after;
        ensure!(
            did_its_work,
            "no fault was injected, since {} does not do its work without one; mend that first",
            clean.name()
        );
        Ok(atomicity)
    }

    /// The state with the right file in place of each that has only the command's usual flaw.
    pub fn mended(&self, state: &Files) -> Files {
        let mut mended = state.clone();
        for (path, text) in &self.flawed {
            let stored = state.entries.get(path);
            if let (Some(bytes), Some(right)) =
                (stored.and_then(Entry::bytes), self.end.entries.get(path))
                && stored != self.start.entries.get(path)
                && without_particulars(bytes) == *text
            {
                mended.put(path, right.clone());
            }
        }
        mended
    }

    /// The ways in which a run differs from an ordinary one, but for the command's usual flaws.
    pub fn new_findings(&self, run: &Recording) -> Vec<Finding> {
        let mut findings = run.findings();
        findings.retain(|finding| !self.broken_anyway.contains(&*finding.rule));
        findings
    }

    pub fn side_of(&self, normalizer: &Normalizer, state: &Files) -> Result<Side, Loss> {
        let state = &self.mended(state);
        let side = self.side_for_readers(normalizer, state)?;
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
            let is_fine = !self.end.entries.contains_key(path)
                || name.starts_with('.')
                || held(&self.start)
                || held(&self.end)
                || record::decode(bytes, record::Kind::Archive, &workspace).is_ok();
            (!is_fine).then_some(name)
        })
    }

    fn side_for_readers(&self, normalizer: &Normalizer, state: &Files) -> Result<Side, Loss> {
        let answers = normalizer.answers(state);
        let same = |other: &Files, path: &str| {
            state.entries.get(path).map(|it| it.bytes())
                == other.entries.get(path).map(|it| it.bytes())
        };
        // No reader shows a legacy document or its backup.
        let backup = format!("{STATE_DIR}/history/legacy-");
        let backed_up = self
            .end
            .entries
            .keys()
            .all(|path| !path.starts_with(&backup) || same(&self.end, path));
        let was_legacy = self.before[0].is_none();
        if answers == self.after && backed_up && answers[0].is_some() {
            Ok(Side::After)
        } else if answers == self.before && (!was_legacy || same(&self.start, CURRENT)) {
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

/// An id that no goal in `files` has, for a write that the model makes in the helper's place.
pub(super) fn fresh_for(files: &Files, time: SystemTime) -> Fresh {
    let mut hasher = DefaultHasher::new();
    files.entries.hash(&mut hasher);
    Fresh {
        id: format!("3e4ded00-0000-4000-8000-{:012x}", hasher.finish() >> 16),
        ..Fresh::at(time)
    }
}

/// A file's text without ids and times, however the helper spells them.
fn without_particulars(bytes: &[u8]) -> String {
    static PARTICULARS: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"\d{4}-\d\d-\d\d[T ][\d:.]+|[0-9a-fA-F][0-9a-fA-F-]{30,}|\d{10,}(\.\d+)?").ok()
    });
    let text = String::from_utf8_lossy(bytes);
    PARTICULARS
        .iter()
        .map(|pattern| pattern.replace_all(&text, "*"))
        .collect()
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
    /// As [`Self::finding`], with the reader to run after a replay of the fault.
    pub fn finding_in(&self, testbed: &Testbed, rule: &str, state: &Files) -> Finding {
        let reader = testbed.process_call(&scenes::call(state, self.reader, ""), false);
        Finding {
            replay: Some(Replay::following(vec![Act::Run(reader)])),
            ..self.finding(rule, state)
        }
    }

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
