//! Keeps a [`Disk`] equal to a real directory, reading no more of it than has changed.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::access::{self, LIST, with_access};
use super::content::{PAGE, pieces};
use super::tree::{Disk, FileId, Kind, Node, ROOT, Slot};
use crate::call::Inode;
use crate::error::{Error, Result, Untraceable};

/// Every version of every file is kept in memory, so there has to be a limit.
const LIMIT_MIB: u64 = 1024;
pub(super) const WHOLE: Range<u64> = 0..u64::MAX;

/// What shows that a file has not been written: its inode, length and times.
type Stamp = (u64, u64, [i64; 4]);

#[derive(Clone)]
pub struct Mirror {
    pub(super) root: PathBuf,
    pub(super) disk: Disk,
    /// Which file each inode is. No file has two, since a freed number may be given to another.
    ids: HashMap<Inode, FileId>,
    inodes: HashMap<FileId, Inode>,
    pub(super) stamps: HashMap<FileId, Stamp>,
    /// Files that have been mapped. A store does not always change a file's times.
    pub(super) volatile: HashSet<FileId>,
    /// Sockets and devices, which a disk does not hold.
    pub(super) strays: Vec<PathBuf>,
    has_hard_links: bool,
    last_id: u64,
    /// How much has been read and kept since the last restoring.
    pub(super) stored_bytes: u64,
}

