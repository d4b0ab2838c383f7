//! A table of the live process groups, and a process that kills them if this one dies without doing so.
//!
//! The kernel's own signal on a parent's death reaches only the child itself, and not what a wrapper starts.

use std::io::{self, PipeWriter};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::sync::{Mutex, PoisonError};
use std::{ptr, slice};

use super::checked;

const CAPACITY: usize = 1 << 14;
const FREE: i32 = 0;
const RESERVED: i32 = -1;

/// The table, which is shared with the guardian, and the pipe whose closing wakes it.
static GUARDIAN: Mutex<Option<(&[AtomicI32], PipeWriter)>> = Mutex::new(None);

/// A place in the table. Drop it once the group is killed, since the id may then become someone else's.
pub(crate) struct Entry(&'static AtomicI32);

impl Entry {
    pub fn reserve() -> io::Result<Entry> {
        let mut places = table()?.iter();
        places
            .find(|place| {
                place
                    .compare_exchange(FREE, RESERVED, SeqCst, SeqCst)
                    .is_ok()
            })
            .map(Entry)
            .ok_or_else(|| io::Error::from_raw_os_error(libc::EAGAIN))
    }

    pub fn set(&self, leader: i32) {
        self.0.store(leader, SeqCst);
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.set(FREE);
    }
}

/// The leaders of the live groups.
pub(crate) fn leaders() -> Vec<i32> {
    let guardian = GUARDIAN.lock().unwrap_or_else(PoisonError::into_inner);
    let places = guardian.iter().flat_map(|(table, _)| *table);
    places
        .map(|place| place.load(SeqCst))
        .filter(|&id| id > 0)
        .collect()
}

fn table() -> io::Result<&'static [AtomicI32]> {
    let mut guardian = GUARDIAN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((table, _)) = *guardian {
        return Ok(table);
    }
    let (watched, held) = io::pipe()?;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let sharing = libc::MAP_SHARED | libc::MAP_ANON;
    // SAFETY: the mapping is new, aligned, zeroed and never unmapped, and is used only through atomics. The
    // forked child runs `guard` alone, which is fit for that.
    let table = unsafe {
        let bytes = CAPACITY * size_of::<AtomicI32>();
        let memory = libc::mmap(ptr::null_mut(), bytes, access, sharing, -1, 0);
        checked(memory as i64)?;
        let table = slice::from_raw_parts(memory.cast::<AtomicI32>(), CAPACITY);
        match libc::fork() {
            0 => guard(table, watched.as_raw_fd()),
            pid => checked(pid)?,
        }
        table
    };
    *guardian = Some((table, held));
    Ok(table)
}

/// Waits until nobody holds the pipe's other end, and kills what is still in the table.
///
/// # Safety
/// It closes every descriptor, so it is only for a child that has just been forked. It calls only
/// async-signal-safe functions.
unsafe fn guard(table: &[AtomicI32], watched: RawFd) -> ! {
    // SAFETY: the pointers lead to a live local and a static string, and the rest are numbers.
    unsafe {
        // What is aimed at the parent's group, terminal or name must miss this process.
        libc::setsid();
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
            libc::signal(signal, libc::SIG_IGN);
        }
        #[cfg(target_os = "linux")]
        libc::prctl(libc::PR_SET_NAME, c"guardian".as_ptr());
        libc::chdir(c"/".as_ptr());
        libc::dup2(watched, 0);
        #[cfg(target_os = "linux")]
        let closed = libc::syscall(libc::SYS_close_range, 1, u32::MAX, 0) == 0;
        #[cfg(not(target_os = "linux"))]
        let closed = false;
        if !closed {
            for descriptor in 1..libc::getdtablesize().min(1 << 16) {
                libc::close(descriptor);
            }
        }
        let mut byte = 0u8;
        while checked(libc::read(0, (&raw mut byte).cast(), 1) as i64)
            .is_err_and(|error| error.kind() == io::ErrorKind::Interrupted)
        {}
        for leader in table.iter().map(|place| place.load(SeqCst)) {
            if leader > 0 {
                libc::kill(-leader, libc::SIGKILL);
            }
        }
        libc::_exit(0)
    }
}
