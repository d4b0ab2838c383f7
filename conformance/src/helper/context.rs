//! What a running case can reach: the helper, sandboxes and the run's settings.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, RwLock};
use std::time::Duration;

use anyhow::Context as _;
use fs_faults::{Supervisor, interrupt};
use rustix::fs::Mode;
use rustix::process::umask;

use crate::helper::locales::Locales;
use crate::helper::probes::Probes;
use crate::helper::process::{self, Call, Output, Running};
use crate::helper::sandbox::{self, Sandbox};
use crate::helper::timeouts::Waits;
use crate::helper::{self, HelperArgs, machine};

/// The cases need the rest for their own names.
const LONGEST_SCRATCH: usize = libc::PATH_MAX as usize / 4;

pub(crate) struct Context {
    /// The time limit for one helper process.
    pub timeout: Duration,
    pub waits: Arc<Waits>,
    /// Every call runs in this directory, in place of the one that it names, and the helper's words are as typed.
    pub forced_cwd: Option<PathBuf>,
    /// A finding on one of these rules ends the run, so the case need not look further.
    pub decisive_rules: Vec<String>,
    /// A world that the helper's runtime or wrapper could not start in, so that the case made plain calls instead.
    pub missed_world: OnceLock<String>,
    calls: AtomicU64,
    seeded: AtomicBool,
    shared: Arc<Shared>,
}

struct Shared {
    seed: u64,
    helper: Vec<OsString>,
    typed: Vec<OsString>,
    peer: Option<Vec<OsString>>,
    /// Holds every sandbox, so that one removal tidies up after an interrupt.
    scratch: Sandbox,
    supervisor: Supervisor,
    sandboxes: AtomicU64,
    invocations: AtomicU64,
    has_called_peer: AtomicBool,
    locales: Locales,
    cancelled: AtomicBool,
    /// Cases share it, but for one that has to run alone.
    machine: RwLock<()>,
    probes: Probes,
}

impl Context {
    /// Makes the run's scratch directory, and takes over Ctrl-C. Call it once.
    pub fn new(args: &HelperArgs, seed: u64) -> anyhow::Result<Self> {
        // The caller's umask may keep others out of a sandbox, but not its owner.
        umask(umask(Mode::RWXG | Mode::RWXO) - Mode::RWXU);
        let parent = args.tmp_dir.clone().unwrap_or_else(std::env::temp_dir);
        let scratch = std::fs::create_dir_all(&parent)
            .and_then(|()| parent.canonicalize())
            .and_then(|real| {
                tempfile::Builder::new()
                    .prefix("goal-conform-")
                    .tempdir_in(real)
            })
            .with_context(|| {
                format!(
                    "cannot make a sandbox in {}; give another --tmp-dir",
                    parent.display()
                )
            })?;
        let scratch = Sandbox::adopt(scratch.keep());
        anyhow::ensure!(
            scratch.path().to_str().is_some(),
            "records cannot hold the path {}, which is not UTF-8; give another --tmp-dir",
            parent.display()
        );
        anyhow::ensure!(
            scratch.path().as_os_str().len() <= LONGEST_SCRATCH,
            "the path {} leaves no room for those of the cases; give a shorter --tmp-dir",
            parent.display()
        );
        if let Ok(Some(feature)) = machine::missing_feature(scratch.path()) {
            anyhow::bail!(
                "the file system of {} does not {feature}; give another --tmp-dir",
                parent.display()
            );
        }
        let litter = scratch.path().to_owned();
        interrupt::watch(move || drop(sandbox::remove(&litter)))?;
        let shared = Shared {
            seed,
            helper: helper::anchored(&args.helper),
            typed: args.helper.clone(),
            peer: args.peer.as_ref().map(|peer| helper::anchored(&peer.0)),
            scratch,
            supervisor: Supervisor::default(),
            sandboxes: AtomicU64::new(0),
            invocations: AtomicU64::new(0),
            has_called_peer: AtomicBool::new(false),
            locales: Locales::default(),
            cancelled: AtomicBool::new(false),
            machine: RwLock::default(),
            probes: Probes::default(),
        };
        Ok(Self {
            timeout: args.timeout,
            waits: Arc::default(),
            forced_cwd: None,
            decisive_rules: Vec::new(),
            missed_world: OnceLock::new(),
            calls: AtomicU64::new(0),
            seeded: AtomicBool::new(false),
            shared: Arc::new(shared),
        })
    }

