//! Kills the service after each of its changes, and after each reply.

use fs_faults::Search;
use goal_fixtures::autonomy::Step;

use super::story::{Remains, Story, quote};
use crate::helper::context::Context;
use crate::run::case::CaseResult;

/// Within one request.
const MOST_KILLS: usize = 256;

pub(super) fn check(context: &Context, steps: &[Step], _: bool) -> anyhow::Result<CaseResult> {
    let mut story = Story::record(context, steps)?;
    let (recording, mut all) = (&story.recording, Vec::<Remains>::new());
    for (index, phase) in recording.phases.iter().enumerate() {
        let start = phase.steps.start;
        if phase.acknowledges.is_some() && phase.knowledge.get().is_some() {
            // The same files may have been a crash state during the request, when less was owed.
            all.pop_if(|last| last.disk.changes_since(&phase.disk).is_empty());
            all.push(Remains {
                disk: phase.disk.clone(),
                phase: index,
                mark: (start.saturating_sub(1), "reply, then a kill".into()),
                fault: "a kill just after the reply".into(),
                rule: "store.durable",
            });
        }
        let found = Search::new(MOST_KILLS, 0).crashes(&recording.steps[phase.steps.clone()]);
        if found.left_out > 0.0 {
            story.result.count("searches that were sampled", 1);
        }
        all.extend(found.states.into_iter().map(|crash| Remains {
            disk: crash.disk,
            phase: index,
            mark: (start + crash.step, "kill after".into()),
            fault: format!(
                "a kill after {}",
                quote(&recording.steps[start + crash.step])
            ),
            rule: if phase.acknowledges.is_some() {
                "store.durable"
            } else {
                "store.atomic"
            },
        }));
    }
    story.result.count(
        "crash points",
        recording.steps.iter().filter(|step| step.changed).count() as u64,
    );
    story.restart_on(all, "crash states")
}
