//! The rules on how to write that show in the calls themselves, whatever state they end in.

use std::collections::BTreeSet;
use std::path::Path;

use fs_faults::{Cache, FileId, Op, Step};

use super::layout::Layout;
use super::normalize::is_temporary;
use super::recording::{Hold, RecordedCall, Recording};
use super::timeline::{self, spell};
use crate::run::finding::Finding;

pub(super) struct Breach {
    pub rule: &'static str,
    /// Reads on from the command's name.
    pub deed: String,
    /// The call at fault.
    pub index: usize,
}

impl Breach {
    pub fn finding(&self, run: &Recording, rule: &str) -> Finding {
        let finding = Finding::new(rule, format!("{} {}", run.name(), self.deed));
        run.with_evidence(finding)
            .timeline(timeline::excerpt(run, self.index, "here"))
    }
}

pub(super) fn breaches(run: &Recording) -> Vec<Breach> {
    let locks_at_all = run.locks.contains(&Hold::Exclusive);
    let is_reader = run
        .call
        .command()
        .is_some_and(|command| !command.is_writer());
    let mut breaches = Vec::new();
    let mut cache = Recording::cache_after(&[]);
    for call in run.calls() {
        let RecordedCall { step, index, .. } = call;
        let name = spell(&step.call.path);
        let mut found = match step.changed {
            true if is_reader => vec![(
                "files.read-only",
                format!("changed {name}, if only for a moment"),
            )],
            true => of_change(call, run.layout, &cache, locks_at_all),
            false => Vec::new(),
        };
        if step.call.late && (step.changed || step.call.op.is_flush()) {
            let deed = format!(
                "exited while a process of its own had yet to {} {name}",
                step.call.op
            );
            found.push(("write.settled", deed));
        }
        breaches.extend(
            found
                .into_iter()
                .map(|(rule, deed)| Breach { rule, deed, index }),
        );
        cache.apply(step);
    }
    if run.left_locked {
        breaches.push(Breach {
            rule: "write.settled",
            deed: "exited, and left a process behind that holds the lock".into(),
            index: run
                .steps
                .iter()
                .rposition(|step| step.call.op == Op::Lock)
                .unwrap_or(0),
        });
    }
    breaches
}

/// The first breach of each of these rules.
pub(super) fn findings(run: &Recording, rules: &[&str]) -> Vec<Finding> {
    let mut named = BTreeSet::new();
    let mut findings = Vec::new();
    for breach in breaches(run) {
        if rules.contains(&breach.rule) && named.insert(breach.rule) {
            findings.push(breach.finding(run, breach.rule));
        }
    }
    findings
}

fn of_change(
    call: RecordedCall,
    layout: Layout,
    cache: &Cache,
    locks_at_all: bool,
) -> Vec<(&'static str, String)> {
    let Step { before, after, .. } = call.step;
    let mut found = Vec::new();
    for path in before.touched_paths(after) {
        let (old, new, name) = (before.find(&path), after.find(&path), spell(&path));
        if layout.is_lock(&path) && old.is_some() && old != new {
            found.push(("lock.kept", "removed or replaced .lock".into()));
        }
        if !layout.is_record(&path) || call.site.op == Op::Chmod {
            continue;
        }
        match new {
            None => {}
            Some(new) if matches!(call.site.op, Op::Rename | Op::Link) => {
                found.extend(of_arrival(call.step, layout, &path, new));
                if !cache.is_flushed(new) {
                    found.push((
                        "write.flushed",
                        format!("put {name} in place before its bytes were flushed"),
                    ));
                }
            }
            Some(_) => found.push(("write.atomic", format!("wrote {name} in place"))),
        }
        found.extend(match call.lock {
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
    layout: Layout,
    path: &Path,
    file: FileId,
) -> Option<(&'static str, String)> {
    let is_proper = |source: &Path| {
        let name = source.file_name().unwrap_or_default();
        source.parent() == path.parent() && is_temporary(&name.to_string_lossy())
    };
    let sources = step.before.paths_of(file);
    if let Some(source) = sources.iter().find(|source| is_proper(source)) {
        let misleading = source
            .extension()
            .is_some_and(|extension| extension == "md");
        let deed = "gave a temporary file a name that ends in .md";
        return misleading.then(|| ("write.temp-suffix", deed.into()));
    }
    let was_unnamed = sources.is_empty() && step.before.content(file).is_some();
    let is_copy = sources.iter().any(|source| layout.is_record(source));
    if step.call.op == Op::Link && (was_unnamed || is_copy) {
        return None;
    }
    let source = spell(step.call.source.as_deref()?);
    Some((
        "write.atomic",
        format!(
            "made {} from {source}, which is no .tmp-* file beside it",
            spell(path)
        ),
    ))
}
