//! Runs any program under faults, and works out what they could leave on the disk.
//!
//! A [`Launch`] says how to start a program, and a [`Supervisor`] starts it. With a [`Trace`], the program stops
//! before each file call under one directory, where a [`Fault`] can be injected. This fails a shell's write:
//!
//! ```
//! # #[cfg(target_os = "linux")] {
//! use fs_faults::{Exit, Launch, Supervisor, Trace};
//!
//! let directory = tempfile::tempdir()?;
//! let root = directory.path().canonicalize()?;
//! let mut launch = Launch::new(["sh", "-c", "echo new > f"], &root);
//! launch.trace = Some(Trace::new(&root).inject("ENOSPC at write f".parse()?));
//!
//! let output = Supervisor::default().start(&launch)?.wait()?;
//! assert_ne!(output.exit, Exit::Code(0));
//! assert_eq!(std::fs::read(root.join("f"))?, b"");
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// Much is used only by the tracer.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

mod call;
mod call_log;
mod disk;
mod error;
mod fault;
mod launch;
mod search;
mod site;
mod supervisor;
#[allow(unsafe_code)]
mod sys;
mod tracer;
mod whims;

pub use call::{Errno, FileCall, Op, OpenFile, Outcome};
pub use call_log::CallLog;
pub use disk::{
    Cache, Changes, Content, Directories, Disk, FileId, Journal, Kind, Lost, Mirror, Node, Step,
};
pub use error::{Error, Result, Untraceable};
pub use fault::{Fault, Injection, Repeat};
pub use launch::{Launch, Sink, Source, Trace};
pub use search::{Likelihood, Search, State, States, possible_faults, sample_series};
pub use site::{Site, Sites};
pub use supervisor::{
    Event, Exit, OUTPUT_CAP, Output, Performed, Running, Supervisor, interrupt, wait_all,
};
#[doc(hidden)]
pub use sys::release_large_blocks;
pub use tracer::Killer;
pub use whims::{Clock, Listing, Whims};
