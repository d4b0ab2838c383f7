//! Judges a run that met an I/O error.

use std::collections::BTreeSet;
use std::ffi::OsString;

use fs_faults::{Fault, Op, Site};
use goal_spec::state::reports_error;

use super::plan;
use crate::helper::process::{Exit, Output};
use crate::run::finding::Finding;
use crate::suites::state::faults::atomicity::Sides;
use crate::suites::state::faults::normalize::matters;
use crate::suites::state::faults::stage::{Recording, Stage};
use crate::suites::state::faults::timeline::quote;
use crate::suites::state::faults::write_rules::{self, is_record};

/// What the command does when all is well. Its flaws there are for the other groups to report.
pub(super) struct Standard<'a> {
    sides: &'a Sides<'a>,
    broken_anyway: BTreeSet<&'static str>,
    unflushed_anyway: BTreeSet<OsString>,
    is_crash_safe: bool,
}

impl<'a> Standard<'a> {
    pub(super) fn new(stage: &Stage, sides: &'a Sides<'a>) -> Standard<'a> {
        Standard {
            sides,
            broken_anyway: write_rules::breaches(sides.clean)
                .iter()
                .map(|breach| breach.rule)
                .collect(),
            unflushed_anyway: unflushed_names(sides.clean),
            is_crash_safe: unsafe_moment(stage, sides, sides.clean).is_none(),
        }
    }

    pub(super) fn judge(
        &self,
        stage: &Stage,
        run: &Recording,
        site: &Site,
        fault: Fault,
    ) -> Vec<Finding> {
        let Some(output) = &run.output else {
            return Vec::new();
        };
        let mut findings = match output.exit {
            Exit::Code(0) => self.of_success(run, site, fault),
            _ => self.of_failure(stage, run, output),
        };
        if findings.iter().all(|finding| finding.rule != "io.flush") {
            findings.extend(self.of_means(stage, run, fault));
        }
        findings
            .into_iter()
            .map(|found| {
                if found.call.is_some() {
                    found
                } else {
                    run.with_evidence(found)
                }
            })
            .collect()
    }

    fn of_success(&self, run: &Recording, site: &Site, fault: Fault) -> Vec<Finding> {
        let name = run.name();
        let mut findings = Vec::new();
        if let Some(wrong) = run.findings().into_iter().next() {
            let rule = match fault {
                Fault::Short => "io.short-write",
                _ if plan::is_lookup(site.op) => "io.read-error",
                _ => "io.honest",
            };
            let message = format!("{name} exited 0 without having coped: {}", wrong.message);
            findings.push(
                Finding {
                    rule: rule.into(),
                    message,
                    ..wrong
                }
                .cause(rule),
            );
        }
        if keeps_file_whose_flush_failed(run) {
            findings.push(Finding::new(
                "io.flush",
                format!("{name} exited 0, and kept that file as a record"),
            ));
        }
        if let Some(unflushed) = unflushed_names(run)
            .difference(&self.unflushed_anyway)
            .next()
        {
            let message = format!(
                "{name} exited 0 with the name {unflushed:?} not yet safe in its directory"
            );
            let was_flush = matches!(site.op, Op::Flush | Op::FlushAll);
            findings.push(Finding::new(
                if was_flush {
                    "io.directory-flush"
                } else {
                    "power.durable"
                },
                message,
            ));
        }
        findings
    }

    fn of_failure(&self, stage: &Stage, run: &Recording, output: &Output) -> Vec<Finding> {
        let mut findings = Vec::new();
        if let Err(loss) = self.sides.side_of(stage, &run.after) {
            let finding = loss.finding("io.atomic", &run.after).output(output);
            findings.push(Finding {
                message: format!("{} failed, and {}", run.name(), finding.message),
                ..finding
            });
        }
        findings.extend(form_of_failure(&run.name(), output));
        let kept_in_failure = ["files.read-only", "files.bystanders", "lock.kept"];
        findings.extend(
            run.findings()
                .into_iter()
                .filter(|found| kept_in_failure.contains(&&*found.rule)),
        );
        findings
    }

    /// Whatever the outcome, the error must not have led to a way of writing that is unsafe.
    fn of_means(&self, stage: &Stage, run: &Recording, fault: Fault) -> Option<Finding> {
        let breach = write_rules::breaches(run)
            .into_iter()
            .find(|breach| !self.broken_anyway.contains(breach.rule));
        let (rule, deed) = breach
            .map(|breach| (breach.rule, breach.deed))
            .or_else(|| {
                // If the run ended in such a state, that has been said.
                let ended_well =
                    self.is_crash_safe && self.sides.side_of(stage, &run.after).is_ok();
                let site = unsafe_moment(stage, self.sides, run).filter(|_| ended_well)?;
                Some((
                    "crash.atomic",
                    format!(
                        "went on in a way that a kill after {} would make lose data",
                        quote(site)
                    ),
                ))
            })?;
        let rule = if plan::lasts(fault) {
            "io.no-fallback"
        } else {
            rule
        };
        Some(Finding::new(rule, format!("{} {deed}", run.name())))
    }
}

/// What is wrong with the way in which a command gave up, whatever its reason.
pub(in crate::suites::state::faults) fn form_of_failure(
    name: &str,
    output: &Output,
) -> Option<Finding> {
    let (rule, problem) = match output.exit {
        Exit::Code(0) => return None,
        Exit::Code(_) if !output.stdout.is_empty() => ("output.refusal", ", but printed on stdout"),
        Exit::Code(_) if !reports_error(&output.stderr) => (
            "output.refusal",
            ", but stderr does not end with an error object",
        ),
        Exit::Code(1) => return None,
        Exit::Code(_) => ("output.exit-one", ""),
        _ => ("output.finishes", ""),
    };
    Some(Finding::new(
        rule,
        format!("{name} {}{problem}", output.exit),
    ))
}

fn unsafe_moment<'r>(stage: &Stage, sides: &Sides, run: &'r Recording) -> Option<&'r Site> {
    let mut renamings = run
        .moments
        .iter()
        .filter(|moment| moment.step.changed() && moment.site.op != Op::Write);
    let is_unsafe = |state| sides.side_of(stage, &state).is_err();
    renamings
        .find(|moment| is_unsafe(stage.files_of(&moment.step.after)))
        .map(|moment| &moment.site)
}

fn unflushed_names(run: &Recording) -> BTreeSet<OsString> {
    let cache = write_rules::replay(run, |_, _| {});
    cache
        .iter()
        .flat_map(|cache| cache.unflushed_names())
        .filter(|name| matters(name))
        .map(Into::into)
        .collect()
}

/// A second flush proves nothing, since the kernel may drop the data that it failed to write. Writing the
/// bytes again does.
fn keeps_file_whose_flush_failed(run: &Recording) -> bool {
    let mut doubtful = BTreeSet::new();
    write_rules::replay(run, |moment, cache| {
        match (moment.site.op, moment.step.call.inode()) {
            (Op::Flush | Op::FlushAll, file) if moment.step.fault.is_some() => {
                let covered =
                    |&unflushed: &_| moment.site.op == Op::FlushAll || Some(unflushed) == file;
                doubtful.extend(cache.unflushed_files().filter(covered));
            }
            (Op::Write, Some(file)) => drop(doubtful.remove(&file)),
            _ => {}
        }
    });
    let kept = run
        .moments
        .last()
        .map(|last| last.step.after.paths())
        .unwrap_or_default();
    kept.iter()
        .any(|(path, file)| is_record(path) && doubtful.contains(file))
}
