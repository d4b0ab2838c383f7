//! Judges a run that met an I/O error.

use std::collections::BTreeSet;
use std::ffi::OsString;

use fs_faults::{Fault, Injection, Op};
use goal_spec::state::reports_error;

use super::plan;
use crate::helper::process::{Exit, Output};
use crate::run::finding::Finding;
use crate::suites::state::faults::atomicity::Atomicity;
use crate::suites::state::faults::normalize::matters;
use crate::suites::state::faults::recording::Recording;
use crate::suites::state::faults::testbed::Testbed;
use crate::suites::state::faults::timeline::quote;
use crate::suites::state::faults::write_rules::{self, Breach};

/// Knows what the command does when all is well. Its flaws there are for the other groups to report.
pub(in crate::suites::state::faults) struct ErrorJudge<'a> {
    atomicity: &'a Atomicity,
    breached_anyway: BTreeSet<&'static str>,
    unflushed_anyway: BTreeSet<OsString>,
    is_crash_safe: bool,
}

impl<'a> ErrorJudge<'a> {
    pub fn new(testbed: &Testbed, atomicity: &'a Atomicity, clean: &Recording) -> ErrorJudge<'a> {
        ErrorJudge {
            atomicity,
            breached_anyway: write_rules::breaches(clean)
                .iter()
                .map(|breach| breach.rule)
                .collect(),
            unflushed_anyway: unflushed_names(clean),
            is_crash_safe: first_unsafe_call(testbed, atomicity, clean).is_none(),
        }
    }

    pub(super) fn judge(
        &self,
        testbed: &Testbed,
        run: &Recording,
        injection: &Injection,
    ) -> Vec<Finding> {
        let mut findings = of_outcome(testbed, self.atomicity, run, injection);
        if run.succeeded() {
            findings.extend(self.of_durability(run, injection));
        }
        if findings.iter().all(|finding| finding.rule != "io.flush") {
            findings.extend(self.of_means(testbed, run, injection.fault));
        }
        findings
    }

    fn of_durability(&self, run: &Recording, injection: &Injection) -> Option<Finding> {
        let unflushed = unflushed_names(run);
        let name = unflushed.difference(&self.unflushed_anyway).next()?;
        let rule = if injection.at.op.is_flush() {
            "io.directory-flush"
        } else {
            "power.durable"
        };
        let message = format!(
            "{} exited 0 with the name {name:?} not yet safe in its directory",
            run.name()
        );
        Some(run.with_evidence(Finding::new(rule, message)))
    }

    /// Whatever the outcome, the fault must not have led to a way of writing that is unsafe.
    pub fn of_means(&self, testbed: &Testbed, run: &Recording, fault: Fault) -> Option<Finding> {
        // A signal may end a wrapper before the helper that it started.
        let is_new = |breach: &Breach| {
            let is_excused = breach.rule == "write.settled" && matches!(fault, Fault::Signal(_));
            !is_excused && !self.breached_anyway.contains(breach.rule)
        };
        let breach = write_rules::breaches(run)
            .into_iter()
            .find(is_new)
            .or_else(|| {
                // If the run ended in such a state, that has been said.
                if !self.is_crash_safe
                    || self
                        .atomicity
                        .side_of(&testbed.normalizer, &run.after)
                        .is_err()
                {
                    return None;
                }
                let index = first_unsafe_call(testbed, self.atomicity, run)?;
                let site = quote(&run.sites[index]);
                Some(Breach {
                    rule: "crash.atomic",
                    deed: format!("went on in a way that a kill after {site} would make lose data"),
                    index,
                })
            })?;
        Some(breach.finding(
            run,
            if plan::lasts(fault) {
                "io.no-fallback"
            } else {
                breach.rule
            },
        ))
    }
}

/// What is wrong with a run's answer, or with the state that its failure left.
pub(in crate::suites::state::faults) fn of_outcome(
    testbed: &Testbed,
    atomicity: &Atomicity,
    run: &Recording,
    injection: &Injection,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Err(loss) = atomicity.side_of(&testbed.normalizer, &run.after)
        && !run.succeeded()
    {
        let finding = loss
            .finding_in(testbed, "io.atomic", &run.after)
            .output(&run.output);
        findings.push(Finding {
            message: format!("{} failed, and {}", run.name(), finding.message),
            ..finding
        });
    }
    findings.extend(of_answer(atomicity, run, injection));
    findings
}

/// What is wrong with the way in which a run succeeded or gave up, whatever state it left.
pub(in crate::suites::state::faults) fn of_answer(
    atomicity: &Atomicity,
    run: &Recording,
    injection: &Injection,
) -> Vec<Finding> {
    let name = run.name();
    let form = form_of_failure(&name, &run.output);
    // Most runs end so, and the model takes time over a large state.
    if !run.succeeded() && form.is_none() && run.after.entries == run.before.entries {
        return Vec::new();
    }
    let mut wrongs = atomicity.new_findings(run);
    if !run.succeeded() {
        let mut findings = Vec::new();
        // A call that is due to be refused may be refused in its usual way.
        if !wrongs.is_empty() {
            findings.extend(form.map(|finding| run.with_evidence(finding)));
        }
        wrongs.retain(|found| {
            ["files.read-only", "files.bystanders", "lock.kept"].contains(&&*found.rule)
        });
        return [findings, wrongs].concat();
    }
    let mut findings = Vec::new();
    if let Some(wrong) = wrongs.into_iter().next() {
        let rule = match injection.fault {
            Fault::Short => "io.short-write",
            _ if injection.at.op.is_lookup() => "io.read-error",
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
    if keeps_bytes_whose_flush_failed(run) {
        let message = format!("{name} exited 0, and kept that file as a record");
        findings.push(run.with_evidence(Finding::new("io.flush", message)));
    }
    findings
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

/// The first change of names after which a kill would lose data.
fn first_unsafe_call(testbed: &Testbed, atomicity: &Atomicity, run: &Recording) -> Option<usize> {
    run.steps.iter().position(|step| {
        step.changed
            && !matches!(step.call.op, Op::Write | Op::Store)
            && atomicity
                .side_of(&testbed.normalizer, &testbed.files_on(&step.after))
                .is_err()
    })
}

fn unflushed_names(run: &Recording) -> BTreeSet<OsString> {
    let cache = Recording::cache_after(run.own_steps());
    cache
        .unflushed_names()
        .filter(|name| matters(name))
        .map(Into::into)
        .collect()
}

/// A second flush proves nothing, since the kernel may drop the data that it failed to write. Writing those
/// very bytes again does.
fn keeps_bytes_whose_flush_failed(run: &Recording) -> bool {
    let Some(last) = run.steps.last() else {
        return false;
    };
    let cache = Recording::cache_after(&run.steps);
    let mut paths = cache
        .files_with_dropped_bytes()
        .flat_map(|file| last.after.paths_of(file));
    paths.any(|path| run.layout.is_record(&path))
}
