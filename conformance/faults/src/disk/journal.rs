//! Records what each call did to the watched directory.
//!
//! The effect of a call is read from the disk and never worked out from its arguments, so every way of
//! writing is recorded alike. A change that no call accounts for makes the whole record untrustworthy.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::tree::{Disk, Slot};
use crate::call::{FileCall, Inode, Op, Outcome};
use crate::error::{Error, Result, Untraceable};
use crate::fault::Fault;
use crate::supervisor::{Performed, Running};

/// A record keeps every version of every file, so it must stop somewhere.
const MAX_RECORDED_BYTES: u64 = 512 << 20;

#[derive(Clone)]
pub struct Step {
    pub call: FileCall,
    pub fault: Option<Fault>,
    pub outcome: Outcome,
    pub before: Arc<Disk>,
    pub after: Arc<Disk>,
}

impl Step {
    pub fn changed(&self) -> bool {
        self.before.names != self.after.names || self.before.rewritten(&self.after).next().is_some()
    }

    pub fn succeeded(&self) -> bool {
        matches!(self.outcome, Outcome::Returned(_))
    }
}

pub struct Journal {
    root: PathBuf,
    /// Held open so that a file without a name can be read, and no inode number is used twice.
    pinned: BTreeMap<Inode, File>,
    recorded_bytes: u64,
    disk: Arc<Disk>,
}

impl Journal {
    pub fn open(root: &Path) -> Result<Journal> {
        let disk = Disk {
            root: Inode::of(
                &fs::metadata(root).map_err(Error::machine("read the watched directory"))?,
            ),
            names: Arc::default(),
            files: BTreeMap::new(),
        };
        let mut journal = Journal {
            root: root.to_owned(),
            pinned: BTreeMap::new(),
            recorded_bytes: 0,
            disk: Arc::new(disk),
        };
        journal.scan()?;
        Ok(journal)
    }

    pub fn disk(&self) -> Arc<Disk> {
        self.disk.clone()
    }

    /// Makes the call at which the tracee is stopped.
    pub fn perform(
        &mut self,
        tracee: &mut Running,
        call: FileCall,
        fault: Option<Fault>,
    ) -> Result<Step> {
        let written = call
            .file
            .as_ref()
            .filter(|file| !file.is_directory && call.op.may_change());
        if let Some(file) = written {
            self.pin(file.inode, &file.handle)
                .map_err(Error::machine("read the watched directory"))?;
            if !self.disk.files.contains_key(&file.inode) {
                self.reread(file.inode)?;
            }
        } else if call.op.may_change() || matches!(call.op, Op::Flush | Op::FlushAll) {
            self.verify()?;
        }
        let before = self.disk();
        let Performed { fault, outcome } = tracee.perform(fault)?;
        match written {
            Some(file) => self.reread(file.inode)?,
            None if call.op.may_change() => self.scan()?,
            None => {}
        }
        Ok(Step {
            call,
            fault,
            outcome,
            before,
            after: self.disk(),
        })
    }

    /// Checks that nothing has changed since the last call.
    pub fn verify(&mut self) -> Result<()> {
        let known = self.disk();
        self.scan()?;
        let renamed = known
            .renamings(&self.disk)
            .into_keys()
            .next()
            .map(|(_, name)| PathBuf::from(name));
        let rewritten = known.rewritten(&self.disk).next().map(|inode| {
            let path = self
                .disk
                .paths()
                .into_iter()
                .find(|&(_, named)| named == inode);
            path.map_or("a file without a name".into(), |(path, _)| path)
        });
        renamed
            .or(rewritten)
            .map_or(Ok(()), |path| Err(Untraceable::UnseenChange(path).into()))
    }

    /// Takes in whatever has changed, as when others have had their turn.
    pub fn scan(&mut self) -> Result<()> {
        let mut names = BTreeMap::new();
        let mut files: Vec<Inode> = self.disk.files.keys().copied().collect();
        self.walk(&self.root.clone(), self.disk.root, &mut names, &mut files)
            .map_err(Error::machine("read the watched directory"))?;
        if *self.disk.names != names {
            Arc::make_mut(&mut self.disk).names = Arc::new(names);
        }
        files.into_iter().try_for_each(|inode| self.reread(inode))
    }

    fn walk(
        &mut self,
        path: &Path,
        directory: Inode,
        names: &mut BTreeMap<Slot, Inode>,
        files: &mut Vec<Inode>,
    ) -> io::Result<()> {
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            let metadata = entry.metadata()?;
            let inode = Inode::of(&metadata);
            if metadata.is_dir() {
                self.walk(&entry.path(), inode, names, files)?;
            } else if !metadata.is_file() {
                continue;
            } else if !files.contains(&inode) {
                files.push(inode);
            }
            self.pin(inode, &entry.path())?;
            names.insert((directory, entry.file_name()), inode);
        }
        Ok(())
    }

    fn pin(&mut self, inode: Inode, path: &Path) -> io::Result<()> {
        if let Entry::Vacant(unpinned) = self.pinned.entry(inode) {
            match File::open(path) {
                Ok(file) => _ = unpinned.insert(file),
                // An empty file need not be readable, and is tried again when it is next met.
                Err(_) if fs::metadata(path)?.len() == 0 => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn reread(&mut self, inode: Inode) -> Result<()> {
        let mut bytes = Vec::new();
        if let Some(file) = self.pinned.get(&inode) {
            let length = file
                .metadata()
                .map_err(Error::machine("read the watched directory"))?
                .len();
            if self.recorded_bytes.saturating_add(length) > MAX_RECORDED_BYTES {
                return Err(Untraceable::TooLarge(512).into());
            }
            bytes.resize(length as usize, 0);
            file.read_exact_at(&mut bytes, 0)
                .map_err(Error::machine("read the watched directory"))?;
        }
        if self.disk.bytes(inode) != Some(&bytes) {
            self.recorded_bytes += bytes.len() as u64;
            Arc::make_mut(&mut self.disk)
                .files
                .insert(inode, bytes.into());
        }
        Ok(())
    }
}
