//! Tells an agent's processes from all others.
//!
//! A driver starts each agent under a keeper, with a badge in the keeper's environment. Whatever the agent starts
//! stays below the keeper, even if it detaches itself, so a process is the agent's if it or an ancestor has the badge.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;

use crate::state_dir::StateDir;

pub const BADGE_VARIABLE: &str = "GOAL_AUTONOMY_AGENT_OF";

pub const NOT_OWNER: &str =
    "the agent's own processes can use the five tools, and nothing else of the service";

/// The start of a value of [`BADGE_VARIABLE`]. It stands for all agents of a service, or for one of them.
#[derive(Clone)]
pub struct Badge(pub String);

pub enum Peer {
    Agents,
    Other,
    Gone,
}

impl Badge {
    /// It names the directory, because an agent may well be the owner of another service, as in a test.
    pub fn of_service(dir: &StateDir) -> io::Result<Self> {
        let dir = fs::metadata(dir.path())?;
        Ok(Self(format!("{}:{}:", dir.dev(), dir.ino())))
    }

    /// Whether this very process has it. That can be told on every system.
    pub fn is_ours(&self) -> bool {
        std::env::var(BADGE_VARIABLE).is_ok_and(|badge| badge.starts_with(&self.0))
    }

    pub fn identify(&self, pid: i32) -> Peer {
        // A process in another container has the id 0.
        if pid == 0
            || pid.cast_unsigned() == std::process::id()
            || !fs::exists("/proc/self/stat").unwrap_or(false)
        {
            return Peer::Other;
        }
        // An ancestor that exits during the walk leaves the process a new parent.
        for _ in 0..3 {
            match self.is_above(pid) {
                Ok(true) => return Peer::Agents,
                Ok(false) => return Peer::Other,
                Err(_) => {}
            }
        }
        Peer::Gone
    }

    fn is_above(&self, pid: i32) -> io::Result<bool> {
        let mut at = pid;
        while at > 0 {
            if self.is_worn_by(at) {
                return Ok(true);
            }
            at = match parent(at) {
                Ok(parent) => parent,
                // `/proc` may hide other users' processes. One that has only exited is no longer there to signal.
                Err(_) if is_another_users(at) => return Ok(false),
                Err(error) => return Err(error),
            };
        }
        Ok(false)
    }

    pub fn is_worn_by(&self, pid: i32) -> bool {
        let wanted = format!("{BADGE_VARIABLE}={}", self.0);
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        environment
            .split(|byte| *byte == 0)
            .any(|entry| entry.starts_with(wanted.as_bytes()))
    }
}

fn is_another_users(pid: i32) -> bool {
    rustix::process::Pid::from_raw(pid)
        .is_some_and(|pid| rustix::process::test_kill_process(pid) == Err(rustix::io::Errno::PERM))
}

pub fn parent(pid: i32) -> io::Result<i32> {
    let stat = fs::read(format!("/proc/{pid}/stat"))?;
    // The process's name may hold anything, and ends at the last bracket. Its state and its parent follow.
    String::from_utf8_lossy(&stat)
        .rsplit_once(") ")
        .and_then(|(_, fields)| fields.split(' ').nth(1)?.parse().ok())
        .ok_or_else(|| ErrorKind::InvalidData.into())
}
