//! A story that has been played under the tracer, and restarts on what a fault in it leaves.

use std::path::Path;

use fs_faults::{CallLog, Disk};
use goal_fixtures::autonomy::Step;
use goal_spec::autonomy::Action;

use crate::helper::context::Context;
use crate::report::timeline::{self, Mark, Timeline};
use crate::run::case::{CaseResult, Checked};
use crate::run::finding::Finding;
use crate::suites::autonomy::is_must;
use crate::suites::autonomy::player::Player;
use crate::suites::autonomy::recorder::{Phase, Recorder, Recording};
use crate::suites::autonomy::service::StateDir;
use crate::suites::autonomy::socket_mode;
use crate::suites::autonomy::stop::Stop;
use crate::text::visible;

/// The calls shown before the one at fault, and after it.
const CALLS_AROUND: (usize, usize) = (12, 6);

pub(super) struct Story<'a> {
    pub context: &'a Context,
    pub dir: StateDir,
    pub recording: Recording,
    pub result: CaseResult,
    /// The rules that the service breaks with no fault. After one, they would be mere echoes.
    pub broken_anyway: Vec<String>,
}

/// What a fault left.
pub(super) struct Remains {
    pub disk: Disk,
    /// The index of the phase whose knowledge holds.
    pub phase: usize,
    /// The call at fault, and the words to put beside it.
    pub mark: (usize, String),
    /// Such as "a kill after `rename a -> b`".
    pub fault: String,
    pub rule: &'static str,
}

/// An event that has been shown has to outlive any later fault.
pub(super) fn play_step(player: &mut Player, step: &Step) -> Result<(), Stop> {
    player.play(std::slice::from_ref(step), "")?;
    player.catch_up_everywhere()
}

impl<'a> Story<'a> {
    /// If the story goes wrong by itself, faults are still tried as far as it got.
    pub fn record(context: &'a Context, steps: &[Step]) -> anyhow::Result<Story<'a>> {
        let dir = StateDir::new(context)?;
        let recorder = Recorder::new(&dir, None)?;
        let played = Player::new(context, &dir)
            .recorded_by(&recorder)
            .perform(|player| steps.iter().try_for_each(|step| play_step(player, step)));
        let recording = recorder.finish()?;
        let mut result = played?;
        if !matches!(result.checked, Checked::All) {
            result.not_run = Some(
                "the story goes wrong with no fault, so the rest of it met none; mend that first"
                    .into(),
            );
        }
        Ok(Story {
            broken_anyway: result
                .findings
                .iter()
                .map(|found| found.rule.clone())
                .collect(),
            context,
            dir,
            recording,
            result,
        })
    }

    /// Restarts the service on each, up to the first that breaks its rule.
    pub fn restart_on(mut self, all: Vec<Remains>, counter: &str) -> anyhow::Result<CaseResult> {
        for remains in all {
            self.result.count(counter, 1);
            if self.restart(&remains)? {
                // Those that could break a MUST come first, so a SHOULD's loss hides none.
                if self.result.findings.iter().any(is_must) {
                    self.result.checked = Checked::UpToFirstFinding;
                }
                break;
            }
        }
        Ok(self.result)
    }

    /// Says whether there is no point in going on.
    pub fn restart(&mut self, remains: &Remains) -> anyhow::Result<bool> {
        anyhow::ensure!(!self.context.cancelled(), "the run was cancelled");
        let phase = &self.recording.phases[remains.phase];
        let Some((memory, under_way)) = phase.knowledge.get() else {
            return Ok(false);
        };
        let mut memory = memory.clone();
        if let Some(action) = under_way {
            memory.judge.interrupt(action);
        }
        if let Some(Action::Request(request)) = under_way
            && request.method == "end_turn"
        {
            // The turn may have ended rather than died, so no event need tell of its death.
            memory.end_turns(|turn| turn.id == request.params["turn"]);
        }
        let mirror = &mut self.recording.mirror;
        mirror.scan()?;
        mirror.restore(&remains.disk)?;
        let call = self.dir.call(Some(&memory.now));
        let mut player = Player::new(self.context, &self.dir);
        player.memory = memory;
        let restarted =
            player.perform(|player| player.start(None, None).and_then(|()| player.drain()))?;

        let mut is_lost = false;
        for found in restarted.findings {
            if self.broken_anyway.contains(&found.rule) {
                continue;
            }
            let message = format!(
                "after {}{}: {} ({})",
                remains.fault,
                during(phase),
                found.message,
                found.rule
            );
            let rule = if is_must(&found) && found.rule != socket_mode::RULE {
                remains.rule.to_owned()
            } else {
                found.rule.clone()
            };
            if self.result.findings.iter().any(|known| known.rule == rule) {
                continue;
            }
            mirror.scan()?;
            mirror.restore(&remains.disk)?;
            let found = Finding {
                cause: rule.clone(),
                rule,
                message,
                ..found
            };
            is_lost |= found.rule == remains.rule;
            let found = found
                .call(&call)
                .files(self.dir.path(), self.dir.0.snapshot()?);
            self.result
                .findings
                .push(found.timeline(excerpt(&self.recording.steps, &remains.mark)));
        }
        Ok(is_lost || self.context.waits.hung())
    }
}

fn during(phase: &Phase) -> String {
    match phase.knowledge.get() {
        Some((_, Some(Action::Request(request)))) => {
            format!(" during {} {}", request.method, request.params)
        }
        Some((_, Some(Action::Start { .. }))) => " during start-up".into(),
        _ => String::new(),
    }
}

pub(super) fn spell(path: &Path) -> String {
    if path.as_os_str().is_empty() {
        ".".into()
    } else {
        path.display().to_string()
    }
}

pub(super) fn quote(step: &fs_faults::Step) -> String {
    format!("`{}`", step.call.describe(spell))
}

pub(super) fn excerpt(steps: &[fs_faults::Step], (marked, words): &(usize, String)) -> Timeline {
    let mut log = CallLog::default();
    let shown = steps.iter().enumerate().take(marked + 1 + CALLS_AROUND.1);
    for (index, step) in shown.skip(marked.saturating_sub(CALLS_AROUND.0)) {
        let mark = (index == *marked).then(|| Mark {
            fault: words.clone(),
            held: false,
        });
        log.push(&step.call, step.outcome, spell, Vec::from_iter(mark));
    }
    let step = |(call, marks): (String, _)| timeline::Step {
        call: visible::line(call),
        marks,
    };
    Timeline {
        command: "serve".into(),
        steps: log.into_lines().into_iter().map(step).collect(),
    }
}

/// At most `limit` of `all`, picked by the run's seed and in their order. The others are counted.
pub(super) fn sample<T>(
    context: &Context,
    all: Vec<T>,
    limit: usize,
    result: &mut CaseResult,
    noun: &str,
) -> Vec<T> {
    if all.len() <= limit {
        return all;
    }
    result.count(&format!("unsampled {noun}"), (all.len() - limit) as u64);
    fs_faults::Search::new(limit, context.seed()).sample(all)
}
