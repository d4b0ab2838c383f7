//! All that a store asks of the world outside it.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// What a path names. A symlink is never followed in its last component.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    Directory,
    Other,
}

/// A file system. Only [`io::ErrorKind::NotFound`] is ever taken to mean that something is absent.
pub trait Disk {
    /// Holds the writers' lock until it is dropped.
    type Lock;

    fn kind(&self, path: &Path) -> io::Result<EntryKind>;

    /// Reads a whole regular file, and refuses anything else, symlinks included. A file of more than
    /// `limit` bytes gives [`io::ErrorKind::FileTooLarge`].
    fn read(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>>;

    /// Shows `visit` each name in a directory, in any order.
    fn list(&self, directory: &Path, visit: &mut dyn FnMut(&OsStr)) -> io::Result<()>;

    /// Creates a directory and its missing parents, without flushing any of them.
    fn create_directories(&self, path: &Path) -> io::Result<()>;

    /// Locks a regular file, creating it if need be. A lock that is taken gives [`io::ErrorKind::WouldBlock`].
    fn lock(&self, path: &Path) -> io::Result<Self::Lock>;

    /// Writes a new, private `.tmp-*` file, flushes its data and returns its path.
    fn write_temporary(&self, directory: &Path, bytes: &[u8]) -> io::Result<PathBuf>;

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    fn remove(&self, path: &Path) -> io::Result<()>;

    /// Makes a file's data, or a directory's entries, safe from power loss. Where directories cannot be
    /// flushed at all, that is no error.
    fn flush(&self, path: &Path) -> io::Result<()>;
}

/// The source of times and ids.
pub trait Environment {
    fn now(&self) -> SystemTime;

    /// Random bytes for one goal id. The store sets the bits that mark a version 4 UUID.
    fn random(&self) -> io::Result<[u8; 16]>;
}
