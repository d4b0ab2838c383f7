//! Acts out a trace's [`Whims`] at the system calls that they concern.

use std::collections::HashMap;
use std::ffi::c_long;
use std::path::Path;
use std::{fs, io};

use super::filter::When;
use super::inject;
use super::task::Task;
use crate::sys::arch;
use crate::sys::ptrace::{self, Syscall};
use crate::whims::{Clock, Listing, Whims};

const SECOND: i64 = 1_000_000_000;
const WALL_CLOCKS: [i32; 2] = [libc::CLOCK_REALTIME, libc::CLOCK_REALTIME_COARSE];
/// Odd, so that it splits characters of two, three and four bytes.
const SHORT_COUNT: u64 = 101;
/// After this many short transfers the pieces grow, so that a large file takes few stops.
const TINY_PIECES: u64 = 200;
/// In a `linux_dirent64`.
const LENGTH_AT: usize = 16;
const TYPE_AT: usize = 18;
const NAME_AT: usize = 19;

#[cfg(target_arch = "x86_64")]
const SYS_TIME: c_long = libc::SYS_time;
/// Other processors have no such call, and no call has this number.
#[cfg(not(target_arch = "x86_64"))]
const SYS_TIME: c_long = -2;

/// The calls that have to stop.
pub(super) fn stops(whims: &Whims) -> Vec<(c_long, When)> {
    let mut stops = Vec::new();
    if whims.clock.is_some() {
        stops.push((libc::SYS_clock_gettime, When::OneOf(0, &WALL_CLOCKS)));
        stops.extend([libc::SYS_gettimeofday, SYS_TIME].map(|number| (number, When::Always)));
    }
    if whims.process_id.is_some() {
        stops.push((libc::SYS_getpid, When::Always));
    }
    if whims.short_reads || whims.interrupted_reads {
        stops.extend([libc::SYS_read, libc::SYS_pread64].map(|number| (number, When::Always)));
    }
    if whims.listing.is_some() {
        stops.push((libc::SYS_getdents64, When::Always));
    }
    // Writes, flushes and locks stop in any trace.
    stops
}

/// What is left to do when a call returns.
enum Sequel {
    /// A program may count on its arguments being left alone.
    RestoreCount(u64),
    RewriteListing {
        buffer: u64,
        listing: Listing,
    },
}

#[derive(Default)]
pub(super) struct Actor {
    whims: Whims,
    readings: i64,
    transfers: u64,
    /// Whether the last read was interrupted.
    interrupted: bool,
    sequels: HashMap<i32, Sequel>,
}

impl Actor {
    pub fn new(whims: &Whims) -> Actor {
        Actor {
            whims: whims.clone(),
            ..Actor::default()
        }
    }

    /// Whether the task has to stop again as its call returns.
    pub fn awaits(&self, tid: i32) -> bool {
        self.sequels.contains_key(&tid)
    }

    /// At an exec. A runtime that finds no vDSO asks the kernel for the time.
    pub fn before_program(&self, tid: i32) -> io::Result<()> {
        if self.whims.clock.is_none() {
            return Ok(());
        }
        // The stack holds a count, the arguments, a null, the environment, a null, and the auxiliary vector.
        let task = Task::new(tid);
        let word = |address| Ok::<_, io::Error>(task.words(address, 1)?[0]);
        let mut address = ptrace::registers(tid)?[arch::STACK];
        address += 8 * (word(address)? + 2);
        while word(address)? != 0 {
            address += 8;
        }
        address += 8;
        while word(address)? != libc::AT_NULL {
            if word(address)? == libc::AT_SYSINFO_EHDR {
                task.set_word(address, libc::AT_IGNORE)?;
            }
            address += 16;
        }
        Ok(())
    }

