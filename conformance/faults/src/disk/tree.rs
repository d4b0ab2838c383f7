//! A picture of a directory tree in which a file keeps its identity when it is renamed. A copy costs nothing,
//! and a comparison costs what differs.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use imbl::ordmap::DiffItem;
use imbl::{OrdMap, OrdSet};

use super::content::Content;

/// Unlike an inode's number, it is never used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId(pub(super) u64);

pub(super) const ROOT: FileId = FileId(0);

/// A name in a directory.
pub(super) type Slot = (FileId, OsString);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    File(Content),
    Directory,
    Symlink(PathBuf),
    Fifo,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub kind: Kind,
    /// The permission bits.
    pub mode: u32,
}

/// The paths that differ from another disk, each with what it holds. Equal changes make equal disks.
pub type Changes = BTreeMap<PathBuf, Option<Node>>;

#[derive(Clone, Debug, Default)]
pub struct Disk {
    names: OrdMap<Slot, FileId>,
    /// The same as `names`, in the order of the files.
    links: OrdSet<(FileId, Slot)>,
    /// Every file met so far, named or not.
    nodes: OrdMap<FileId, Node>,
    /// When each file was last written. It is restored, and never compared.
    pub(super) times: OrdMap<FileId, SystemTime>,
}

impl Disk {
    pub fn node(&self, file: FileId) -> Option<&Node> {
        self.nodes.get(&file)
    }

    pub fn content(&self, file: FileId) -> Option<&Content> {
        match &self.node(file)?.kind {
            Kind::File(content) => Some(content),
            _ => None,
        }
    }

    /// It follows no symlink.
    pub fn find(&self, path: &Path) -> Option<FileId> {
        path.iter().try_fold(ROOT, |directory, name| {
            self.at(&(directory, name.to_owned()))
        })
    }

    pub fn node_at(&self, path: &Path) -> Option<&Node> {
        self.node(self.find(path)?)
    }

    /// Everything that can be reached from the root.
    pub fn entries(&self) -> impl Iterator<Item = (PathBuf, &Node)> {
        let paths = self.paths_under(PathBuf::new(), ROOT).into_iter();
        paths.filter_map(|(path, file)| Some((path, self.node(file)?)))
    }

    /// The file's paths: several if it has hard links, and none if it cannot be reached.
    pub fn paths_of(&self, file: FileId) -> Vec<PathBuf> {
        if file == ROOT {
            return vec![PathBuf::new()];
        }
        self.slots_of(file)
            .filter_map(|slot| self.path_of(slot))
            .collect()
    }

    /// What differs from `base`.
    pub fn changes_since(&self, base: &Disk) -> Changes {
        let differing = base.touched_paths(self).into_iter().filter_map(|path| {
            let node = self.node_at(&path);
            (node != base.node_at(&path)).then(|| (path, node.cloned()))
        });
        differing.collect()
    }

    /// The paths that lead to another file in `later`, or to one that has changed.
    pub fn touched_paths(&self, later: &Disk) -> BTreeSet<PathBuf> {
        let mut paths = BTreeSet::new();
        for slot in self.renamed_slots(later) {
            for disk in [self, later] {
                if let (Some(path), Some(file)) = (disk.path_of(&slot), disk.at(&slot)) {
                    paths.extend(disk.paths_under(path.clone(), file).into_keys());
                    paths.insert(path);
                }
            }
        }
        paths.extend(
            self.altered_files(later)
                .flat_map(|file| later.paths_of(file)),
        );
        paths
    }

    /// The same disk, with other bytes in one file or without one of its names.
    pub fn with(&self, path: &Path, content: Option<Content>) -> Disk {
        let mut disk = self.clone();
        match (content, self.find(path), self.slot(path)) {
            (Some(content), Some(file), _) => disk.set_content(file, content),
            (None, _, Some(slot)) => disk.bind(slot, None),
            _ => {}
        }
        disk
    }

    /// The files that both disks know, and that differ in `later`.
    pub(super) fn altered_files<'a>(
        &'a self,
        later: &'a Disk,
    ) -> impl Iterator<Item = FileId> + 'a {
        self.nodes.diff(&later.nodes).filter_map(|item| match item {
            DiffItem::Update {
                new: (&file, _), ..
            } => Some(file),
            _ => None,
        })
    }

    pub(super) fn renamed_slots(&self, later: &Disk) -> Vec<Slot> {
        let slot = |item: DiffItem<Slot, FileId>| {
            let (DiffItem::Add(slot, _)
            | DiffItem::Remove(slot, _)
            | DiffItem::Update { new: (slot, _), .. }) = item;
            slot.clone()
        };
        self.names.diff(&later.names).map(slot).collect()
    }

    pub(super) fn at(&self, slot: &Slot) -> Option<FileId> {
        self.names.get(slot).copied()
    }

    pub(super) fn slot(&self, path: &Path) -> Option<Slot> {
        Some((self.find(path.parent()?)?, path.file_name()?.to_owned()))
    }

    pub(super) fn children(&self, directory: FileId) -> impl Iterator<Item = (&Slot, FileId)> {
        let from = self.names.range((directory, OsString::new())..);
        from.take_while(move |(slot, _)| slot.0 == directory)
            .map(|(slot, &file)| (slot, file))
    }

    pub(super) fn slots_of(&self, file: FileId) -> impl Iterator<Item = &Slot> {
        let from = self.links.range((file, (ROOT, OsString::new()))..);
        from.take_while(move |link| link.0 == file)
            .map(|link| &link.1)
    }

    pub(super) fn bind(&mut self, slot: Slot, file: Option<FileId>) {
        let old = self.at(&slot);
        if old == file {
            return;
        }
        if let Some(old) = old {
            self.names.remove(&slot);
            self.links.remove(&(old, slot.clone()));
        }
        if let Some(file) = file {
            self.names.insert(slot.clone(), file);
            self.links.insert((file, slot));
        }
    }

    pub(super) fn set_node(&mut self, file: FileId, node: Node) {
        if self.node(file) != Some(&node) {
            self.nodes.insert(file, node);
        }
    }

    pub(super) fn set_content(&mut self, file: FileId, content: Content) {
        if let Some(&Node {
            kind: Kind::File(_),
            mode,
        }) = self.node(file)
        {
            let kind = Kind::File(content);
            self.set_node(file, Node { kind, mode });
        }
    }

    /// Undoing some renames and not others can put a directory inside itself, out of the root's reach.
    pub(super) fn path_of(&self, slot: &Slot) -> Option<PathBuf> {
        let mut way = vec![slot];
        let mut directory = slot.0;
        while directory != ROOT {
            let above = self.slots_of(directory).next()?;
            if way.contains(&above) {
                return None;
            }
            way.push(above);
            directory = above.0;
        }
        Some(way.iter().rev().map(|(_, name)| name).collect())
    }

    fn paths_under(&self, path: PathBuf, top: FileId) -> BTreeMap<PathBuf, FileId> {
        let (mut paths, mut entered) = (BTreeMap::new(), BTreeSet::new());
        let mut pending = vec![(path, top)];
        while let Some((path, directory)) = pending.pop() {
            if entered.insert(directory) {
                for ((_, name), file) in self.children(directory) {
                    paths.insert(path.join(name), file);
                    pending.push((path.join(name), file));
                }
            }
        }
        paths
    }
}
