//! Pauses the program before each of its calls while a rival runs, and the other way round.

use std::ffi::OsString;
use std::time::Duration;

use fs_faults::{Disk, Exit, Journal, Op, Output, Site, Step, sample_series, wait_all};

use crate::names;
use crate::observe::Observation;
use crate::report::Kind;
use crate::scratch::{Run, Stop, shell_words};
use crate::subject::{Subject, require_success};
use crate::trials::{Failure, Trials, quote};

const MOST_PAUSES: usize = 32;
const GLANCE: Duration = Duration::from_millis(5);

const LOCK: &str =
    "hold one exclusive lock, by flock or fcntl, from the first read to the last write";

struct Runner {
    name: &'static str,
    argv: Vec<OsString>,
    steps: Vec<Step>,
    sites: Vec<Site>,
}

/// What is observed after each serial order.
struct Serial {
    rival_alone: Observation,
    both: [Observation; 2],
}

pub fn try_rival(trials: &mut Trials) -> Result<(), Stop> {
    let Some(command) = &trials.args.rival else {
        trials.report.not_tried.push("races (give --rival)".into());
        return Ok(());
    };
    let program = Runner {
        name: "program",
        argv: trials.subject.argv.clone(),
        steps: trials.subject.clean.steps.clone(),
        sites: trials.subject.sites.clone(),
    };
    let (rival, serial) = run_serially(&mut trials.subject, shell_words(command))?;
    for (paused, other) in [(&program, &rival), (&rival, &program)] {
        for index in trials.sample(pauses(paused), MOST_PAUSES, "pauses") {
            let site = quote(&paused.sites[index]);
            let fault = format!("pause of the {} at {site}", paused.name);
            if !trials.wants(&fault, "schedules") {
                continue;
            }
            let Some((mut outputs, end)) = interleave(&mut trials.subject, paused, index, other)?
            else {
                trials
                    .report
                    .leave_out(1.0, "pauses at calls that did not recur");
                continue;
            };
            if paused.name != program.name {
                outputs.reverse();
            }
            let subject = &mut trials.subject;
            let seen = subject.observe(&end)?;
            let (who, orders) = match outputs
                .iter()
                .map(|it| it.exit == Exit::Code(0))
                .collect::<Vec<_>>()[..]
            {
                [true, true] => ("both exited 0", serial.both.to_vec()),
                [true, _] => ("only the program exited 0", vec![subject.after.clone()]),
                [_, true] => ("only the rival exited 0", vec![serial.rival_alone.clone()]),
                _ => ("neither exited 0", vec![subject.before.clone()]),
            };
            let has_hung = outputs
                .iter()
                .any(|output| matches!(output.exit, Exit::TimedOut(_)));
            if !orders.contains(&seen) {
                let mut due: Vec<_> = orders.iter().map(ToString::to_string).collect();
                due.dedup();
                trials.found(Failure {
                    kind: Kind::Race,
                    is_warning: false,
                    message: format!(
                        "with the {} paused before `{site}` while the {} ran, {who}, and what is observed fits no \
                         order: expected {}",
                        paused.name,
                        other.name,
                        due.join(", or ")
                    ),
                    fault,
                    steps: &paused.steps,
                    mark: (index, format!("the {} runs before this", other.name)),
                    state: &end,
                    seen,
                    remedy: LOCK,
                })?;
            }
            if has_hung {
                return Err(Stop::Unfit(format!(
                    "with the {} paused before `{site}`, it or the {} did not end; mend the deadlock, or raise --timeout",
                    paused.name, other.name
                )));
            }
        }
    }
    Ok(())
}

fn run_serially(subject: &mut Subject, argv: Vec<OsString>) -> Result<(Runner, Serial), Stop> {
    let scratch = &mut subject.scratch;
    let mut run = |state: &Disk, argv: &[OsString]| -> Result<Run, Stop> {
        let run = scratch.record(state, argv, scratch.trace(&Op::PASSIVE, None))?;
        scratch.mirror.verify()?;
        Ok(run)
    };
    let (alone, again) = (run(&subject.start, &argv)?, run(&subject.start, &argv)?);
    let (second, first) = (
        run(&subject.clean.end, &argv)?,
        run(&alone.end, &subject.argv)?,
    );
    if !second.succeeded() {
        require_success("--rival", &alone.output)?;
    }
    for run in [&alone, &second, &first] {
        subject.observer.include_files_of(run);
    }
    let serial = Serial {
        rival_alone: subject.observe(&alone.end)?,
        both: [subject.observe(&second.end)?, subject.observe(&first.end)?],
    };
    let repeated = subject.observe(&again.end)?;
    if repeated != serial.rival_alone {
        return Err(Stop::Unfit(format!(
            "two clean runs of --rival give different observations: {}, and then {repeated}; give an --observe that \
             leaves out times, random names and ids",
            serial.rival_alone
        )));
    }
    let rival = Runner {
        name: "rival",
        argv,
        sites: names::sites(&alone.steps, &again.steps),
        steps: alone.steps,
    };
    Ok((rival, serial))
}

/// The calls that can tell whether another process has run.
fn pauses(runner: &Runner) -> Vec<usize> {
    let mut indices = sample_series(&runner.sites);
    indices.retain(|&index| {
        !matches!(
            runner.sites[index].op,
            Op::Store | Op::Fstat | Op::Flush | Op::FlushAll
        )
    });
    indices
}

/// The outputs of the paused one and the other, and what they left. It is `None` if the call did not recur.
fn interleave(
    subject: &mut Subject,
    paused: &Runner,
    index: usize,
    other: &Runner,
) -> Result<Option<(Vec<Output>, Disk)>, Stop> {
    let (scratch, site) = (&mut subject.scratch, &paused.sites[index]);
    scratch.mirror.restore(&subject.start)?;
    let mut first = scratch.start(&paused.argv, scratch.trace(&[site.op], None))?;
    if Journal::default()
        .follow(&mut scratch.mirror, &mut first, Some(site))?
        .is_none()
    {
        first.kill()?;
        scratch.mirror.scan()?;
        return Ok(None);
    }
    // One that waits for the paused one cannot end first. Any interleaving is a fair one, so a wrong guess that
    // it is waiting can only miss a race.
    let mut second = scratch.start(&other.argv, scratch.trace(&[], None))?;
    let mut patience = (subject.clean_time * 10 + Duration::from_secs(1)).min(scratch.timeout / 2);
    while !second.wait_for(GLANCE)? && !second.is_held_up() && !patience.is_zero() {
        patience = patience.saturating_sub(GLANCE);
    }
    let outputs = wait_all(vec![first, second])?;
    scratch.mirror.scan()?;
    Ok(Some((outputs, scratch.mirror.disk().clone())))
}