impl Mirror {
    /// Reads the directory, whose real path is `root`.
    pub fn open(root: &Path) -> Result<Mirror> {
        let mut mirror = Mirror {
            root: root.to_owned(),
            disk: Disk::default(),
            ids: HashMap::new(),
            inodes: HashMap::new(),
            stamps: HashMap::new(),
            volatile: HashSet::new(),
            strays: Vec::new(),
            has_hard_links: false,
            last_id: ROOT.0,
            stored_bytes: 0,
        };
        mirror.scan()?;
        Ok(mirror)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn disk(&self) -> &Disk {
        &self.disk
    }

    /// Whether any file has had a second name, which may lie outside the directory.
    pub fn has_hard_links(&self) -> bool {
        self.has_hard_links
    }

    /// Takes in whatever has changed unrecorded. It looks at every name, but reads only files that were written.
    pub fn scan(&mut self) -> Result<()> {
        self.strays.clear();
        let (root, earlier) = (self.root.clone(), self.disk.clone());
        let scanned = fs::metadata(&root).and_then(|metadata| self.read(ROOT, &root, &metadata));
        self.forget_removed(&earlier, |_| false);
        scanned.map_err(reading_error)
    }

    /// Checks that nothing has changed unrecorded.
    pub fn verify(&mut self) -> Result<()> {
        let known = self.disk.clone();
        self.scan()?;
        match self.disk.changes_since(&known).into_keys().next() {
            Some(path) => Err(Untraceable::UnseenChange(path).into()),
            None => Ok(()),
        }
    }

    pub(super) fn new_id(&mut self, inode: Inode) -> FileId {
        self.last_id += 1;
        self.identify(inode, FileId(self.last_id));
        FileId(self.last_id)
    }

    pub(super) fn id_of(&self, inode: Inode) -> Option<FileId> {
        self.ids.get(&inode).copied()
    }

    pub(super) fn identify(&mut self, inode: Inode, file: FileId) {
        if self.id_of(inode) != Some(file) {
            self.forget(file);
            self.ids.insert(inode, file);
            self.inodes.insert(file, inode);
        }
    }

    /// The file's inode may be freed.
    pub(super) fn forget(&mut self, file: FileId) {
        if let Some(inode) = self.inodes.remove(&file)
            && self.id_of(inode) == Some(file)
        {
            self.ids.remove(&inode);
        }
    }

    /// Forgets the files that could be reached in `earlier`, and no longer can.
    pub(super) fn forget_removed(&mut self, earlier: &Disk, is_held: impl Fn(FileId) -> bool) {
        for path in earlier.touched_paths(&self.disk) {
            if let Some(file) = earlier.find(&path)
                && self.disk.paths_of(file).is_empty()
                && !is_held(file)
            {
                self.forget(file);
            }
        }
    }

    /// Finds out what one name leads to now. A file that `is_new` may have the inode number of a removed one.
    pub(super) fn look_up(
        &mut self,
        relative: &Path,
        is_new: bool,
    ) -> io::Result<Option<(Slot, Option<FileId>)>> {
        let Some(slot) = self.disk.slot(relative) else {
            return Ok(None);
        };
        let path = self.root.join(relative);
        let metadata = match fs::symlink_metadata(&path) {
            Ok(metadata) if is_modelled(&metadata) => metadata,
            _ => return Ok(Some((slot, None))),
        };
        let file = match self.ids.get(&Inode::of(&metadata)) {
            Some(&file) if !is_new => file,
            _ => {
                let file = self.new_id(Inode::of(&metadata));
                self.read(file, &path, &metadata)?;
                file
            }
        };
        Ok(Some((slot, Some(file))))
    }

    /// Takes in an open file's length and mode, and the bytes in `range`.
    pub(super) fn read_range(
        &mut self,
        id: FileId,
        file: &File,
        range: Range<u64>,
    ) -> io::Result<()> {
        let metadata = file.metadata()?;
        let mut content = self.disk.content(id).cloned().unwrap_or_default();
        content.set_len(metadata.len());
        let range = range.start..range.end.min(metadata.len());
        if range.end.saturating_sub(range.start) > LIMIT_MIB << 20 {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        for piece in pieces(range, 256 * PAGE) {
            let mut bytes = vec![0; (piece.end - piece.start) as usize];
            file.read_exact_at(&mut bytes, piece.start)?;
            self.stored_bytes += content.write(piece.start, &bytes);
            if self.stored_bytes > LIMIT_MIB << 20 {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
        }
        self.disk.set_node(id, node(Kind::File(content), &metadata));
        self.disk.times.insert(id, metadata.modified()?);
        self.stamps.remove(&id);
        Ok(())
    }

    /// Notes that the file now holds what the disk says, so that a scan need not read it.
    pub(super) fn stamp(&mut self, file: FileId, metadata: &Metadata) {
        // A write within the same tick of the file system's clock would leave the same times.
        let tick = Duration::from_millis(if metadata.ctime_nsec() == 0 { 2000 } else { 20 });
        let is_settled = metadata
            .modified()
            .is_ok_and(|time| time.elapsed().is_ok_and(|age| age > tick));
        if is_settled && !self.volatile.contains(&file) {
            self.stamps.insert(file, stamp(metadata));
        } else {
            self.stamps.remove(&file);
        }
    }

    fn read(&mut self, file: FileId, path: &Path, metadata: &Metadata) -> io::Result<()> {
        self.identify(Inode::of(metadata), file);
        let kind = match metadata.file_type() {
            kind if kind.is_file() => {
                self.has_hard_links |= metadata.nlink() > 1;
                if self.stamps.get(&file) != Some(&stamp(metadata)) {
                    self.read_range(file, &access::open(path)?, WHOLE)?;
                    self.stamp(file, metadata);
                }
                Kind::File(self.disk.content(file).cloned().unwrap_or_default())
            }
            kind if kind.is_dir() => {
                if metadata.mode() & LIST == LIST {
                    self.read_directory(file, path)?;
                } else {
                    with_access(path, LIST, || self.read_directory(file, path))?;
                }
                Kind::Directory
            }
            kind if kind.is_symlink() => Kind::Symlink(fs::read_link(path)?),
            _ => Kind::Fifo,
        };
        self.disk.set_node(file, node(kind, metadata));
        Ok(())
    }

    fn read_directory(&mut self, directory: FileId, path: &Path) -> io::Result<()> {
        let mut vanished: HashSet<Slot> = self
            .disk
            .children(directory)
            .map(|(slot, _)| slot.clone())
            .collect();
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            let metadata = entry.metadata()?;
            if !is_modelled(&metadata) {
                self.strays.push(entry.path());
                continue;
            }
            let (slot, inode) = ((directory, entry.file_name()), Inode::of(&metadata));
            // A removed directory's number may have passed to a file, and the other way round.
            let file = match self.ids.get(&inode) {
                Some(&file) if self.is_directory(file) == metadata.is_dir() => file,
                _ => self.new_id(inode),
            };
            self.read(file, &entry.path(), &metadata)?;
            vanished.remove(&slot);
            self.disk.bind(slot, Some(file));
        }
        vanished
            .into_iter()
            .for_each(|slot| self.disk.bind(slot, None));
        Ok(())
    }

    fn is_directory(&self, file: FileId) -> bool {
        self.disk
            .node(file)
            .is_some_and(|node| node.kind == Kind::Directory)
    }
}

pub(super) fn reading_error(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::FileTooLarge => Untraceable::TooLarge(LIMIT_MIB).into(),
        _ => Error::machine("read the watched directory")(error),
    }
}

fn is_modelled(metadata: &Metadata) -> bool {
    let kind = metadata.file_type();
    kind.is_file() || kind.is_dir() || kind.is_symlink() || kind.is_fifo()
}

fn node(kind: Kind, metadata: &Metadata) -> Node {
    Node {
        kind,
        mode: metadata.mode() & 0o7777,
    }
}

fn stamp(it: &Metadata) -> Stamp {
    (
        it.ino(),
        it.len(),
        [it.mtime(), it.mtime_nsec(), it.ctime(), it.ctime_nsec()],
    )
}