    /// The same run, with a fresh account of calls and hangs for a case that is aimed at this rule.
    pub fn for_case(&self, aim: &str) -> Self {
        Self {
            timeout: self.timeout,
            waits: self.waits.for_case(aim),
            forced_cwd: self.forced_cwd.clone(),
            decisive_rules: self.decisive_rules.clone(),
            missed_world: OnceLock::new(),
            calls: AtomicU64::new(0),
            seeded: AtomicBool::new(false),
            shared: Arc::clone(&self.shared),
        }
    }

    /// Asking marks the case as one whose outcome may differ with the seed, so ask only to use it.
    pub fn seed(&self) -> u64 {
        self.seeded.store(true, Relaxed);
        self.shared.seed
    }

    pub fn is_seeded(&self) -> bool {
        self.seeded.load(Relaxed)
    }

    /// How many times this case has started the helper.
    pub fn calls(&self) -> u64 {
        self.calls.load(Relaxed)
    }

    pub fn scratch(&self) -> &Path {
        self.shared.scratch.path()
    }

    /// A case holds this to read while it runs beside others, and to write while it runs alone.
    pub fn machine(&self) -> &RwLock<()> {
        &self.shared.machine
    }

    /// An empty directory. Its path is real, and UTF-8.
    pub fn sandbox(&self) -> io::Result<Sandbox> {
        let number = self.shared.sandboxes.fetch_add(1, Relaxed);
        let path = self.shared.scratch.path().join(number.to_string());
        std::fs::create_dir(&path)?;
        Ok(Sandbox::adopt(path))
    }

    /// An error says nothing about the helper's conduct: pass it on with `?`.
    pub fn run(&self, call: &Call) -> io::Result<Output> {
        self.spawn(call)?.wait()
    }

    /// Starts a call, traced or not. An error holds an [`fs_faults::Error`] where it has one.
    pub fn spawn(&self, call: &Call) -> io::Result<Running> {
        self.shared.probes.ensure_fit(self, call)?;
        self.spawn_within(call, self.timeout)
    }

    /// Runs calls at once. They may share a core or wait for each other, so each gets the time of all.
    pub fn run_together(&self, calls: &[Call]) -> io::Result<Vec<Output>> {
        let timeout = self.timeout.saturating_mul(calls.len() as u32);
        let running = calls.iter().map(|call| self.spawn_within(call, timeout));
        process::wait_all(running.collect::<io::Result<_>>()?)
    }

    pub(super) fn spawn_within(&self, call: &Call, timeout: Duration) -> io::Result<Running> {
        let limit = self.waits.allow(&call.args, timeout)?;
        let mut launch = call.launch(self.argv(call), limit.limit());
        if let Some(cwd) = &self.forced_cwd {
            launch.cwd.clone_from(cwd);
        }
        let process = self.shared.supervisor.start(&launch)?;
        self.shared.invocations.fetch_add(1, Relaxed);
        self.shared.has_called_peer.fetch_or(call.peer, Relaxed);
        self.shared.locales.note(&call.env);
        self.calls.fetch_add(1, Relaxed);
        Ok(Running::new(process, limit))
    }

    /// The whole command line of `call`.
    pub fn argv(&self, call: &Call) -> Vec<OsString> {
        [&call.wrapper[..], self.program(call), &call.args].concat()
    }

    /// The words that start whoever makes `call`.
    pub fn program<'a>(&'a self, call: &'a Call) -> &'a [OsString] {
        match &call.stand_in {
            Some(words) => words,
            None if call.peer => self.peer().unwrap_or_default(),
            None if self.forced_cwd.is_some() => &self.shared.typed,
            None => self.helper(),
        }
    }

    pub fn helper(&self) -> &[OsString] {
        &self.shared.helper
    }

    pub fn peer(&self) -> Option<&[OsString]> {
        self.shared.peer.as_deref()
    }

    pub fn invocations(&self) -> u64 {
        self.shared.invocations.load(Relaxed)
    }

    pub fn has_called_peer(&self) -> bool {
        self.shared.has_called_peer.load(Relaxed)
    }

    pub fn missing_locales(&self) -> Vec<String> {
        self.shared.locales.missing()
    }

    pub fn cancel(&self) {
        self.shared.cancelled.store(true, Relaxed);
    }

    /// A long case should look now and then, and return early. It then counts as not run.
    pub fn cancelled(&self) -> bool {
        self.shared.cancelled.load(Relaxed) || interrupt::received()
    }
}
