//! Power cuts, during the run and after it.

use fs_faults::{Cache, Directories, State};

use crate::report::Kind;
use crate::scratch::{Stop, spell};
use crate::trials::{Failure, Trials, quote};

const MOST_DISKS_ORDERED: usize = 128;
const MOST_DISKS_UNORDERED: usize = 64;
const MOST_DISKS_AFTER_EXIT: usize = 24;
const COUNTER: &str = "disk states";

const FLUSH_DATA: &str = "fsync a file before anything relies on it: before renaming it into place, before \
    overwriting what it is a journal of, and before removing its journal";
const FLUSH_NAMES: &str =
    "fsync the directory after creating, renaming or removing a name that a later step relies on";
const FLUSH_AT_END: &str =
    "before exiting, fsync the files that were written and the directories whose names changed";

pub fn try_cuts(trials: &mut Trials) -> Result<(), Stop> {
    let steps = trials.subject.clean.steps.clone();
    let mut cache = Cache::new(&trials.subject.start);
    // The stricter file system goes first, so that a state which both can leave is a failure.
    for (directories, limit) in [
        (Directories::Ordered, MOST_DISKS_ORDERED),
        (Directories::Unordered, MOST_DISKS_UNORDERED),
    ] {
        cache = Cache::new(&trials.subject.start);
        let found = trials
            .search(limit)
            .power_cuts(&mut cache, &steps, directories);
        // Every ordered state is an unordered one too.
        if directories == Directories::Unordered {
            trials.note_left_out(&found, COUNTER);
        }
        for state in &found.states {
            let site = quote(&trials.subject.sites[state.step]);
            let fault = format!("power cut at {site}");
            let is_new = directories == Directories::Ordered || state.undoes_names();
            if is_new && trials.wants(&fault, COUNTER) {
                judge(trials, state, fault, &format!("`{site}`"), false)?;
            }
        }
    }

    let last = steps
        .iter()
        .rposition(|step| step.changed || step.call.op.is_flush());
    let search = trials.search(MOST_DISKS_AFTER_EXIT);
    let found = search.power_cut_now(&cache, last.unwrap_or(0), Directories::Unordered);
    trials.note_left_out(&found, COUNTER);
    for state in &found.states {
        let fault = "power cut after the exit";
        if trials.wants(fault, COUNTER) {
            judge(trials, state, fault.into(), "the program exited 0", true)?;
        }
    }
    Ok(())
}

fn judge(
    trials: &mut Trials,
    state: &State,
    fault: String,
    moment: &str,
    has_exited: bool,
) -> Result<(), Stop> {
    let judged = trials.subject.judge(&state.disk)?;
    let (kind, is_warning, leaves, remedy) = match judged.problem {
        Some(problem) if state.undoes_names() => (Kind::Power, true, problem, FLUSH_NAMES),
        Some(problem) => (Kind::Power, false, problem, FLUSH_DATA),
        None if !has_exited || judged.seen == trials.subject.after => return Ok(()),
        None if judged.seen == trials.subject.before => {
            (Kind::Durability, true, "before".into(), FLUSH_AT_END)
        }
        None => (
            Kind::Durability,
            true,
            "a state short of after".into(),
            FLUSH_AT_END,
        ),
    };
    let because = match state.describe_losses(spell) {
        nothing if nothing.is_empty() => nothing,
        losses => format!(": {losses}"),
    };
    let mark = if has_exited {
        "exit, then a power cut"
    } else {
        "power cut after"
    };
    let steps = trials.subject.clean.steps.clone();
    trials.found(Failure {
        kind,
        is_warning,
        message: format!("a power cut after {moment} leaves {leaves}{because}"),
        fault,
        steps: &steps,
        mark: (state.step, mark.into()),
        state: &state.disk,
        seen: judged.seen,
        remedy,
    })
}
