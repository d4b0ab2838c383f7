//! A picture of a directory tree in which a file keeps its identity when it is renamed.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use crate::call::Inode;

/// A name in a directory.
pub(super) type Slot = (Inode, OsString);

/// Each path's bytes, or `None` for a directory.
pub type Entries = BTreeMap<PathBuf, Option<Arc<[u8]>>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Disk {
    pub(super) root: Inode,
    pub(super) names: Arc<BTreeMap<Slot, Inode>>,
    /// Every regular file met so far, named or not. Any other inode is a directory.
    pub(super) files: BTreeMap<Inode, Arc<[u8]>>,
}

impl Disk {
    pub fn bytes(&self, inode: Inode) -> Option<&[u8]> {
        self.files.get(&inode).map(|bytes| &**bytes)
    }

    /// Everything that can be reached from the root.
    pub fn paths(&self) -> BTreeMap<PathBuf, Inode> {
        let mut paths = BTreeMap::new();
        let mut directories = vec![(PathBuf::new(), self.root)];
        let mut entered = vec![self.root];
        while let Some((path, directory)) = directories.pop() {
            for ((_, name), &inode) in self
                .names
                .iter()
                .filter(|((parent, _), _)| *parent == directory)
            {
                paths.insert(path.join(name), inode);
                if !self.files.contains_key(&inode) && !entered.contains(&inode) {
                    entered.push(inode);
                    directories.push((path.join(name), inode));
                }
            }
        }
        paths
    }

    pub fn entries(&self) -> Entries {
        self.paths()
            .into_iter()
            .map(|(path, inode)| (path, self.files.get(&inode).cloned()))
            .collect()
    }

    /// The names that differ in `later`, each with what it leads to there.
    pub(super) fn renamings(&self, later: &Disk) -> BTreeMap<Slot, Option<Inode>> {
        let slots = self.names.keys().chain(later.names.keys());
        let changed = slots.filter(|&slot| self.names.get(slot) != later.names.get(slot));
        changed
            .map(|slot| (slot.clone(), later.names.get(slot).copied()))
            .collect()
    }

    /// The files that exist in both, and hold other bytes in `later`.
    pub fn rewritten<'a>(&'a self, later: &'a Disk) -> impl Iterator<Item = Inode> + 'a {
        let differs = |inode: &Inode, bytes| later.files.get(inode).is_some_and(|now| now != bytes);
        self.files
            .iter()
            .filter(move |&(inode, bytes)| differs(inode, bytes))
            .map(|(&inode, _)| inode)
    }
}
