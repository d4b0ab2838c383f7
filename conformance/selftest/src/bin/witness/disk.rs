//! Reading files and directories, and making directories.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use crate::switches::{defect, habit};
use crate::{Result, Stop, refuse, require};

/// Tries once more after an I/O error, if that is the habit.
pub fn retrying<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    match attempt() {
        Err(Stop::Failed(_)) if habit("retries") => attempt(),
        outcome => outcome,
    }
}

/// The bytes of a regular file, or `None` if nothing has its name.
pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    match retrying(|| read_once(path)) {
        Err(Stop::Failed(_)) if defect("unreadable-is-absent") => Ok(None),
        Err(Stop::Failed(error))
            if defect("forbidden-is-absent") && error.kind() == ErrorKind::PermissionDenied =>
        {
            Ok(None)
        }
        Err(Stop::Failed(error))
            if defect("no-descriptor-is-absent")
                && Errno::from_io_error(&error) == Some(Errno::MFILE) =>
        {
            Ok(None)
        }
        Ok(Some(bytes)) if bytes.is_empty() && defect("empty-file-is-absent") => Ok(None),
        outcome => outcome,
    }
}

fn read_once(path: &Path) -> Result<Option<Vec<u8>>> {
    if defect("failed-stat-is-absent") && fs::symlink_metadata(path).is_err()
        || defect("dangling-link-is-absent") && !path.try_exists()?
    {
        return Ok(None);
    }
    let seen = defect("vanished-file-fails") && path.try_exists()?;
    let mut flags = OFlags::RDONLY | OFlags::CLOEXEC;
    flags.set(OFlags::RDWR, defect("reader-opens-for-writing"));
    flags.set(OFlags::NOFOLLOW, !defect("file-link-followed"));
    flags.set(OFlags::NONBLOCK, !defect("fifo-opened"));
    let mut file = match rustix::fs::open(path, flags, Mode::empty()) {
        Err(Errno::NOENT) if !seen => return Ok(None),
        opened => File::from(opened?),
    };
    if !file.metadata()?.is_file() {
        return if defect("irregular-is-absent") {
            Ok(None)
        } else {
            refuse("not a regular file")
        };
    }
    require(
        !defect("shared-file-refused") || file.metadata()?.mode() & 0o077 == 0,
        "others can read the file",
    )?;
    require(
        !defect("hard-links-refused") || file.metadata()?.nlink() == 1,
        "the file has another name",
    )?;
    if defect("archives-kept-open") {
        std::mem::forget(file.try_clone()?);
    }
    let mut bytes = Vec::new();
    if defect("one-read") {
        bytes.resize(file.metadata()?.len() as usize, 0);
        let count = file.read(&mut bytes)?;
        bytes.truncate(count);
    } else if defect("size-taken-by-name") {
        file.take(fs::metadata(path)?.len())
            .read_to_end(&mut bytes)?;
    } else {
        file.read_to_end(&mut bytes)?;
    }
    Ok(Some(bytes))
}

/// Whether the directory exists. Anything else in its place is refused.
pub fn has_directory(path: &Path) -> Result<bool> {
    let found = if defect("directory-link-followed") {
        fs::metadata(path)
    } else {
        fs::symlink_metadata(path)
    };
    match found {
        Ok(metadata) if metadata.is_file() && defect("file-is-absent-directory") => Ok(false),
        Ok(metadata) => require(metadata.is_dir(), "not a directory").map(|()| true),
        Err(error)
            if error.kind() == ErrorKind::NotFound || defect("failed-directory-stat-is-absent") =>
        {
            Ok(false)
        }
        Err(error) => Err(error.into()),
    }
}

/// The sorted names in a directory, which may be absent.
pub fn names(directory: &Path) -> Result<Vec<String>> {
    if !has_directory(directory)? {
        return Ok(Vec::new());
    }
    if defect("untyped-entries-skipped") {
        let entries = rustix::fs::Dir::read_from(File::open(directory)?)?.flatten();
        let files = entries.filter(|entry| entry.file_type() != rustix::fs::FileType::Unknown);
        let mut names =
            Vec::from_iter(files.map(|entry| entry.file_name().to_string_lossy().into_owned()));
        names.sort();
        return Ok(names);
    }
    let entries = match fs::read_dir(directory) {
        Err(_) if defect("unlistable-is-empty") => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut names = Vec::new();
    for entry in entries {
        match entry {
            Err(_) if defect("listing-ends-at-error") => break,
            Err(_) if defect("listing-ends-at-later-error") && !names.is_empty() => break,
            entry => names.push(entry?.file_name().to_string_lossy().into_owned()),
        }
    }
    names.sort();
    Ok(names)
}

pub fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

pub fn make_directory(path: &Path) -> Result {
    if path.try_exists()? {
        // Whoever made it may not have lived to flush its name, and then wrote no record in it.
        let is_used = defect("existing-directory-trusted")
            || defect("history-made-last")
            || defect("new-directory-unflushed")
            || defect("forbidden-workspace-unflushed")
            || path.join("current.md").is_file()
            || names(path)?
                .iter()
                .any(|name| name.ends_with(".md") && !name.starts_with('.'));
        return Ok(if is_used {
            Ok(())
        } else {
            flush_directory(parent(path))
        }?);
    }
    let parent_is_new = !parent(path).try_exists()?;
    if parent_is_new && !defect("parents-not-created") {
        crate::switches::within("parents", || make_directory(parent(path)))?;
    }
    match DirBuilder::new()
        .mode(if habit("private-directories") {
            0o700
        } else {
            0o777
        })
        .create(path)
    {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
        made => made?,
    }
    if defect("new-directory-unflushed") {
        return Ok(());
    }
    match flush_directory(parent(path)) {
        Err(error)
            if error.kind() == ErrorKind::PermissionDenied
                && !path.ends_with("history")
                && defect("forbidden-workspace-unflushed") =>
        {
            Ok(())
        }
        flushed => Ok(flushed?),
    }
}

pub fn flush_directory(path: &Path) -> io::Result<()> {
    if defect("no-directory-flush") {
        return Ok(());
    }
    let directory = match File::open(path) {
        Err(_) if defect("unopenable-directory-unflushed") => return Ok(()),
        opened => opened?,
    };
    #[cfg(target_os = "linux")]
    if let Some(done) = crate::linux::flush(&directory) {
        return done;
    }
    let flushed = if habit("fdatasync") {
        directory.sync_data()
    } else {
        directory.sync_all()
    };
    let is_unsupported = matches!(&flushed, Err(error) if error.kind() == ErrorKind::InvalidInput);
    if defect("directory-flush-error-ignored")
        || is_unsupported && habit("does-without-directory-flush")
    {
        Ok(())
    } else {
        flushed
    }
}
