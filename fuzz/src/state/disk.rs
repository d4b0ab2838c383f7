//! A disk in memory that can fail, be cut off, lose power, and change under a reader.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::ops::Bound;
use std::path::{Path, PathBuf};

use goal_spec::state::Entry;
use goal_state::{Disk, EntryKind};

use super::ROOT;

/// Entries by their path below [`ROOT`], as in the model's files.
pub(super) type Entries = BTreeMap<String, Entry>;

#[derive(Clone, Debug, Default)]
pub(super) enum Fault {
    #[default]
    None,
    /// The call with this number fails.
    Error(usize),
    /// That call and all later ones have no effect.
    Kill(usize),
    /// Another writer holds the lock.
    Locked,
    /// Before each call, and each name listed, the files move on by the next of `strides` through `future`.
    Race {
        future: VecDeque<Entries>,
        strides: fastrand::Rng,
    },
}

/// An atomic change to the entries of one directory.
#[derive(Clone, Debug)]
struct Update {
    directory: String,
    entries: Vec<(String, Option<Entry>)>,
}

impl Update {
    fn apply(&self, files: &mut Entries) {
        for (path, entry) in &self.entries {
            match entry {
                Some(entry) => files.insert(path.clone(), entry.clone()),
                None => files.remove(path),
            };
        }
    }
}

#[derive(Clone, Debug, Default)]
struct State {
    files: Entries,
    durable: Entries,
    unflushed: Vec<Update>,
    /// The files before each update.
    past: Vec<Entries>,
    fault: Fault,
    calls: usize,
}

#[derive(Clone, Debug)]
pub(super) struct MemoryDisk(RefCell<State>);

