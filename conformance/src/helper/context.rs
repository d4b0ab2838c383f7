//! What a running case can reach: the helper, sandboxes and the run's settings.

use std::ffi::OsString;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Context as _;

use crate::helper::interrupt;
use crate::helper::process::{Call, Output, Running};
use crate::helper::sandbox::Sandbox;
use crate::helper::timeouts::{TimeLimit, Timeouts, Waits};
use crate::helper::{self, HelperArgs};
use crate::text::shell;

pub(crate) struct Context {
    pub seed: u64,
    /// The time limit for one helper process.
    pub timeout: Duration,
    pub waits: Arc<Waits>,
    shared: Arc<Shared>,
}

struct Shared {
    helper: Vec<OsString>,
    peer: Option<Vec<OsString>>,
    /// Holds every sandbox, so that one removal tidies up after an interrupt.
    scratch: Sandbox,
    sandboxes: AtomicU64,
    invocations: AtomicU64,
    cancelled: AtomicBool,
    timeouts: Arc<Timeouts>,
}

impl Context {
    /// Makes the run's scratch directory, and takes over Ctrl-C. Call it once.
    pub fn new(args: &HelperArgs, seed: u64) -> anyhow::Result<Self> {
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
        interrupt::watch(scratch.path().to_owned()).context("cannot watch for Ctrl-C")?;
        let shared = Shared {
            helper: helper::anchored(&args.helper),
            peer: args.peer.as_ref().map(|peer| helper::anchored(&peer.0)),
            scratch,
            sandboxes: AtomicU64::new(0),
            invocations: AtomicU64::new(0),
            cancelled: AtomicBool::new(false),
            timeouts: Arc::default(),
        };
        Ok(Self {
            seed,
            timeout: args.timeout,
            waits: Waits::new(&shared.timeouts),
            shared: Arc::new(shared),
        })
    }

    /// The same run, with a fresh account of hangs.
    pub fn for_case(&self) -> Self {
        Self {
            waits: Waits::new(&self.shared.timeouts),
            shared: Arc::clone(&self.shared),
            ..*self
        }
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

    pub fn spawn(&self, call: &Call) -> io::Result<Running> {
        let argv = self.argv(call);
        Running::spawn(&argv, call, self.admit(call)?).map_err(|error| {
            self.shared.invocations.fetch_sub(1, Relaxed);
            let way_out = match error.kind() {
                io::ErrorKind::NotFound => "; check the path or PATH, and a script's #! line",
                io::ErrorKind::PermissionDenied => {
                    "; make it executable, or put its interpreter before it"
                }
                _ => "",
            };
            let program = shell::join(argv.first());
            io::Error::new(
                error.kind(),
                format!("cannot start {program}: {error}{way_out}"),
            )
        })
    }

    /// For code that starts the helper by itself: counts the invocation, and gives its time limit.
    pub fn admit(&self, call: &Call) -> io::Result<TimeLimit> {
        if interrupt::received() {
            return Err(io::Error::other("the run was interrupted"));
        }
        let time_limit = self.waits.allow(&call.args, self.timeout)?;
        self.shared.invocations.fetch_add(1, Relaxed);
        Ok(time_limit)
    }

    /// The whole command line of `call`.
    pub fn argv(&self, call: &Call) -> Vec<OsString> {
        let program = if call.peer {
            self.peer().unwrap_or_default()
        } else {
            self.helper()
        };
        [&call.wrapper[..], program, &call.args].concat()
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

    pub fn timeouts(&self) -> &Timeouts {
        &self.shared.timeouts
    }

    pub fn cancel(&self) {
        self.shared.cancelled.store(true, Relaxed);
    }

    /// A long case should look now and then, and return early. It then counts as not run.
    pub fn cancelled(&self) -> bool {
        self.shared.cancelled.load(Relaxed) || interrupt::received()
    }
}
