//! Cuts the power during each request, and after each reply.

use fs_faults::{Cache, Directories, Disk, Search, State};
use goal_fixtures::autonomy::Step;

use super::story::{Remains, Story, quote, sample, spell};
use crate::helper::context::Context;
use crate::run::case::CaseResult;

/// The most disks for one request, and then for one story; and the same for a thorough run.
const LIMITS: [(usize, usize); 2] = [(12, 60), (64, 2000)];

pub(super) fn check(
    context: &Context,
    steps: &[Step],
    thorough: bool,
) -> anyhow::Result<CaseResult> {
    let mut story = Story::record(context, steps)?;
    let (per_phase, per_story) = LIMITS[usize::from(thorough)];
    let (recording, search) = (&story.recording, Search::new(per_phase, context.seed()));
    let (mut cache, mut acknowledged, mut during) =
        (Cache::new(&Disk::default()), Vec::new(), Vec::new());
    for (index, phase) in recording.phases.iter().enumerate() {
        if phase.is_fresh_start {
            cache = Cache::new(&phase.disk);
        }
        let (start, steps) = (phase.steps.start, &recording.steps[phase.steps.clone()]);
        let remains = |cut: State, step: usize, moment: &str, mark: &str| Remains {
            fault: format!(
                "a power cut after {moment} ({})",
                cut.describe_losses(spell)
            ),
            rule: if cut.undoes_names() {
                "store.power-directories"
            } else {
                "store.power"
            },
            disk: cut.disk,
            phase: index,
            mark: (step, mark.into()),
        };
        for directories in [Directories::Ordered, Directories::Unordered] {
            // What loses nothing is for the group `crash`, and what undoes no name has been listed.
            let is_new = |cut: &State| {
                !cut.losses.is_empty()
                    && cut.undoes_names() == (directories == Directories::Unordered)
            };
            if phase.acknowledges.is_some() {
                let cuts = search
                    .power_cut_now(&cache, 0, directories)
                    .states
                    .into_iter()
                    .filter(is_new);
                acknowledged.extend(cuts.map(|cut| {
                    remains(
                        cut,
                        start.saturating_sub(1),
                        "the reply",
                        "reply, then a power cut",
                    )
                }));
            }
            let cuts = search
                .power_cuts(&mut cache.clone(), steps, directories)
                .states
                .into_iter()
                .filter(is_new);
            during.extend(cuts.map(|cut| {
                let step = cut.step;
                remains(cut, start + step, &quote(&steps[step]), "power cut after")
            }));
        }
        steps.iter().for_each(|step| cache.apply(step));
    }
    // A service that flushes well leaves few disks after a reply, and those are the telling ones.
    let mut all = sample(
        context,
        acknowledged,
        per_story,
        &mut story.result,
        "states",
    );
    all.extend(sample(
        context,
        during,
        per_story,
        &mut story.result,
        "states",
    ));
    // The first loss ends the case, so those that break the MUST go first.
    all.sort_by_key(|remains| remains.rule != "store.power");
    story.restart_on(all, "disk states")
}
