//! What the program's user would see in a state.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;

use fs_faults::{Changes, Disk, Exit, Kind, Op};

use crate::args::Args;
use crate::scratch::{Run, Scratch, Stop, WORK, ending, spell};

const BYTES_SHOWN: usize = 60;
const FILES_SHOWN: usize = 4;

#[derive(Clone)]
pub enum Observation {
    /// The lasting files that differ from the start, each with what it holds.
    Files(BTreeMap<PathBuf, Option<Kind>>),
    /// With how it ended in words, which are not compared: stderr may name a temporary file.
    Printed(Vec<u8>, Exit, String),
}

impl PartialEq for Observation {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Files(ours), Self::Files(theirs)) => ours == theirs,
            (Self::Printed(ours, exit, _), Self::Printed(theirs, same, _)) => {
                ours == theirs && exit == same
            }
            _ => false,
        }
    }
}

/// Runs `--observe` and `--check` once for each distinct state.
pub struct Observer {
    observe: Option<OsString>,
    check: Option<OsString>,
    start: Disk,
    /// The files that a clean run leaves, and that were not there at the start.
    made: BTreeSet<PathBuf>,
    observed: HashMap<Changes, Observation>,
    checked: HashMap<Changes, Result<(), String>>,
}

impl Observer {
    pub fn new(args: &Args, start: &Disk) -> Observer {
        Observer {
            observe: args.observe.clone(),
            check: args.check.clone(),
            start: start.clone(),
            made: BTreeSet::new(),
            observed: HashMap::new(),
            checked: HashMap::new(),
        }
    }

    /// Whether looking at a state takes no process.
    pub fn is_free(&self) -> bool {
        self.observe.is_none() && self.check.is_none()
    }

    /// The files that a clean run made count from now on. An empty one that it only locked holds no data.
    pub fn include_files_of(&mut self, clean: &Run) {
        let locks = clean
            .steps
            .iter()
            .filter(|step| matches!(step.call.op, Op::Lock | Op::RecordLock));
        let locked: BTreeSet<_> = locks.map(|step| &step.call.path).collect();
        for (path, node) in clean.end.changes_since(&self.start) {
            match node.map(|node| node.kind) {
                None | Some(Kind::Directory) => {}
                Some(Kind::File(content)) if content.is_empty() && locked.contains(&path) => {}
                Some(_) => _ = self.made.insert(path),
            }
        }
    }

    pub fn observe(&mut self, scratch: &mut Scratch, state: &Disk) -> Result<Observation, Stop> {
        let changes = state.changes_since(&self.start);
        let Some(command) = &self.observe else {
            return Ok(self.files(changes));
        };
        if let Some(known) = self.observed.get(&changes) {
            return Ok(known.clone());
        }
        scratch.mirror.restore(state)?;
        let output = scratch.shell(command)?;
        let seen = Observation::Printed(output.stdout.clone(), output.exit, ending(&output));
        self.observed.insert(changes, seen.clone());
        Ok(seen)
    }

    /// What `--check` says, if there is one. An error tells how it ended.
    pub fn check(
        &mut self,
        scratch: &mut Scratch,
        state: &Disk,
    ) -> Result<Option<Result<(), String>>, Stop> {
        let Some(command) = &self.check else {
            return Ok(None);
        };
        let changes = state.changes_since(&self.start);
        if !self.checked.contains_key(&changes) {
            scratch.mirror.restore(state)?;
            let output = scratch.shell(command)?;
            let said = if output.exit == Exit::Code(0) {
                Ok(())
            } else {
                Err(ending(&output))
            };
            self.checked.insert(changes.clone(), said);
        }
        Ok(self.checked.get(&changes).cloned())
    }

    /// Makes the next look at each state a fresh one.
    pub fn forget(&mut self) {
        self.observed.clear();
    }

    fn files(&self, changes: Changes) -> Observation {
        let mut files = BTreeMap::new();
        for (path, node) in changes {
            let (was, is) = (
                self.start.node_at(&path).map(|it| &it.kind),
                node.map(|it| it.kind),
            );
            let is_lasting =
                was.is_some_and(|kind| *kind != Kind::Directory) || self.made.contains(&path);
            if path.starts_with(WORK) && is_lasting && was != is.as_ref() {
                files.insert(path, is);
            }
        }
        Observation::Files(files)
    }
}

impl fmt::Display for Observation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let files = match self {
            Self::Printed(stdout, Exit::Code(0), _) => {
                return f.write_str(&quote(stdout, stdout.len() as u64));
            }
            Self::Printed(stdout, _, ending) => {
                return write!(
                    f,
                    "{}, and --observe {ending}",
                    quote(stdout, stdout.len() as u64)
                );
            }
            Self::Files(files) if files.is_empty() => {
                return f.write_str("the files as they were at the start");
            }
            Self::Files(files) => files,
        };
        let mut parts = Vec::new();
        for (path, kind) in files.iter().take(FILES_SHOWN) {
            let holds = match kind {
                None => "is gone".into(),
                Some(Kind::File(content)) if content.is_empty() => "is empty".into(),
                Some(Kind::File(content)) => {
                    let head = content.read(0..content.len().min(BYTES_SHOWN as u64));
                    format!("holds {}", quote(&head, content.len()))
                }
                Some(Kind::Symlink(target)) => format!("leads to {}", target.display()),
                Some(Kind::Directory) => "is a directory".into(),
                Some(Kind::Fifo) => "is a FIFO".into(),
            };
            parts.push(format!("{} {holds}", spell(path)));
        }
        if files.len() > FILES_SHOWN {
            parts.push(format!(
                "and {} more files differ",
                files.len() - FILES_SHOWN
            ));
        }
        f.write_str(&parts.join("; "))
    }
}

/// The start of `length` bytes.
fn quote(head: &[u8], length: u64) -> String {
    let shown = format!(
        "{:?}",
        String::from_utf8_lossy(&head[..head.len().min(BYTES_SHOWN)])
    );
    if length > BYTES_SHOWN as u64 {
        format!("{shown}… ({length} bytes)")
    } else {
        shown
    }
}
