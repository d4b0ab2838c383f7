//! Stops an unmodified program before each file call that any of its threads or children makes under one
//! directory. Only one such call is in progress at a time.

mod link;

#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
#[path = "linux/mod.rs"]
mod platform;
#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
#[path = "unsupported.rs"]
mod platform;

use std::io::{self, PipeReader, Read};
use std::sync::mpsc::{self, Receiver, Sender};

use rustix::event::{PollFd, PollFlags};

pub use link::Killer;
pub(crate) use link::{Order, Report};

use crate::error::{Error, Result};
use crate::launch::Trace;
use crate::sys::spawn::Tracing;

/// The supervisor's end of a tracing thread.
pub(crate) struct Tracer {
    reports: Receiver<Report>,
    bell: PipeReader,
    orders: Option<Sender<Order>>,
    pub killer: Killer,
}

impl Tracer {
    /// Starts a thread that waits to seize the child which is given the [`Tracing`].
    pub fn start(trace: &Trace) -> Result<(Tracer, Tracing)> {
        let (bell, rung) = io::pipe().map_err(Error::machine("make a pipe"))?;
        for end in [
            rustix::io::ioctl_fionbio(&bell, true),
            rustix::io::ioctl_fionbio(&rung, true),
        ] {
            end.map_err(Error::machine("make a pipe"))?;
        }
        let ((report, reports), (order, orders)) = (mpsc::channel(), mpsc::channel());
        let killer = Killer::default();
        let link = link::Link {
            reports: report,
            bell: rung,
            orders,
            killer: killer.clone(),
        };
        let tracer = Tracer {
            reports,
            bell,
            orders: Some(order),
            killer,
        };
        Ok((tracer, platform::start(trace, link)?))
    }

    /// It is ready whenever a report has come since [`Self::next_report`] last found none.
    pub fn interest(&self) -> PollFd<'_> {
        PollFd::new(&self.bell, PollFlags::IN)
    }

    /// It does not wait.
    pub fn next_report(&mut self) -> Option<Report> {
        self.reports.try_recv().ok().or_else(|| {
            let _ = self.bell.read(&mut [0; 256]);
            self.reports.try_recv().ok()
        })
    }

    pub fn order(&self, order: Order) {
        if let Some(orders) = &self.orders {
            // If the tracing thread has ended, its last report says why.
            let _ = orders.send(order);
        }
    }

    /// Kills the tree, and gives the remaining reports. They end when every task is gone.
    pub fn kill(&mut self) -> Vec<Report> {
        self.killer.kill();
        self.orders = None;
        self.reports.iter().collect()
    }

    /// Lets go of the tree, and returns once the kernel has.
    pub fn detach(self) {
        self.order(Order::Detach);
        self.reports.iter().for_each(drop);
    }
}
