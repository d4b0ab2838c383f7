//! Makes a real directory equal to a [`Disk`], touching only what differs.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, symlink};
use std::path::{Path, PathBuf};

use super::access::{self, ALL, WRITE, set_mode, with_access};
use super::content::Content;
use super::mirror::Mirror;
use super::tree::{Disk, FileId, Kind, Node};
use crate::call::Inode;
use crate::error::{Error, Result};

impl Mirror {
    /// `target` must descend from this mirror's own disk, or the directory must be empty. If anything unrecorded
    /// has run since the last scan, scan first.
    pub fn restore(&mut self, target: &Disk) -> Result<()> {
        self.lay_down(target)
            .map_err(Error::machine("restore the watched directory"))
    }

    /// Removes the directory, whatever the modes inside it.
    pub fn remove(directory: &Path) -> io::Result<()> {
        access::remove(directory)
    }

    fn lay_down(&mut self, target: &Disk) -> io::Result<()> {
        let old = std::mem::replace(&mut self.disk, target.clone());
        self.forget_removed(&old, |_| false);
        self.stored_bytes = 0;
        let touched = old.touched_paths(target);
        // A path stays if it leads to the same file in a directory that stays.
        let mut replaced = BTreeSet::new();
        for path in &touched {
            let same_kind =
                old.node_at(path)
                    .zip(target.node_at(path))
                    .is_some_and(|(old, new)| {
                        old.kind == new.kind
                            || matches!((&old.kind, &new.kind), (Kind::File(_), Kind::File(_)))
                    });
            let stays = old.find(path) == target.find(path) && same_kind;
            if path
                .parent()
                .is_some_and(|parent| !stays || replaced.contains(parent))
            {
                replaced.insert(path.as_path());
            }
        }
        for stray in std::mem::take(&mut self.strays) {
            access::remove(&stray)?;
        }
        for path in replaced
            .iter()
            .filter(|path| path.parent().is_none_or(|it| !replaced.contains(it)))
        {
            self.in_parent(path, access::remove)?;
        }

        let mut placed: HashMap<FileId, PathBuf> = HashMap::new();
        for path in &touched {
            let Some((file, node)) = target
                .find(path)
                .and_then(|file| Some((file, target.node(file)?)))
            else {
                continue;
            };
            if replaced.contains(path.as_path()) {
                let surviving = || {
                    target
                        .paths_of(file)
                        .into_iter()
                        .find(|it| !replaced.contains(it.as_path()))
                };
                let twin = placed
                    .get(&file)
                    .cloned()
                    .or_else(surviving)
                    .map(|twin| self.root.join(twin));
                self.in_parent(path, |path| match &twin {
                    Some(twin) => fs::hard_link(twin, path),
                    None => create(path, node, target, file),
                })?;
                placed.insert(file, path.clone());
            } else if let Some(content) = old.content(file) {
                let path = self.root.join(path);
                let open = with_access(&path, WRITE, || File::options().write(true).open(&path))?;
                rewrite(&open, content, target, file)?;
            }
        }
        // Children first, since a directory's mode may shut its owner out.
        for path in touched.iter().rev() {
            if let Some((file, node)) = target
                .find(path)
                .and_then(|file| Some((file, target.node(file)?)))
            {
                let path = self.root.join(path);
                if !matches!(node.kind, Kind::Symlink(_)) {
                    set_mode(&path, node.mode)?;
                }
                let metadata = fs::symlink_metadata(&path)?;
                self.identify(Inode::of(&metadata), file);
                self.stamp(file, &metadata);
            }
        }
        Ok(())
    }

    fn in_parent(&self, path: &Path, work: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        let path = self.root.join(path);
        with_access(path.parent().unwrap_or(&path), ALL, || work(&path))
    }
}

fn create(path: &Path, node: &Node, disk: &Disk, file: FileId) -> io::Result<()> {
    match &node.kind {
        Kind::File(_) => rewrite(&File::create_new(path)?, &Content::default(), disk, file),
        Kind::Directory => fs::create_dir(path),
        Kind::Symlink(target) => symlink(target, path),
        Kind::Fifo => Ok(nix::unistd::mkfifo(path, nix::sys::stat::Mode::S_IRUSR)?),
    }
}

/// Makes an open file that holds `old` hold what `disk` has for it.
fn rewrite(open: &File, old: &Content, disk: &Disk, file: FileId) -> io::Result<()> {
    let new = disk.content(file).cloned().unwrap_or_default();
    open.set_len(new.len())?;
    for range in old.differences(&new) {
        open.write_all_at(
            &new.read(range.start..range.end.min(new.len())),
            range.start,
        )?;
    }
    disk.times
        .get(&file)
        .map_or(Ok(()), |&time| open.set_modified(time))
}
