//! Writes the calls that show a fault as a golden case.

use anyhow::Context as _;
use goal_fixtures::{Changes, Entry as Saved, Exit, Step, WORKSPACE, fresh_id, to_toml};
use goal_spec::state::{Entry, Files, Json};

use super::play::{FaultedCall, Played, PlayedCall, stored};
use crate::run::finding::Finding;
use crate::suites::state::scenes::CURRENT;

/// The case ends with the first call that breaks the rule of the first finding. Whatever a replay cannot or
/// should not repeat (a kill, the peer's call, a call that shows another fault) is saved as the files that it left.
pub(super) fn golden_case(
    id: &str,
    findings: &[Finding],
    played: &Played,
) -> anyhow::Result<String> {
    let aim = findings.first().context("nothing was found")?;
    if let Some(faulted) = played
        .faulted
        .iter()
        .find(|it| it.rules.contains(&aim.rule))
    {
        return Ok(faulted_case(id, faulted));
    }
    let calls = &played.calls;
    let by_peer = aim.call.as_ref().is_some_and(|call| call.peer);
    let shows_it = |PlayedCall { judged, .. }: &PlayedCall| {
        judged.call.peer == by_peer
            && judged
                .violations
                .iter()
                .any(|violation| violation.rule == aim.rule)
    };
    let position = calls
        .iter()
        .position(shows_it)
        .context("the fault does not show every time")?;
    let (last, earlier) = (&calls[position], &calls[..position]);
    let repeatable = earlier
        .iter()
        .filter(|call| call.judged.call.peer == by_peer && !call.judged.breaks_a_must());

    let mut replayed = Files::default();
    replayed.put(WORKSPACE, Entry::Directory);
    let (mut steps, mut made) = (Vec::new(), Vec::new());
    for PlayedCall {
        call,
        before,
        judged,
        after,
    } in repeatable.chain([last])
    {
        let mut step = Step::default();
        step.files = changes(&replayed, before);
        step.args = call.args.iter().map(Into::into).collect();
        step.world = judged
            .world
            .conditions()
            .map(|it| (it.dimension().into(), it.value().into()))
            .collect();
        step.stdin.clone_from(&call.stdin);
        step.exit = Exit::Any;
        made.iter()
            .zip(1..)
            .for_each(|(id, nth): (&String, _)| step.substitute(id, &fresh_id(nth)));
        steps.push(step);

        let new_id = stored(after, CURRENT, "id")
            .filter(|id| stored(&judged.before, CURRENT, "id").as_ref() != Some(id));
        made.extend(new_id.as_ref().and_then(Json::as_str).map(str::to_owned));
        replayed = after.clone();
    }
    let rules: Vec<_> = last
        .judged
        .violations
        .iter()
        .map(|violation| violation.rule)
        .collect();
    Ok(to_toml(id, &rules, &steps, &last.judged.before.root))
}

/// One step: the files as they were, and the call with its fault.
fn faulted_case(id: &str, faulted: &FaultedCall) -> String {
    let mut empty = Files::default();
    empty.put(WORKSPACE, Entry::Directory);
    let mut step = Step::default();
    step.files = changes(&empty, &faulted.before);
    step.args = faulted.call.args.iter().map(Into::into).collect();
    step.stdin.clone_from(&faulted.call.stdin);
    step.fault = Some(faulted.fault.to_string());
    step.exit = Exit::Any;
    let rules = Vec::from_iter(faulted.rules.iter().map(String::as_str));
    to_toml(id, &rules, &[step], &faulted.before.root)
}

fn changes(old: &Files, new: &Files) -> Changes {
    let holds_others = |path: &str| {
        new.entries
            .keys()
            .any(|other| other.starts_with(&format!("{path}/")))
    };
    let gone = |path: &str| !new.entries.contains_key(path);
    // A directory takes its contents with it.
    let removed = old
        .entries
        .keys()
        .filter(|path| gone(path) && !path.rsplit_once('/').is_some_and(|(up, _)| gone(up)));
    let written = new
        .entries
        .iter()
        .filter(|(path, entry)| old.entries.get(*path) != Some(entry));
    let written = written
        .filter(|(path, _)| !holds_others(path))
        .map(|(path, entry)| {
            let entry = match entry {
                Entry::File { bytes, .. } => Saved::File(bytes.to_vec()),
                Entry::Directory => Saved::Directory,
                Entry::Symlink(target) => Saved::Symlink(target.into()),
                Entry::Special => Saved::Fifo,
            };
            (path.into(), entry)
        });
    removed
        .map(|path| (path.into(), Saved::Absent))
        .chain(written)
        .collect()
}
