//! What this machine may lack. A helper that fails for want of it is not at fault.

use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use rustix::fs::{FlockOperation, flock};
use rustix::process::{Resource, getrlimit};

/// Enough for the largest cases, several at once.
const AMPLE_SPACE: u64 = 256 << 20;
/// What any call may need, whatever the size of its input.
const LEAST_SPACE: u64 = 1 << 20;
/// A text is stored twice in a record, and a retirement writes two records beside the old one.
const GROWTH: u64 = 8;
const LEAST_FILES: u64 = 64;
/// The runtimes of Node and Java open some dozens before they run anything, and a service as many for its clients.
const LEAST_DESCRIPTORS: u64 = 128;
/// Node and Java reserve over a gibibyte before they hold any data.
const LEAST_MEMORY: u64 = 4 << 30;
/// The usual limit is 8 MiB, and a recursive parser may count on a good part of it.
const LEAST_STACK: u64 = 4 << 20;
/// Threads count too, and a runtime starts dozens.
const LEAST_PROCESSES: u64 = 128;
const AMPLE_PROCESSES: u64 = 1024;
/// The address space that the runner itself takes, and that each of its workers adds with the allocator's arena.
const RUNNER_MEMORY: u64 = 512 << 20;
const WORKER_MEMORY: u64 = 128 << 20;

/// As many of the `wanted` workers as the limits on memory allow. A failed allocation would abort the runner.
pub(crate) fn workers(mut wanted: usize) -> anyhow::Result<usize> {
    for (resource, flag) in [(Resource::As, "-v"), (Resource::Data, "-d")] {
        let limit = getrlimit(resource).current.unwrap_or(u64::MAX);
        let room = limit.saturating_sub(RUNNER_MEMORY) / WORKER_MEMORY;
        anyhow::ensure!(room > 0, too_low("memory", limit, flag));
        wanted = wanted.min(room.try_into().unwrap_or(usize::MAX));
    }
    Ok(wanted)
}

/// Whether cases that run side by side could take from each other what a helper needs.
pub(crate) fn is_tight(scratch: &Path) -> bool {
    process_limit() < AMPLE_PROCESSES || lack(scratch, AMPLE_SPACE / GROWTH).is_some()
}

/// The user's limit, or the container's.
fn process_limit() -> u64 {
    let container = std::fs::read_to_string("/sys/fs/cgroup/pids.max").unwrap_or_default();
    let limits = [
        getrlimit(Resource::Nproc).current,
        container.trim().parse().ok(),
    ];
    limits.into_iter().flatten().min().unwrap_or(u64::MAX)
}

/// What is missing for a call whose input and files have this many bytes, with the way out.
pub(crate) fn lack(scratch: &Path, bytes: u64) -> Option<String> {
    let space = LEAST_SPACE + GROWTH * bytes;
    let limits = [
        (Resource::Fsize, space, "the size of files", "-f"),
        (
            Resource::Nofile,
            LEAST_DESCRIPTORS,
            "open descriptors",
            "-n",
        ),
        (Resource::As, LEAST_MEMORY, "memory", "-v"),
        (Resource::Data, LEAST_MEMORY, "memory", "-d"),
        (Resource::Stack, LEAST_STACK, "the stack", "-s"),
    ];
    for (resource, needed, what, flag) in limits {
        if let Some(limit) = getrlimit(resource).current
            && limit < needed
        {
            return Some(too_low(what, limit, flag));
        }
    }
    let processes = process_limit();
    if processes < LEAST_PROCESSES {
        return Some(format!(
            "only {processes} processes may run; raise `ulimit -u`, or the container's limit"
        ));
    }
    if let Err(error) = check_disk(scratch, space) {
        let parent = scratch.parent().unwrap_or(scratch).display();
        return Some(format!(
            "{parent} cannot hold the sandboxes: {error}; free some space, or give another --tmp-dir"
        ));
    }
    let error = std::thread::Builder::new().spawn(|| {}).err()?;
    Some(format!(
        "no further process can be started: {error}; try fewer --jobs"
    ))
}

fn too_low(what: &str, limit: u64, flag: &str) -> String {
    format!("this process limits {what} to {limit}; raise `ulimit {flag}`")
}

/// What the cases take for granted, and the file system of `scratch` does not do. An error tells nothing: a disk
/// that is full or cannot make a symlink stops the cases that need one, which say so.
pub(super) fn missing_feature(scratch: &Path) -> std::io::Result<Option<&'static str>> {
    let directory = tempfile::tempdir_in(scratch)?;
    let (path, link) = (directory.path().join("file"), directory.path().join("link"));
    let file = File::create(&path)?;
    if flock(&file, FlockOperation::NonBlockingLockExclusive).is_err() {
        return Ok(Some("lock files"));
    }
    file.set_permissions(Permissions::from_mode(0o640))?;
    if file.metadata()?.permissions().mode() & 0o777 != 0o640 {
        return Ok(Some("keep the modes of files"));
    }
    symlink("file", &link)?;
    Ok((!link.exists()).then_some("follow symlinks"))
}

fn check_disk(scratch: &Path, space: u64) -> std::io::Result<()> {
    let disk = rustix::fs::statvfs(scratch)?;
    // A file system that does not count blocks or files reports none at all.
    let lacks_blocks = disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < space;
    let lacks_files = disk.f_files > 0 && disk.f_favail < LEAST_FILES;
    if lacks_blocks || lacks_files {
        return Err(rustix::io::Errno::NOSPC.into());
    }
    // Only a real write meets a quota.
    tempfile::tempfile_in(scratch)?.write_all(&[0; 4096])
}
