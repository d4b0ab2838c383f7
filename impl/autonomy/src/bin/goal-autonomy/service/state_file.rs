//! Replaces `autonomy.json` in step with the database.
//!
//! The new text is staged beside the file, the database commits with a [`Replacement`], and the staged file is
//! renamed into place. The commit is the moment of truth: after a kill, start-up does the rename if the commit
//! happened and nobody has touched the file since, and otherwise deletes what was staged.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use goal_autonomy::{Damage, StateFile};

use crate::terminal::warn;

/// The checksums of the file that is to be replaced, if there will be one, and of its successor.
pub struct Replacement {
    pub old: Option<String>,
    pub new: String,
}

/// A replacement that is on disk but not yet in place.
pub struct Staged {
    pub replacement: Replacement,
    version: Version,
    /// Whether the present file holds bytes that the service has not taken in, which must be kept.
    set_aside: bool,
}

/// Tells, without reading a file, whether it has changed.
#[derive(PartialEq)]
struct Version([i128; 4]);

impl From<Metadata> for Version {
    fn from(file: Metadata) -> Self {
        Self([
            file.ino().into(),
            file.len().into(),
            file.mtime().into(),
            file.mtime_nsec().into(),
        ])
    }
}

pub struct StateFileStore {
    dir: File,
    path: PathBuf,
    staging: PathBuf,
    /// The version and checksum of the file whose contents the service holds.
    known: Option<(Version, String)>,
    /// The last rename may not be on disk, and the staged file is then the only copy.
    unflushed: bool,
}

impl StateFileStore {
    /// Finishes or discards an interrupted replacement, and reads the file.
    pub fn open(
        path: &Path,
        dir: File,
        last: Option<Replacement>,
    ) -> io::Result<(Self, Result<StateFile, Damage>)> {
        let mut store = Self {
            dir,
            path: path.join("autonomy.json"),
            staging: path.join("autonomy.json.next"),
            known: None,
            // A kill may have come between the two.
            unflushed: true,
        };
        let mut found = read(&store.path);
        if let Some((_, staged)) = read(&store.staging)? {
            let present = found
                .as_ref()
                .ok()
                .map(|file| file.as_ref().map(|(_, bytes)| checksum(bytes)));
            if last.as_ref().is_some_and(|last| {
                last.new == checksum(&staged) && Some(&last.old) == present.as_ref()
            }) {
                fs::rename(&store.staging, &store.path)?;
                flush_directory(&store.dir)?;
                found = read(&store.path);
            } else if present.is_some() {
                fs::remove_file(&store.staging)?;
            }
        }
        if last.is_some() && matches!(found, Ok(None)) {
            warn(
                "autonomy.json is missing, though this directory has had one, so there are no goals or wakes and \
                 autonomy is on; to get them back, stop the service and restore the file",
            );
        }
        let state = match found {
            Ok(None) => Ok(StateFile::default()),
            Ok(Some((version, bytes))) => StateFile::parse(&bytes)
                .inspect(|_| store.known = Some((version, checksum(&bytes)))),
            Err(error) => Err(error.into()),
        };
        Ok((store, state))
    }

    /// Takes all the disk space that the replacement needs, so that a full disk shows before the commit.
    pub fn stage(&mut self, text: &str) -> io::Result<Staged> {
        if self.unflushed {
            flush_directory(&self.dir)?;
            self.unflushed = false;
        }
        let mut file = OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(&self.staging)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        flush_directory(&self.dir)?;
        let present = match fs::metadata(&self.path) {
            Ok(file) => Some(Version::from(file)),
            // A passing error must not make the service's own file look like someone's edit.
            Err(error) if self.known.is_some() && error.kind() != ErrorKind::NotFound => {
                return Err(error);
            }
            Err(_) => None,
        };
        let known = self
            .known
            .as_ref()
            .filter(|(version, _)| Some(version) == present.as_ref());
        Ok(Staged {
            replacement: Replacement {
                old: known.map(|(_, sum)| sum.clone()),
                new: checksum(text.as_bytes()),
            },
            version: file.metadata()?.into(),
            set_aside: known.is_none() && exists(&self.path),
        })
    }

    pub fn discard_staged(&self) {
        // Whatever stays is overwritten by the next change or deleted by the next start.
        let _ = fs::remove_file(&self.staging);
    }

    pub fn publish(&mut self, staged: Staged) -> io::Result<()> {
        if staged.set_aside {
            let mut names =
                (1..u64::MAX).map(|number| self.path.with_extension(format!("json.kept-{number}")));
            let aside = names
                .find(|name| !exists(name))
                .ok_or(ErrorKind::AlreadyExists)?;
            fs::rename(&self.path, &aside)?;
            warn(format_args!(
                "autonomy.json was damaged, or edited while the service ran; it is kept as {}",
                aside.display()
            ));
        }
        fs::rename(&self.staging, &self.path)?;
        self.known = Some((staged.version, staged.replacement.new));
        // The change is safe without this, since a start would do the rename again.
        self.unflushed = flush_directory(&self.dir).is_err();
        Ok(())
    }
}

/// Some shared folders cannot flush a directory, and say so.
pub fn flush_directory(dir: &File) -> io::Result<()> {
    match dir.sync_all() {
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::InvalidInput | ErrorKind::Unsupported
            ) =>
        {
            Ok(())
        }
        flushed => flushed,
    }
}

/// True for a dangling link too.
fn exists(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok()
}

fn read(path: &Path) -> io::Result<Option<(Version, Vec<u8>)>> {
    match fs::metadata(path) {
        Ok(file) if file.is_file() => Ok(Some((file.into(), fs::read(path)?))),
        Ok(_) => Err(io::Error::other("not a regular file")),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        Err(_) if exists(path) => Err(io::Error::other("a link to nothing")),
        Err(_) => Ok(None),
    }
}

fn checksum(bytes: &[u8]) -> String {
    format!("{}-{:08x}", bytes.len(), crc32fast::hash(bytes))
}
