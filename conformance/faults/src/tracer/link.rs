//! What passes between a tracing thread and the supervisor.

use std::collections::HashSet;
use std::io::{PipeWriter, Write};
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::mpsc::{Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::process::{Pid, Signal, kill_process};

use crate::call::{FileCall, Outcome};
use crate::error::Result;
use crate::fault::Fault;

pub(crate) enum Report {
    /// A call is stopped, and waits for an order.
    Before(FileCall),
    /// It has returned in this task, and is held until the next order.
    After(Outcome, i32),
    /// A confined program tried to change this path.
    Denied(PathBuf),
    /// The first process has ended.
    Exited(ExitStatus),
    /// No process of the tree is left.
    Gone(Result<()>),
}

pub(crate) enum Order {
    Proceed(Option<Fault>),
    /// After a call: leave its process stopped, and trace no more.
    Detach,
}

/// The tracing thread's end.
pub(super) struct Link {
    pub reports: Sender<Report>,
    /// Gets a byte for each report, so that the supervisor can wait for reports and output at once.
    pub bell: PipeWriter,
    pub orders: Receiver<Order>,
    pub killer: Killer,
}

impl Link {
    /// An error means that the supervisor has killed the tree and left.
    pub fn report(&self, report: Report) {
        let _ = self.reports.send(report);
        let _ = (&self.bell).write(&[0]);
    }

    /// There is no order once the tree has been killed.
    pub fn ask(&self, report: Report) -> Option<Order> {
        self.report(report);
        self.orders.recv().ok()
    }
}

/// Ends a traced tree from any thread.
#[derive(Clone, Default)]
pub struct Killer(Arc<Mutex<Tasks>>);

#[derive(Default)]
pub(super) struct Tasks {
    pub alive: HashSet<i32>,
    pub doomed: bool,
}

impl Killer {
    pub fn kill(&self) {
        let mut tasks = self.tasks();
        tasks.doomed = true;
        for pid in tasks.alive.iter().copied().filter_map(Pid::from_raw) {
            // It fails only for a task that has just ended.
            let _ = kill_process(pid, Signal::KILL);
        }
    }

    pub(crate) fn is_asleep(&self) -> bool {
        self.tasks().alive.iter().all(|task| {
            let status = std::fs::read(format!("/proc/{task}/status")).unwrap_or_default();
            String::from_utf8_lossy(&status).contains("\nState:\tS")
        })
    }

    pub(crate) fn has_killed(&self) -> bool {
        self.tasks().doomed
    }

    pub(super) fn tasks(&self) -> MutexGuard<'_, Tasks> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
