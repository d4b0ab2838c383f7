//! The kernel's legal whims, the file system's gaps, and the limits of a process.

use fs_faults::Listing;
use goal_spec::state::Command::{self, *};

use super::condition::{Condition, Needs, Setup, Tolerance};

const LISTING: &[Command] = &[History, Previous, Start];
const WRITING: &[Command] = &[Checkpoint, Remember, New, Clear, Start, Start, Migrate];
const WHIMS: &[&str] = &["io.whims", "history.lists", "history.order"];

const fn traced(
    name: &'static str,
    rules: &'static [&'static str],
    apply: fn(&mut Setup<'_>),
) -> Condition {
    Condition::new(name, rules, apply).needing(Needs::Tracer)
}

pub(super) const TABLE: &[Condition] = &[
    traced("reads=short", WHIMS, |setup| {
        setup.whims().short_reads = true
    }),
    traced("reads=interrupted", &["io.read-error"], |setup| {
        setup.whims().interrupted_reads = true
    })
    .allowing(Tolerance::Refusal)
    .on(&[Read, History, Checkpoint, Remember, Migrate]),
    traced("listing=ascending", WHIMS, |setup| {
        setup.whims().listing = Some(Listing::Ascending)
    })
    .on(LISTING),
    traced("listing=descending", WHIMS, |setup| {
        setup.whims().listing = Some(Listing::Descending)
    })
    .on(LISTING),
    traced("listing=one-by-one", WHIMS, |setup| {
        setup.whims().listing = Some(Listing::OneByOne)
    })
    .on(LISTING),
    traced("listing=untyped", WHIMS, |setup| {
        setup.whims().listing = Some(Listing::Untyped)
    })
    .on(&[History, Previous, New, Start]),
    traced("disk=nfs-locks", &["lock.writable"], |setup| {
        setup.whims().locks_need_writing = true
    })
    .on(&[Checkpoint, Start, Start]),
    traced(
        "disk=no-directory-flush",
        &["open.directory-flush"],
        |setup| setup.whims().no_directory_flush = true,
    )
    .allowing(Tolerance::WriterRefuses)
    .on(WRITING),
    // Enough for any runtime, and too few to keep every archive open.
    Condition::new("limit=descriptors", &["history.scale"], |setup| {
        // 64, and one for each that the suite's caller has left open.
        setup.shell("ulimit -n $((60 + $(ls /dev/fd | wc -l)))")
    })
    .on(&[New]),
    // One block: a write is cut short, and the next raises SIGXFSZ.
    Condition::new(
        "limit=file-size",
        &["io.atomic", "io.short-write"],
        |setup| {
            setup.shell("ulimit -c 0; ulimit -f 1");
            // Python would keep a cut `.pyc` of a module that it imports only to handle the error.
            setup.set_variables(&[("PYTHONDONTWRITEBYTECODE", "1")]);
        },
    )
    .needing(Needs::Rehearsal)
    .allowing(Tolerance::Silence)
    .on(&[Checkpoint, Remember, New, Clear, Migrate]),
];
