//! Fails each call in turn, and shortens each write.

use std::io::{self, Write};

use fs_faults::{Cache, Exit, Fault, Injection, Likelihood, Trace, possible_faults, sample_series};

use crate::report::Kind;
use crate::scratch::{Run, Stop, WORK, ending};
use crate::trials::{Failure, Trials, quote};

const MOST_FAULTS: usize = 96;
/// Each costs the whole time limit.
const MOST_HANGS: usize = 2;

const CHECK_RESULTS: &str = "check the result of every call, close and fsync included, and continue a short \
    write; after an error, exit with another code than 0";
const KEEP_THE_OLD: &str =
    "leave the old data alone until the new is whole, so that giving up loses nothing";
const REWRITE: &str = "treat a failed fsync as a failed write: the kernel may have dropped the data, and a second \
    fsync will not tell";

pub fn try_errors(trials: &mut Trials) -> Result<(), Stop> {
    let planned = plan(trials);
    let (mut missed, mut hangs) = (0u32, 0);
    let mut planned = trials
        .sample(planned, MOST_FAULTS, "I/O errors")
        .into_iter();
    for injection in planned.by_ref() {
        let fault = format!("{} at {}", injection.fault, quote(&injection.at));
        if !trials.wants(&fault, "I/O errors") {
            continue;
        }
        let subject = &mut trials.subject;
        let trace = subject.scratch.trace(&[], Some(&injection));
        let run = subject
            .scratch
            .record(&subject.start, &subject.argv, trace)?;
        match run.steps.iter().position(|step| step.fault.is_some()) {
            Some(struck) => judge(trials, &run, &injection, struck, fault)?,
            None => missed += 1,
        }
        hangs += usize::from(matches!(run.output.exit, Exit::TimedOut(_)));
        if hangs == MOST_HANGS {
            break;
        }
    }
    trials.report.leave_out(
        planned.len() as f64,
        "I/O errors, since the program hangs on them",
    );
    trials
        .report
        .leave_out(missed.into(), "I/O errors at calls that did not recur");
    if let Some(count) = trials.report.counters.get_mut("I/O errors") {
        *count -= u64::from(missed);
        if *count == 0 {
            return Err(Stop::Unfit(
                "no call of the clean run recurred; make the program repeatable".into(),
            ));
        }
    }
    if !trials.args.thorough {
        trials
            .report
            .not_tried
            .push("rare errors such as EDQUOT and EINTR (give --thorough)".into());
    }
    Ok(())
}

fn plan(trials: &Trials) -> Vec<Injection> {
    let (steps, sites) = (&trials.subject.clean.steps, &trials.subject.sites);
    let mut planned = Vec::new();
    for index in sample_series(sites) {
        // A shell or a runtime looks at its working directory before the program's own code has begun.
        if steps[index].call.op.is_lookup()
            && sites[index].name.split('/').count() < 2
            && sites[index].op != fs_faults::Op::List
        {
            continue;
        }
        let mut faults = possible_faults(steps, index, Likelihood::Usual);
        if trials.args.thorough || trials.args.replay.is_some() {
            faults.extend(possible_faults(steps, index, Likelihood::Rare));
        }
        planned.extend(
            faults
                .into_iter()
                .map(|fault| Injection::once(fault, sites[index].clone())),
        );
    }
    planned
}

fn judge(
    trials: &mut Trials,
    run: &Run,
    injection: &Injection,
    struck: usize,
    fault: String,
) -> Result<(), Stop> {
    let subject = &mut trials.subject;
    let mut cache = Cache::new(&subject.start);
    run.steps.iter().for_each(|step| cache.apply(step));
    let mut states = vec![(run.end.clone(), "")];
    if cache.files_with_dropped_bytes().next().is_some() {
        states.push((
            cache.without_dropped_bytes(),
            ", once the bytes whose flush failed are dropped",
        ));
    }
    let mark = match injection.fault {
        Fault::Short => "a short count".into(),
        fault => fault.to_string(),
    };
    for (state, when) in states {
        let judged = subject.judge(&state)?;
        let (problem, remedy) = match judged.problem {
            _ if run.succeeded() && judged.seen != subject.after => {
                ("exited 0 without reaching after".into(), CHECK_RESULTS)
            }
            Some(problem) => (
                format!("{} and leaves {problem}", ending(&run.output)),
                KEEP_THE_OLD,
            ),
            None => continue,
        };
        return trials.found(Failure {
            kind: Kind::Io,
            is_warning: false,
            message: format!(
                "with {mark} from `{}`, the program {problem}{when}",
                quote(&injection.at)
            ),
            fault,
            steps: &run.steps,
            mark: (struck, mark),
            state: &state,
            seen: judged.seen,
            remedy: if when.is_empty() { remedy } else { REWRITE },
        });
    }
    Ok(())
}

/// Runs the program up to the replayed fault's call, and hands it over as that returns.
pub fn stop_for_debugger(trials: &mut Trials) -> Result<(), Stop> {
    let fault = trials.args.replay.as_deref().unwrap_or_default();
    let subject = &mut trials.subject;
    let (what, place) = fault.split_once(" at ").unwrap_or_default();
    let Some(site) = subject
        .sites
        .iter()
        .find(|site| quote(site) == place)
        .cloned()
    else {
        return Err(Stop::Unfit(format!(
            "the program makes no call at which to stop for `{fault}`"
        )));
    };
    // Stopping takes the place of a kill, a power cut or a pause.
    let injection = Injection::once(what.parse().unwrap_or(Fault::Kill), site);
    subject.scratch.mirror.restore(&subject.start)?;
    let trace = Trace {
        detachable: true,
        ..subject.scratch.trace(&[], Some(&injection))
    };
    let mut running = subject.scratch.start(&subject.argv, trace)?;
    while running.next_call()?.is_some() && running.perform(None)?.fault.is_none() {}
    let Some(pid) = running.detach() else {
        return Err(Stop::Unfit(format!("the call `{place}` did not recur")));
    };
    let work = subject.scratch.mirror.root().join(WORK);
    let _ = writeln!(
        io::stderr(),
        "Process {pid} is stopped after `{place}`, in {}.\nAttach with `gdb -p {pid}`, or let it go on with `kill -CONT {pid}`.",
        work.display()
    );
    let ended = ending(&running.wait()?);
    Err(Stop::Unfit(format!(
        "the program {ended}; --stop gives no verdict"
    )))
}
