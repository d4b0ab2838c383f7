//! Kills: what each leaves, and whether the program can go on from there.

use fs_faults::State;

use crate::report::Kind;
use crate::scratch::{Stop, ending};
use crate::trials::{Failure, Trials, quote};

const MOST_KILLS: usize = 64;
const MOST_SECOND_RUNS: usize = 24;

const REPLACE: &str = "write a new file beside the old one and rename it into place; where several files or \
    places must change together, record the change in a journal first";
const UNSTICK: &str = "lock with flock or fcntl, which the kernel lets go of, not by a file's existence; give \
    temporary files unique names, or replace stale ones";

pub fn try_kills(trials: &mut Trials) -> Result<(), Stop> {
    let steps = trials.subject.clean.steps.clone();
    let found = trials.search(MOST_KILLS).crashes(&steps);
    trials.note_left_out(&found, "kills");
    let mut undone = Vec::new();
    for State { step, disk, .. } in found.states {
        let site = quote(&trials.subject.sites[step]);
        let fault = format!("kill at {site}");
        if !trials.wants(&fault, "kills") {
            continue;
        }
        let judged = trials.subject.judge(&disk)?;
        if let Some(problem) = judged.problem {
            trials.found(Failure {
                kind: Kind::Crash,
                is_warning: false,
                message: format!("a kill after `{site}` leaves {problem}"),
                fault,
                steps: &steps,
                mark: (step, "kill after".into()),
                state: &disk,
                seen: judged.seen,
                remedy: REPLACE,
            })?;
        } else if judged.seen == trials.subject.before {
            undone.push((step, disk, site, fault));
        }
    }

    for (step, disk, site, fault) in
        trials.sample(undone, MOST_SECOND_RUNS, "second runs after a kill")
    {
        let subject = &mut trials.subject;
        let second =
            subject
                .scratch
                .record(&disk, &subject.argv, subject.scratch.trace(&[], None))?;
        let seen = subject.observe(&second.end)?;
        if seen != subject.after {
            let ended = ending(&second.output);
            trials.found(Failure {
                kind: Kind::Stuck,
                is_warning: true,
                message: format!(
                    "after a kill after `{site}`, a second run {ended} and does not reach after"
                ),
                fault,
                steps: &steps,
                mark: (step, "kill after".into()),
                state: &disk,
                seen,
                remedy: UNSTICK,
            })?;
            // Every further hang would cost the whole time limit.
            if matches!(second.output.exit, fs_faults::Exit::TimedOut(_)) {
                break;
            }
        }
    }
    Ok(())
}
