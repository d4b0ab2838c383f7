//! What a run has not yet flushed, and so the disks that a power cut could leave.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::sync::Arc;

use super::journal::Step;
use super::tree::{Disk, Slot};
use crate::call::{Inode, Op};

/// Up to this many unflushed names are lost in every combination; more are lost one at a time.
const MAX_COMBINED_NAMES: usize = 8;

/// What a file system promises about changes to directories.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ordering {
    /// They reach the disk in the order in which they were made.
    InOrder,
    /// Each is safe only once its directory is flushed.
    OnceFlushed,
}

/// A disk after a power cut.
pub struct Remains {
    pub disk: Disk,
    /// What became of unflushed work, in words.
    pub losses: Vec<String>,
}

pub struct Cache {
    now: Arc<Disk>,
    /// For each file with unflushed changes, the bytes that are safe.
    safe_bytes: BTreeMap<Inode, Arc<[u8]>>,
    /// Files with bytes that an ordinary write left unflushed, which a later synchronous one does not save.
    buffered: BTreeSet<Inode>,
    /// For each name with unflushed changes, what it led to earlier: first the safe value, then any since.
    earlier: BTreeMap<Slot, Vec<Option<Inode>>>,
}

impl Cache {
    /// Starts from a disk on which everything is safe.
    pub fn new(disk: Arc<Disk>) -> Cache {
        Cache {
            now: disk,
            safe_bytes: BTreeMap::new(),
            buffered: BTreeSet::new(),
            earlier: BTreeMap::new(),
        }
    }

    pub fn apply(&mut self, step: &Step) {
        for inode in step.before.rewritten(&step.after) {
            self.safe_bytes
                .entry(inode)
                .or_insert_with(|| step.before.files[&inode].clone());
            if step.call.op == Op::Write && !step.call.synchronous {
                self.buffered.insert(inode);
            }
        }
        for slot in step.before.renamings(&step.after).into_keys() {
            let was = step.before.names.get(&slot).copied();
            self.earlier.entry(slot).or_default().push(was);
        }
        self.now = step.after.clone();
        match (step.call.op, step.call.inode()) {
            _ if !step.succeeded() => {}
            (Op::FlushAll, _) => *self = Cache::new(step.after.clone()),
            (Op::Flush, Some(inode)) => self.flush(inode),
            (Op::Write, Some(inode))
                if step.call.synchronous && !self.buffered.contains(&inode) =>
            {
                self.flush(inode);
            }
            _ => {}
        }
    }

    fn flush(&mut self, inode: Inode) {
        self.safe_bytes.remove(&inode);
        self.buffered.remove(&inode);
        self.earlier.retain(|(directory, _), _| *directory != inode);
    }

    /// The files whose bytes are not all safe.
    pub fn unflushed_files(&self) -> impl Iterator<Item = Inode> {
        self.safe_bytes.keys().copied()
    }

    /// The names whose latest change is not safe.
    pub fn unflushed_names(&self) -> impl Iterator<Item = &OsStr> {
        self.earlier.keys().map(|(_, name)| name.as_os_str())
    }

    /// The disks that a cut at this moment could leave. Of the names, only those that `matter` are undone.
    ///
    /// With `InOrder` no name is undone, since losing the latest changes is a cut at an earlier moment.
    pub fn remains(&self, ordering: Ordering, matter: impl Fn(&OsStr) -> bool) -> Vec<Remains> {
        let slots: Vec<&Slot> = self
            .earlier
            .keys()
            .filter(|(_, name)| ordering == Ordering::OnceFlushed && matter(name))
            .collect();
        self.with_names_undone(&slots)
            .iter()
            .flat_map(|remains| self.with_files_torn(remains))
            .collect()
    }

    fn with_names_undone(&self, slots: &[&Slot]) -> Vec<Remains> {
        let mut all = vec![Remains {
            disk: (*self.now).clone(),
            losses: Vec::new(),
        }];
        for &slot in slots {
            let bases = if slots.len() <= MAX_COMBINED_NAMES {
                &all[..]
            } else {
                &all[..1]
            };
            // The safe value, and the one just before the latest.
            let earlier = &self.earlier[slot];
            let values: BTreeSet<_> = earlier.first().into_iter().chain(earlier.last()).collect();
            let undone = bases
                .iter()
                .flat_map(|base| values.iter().map(|&&value| base.undoing(slot, value)));
            all.extend(undone.collect::<Vec<_>>());
        }
        all
    }

    /// Each unflushed file alone, then all of them together, in each way that a file can be torn.
    fn with_files_torn(&self, remains: &Remains) -> Vec<Remains> {
        let paths = remains.disk.paths();
        let unflushed: Vec<_> = paths
            .iter()
            .filter(|(_, inode)| self.safe_bytes.contains_key(inode))
            .collect();
        let together = (unflushed.len() > 1).then_some(&unflushed[..]);
        let mut all = vec![Remains {
            disk: remains.disk.clone(),
            losses: remains.losses.clone(),
        }];
        for files in unflushed.chunks(1).chain(together) {
            for tear in [Tear::Unwritten, Tear::Half, Tear::Zeros] {
                let mut disk = remains.disk.clone();
                for &(_, inode) in files {
                    disk.files.insert(
                        *inode,
                        tear.of(&self.safe_bytes[inode], &self.now.files[inode]),
                    );
                }
                let names: Vec<_> = files.iter().map(|(path, _)| format!("{path:?}")).collect();
                all.push(remains.and(
                    disk,
                    format!("unflushed {} {}", names.join(" and "), tear.describe()),
                ));
            }
        }
        all
    }
}

impl Remains {
    fn undoing(&self, slot: &Slot, earlier: Option<Inode>) -> Remains {
        let mut disk = self.disk.clone();
        match earlier {
            Some(inode) => Arc::make_mut(&mut disk.names).insert(slot.clone(), inode),
            None => Arc::make_mut(&mut disk.names).remove(slot),
        };
        self.and(
            disk,
            format!("the unflushed change to the name {:?} is undone", slot.1),
        )
    }

    fn and(&self, disk: Disk, loss: String) -> Remains {
        Remains {
            disk,
            losses: self.losses.iter().cloned().chain([loss]).collect(),
        }
    }
}

#[derive(Clone, Copy)]
enum Tear {
    Unwritten,
    Half,
    Zeros,
}

impl Tear {
    /// Bytes that are the same in both versions stay.
    fn of(self, safe: &Arc<[u8]>, latest: &[u8]) -> Arc<[u8]> {
        let kept = safe
            .iter()
            .zip(latest)
            .take_while(|(old, new)| old == new)
            .count();
        match self {
            Tear::Unwritten => safe.clone(),
            Tear::Half => latest[..kept.midpoint(latest.len())].into(),
            Tear::Zeros => latest[..kept]
                .iter()
                .copied()
                .chain(std::iter::repeat(0))
                .take(latest.len())
                .collect(),
        }
    }

    fn describe(self) -> &'static str {
        match self {
            Tear::Unwritten => "lost the new bytes",
            Tear::Half => "kept half of the new bytes",
            Tear::Zeros => "got zeros for the new bytes",
        }
    }
}
