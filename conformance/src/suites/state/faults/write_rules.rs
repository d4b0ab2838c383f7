//! The rules on how to write that show in the calls themselves, whatever state they end in.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use fs_faults::{Cache, Inode, Op, Step};

use super::normalize::{is_temporary, matters};
use super::stage::{Hold, Moment, Recording};
use super::timeline::{self, Detail, spell};
use crate::report::timeline::Mark;
use crate::run::finding::Finding;

const LOCK: &str = ".use-goal/.lock";

pub(super) struct Breach<'a> {
    pub rule: &'static str,
    /// Reads on from the command's name.
    pub deed: String,
    pub moment: &'a Moment,
}

pub(super) fn is_record(path: &Path) -> bool {
    let is_archive = path.parent() == Some(Path::new(".use-goal/history"))
        && path.extension().is_some_and(|extension| extension == "md")
        && path.file_name().is_some_and(matters);
    is_archive
        || path == Path::new(".use-goal/current.md")
        || path == Path::new(".use-goal/memory.md")
}

/// Calls `visit` before each call, with what is then unflushed, and returns what is unflushed at the end.
pub(super) fn replay<'a>(
    run: &'a Recording,
    mut visit: impl FnMut(&'a Moment, &Cache),
) -> Option<Cache> {
    let mut cache = Cache::new(run.moments.first()?.step.before.clone());
    for moment in &run.moments {
        visit(moment, &cache);
        cache.apply(&moment.step);
    }
    Some(cache)
}

pub(super) fn breaches(run: &Recording) -> Vec<Breach<'_>> {
    let locks_at_all = run
        .moments
        .iter()
        .any(|moment| moment.lock == Hold::Exclusive);
    let is_reader = run
        .call
        .command()
        .is_some_and(|command| !command.is_writer());
    let mut breaches = Vec::new();
    replay(run, |moment, cache| {
        if moment.step.changed() && is_reader {
            let deed = format!(
                "changed {}, if only for a moment",
                spell(&moment.step.call.path)
            );
            breaches.push(Breach {
                rule: "files.read-only",
                deed,
                moment,
            });
        } else if moment.step.changed() {
            let found = of_change(&moment.step, cache, moment.lock, locks_at_all);
            breaches.extend(
                found
                    .into_iter()
                    .map(|(rule, deed)| Breach { rule, deed, moment }),
            );
        }
    });
    breaches
}

/// The breaches of some of the rules, each marked in the run's timeline.
pub(super) fn findings(run: &Recording, rules: &[&str]) -> Vec<Finding> {
    let mut named = BTreeSet::new();
    let chosen = breaches(run)
        .into_iter()
        .filter(|breach| rules.contains(&breach.rule) && named.insert(breach.rule));
    chosen
        .map(|Breach { rule, deed, moment }| {
            let marks = BTreeMap::from([(
                moment.site.clone(),
                vec![Mark {
                    fault: "here".into(),
                    held: false,
                }],
            )]);
            let finding = Finding::new(rule, format!("{} {deed}", run.name()));
            run.with_evidence(finding)
                .timeline(timeline::of(run, &marks, Detail::Brief))
        })
        .collect()
}

fn of_change(
    step: &Step,
    cache: &Cache,
    lock: Hold,
    locks_at_all: bool,
) -> Vec<(&'static str, String)> {
    let (before, after) = (step.before.paths(), step.after.paths());
    let rewritten: Vec<Inode> = step.before.rewritten(&step.after).collect();
    let mut found = Vec::new();
    if before
        .get(Path::new(LOCK))
        .is_some_and(|lock| after.get(Path::new(LOCK)) != Some(lock))
    {
        found.push(("lock.kept", "removed or replaced .lock".into()));
    }
    for path in before
        .keys()
        .chain(after.keys())
        .filter(|path| is_record(path))
        .collect::<BTreeSet<_>>()
    {
        let name = spell(path);
        match (before.get(path), after.get(path)) {
            (Some(old), Some(new)) if old == new && !rewritten.contains(new) => continue,
            (_, None) => {}
            (_, Some(&new)) if matches!(step.call.op, Op::Rename | Op::Link) => {
                found.extend(of_arrival(step, &before, path, new));
                if cache.unflushed_files().any(|unflushed| unflushed == new) {
                    found.push((
                        "write.flushed",
                        format!("put {name} in place before its bytes were flushed"),
                    ));
                }
            }
            _ => found.push(("write.atomic", format!("wrote {name} in place"))),
        }
        found.extend(match lock {
            Hold::Exclusive => None,
            Hold::Shared => Some((
                "lock.exclusive",
                format!("changed {name} under a shared lock"),
            )),
            Hold::Free if locks_at_all => Some((
                "lock.scope",
                format!("changed {name} while the lock was free"),
            )),
            Hold::Free => Some((
                "lock.exclusive",
                format!("changed {name} with no flock on .lock"),
            )),
        });
    }
    found
}

/// Judges where a file came from. One that had no name, or that is already a record, is as safe as any.
fn of_arrival(
    step: &Step,
    before: &BTreeMap<PathBuf, Inode>,
    path: &Path,
    file: Inode,
) -> Option<(&'static str, String)> {
    let is_proper = |source: &Path| {
        source.parent() == path.parent()
            && source
                .file_name()
                .is_some_and(|name| is_temporary(&name.to_string_lossy()))
    };
    let sources: Vec<&Path> = before
        .iter()
        .filter(|&(_, &inode)| inode == file)
        .map(|(path, _)| &**path)
        .collect();
    if let Some(source) = sources.iter().find(|source| is_proper(source)) {
        let misleading = source
            .extension()
            .is_some_and(|extension| extension == "md");
        return misleading.then(|| {
            (
                "write.temp-suffix",
                "gave a temporary file a name that ends in .md".into(),
            )
        });
    }
    let was_unnamed =
        sources.is_empty() && step.call.op == Op::Link && step.before.bytes(file).is_some();
    let is_copy = step.call.op == Op::Link && sources.iter().any(|source| is_record(source));
    let source = step
        .call
        .source
        .as_deref()
        .filter(|_| !was_unnamed && !is_copy)?;
    Some((
        "write.atomic",
        format!(
            "made {} from {}, which is no .tmp-* file beside it",
            spell(path),
            spell(source)
        ),
    ))
}
