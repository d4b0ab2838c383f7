//! Fails one of the service's writes, flushes or renames, and then restarts it.
//!
//! The service may refuse the request, exit, or cope. If it gave a result, the change has to be there.

use std::collections::HashSet;

use fs_faults::{Cache, Disk, Fault, Injection, Likelihood, Sites, possible_faults};
use goal_fixtures::autonomy::Step;
use goal_spec::autonomy::Action;

use super::story::{Remains, Story, excerpt, play_step, quote, sample};
use crate::helper::context::Context;
use crate::run::case::{CaseResult, Checked};
use crate::run::finding::{Finding, add_new};
use crate::suites::autonomy::player::Player;
use crate::suites::autonomy::recorder::{Recorder, Recording};
use crate::suites::autonomy::service::StateDir;
use crate::suites::autonomy::stop::Stop;

const RULE: &str = "store.io-error";
/// For one story, in an ordinary run and in a thorough one.
const MOST_FAULTS: [usize; 2] = [16, 400];

pub(super) fn check(
    context: &Context,
    steps: &[Step],
    thorough: bool,
) -> anyhow::Result<CaseResult> {
    let mut story = Story::record(context, steps)?;
    let planned = plan(&story.recording, thorough);
    for fault in sample(
        context,
        planned,
        MOST_FAULTS[usize::from(thorough)],
        &mut story.result,
        "faults",
    ) {
        if inject(&mut story, steps, fault)? {
            story.result.checked = Checked::UpToFirstFinding;
            break;
        }
    }
    if !story.result.counters.contains_key("faults") {
        story
            .result
            .not_run
            .get_or_insert("no fault met a call of the service".into());
    }
    Ok(story.result)
}

/// Each fault with the life that it is for. Requests of one method that make the same calls count as one.
fn plan(recording: &Recording, thorough: bool) -> Vec<(usize, Injection)> {
    let (mut planned, mut seen) = (Vec::new(), HashSet::new());
    let (mut sites, mut life) = (Sites::default(), 0);
    for phase in &recording.phases {
        if std::mem::replace(&mut life, phase.life) != phase.life {
            sites = Sites::default();
        }
        let method = match phase.knowledge.get() {
            Some((_, Some(Action::Request(request)))) => Some(&request.method),
            _ => None,
        };
        let ops = Vec::from_iter(
            recording.steps[phase.steps.clone()]
                .iter()
                .map(|step| step.call.op),
        );
        let is_new = method.is_some() && (seen.insert((method, ops)) || thorough);
        for index in phase.steps.clone() {
            // Any name may be a random one, so calls are counted by their kind alone.
            let call = &recording.steps[index].call;
            let site = sites.next(call, vec!["*"; call.path.iter().count().max(1)].join("/"));
            if !is_new || call.path.is_absolute() || !(call.op.may_change() || call.op.is_flush()) {
                continue;
            }
            let faults = possible_faults(&recording.steps, index, Likelihood::Usual).into_iter();
            let few = faults.take(if thorough {
                usize::MAX
            } else {
                1 + usize::from(call.op == fs_faults::Op::Write)
            });
            planned.extend(few.map(|fault| (life, Injection::once(fault, site.clone()))));
        }
    }
    planned
}

/// Plays the story until the fault has struck. Says whether there is no point in going on.
fn inject(story: &mut Story, steps: &[Step], fault: (usize, Injection)) -> anyhow::Result<bool> {
    let mark = match fault.1.fault {
        Fault::Short => "a short count".into(),
        other => other.to_string(),
    };
    story.dir = StateDir::new(story.context)?;
    let recorder = Recorder::new(&story.dir, Some(fault))?;
    let mut complaint = None;
    let played = Player::new(story.context, &story.dir)
        .recorded_by(&recorder)
        .perform(|player| {
            for step in steps {
                match play_step(player, step) {
                    Err(Stop::Broken(found)) => complaint = Some(*found),
                    other => other?,
                }
                if complaint.is_some() || recorder.has_struck() {
                    break;
                }
            }
            // The checks at a story's end are not for a service that has met an error.
            Err(Stop::broken(RULE, ""))
        });
    story.recording = recorder.finish()?;
    let Recording {
        steps,
        phases,
        mirror,
        ..
    } = &story.recording;
    let Some(struck) = steps.iter().position(|step| step.fault.is_some()) else {
        // With no fault, it was an ordinary run of the story.
        let transcript = played?.findings.into_iter().find_map(|it| it.transcript);
        let found = complaint.map(|found| Finding {
            transcript,
            ..found
        });
        add_new(&mut story.result.findings, found);
        return Ok(story.context.waits.hung());
    };
    story.result.count("faults", 1);
    let setting = format!("{mark} from {}", quote(&steps[struck]));

    // A lost connection is no complaint, since the service may exit. A hang is, and so is a wrong result.
    let gave_result = phases
        .last()
        .is_some_and(|last| last.acknowledges == Some(true));
    let has_hung = story.context.waits.hung();
    if let Some(found) = complaint
        && (has_hung || gave_result && found.rule != "rpc.envelope")
        && !story.broken_anyway.contains(&found.rule)
    {
        let message = format!("with {setting}, {} ({})", found.message, found.rule);
        let transcript = played?.findings.into_iter().find_map(|it| it.transcript);
        let found = Finding {
            transcript,
            ..Finding::new(RULE, message)
        };
        story
            .result
            .findings
            .push(found.timeline(excerpt(steps, &(struck, mark))));
        return Ok(true);
    }

    let Some(phase) = phases
        .iter()
        .rposition(|phase| phase.knowledge.get().is_some())
    else {
        return Ok(false);
    };
    let mut cache = Cache::new(&Disk::default());
    steps.iter().for_each(|step| cache.apply(step));
    let mut disks = vec![(mirror.disk().clone(), "")];
    if cache.files_with_dropped_bytes().next().is_some() {
        disks.push((
            cache.without_dropped_bytes(),
            " that finds the unflushed bytes dropped",
        ));
    }
    for (disk, how) in disks {
        let fault = format!("{setting} and a restart{how}");
        if story.restart(&Remains {
            disk,
            phase,
            mark: (struck, mark.clone()),
            fault,
            rule: RULE,
        })? {
            return Ok(true);
        }
    }
    Ok(false)
}
