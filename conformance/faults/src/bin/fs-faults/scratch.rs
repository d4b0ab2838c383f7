//! The scratch directory, and commands run in it.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use fs_faults::{
    Disk, Exit, Injection, Journal, Launch, Mirror, Op, Output, Running, Step, Supervisor, Trace,
    interrupt,
};

/// The program's working directory. The watched one is above it, so that temporary files are followed too.
pub const WORK: &str = "work";
const TEMPORARY: &str = "tmp";

/// Why there is no verdict, with the way out.
#[derive(Debug, thiserror::Error)]
pub enum Stop {
    #[error("the program cannot be traced: {0}")]
    Untraceable(fs_faults::Untraceable),
    #[error(transparent)]
    Engine(fs_faults::Error),
    #[error("cannot use the scratch directory: {0}; set TMPDIR to another place")]
    Scratch(#[from] std::io::Error),
    #[error("{0}")]
    Unfit(String),
}

impl From<fs_faults::Error> for Stop {
    fn from(error: fs_faults::Error) -> Stop {
        match error {
            fs_faults::Error::Untraceable(cause) => Stop::Untraceable(cause),
            other => Stop::Engine(other),
        }
    }
}

/// A traced run.
pub struct Run {
    pub steps: Vec<Step>,
    pub output: Output,
    pub end: Disk,
}

impl Run {
    pub fn succeeded(&self) -> bool {
        self.output.exit == Exit::Code(0)
    }
}

/// Removed on drop.
pub struct Scratch {
    pub mirror: Mirror,
    pub timeout: Duration,
    supervisor: Supervisor,
    origin: PathBuf,
}

impl Scratch {
    pub fn new(timeout: Duration) -> Result<Scratch, Stop> {
        let made = tempfile::Builder::new().prefix("fs-faults-").tempdir()?;
        let root = made.path().canonicalize()?;
        fs::create_dir(root.join(WORK))?;
        fs::create_dir(root.join(TEMPORARY))?;
        let scratch = Scratch {
            mirror: Mirror::open(&root)?,
            timeout,
            supervisor: Supervisor::default(),
            origin: env::current_dir().unwrap_or_default(),
        };
        let _ = made.keep();
        interrupt::watch(move || drop(Mirror::remove(&root)))?;
        Ok(scratch)
    }

    pub fn work(&self) -> PathBuf {
        self.mirror.root().join(WORK)
    }

    /// Runs one of the user's own commands, untraced, in the state at hand.
    pub fn shell(&mut self, command: &OsStr) -> Result<Output, Stop> {
        let output = self
            .supervisor
            .start(&self.launch(&shell_words(command)))?
            .wait()?;
        self.mirror.scan()?;
        Ok(output)
    }

    /// Stops at changes, flushes, locks and the calls that are `passive`, and lets nothing change outside.
    pub fn trace(&self, passive: &[Op], fault: Option<&Injection>) -> Trace {
        Trace {
            passive: passive.to_vec(),
            faults: Vec::from_iter(fault.cloned()),
            confined: true,
            ..Trace::new(self.mirror.root())
        }
    }

    pub fn start(&self, argv: &[OsString], trace: Trace) -> Result<Running, Stop> {
        let mut launch = self.launch(argv);
        launch.trace = Some(trace);
        Ok(self.supervisor.start(&launch)?)
    }

    /// Runs a program from `state` to its end.
    pub fn record(&mut self, state: &Disk, argv: &[OsString], trace: Trace) -> Result<Run, Stop> {
        self.mirror.restore(state)?;
        let (mut running, mut journal) = (self.start(argv, trace)?, Journal::default());
        journal.follow(&mut self.mirror, &mut running, None)?;
        Ok(Run {
            output: running.kill()?,
            steps: journal.finish(&mut self.mirror)?,
            end: self.mirror.disk().clone(),
        })
    }

    fn launch(&self, argv: &[OsString]) -> Launch {
        let mut launch = Launch::new(argv, self.work());
        launch.timeout = self.timeout;
        let variables = [
            ("PWD", self.work()),
            ("TMPDIR", self.mirror.root().join(TEMPORARY)),
            ("FS_FAULTS_ORIGIN", self.origin.clone()),
        ];
        launch.env = variables
            .map(|(name, value)| (name.into(), value.into()))
            .into();
        launch
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = Mirror::remove(self.mirror.root());
    }
}

pub fn shell_words(command: &OsStr) -> Vec<OsString> {
    vec!["sh".into(), "-c".into(), command.into()]
}

/// A path in the watched directory, as the program would name it.
pub fn spell(path: &Path) -> String {
    match path.strip_prefix(WORK) {
        Ok(inside) if inside.as_os_str().is_empty() => ".".into(),
        Ok(inside) => inside.display().to_string(),
        Err(_) if path.as_os_str().is_empty() || path == Path::new(".") => "..".into(),
        Err(_) => Path::new("..").join(path).display().to_string(),
    }
}

/// How a command ended, with the end of its stderr.
pub fn ending(output: &Output) -> String {
    let stderr = String::from_utf8_lossy(output.stderr.trim_ascii());
    match stderr.lines().last() {
        Some(line) => format!(
            "{} ({})",
            output.exit,
            String::from_iter(line.chars().take(300))
        ),
        None => output.exit.to_string(),
    }
}
