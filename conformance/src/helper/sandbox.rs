//! A directory of one case's own, and its contents as a value.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// A larger file is listed without its bytes, so that a runaway helper cannot exhaust the runner's memory.
const LARGEST_FILE: u64 = 160 << 20;

/// Everything under a directory, by relative path.
pub(crate) type Tree = BTreeMap<PathBuf, Entry>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Entry {
    pub content: Content,
    /// The permission bits.
    pub mode: u32,
    /// 0 in an entry that was not read from disk.
    pub inode: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Content {
    File(Vec<u8>),
    Directory,
    Symlink(PathBuf),
    Fifo,
    /// A socket, a device or an oversized file. It cannot be laid down.
    Other,
}

impl From<Content> for Entry {
    fn from(content: Content) -> Self {
        let mode = if content == Content::Directory {
            0o700
        } else {
            0o600
        };
        Self {
            content,
            mode,
            inode: 0,
        }
    }
}

/// Removed on drop.
#[derive(Debug)]
pub(crate) struct Sandbox {
    path: PathBuf,
}

impl Sandbox {
    /// Takes charge of an existing directory, given by its real path.
    pub fn adopt(path: PathBuf) -> Self {
        // An inherited ACL would take the umask's place. An error means that there is none.
        #[cfg(target_os = "linux")]
        let _ = rustix::fs::removexattr(&path, "system.posix_acl_default");
        Self { path }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn snapshot(&self) -> io::Result<Tree> {
        snapshot(&self.path)
    }

    /// Adds `tree` to what is there.
    pub fn lay_down(&self, tree: &Tree) -> io::Result<()> {
        lay_down(&self.path, tree)
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let _ = remove(&self.path);
    }
}

/// Follows no symlink. An entry that its owner may not read is opened up for the moment.
pub(crate) fn snapshot(root: &Path) -> io::Result<Tree> {
    let mut tree = Tree::new();
    read_into(&mut tree, root, Path::new(""))?;
    Ok(tree)
}

fn read_into(tree: &mut Tree, directory: &Path, prefix: &Path) -> io::Result<()> {
    for item in fs::read_dir(directory)? {
        let item = item?;
        let (path, relative, metadata) =
            (item.path(), prefix.join(item.file_name()), item.metadata()?);
        let mode = metadata.mode() & 0o7777;
        let content = match metadata.file_type() {
            kind if kind.is_dir() => {
                with_access(&path, mode, 0o500, || read_into(tree, &path, &relative))?;
                Content::Directory
            }
            kind if kind.is_file() && metadata.len() <= LARGEST_FILE => {
                Content::File(with_access(&path, mode, 0o400, || fs::read(&path))?)
            }
            kind if kind.is_symlink() => Content::Symlink(fs::read_link(&path)?),
            kind if kind.is_fifo() => Content::Fifo,
            _ => Content::Other,
        };
        tree.insert(
            relative,
            Entry {
                content,
                mode,
                inode: metadata.ino(),
            },
        );
    }
    Ok(())
}

fn with_access<T>(
    path: &Path,
    mode: u32,
    needed: u32,
    read: impl FnOnce() -> io::Result<T>,
) -> io::Result<T> {
    if mode & needed == needed {
        return read();
    }
    set_mode(path, mode | needed)?;
    let result = read();
    set_mode(path, mode)?;
    result
}

/// Makes the parents that `tree` leaves out.
pub(crate) fn lay_down(root: &Path, tree: &Tree) -> io::Result<()> {
    for (relative, entry) in tree {
        let path = root.join(relative);
        if let Some(parent) = relative
            .parent()
            .filter(|p| *p != Path::new("") && !tree.contains_key(*p))
        {
            fs::create_dir_all(root.join(parent))?;
        }
        match &entry.content {
            Content::File(bytes) => fs::write(&path, bytes)?,
            Content::Directory => fs::create_dir_all(&path)?,
            Content::Symlink(target) => std::os::unix::fs::symlink(target, &path)?,
            Content::Fifo => nix::unistd::mkfifo(&path, nix::sys::stat::Mode::S_IRUSR)?,
            Content::Other => {}
        }
    }
    // Children first, since a directory's mode may shut its owner out.
    for (relative, entry) in tree.iter().rev() {
        if !matches!(entry.content, Content::Symlink(_) | Content::Other) {
            set_mode(&root.join(relative), entry.mode)?;
        }
    }
    Ok(())
}

/// Removes a directory, whatever the modes inside it.
pub(crate) fn remove(directory: &Path) -> io::Result<()> {
    match fs::remove_dir_all(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(_) => open_up(directory).and_then(|()| fs::remove_dir_all(directory)),
        done => done,
    }
}

fn open_up(directory: &Path) -> io::Result<()> {
    set_mode(directory, 0o700)?;
    for item in fs::read_dir(directory)? {
        let item = item?;
        if item.file_type()?.is_dir() {
            open_up(&item.path())?;
        }
    }
    Ok(())
}

fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_awkward_tree_is_laid_down_read_back_and_removed() {
        let outside = tempfile::tempdir().unwrap();
        fs::write(outside.path().join("precious"), "").unwrap();
        let shut = |content| Entry {
            mode: 0,
            ..Entry::from(content)
        };
        let tree = Tree::from([
            ("shut".into(), shut(Content::Directory)),
            ("shut/file".into(), shut(Content::File(b"\xff".to_vec()))),
            ("shut/pipe".into(), Content::Fifo.into()),
            (
                "link".into(),
                Content::Symlink(outside.path().to_owned()).into(),
            ),
        ]);
        let sandbox = Sandbox::adopt(tempfile::tempdir().unwrap().keep());
        sandbox.lay_down(&tree).unwrap();

        let seen = sandbox.snapshot().unwrap();
        assert!(
            seen.values()
                .map(|entry| &entry.content)
                .eq(tree.values().map(|entry| &entry.content))
        );
        assert_eq!(seen[Path::new("shut/file")].mode, 0);
        assert_eq!(sandbox.snapshot().unwrap(), seen);

        let path = sandbox.path().to_owned();
        drop(sandbox);
        assert!(!path.exists());
        assert!(outside.path().join("precious").exists());
    }
}