    /// Says whether a whim has dealt with the call.
    pub fn before_call(&mut self, tid: i32, syscall: &Syscall, root: &Path) -> io::Result<bool> {
        let task = Task::new(tid);
        let [first, second, count, ..] = syscall.arguments;
        let is_watched =
            || fs::read_link(task.handle(first)).is_ok_and(|path| path.starts_with(root));
        let answer = |result: i64| inject::answer_instead(tid, result).map(|_| true);
        let Whims {
            clock,
            process_id,
            listing,
            ..
        } = self.whims;
        match syscall.number as c_long {
            libc::SYS_clock_gettime if WALL_CLOCKS.contains(&(first as i32)) => {
                self.tell_time(tid, clock, second, 1)
            }
            libc::SYS_gettimeofday if first != 0 => self.tell_time(tid, clock, first, 1000),
            SYS_TIME if let Some(clock) = clock => {
                let seconds = self.read(clock) / SECOND;
                if first != 0 {
                    task.set_word(first, seconds as u64)?;
                }
                answer(seconds)
            }
            libc::SYS_getpid if let Some(id) = process_id => answer(id.into()),
            libc::SYS_read | libc::SYS_pread64
                if self.whims.interrupted_reads && (first == 0 || is_watched()) =>
            {
                self.interrupted = !self.interrupted;
                if self.interrupted {
                    answer((-libc::EINTR).into())
                } else {
                    Ok(false)
                }
            }
            libc::SYS_read | libc::SYS_pread64
                if self.whims.short_reads && (first == 0 || is_watched()) =>
            {
                self.shorten(tid, count)
            }
            libc::SYS_write
                if self.whims.short_output && matches!(first, 1 | 2) && !is_watched() =>
            {
                self.shorten(tid, count)
            }
            libc::SYS_getdents64 if listing == Some(Listing::OneByOne) && is_watched() => {
                let names = fs::read_dir(task.handle(first))?
                    .flatten()
                    .map(|entry| entry.file_name().len());
                let longest = (NAME_AT + names.max().unwrap_or_default().max("..".len()) + 1)
                    .next_multiple_of(8);
                self.limit(tid, count, longest as u64)
            }
            libc::SYS_getdents64
                if let Some(listing) = listing
                    && is_watched() =>
            {
                self.sequels.insert(
                    tid,
                    Sequel::RewriteListing {
                        buffer: second,
                        listing,
                    },
                );
                Ok(true)
            }
            libc::SYS_flock
                if self.whims.locks_need_writing
                    && second as i32 & libc::LOCK_EX != 0
                    && is_watched() =>
            {
                let is_read_only =
                    task.descriptor(first)?.flags & libc::O_ACCMODE == libc::O_RDONLY;
                if is_read_only {
                    answer((-libc::EBADF).into())
                } else {
                    Ok(false)
                }
            }
            libc::SYS_fsync | libc::SYS_fdatasync
                if self.whims.no_directory_flush && task.handle(first).is_dir() =>
            {
                answer((-libc::EINVAL).into())
            }
            _ => Ok(false),
        }
    }

    pub fn after_call(&mut self, tid: i32) -> io::Result<()> {
        match self.sequels.remove(&tid) {
            None => Ok(()),
            Some(Sequel::RestoreCount(count)) => {
                inject::set_register(tid, arch::ARGUMENTS[2], count).map(drop)
            }
            Some(Sequel::RewriteListing { buffer, listing }) => {
                let mut bytes = vec![0; usize::try_from(inject::result(tid)?).unwrap_or_default()];
                ptrace::read_memory(tid, buffer, &mut bytes)?;
                Task::new(tid).set_bytes(buffer, &rewritten(&bytes, listing))
            }
        }
    }

    fn read(&mut self, clock: Clock) -> i64 {
        self.readings += 1;
        clock.start + (clock.step * (self.readings - 1)).clamp(-SECOND, SECOND)
    }

    /// Fills in seconds, and a fraction in units of this many nanoseconds.
    fn tell_time(
        &mut self,
        tid: i32,
        clock: Option<Clock>,
        address: u64,
        unit: i64,
    ) -> io::Result<bool> {
        let Some(clock) = clock else { return Ok(false) };
        let now = self.read(clock);
        let words = [now / SECOND, now % SECOND / unit].map(i64::to_ne_bytes);
        Task::new(tid).set_bytes(address, words.as_flattened())?;
        inject::answer_instead(tid, 0).map(|_| true)
    }

    fn shorten(&mut self, tid: i32, count: u64) -> io::Result<bool> {
        self.transfers += 1;
        let growth = self.transfers.saturating_sub(TINY_PIECES);
        self.limit(tid, count, SHORT_COUNT * (1 + growth))
    }

    fn limit(&mut self, tid: i32, count: u64, most: u64) -> io::Result<bool> {
        if count <= most {
            return Ok(false);
        }
        inject::set_register(tid, arch::ARGUMENTS[2], most)?;
        self.sequels.insert(tid, Sequel::RestoreCount(count));
        Ok(true)
    }
}

fn rewritten(mut bytes: &[u8], listing: Listing) -> Vec<u8> {
    let mut entries = Vec::new();
    while let Some(&[low, high]) = bytes.get(LENGTH_AT..TYPE_AT)
        && let Some((entry, rest)) = bytes.split_at_checked(u16::from_ne_bytes([low, high]).into())
        && entry.len() > NAME_AT
    {
        entries.push(entry.to_vec());
        bytes = rest;
    }
    match listing {
        Listing::Ascending => entries.sort_by(|one, other| one[NAME_AT..].cmp(&other[NAME_AT..])),
        Listing::Descending => entries.sort_by(|one, other| other[NAME_AT..].cmp(&one[NAME_AT..])),
        Listing::Untyped => entries
            .iter_mut()
            .for_each(|entry| entry[TYPE_AT] = libc::DT_UNKNOWN),
        Listing::OneByOne => {}
    }
    entries.concat()
}
