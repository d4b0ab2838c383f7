//! One call that carries one fault, as a generated or saved case has it.
//!
//! There is no clean run to compare with, so the state after the call is the model's. The groups `crash` and
//! `io` are the close checks; here times and the order of history are left aside.

use std::time::SystemTime;

use anyhow::{Result, ensure};
use fs_faults::{Fault, Injection, Mirror, Trace};
use goal_spec::rules::{self, Level};
use goal_spec::state::{Call, Fresh, step};

use super::atomicity::Atomicity;
use super::crash::findings_of_loss;
use super::layout::Layout;
use super::normalize::Normalizer;
use super::recording::Recording;
use super::testbed::Run;
use super::timeline::{self, describe, quote};
use super::{io, signals, tally};
use crate::helper::context::Context;
use crate::helper::process::Output;
use crate::run::finding::Finding;
use crate::suites::state::scenes::WORKSPACE;
use crate::suites::state::{Session, process_call};

pub(crate) struct Faulted {
    /// If the fault never met its call, the run was an ordinary one, and was judged as such.
    pub fired: bool,
    pub findings: Vec<Finding>,
    run: Recording,
}

impl Faulted {
    pub fn output(&self) -> &Output {
        &self.run.output
    }

    pub fn with_evidence(&self, finding: Finding) -> Finding {
        self.run.with_evidence(finding)
    }
}

/// Whether an error of [`run`] means that the helper cannot be traced here.
pub(crate) fn is_untraceable(error: &anyhow::Error) -> bool {
    tally::untraceable(error).is_some()
}

/// Runs `call` in the session with `fault`, whose path is from the workspace, and judges what it left.
pub(crate) fn run(
    context: &Context,
    session: &mut Session,
    call: &Call,
    fault: &Injection,
) -> Result<Faulted> {
    ensure!(
        !call.args.iter().any(|word| word.starts_with("--state-dir")),
        "a call with a fault has to use the default state directory"
    );
    let (root, before) = (session.sandbox().path(), session.files().clone());
    let mut process = process_call(root, call);
    process.trace = Some(Trace::new(root.join(WORKSPACE)).inject(fault.clone()));
    let mirror = Mirror::open(&root.join(WORKSPACE))?;
    let mut running = Run::start(
        context,
        mirror,
        Recording::new(call, process, Layout::DEFAULT, before.clone()),
    )?;
    while running.next()?.is_some() {}
    let normalizer = Normalizer::ignoring_times(&before);
    let run = running.conclude(session, &normalizer)?;

    let findings = match run.struck() {
        None => run.findings(),
        Some(struck) => {
            let (mark, site) = (describe(fault.fault), quote(struck.site));
            let setting = match fault.fault {
                Fault::Kill | Fault::Signal(_) => {
                    format!("with {} for {} after {site}", fault.fault, run.name())
                }
                _ => format!("with {mark} from {site}"),
            };
            let placed = |found: Finding| {
                let message = format!("{setting}, {}", found.message);
                let found = run.with_evidence(Finding { message, ..found });
                found.timeline(timeline::excerpt(&run, struck.index, &mark))
            };
            judge(&normalizer, &run, fault)
                .into_iter()
                .map(placed)
                .collect()
        }
    };
    Ok(Faulted {
        fired: run.struck().is_some(),
        findings,
        run,
    })
}

fn judge(normalizer: &Normalizer, run: &Recording, injection: &Injection) -> Vec<Finding> {
    let due = step(&run.before, &run.call, &Fresh::at(SystemTime::now()));
    let atomicity = Atomicity::between(normalizer, &run.before, &due.next(&run.before));
    // Where the helper may go ahead although the model refuses, nobody knows the state after it.
    let may_go_ahead = due.outcome.as_ref().is_err_and(|refusal| {
        rules::find(refusal.rule).is_some_and(|rule| rule.level != Level::Must)
    });
    let loss = match atomicity.side_of(normalizer, &run.after) {
        Err(loss) if !may_go_ahead && !run.succeeded() => Some(loss),
        _ => None,
    };
    match (injection.fault, loss) {
        (Fault::Kill | Fault::Signal(_), Some(loss)) => {
            findings_of_loss(&loss, |rule| loss.finding(rule, &run.after))
        }
        (Fault::Kill, None) => Vec::new(),
        (Fault::Signal(_), None) => Vec::from_iter(signals::of_answer(&atomicity, run)),
        (_, Some(loss)) => vec![loss.finding("io.atomic", &run.after)],
        (_, None) => io::of_answer(&atomicity, run, injection),
    }
}