fn key(path: &Path) -> &str {
    let path = path.to_str().expect("paths are UTF-8");
    path.strip_prefix(ROOT)
        .unwrap_or_default()
        .trim_start_matches('/')
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

impl MemoryDisk {
    pub fn new(files: Entries) -> Self {
        Self(RefCell::new(State {
            durable: files.clone(),
            files,
            ..State::default()
        }))
    }

    pub fn files(&self) -> Entries {
        self.0.borrow().files.clone()
    }

    /// Every state of the files since the disk was made, the present one last.
    pub fn timeline(&self) -> Vec<Entries> {
        let state = self.0.borrow();
        state.past.iter().chain([&state.files]).cloned().collect()
    }

    /// Sets the fault of the next command, whose calls are numbered from 0.
    pub fn arm(&self, fault: Fault) {
        let mut state = self.0.borrow_mut();
        (state.fault, state.calls) = (fault, 0);
    }

    /// How much of a race's future has not happened yet.
    pub fn states_to_come(&self) -> usize {
        if let Fault::Race { future, .. } = &self.0.borrow().fault {
            future.len()
        } else {
            0
        }
    }

    /// What is left when the unflushed updates that `survives` picks, and no others, have reached the disk.
    pub fn after_power_loss(&self, mut survives: impl FnMut() -> bool) -> Entries {
        let state = self.0.borrow();
        let mut files = state.durable.clone();
        state
            .unflushed
            .iter()
            .filter(|_| survives())
            .for_each(|update| update.apply(&mut files));
        let mut reachable = Entries::new();
        for (path, entry) in files {
            if parent(&path).is_empty() || reachable.contains_key(parent(&path)) {
                reachable.insert(path, entry);
            }
        }
        reachable
    }

    fn call(&self) -> io::Result<()> {
        let state = &mut *self.0.borrow_mut();
        let number = state.calls;
        state.calls += 1;
        match &mut state.fault {
            Fault::Error(at) if number == *at => return Err(io::Error::other("injected error")),
            Fault::Kill(at) if number >= *at => return Err(io::Error::other("killed")),
            Fault::Race { future, strides } => {
                let stride = if strides.u8(..3) == 0 {
                    strides.usize(..8)
                } else {
                    0
                };
                if let Some(files) = future.drain(..stride.min(future.len())).next_back() {
                    state.files = files;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn entry(&self, path: &str) -> io::Result<Entry> {
        match self.0.borrow().files.get(path) {
            Some(entry) => Ok(entry.clone()),
            None if path.is_empty() => Ok(Entry::Directory),
            None => Err(ErrorKind::NotFound.into()),
        }
    }

    fn update(&self, entries: Vec<(String, Option<Entry>)>) {
        let directory = parent(&entries[0].0).to_owned();
        assert!(
            entries.iter().all(|(path, _)| parent(path) == directory),
            "a rename leaves its directory"
        );
        assert_eq!(
            self.entry(&directory).ok(),
            Some(Entry::Directory),
            "a write into no directory"
        );
        let state = &mut *self.0.borrow_mut();
        let update = Update { directory, entries };
        state.past.push(state.files.clone());
        update.apply(&mut state.files);
        state.unflushed.push(update);
    }
}

impl Disk for &MemoryDisk {
    type Lock = ();

    fn kind(&self, path: &Path) -> io::Result<EntryKind> {
        self.call()?;
        Ok(if self.entry(key(path))? == Entry::Directory {
            EntryKind::Directory
        } else {
            EntryKind::Other
        })
    }

    fn read(&self, path: &Path, _limit: usize) -> io::Result<Vec<u8>> {
        self.call()?;
        self.entry(key(path))?
            .bytes()
            .map(Vec::from)
            .ok_or_else(|| io::Error::other("no regular file"))
    }

    /// Like a real listing, it misses a name that appears behind its cursor.
    fn list(&self, directory: &Path, visit: &mut dyn FnMut(&OsStr)) -> io::Result<()> {
        let prefix = format!("{}/", key(directory));
        let mut cursor = prefix.clone();
        loop {
            self.call()?;
            let after = (Bound::Excluded(cursor), Bound::Unbounded);
            cursor = self
                .0
                .borrow()
                .files
                .range(after)
                .next()
                .map(|(path, _)| path.clone())
                .unwrap_or_default();
            match cursor.strip_prefix(&prefix) {
                Some(name) => visit(name.as_ref()),
                None => return Ok(()),
            }
        }
    }

    fn create_directories(&self, path: &Path) -> io::Result<()> {
        let path = key(path);
        for end in path
            .match_indices('/')
            .map(|(end, _)| end)
            .chain([path.len()])
        {
            if self.entry(&path[..end]).is_err() {
                self.call()?;
                self.update(vec![(path[..end].to_owned(), Some(Entry::Directory))]);
            }
        }
        Ok(())
    }

    fn lock(&self, _path: &Path) -> io::Result<()> {
        self.call()?;
        if matches!(self.0.borrow().fault, Fault::Locked) {
            Err(ErrorKind::WouldBlock.into())
        } else {
            Ok(())
        }
    }

    fn write_temporary(&self, directory: &Path, bytes: &[u8]) -> io::Result<PathBuf> {
        self.call()?;
        let mut paths = (0..usize::MAX).map(|number| directory.join(format!(".tmp-{number}")));
        let path = paths
            .find(|path| self.entry(key(path)).is_err())
            .expect("a name is free");
        self.update(vec![(key(&path).to_owned(), Some(Entry::file(bytes)))]);
        Ok(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.call()?;
        self.update(vec![
            (key(from).to_owned(), None),
            (key(to).to_owned(), Some(self.entry(key(from))?)),
        ]);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.call()?;
        self.entry(key(path))?;
        self.update(vec![(key(path).to_owned(), None)]);
        Ok(())
    }

    fn flush(&self, path: &Path) -> io::Result<()> {
        self.call()?;
        self.entry(key(path))?;
        let state = &mut *self.0.borrow_mut();
        for update in state
            .unflushed
            .extract_if(.., |update| update.directory == key(path))
        {
            update.apply(&mut state.durable);
        }
        Ok(())
    }
}
