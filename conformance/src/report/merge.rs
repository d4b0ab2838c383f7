//! Puts the shards of a run together again.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use super::{NOTHING_SELECTED, Report};

const MISSING_NAMED: usize = 8;

/// Gives one report for each run. Shards belong together if suite and name agree; any other report stands alone.
pub(crate) fn merge(reports: Vec<Report>) -> Vec<Report> {
    let mut runs: Vec<Vec<Report>> = Vec::new();
    for report in reports {
        let same_run = |other: &Report| {
            report.shard.and(other.shard).is_some()
                && (report.suite, &report.name) == (other.suite, &other.name)
        };
        match runs.iter_mut().find(|run| run.iter().any(same_run)) {
            Some(run) => run.push(report),
            None => runs.push(vec![report]),
        }
    }
    runs.into_iter()
        .filter_map(join)
        .map(Report::conclude)
        .collect()
}

fn join(mut shards: Vec<Report>) -> Option<Report> {
    shards.sort_by_key(|report| report.shard.map(|shard| shard.index));
    let mismatches = mismatches(&shards);

    // A failed trial is in every shard. Sorting by place undoes the dealing out of the cases.
    let mut cases = BTreeMap::new();
    for (number, shard) in shards.iter_mut().enumerate() {
        for (place, case) in shard.cases.drain(..).enumerate() {
            match cases.entry(case.id.clone()) {
                Entry::Vacant(slot) => _ = slot.insert(((place, number), case)),
                Entry::Occupied(mut slot) if slot.get().1.outcome < case.outcome => {
                    slot.get_mut().1 = case
                }
                Entry::Occupied(_) => {}
            }
        }
    }
    let mut cases = Vec::from_iter(cases.into_values());
    cases.sort_by_key(|(place, _)| *place);

    let mut whole = shards.into_iter().reduce(|mut whole, shard| {
        whole.invocations = whole.invocations.saturating_add(shard.invocations);
        whole.seconds += shard.seconds;
        whole.interrupted |= shard.interrupted;
        whole.problems.extend(shard.problems);
        whole.notes.extend(shard.notes);
        whole.stale.extend(shard.stale);
        whole
    })?;
    whole.shard = None;
    whole.cases = cases.into_iter().map(|(_, case)| case).collect();
    // With more shards than cases, some are empty and nothing is amiss.
    whole
        .problems
        .retain(|problem| problem != NOTHING_SELECTED || whole.cases.is_empty());
    whole.problems.extend(mismatches);
    drop_repeats(&mut whole.problems);
    drop_repeats(&mut whole.notes);
    drop_repeats(&mut whole.stale);
    Some(whole)
}

/// Why these shards do not make one whole run.
fn mismatches(shards: &[Report]) -> Vec<String> {
    let Some(count) = shards
        .iter()
        .filter_map(|report| report.shard)
        .map(|shard| shard.count)
        .max()
    else {
        return Vec::new();
    };
    let mut mismatches = Vec::new();
    let mut agree = |what: &str, value: &dyn Fn(&Report) -> String| {
        if BTreeSet::from_iter(shards.iter().map(value)).len() > 1 {
            mismatches.push(format!(
                "the shards differ in {what}; run them all with the same options, as the same user"
            ));
        }
    };
    agree("their number", &|report| {
        report
            .shard
            .map(|shard| shard.count.to_string())
            .unwrap_or_default()
    });
    agree("the suite's version", &|report| {
        report.suite_version.clone()
    });
    agree("the cases selected", &|report| report.selection.clone());
    agree("--seed", &|report| report.seed.to_string());
    agree("--strict", &|report| report.strict.to_string());
    agree("the size of the suite", &|report| {
        report.cases_in_suite.to_string()
    });
    for option in BTreeSet::from_iter(shards.iter().flat_map(|report| report.options.keys())) {
        agree(option, &|report| {
            report.options.get(option).cloned().unwrap_or_default()
        });
    }

    let mut present = BTreeSet::new();
    for index in shards
        .iter()
        .filter_map(|report| report.shard)
        .map(|shard| shard.index)
    {
        if !present.insert(index) {
            mismatches.push(format!(
                "shard {index} is there twice; give each implementation its own --name"
            ));
        }
    }
    let missing = (1..=count)
        .filter(|index| !present.contains(index))
        .take(MISSING_NAMED);
    mismatches.extend(
        missing.map(|index| format!("shard {index}/{count} is missing, or has another --name")),
    );
    mismatches
}

fn drop_repeats<T: Clone + Ord>(items: &mut Vec<T>) {
    let mut seen = BTreeSet::new();
    items.retain(|item| seen.insert(item.clone()));
}
