//! A process group, which can be killed and seen to be gone.

use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;
use std::{fs, io, iter, thread};

use rustix::io::{Errno, retry_on_intr};
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};

use crate::sys::group_of;
use crate::sys::guardian::Entry;

/// Only a process that is stuck in the kernel takes longer than this to die.
const LONGEST_DEATH: Duration = Duration::from_secs(30);

pub(super) struct Group {
    pub leader: Pid,
    /// Held until the group is killed.
    entry: Option<Entry>,
}

impl Group {
    pub fn new(leader: Pid, entry: Entry) -> Group {
        Group {
            leader,
            entry: Some(entry),
        }
    }

    pub fn signal(&self, signal: Signal) {
        if self.entry.is_some() {
            signal_groups(self.leader, signal);
        }
    }

    /// A descriptor that becomes readable when the leader exits, where the system has such a thing.
    pub fn exit_notice(&self) -> Option<OwnedFd> {
        #[cfg(target_os = "linux")]
        return process::pidfd_open(self.leader, process::PidfdFlags::empty()).ok();
        #[cfg(not(target_os = "linux"))]
        None
    }

    /// Whether an untraced leader has exited, and if so whether with 0. Left unreaped, it keeps its group's id
    /// from being reused.
    pub fn peek(&self) -> io::Result<Option<bool>> {
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let status = process::waitid(WaitId::Pid(self.leader), peek)?;
        Ok(status.map(|status| status.exit_status() == Some(0)))
    }

    /// The longest that any of its live tasks has waited for a core. Only Linux tells.
    pub fn time_without_a_core(&self) -> Duration {
        let tasks = family(self.leader).flat_map(|process| of_each_thread(process, "schedstat"));
        let waits = tasks.filter_map(|figures| figures.split(' ').nth(1)?.parse().ok());
        Duration::from_nanos(waits.max().unwrap_or(0))
    }

    /// For a traced tree, which its tracer kills and reaps.
    pub fn forget(&mut self) {
        self.entry = None;
    }

    /// Kills an untraced group, and gives the leader's status once no member can run or holds a file.
    pub fn end(&mut self) -> io::Result<ExitStatus> {
        let groups = kill(self.leader);
        self.entry = None;
        let reaped = retry_on_intr(|| process::waitpid(Some(self.leader), WaitOptions::empty()))?;
        let (mut pause, mut waited) = (Duration::from_micros(100), Duration::ZERO);
        while has_live_member(&groups) {
            if waited > LONGEST_DEATH {
                return Err(io::Error::other("a killed process does not die"));
            }
            thread::sleep(pause);
            waited += pause;
            pause = (pause * 2).min(Duration::from_millis(20));
        }
        let (_, status) = reaped.ok_or(Errno::CHILD)?;
        Ok(ExitStatus::from_raw(status.as_raw()))
    }
}

/// Gives the groups that it has killed.
pub(super) fn kill(leader: Pid) -> Vec<Pid> {
    let groups = signal_groups(leader, Signal::KILL);
    // The leader may have left its group, or not have made it yet.
    let _ = process::kill_process(leader, Signal::KILL);
    groups
}

/// Signals a group, and those that its descendants have founded, as `timeout` does.
fn signal_groups(leader: Pid, signal: Signal) -> Vec<Pid> {
    let has_group = |&process: &Pid| process == leader || group_of(process) == Some(process);
    let groups: Vec<Pid> = family(leader).filter(has_group).collect();
    // An error means that it is gone.
    for &group in &groups {
        let _ = process::kill_process_group(group, signal);
    }
    groups
}

/// A process and its descendants. Only Linux tells of those.
fn family(ancestor: Pid) -> impl Iterator<Item = Pid> {
    let mut unseen = vec![ancestor];
    iter::from_fn(move || {
        let process = unseen.pop()?;
        for children in of_each_thread(process, "children") {
            let ids = children.split(' ').filter_map(|id| id.parse().ok());
            unseen.extend(ids.filter_map(Pid::from_raw));
        }
        Some(process)
    })
}

fn of_each_thread(process: Pid, file: &str) -> impl Iterator<Item = String> {
    let threads = fs::read_dir(format!("/proc/{}/task", process.as_raw_nonzero()));
    let threads = threads.into_iter().flatten().flatten();
    threads.filter_map(move |thread| fs::read_to_string(thread.path().join(file)).ok())
}

/// A zombie does not count: it holds nothing, and in a container nobody may ever reap it.
fn has_live_member(groups: &[Pid]) -> bool {
    if groups
        .iter()
        .all(|&group| process::test_kill_process_group(group).is_err())
    {
        return false;
    }
    let Ok(processes) = fs::read_dir("/proc") else {
        return true;
    };
    let is_member = |pid| group_of(pid).is_some_and(|group| groups.contains(&group));
    processes.flatten().any(|entry| {
        let pid = entry
            .file_name()
            .to_str()
            .and_then(|name| Pid::from_raw(name.parse().ok()?));
        // A process shows as a zombie as soon as its first thread has ended.
        let is_live = |status: Vec<u8>| {
            let status = String::from_utf8_lossy(&status);
            !(status.contains("\nState:\tZ") && status.contains("\nThreads:\t1\n"))
        };
        pid.is_some_and(is_member) && fs::read(entry.path().join("status")).is_ok_and(is_live)
    })
}
