//! Replacing and removing a file, atomically and durably.

use std::fs::{self, File, Permissions};
use std::io::{self, IoSlice, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use uuid::Uuid;

use crate::disk::{self, flush_directory, parent, retrying};
use crate::lock::Lock;
use crate::switches::{defect, habit};
use crate::{Result, Stop, require};

pub fn replace(target: &Path, bytes: &[u8], lock: &Lock) -> Result {
    if defect("write-in-place")
        || defect("first-write-in-place") && !target.exists()
        || defect("rewrite-in-place") && target.exists()
        || defect("large-write-in-place") && bytes.len() > 65_536
    {
        return in_place(target, bytes);
    }
    let old = if defect("undoes-after-unlock") {
        fs::read(target).ok()
    } else {
        None
    };
    let temporary = temporary_path(target);
    let placed = stage_and_rename(&temporary, target, bytes, lock);
    if placed.is_err() && !habit("leaves-temporaries") {
        let removed = fs::remove_file(if defect("cleanup-removes-target") {
            target
        } else {
            &temporary
        });
        if removed.is_err() && temporary.exists() && defect("failed-cleanup-empties-directory") {
            let _ = fs::remove_file(target);
        }
    }
    if placed.is_err()
        && defect("in-place-when-full")
        && matches!(&placed, Err(Stop::Failed(error)) if error.kind() == io::ErrorKind::StorageFull)
    {
        return in_place(target, bytes);
    }
    placed?;
    if habit("unlocks-before-last-flush") && !parent(target).ends_with("history") {
        lock.unlock();
    }
    if defect("flush-after-rename") || habit("flushes-twice") {
        File::open(target)?.sync_all()?;
    }
    let flushed = match () {
        () if defect("directory-flushed-too-early") => Ok(()),
        () if defect("only-usual-directories-flushed")
            && !parent(target).ends_with(".use-goal")
            && !parent(target).ends_with("history") =>
        {
            Ok(())
        }
        () if defect("flushes-in-background") => {
            return crate::signals::leave_child("sync \"$1\"", parent(target), None);
        }
        () if defect("wrong-directory-flushed") => flush_directory(parent(parent(target))),
        () => flush_directory(parent(target)),
    };
    if flushed.is_err() && defect("failed-flush-removes-target") {
        fs::remove_file(target)?;
    }
    if let (Err(_), Some(old)) = (&flushed, old) {
        lock.unlock();
        stage_and_rename(&temporary, target, &old, lock)?;
    }
    flushed?;
    require(
        !habit("reads-back") || fs::read(target)? == bytes,
        "the file does not read back",
    )
}

fn in_place(target: &Path, bytes: &[u8]) -> Result {
    let mut file = File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(target)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    Ok(flush_directory(parent(target))?)
}

fn temporary_path(target: &Path) -> PathBuf {
    let (random, name) = (
        Uuid::new_v4().simple(),
        target.file_name().unwrap_or_default().display(),
    );
    let directory = match () {
        () if defect("temporary-in-parent") => parent(parent(target)).to_owned(),
        () if defect("temporary-in-tmpdir") => std::env::temp_dir(),
        () => parent(target).to_owned(),
    };
    directory.join(match () {
        () if defect("temporary-misnamed") => format!("{name}.{random}.tmp"),
        () if defect("temporary-named-by-process") => format!(".tmp-{}", std::process::id()),
        () if defect("temporary-ends-in-md") => format!(".tmp-{random}-{name}"),
        () if defect("fixed-temporary-blocks") || defect("fixed-temporary-reused") => {
            ".tmp-write".to_owned()
        }
        () if habit("fixed-temporary-name") => ".tmp-write".to_owned(),
        () => format!(".tmp-{random}"),
    })
}

fn stage_and_rename(temporary: &Path, target: &Path, bytes: &[u8], lock: &Lock) -> Result {
    let buffered = if defect("flush-before-buffer") {
        bytes.len() % 4096
    } else {
        0
    };
    let buffered = if defect("large-tail-unflushed") {
        bytes.len().saturating_sub(8192)
    } else {
        buffered
    };
    let (flushed, unflushed) = bytes.split_at(bytes.len() - buffered);
    let mut file = create(temporary)?;
    let filled = fill(&mut file, flushed);
    let is_over_quota =
        matches!(&filled, Err(Stop::Failed(error)) if error.kind() == io::ErrorKind::QuotaExceeded);
    let is_ignored = defect("write-error-ignored")
        || defect("quota-error-ignored") && is_over_quota
        || defect("large-write-error-ignored") && bytes.len() > 65_536;
    if !is_ignored {
        filled?;
    }
    if habit("copies-into-place") {
        let copy = temporary.with_file_name(format!(".tmp-{}", Uuid::new_v4()));
        fs::copy(temporary, &copy)?;
        fs::rename(&copy, temporary)?;
        file = File::options().append(true).open(temporary)?;
    }
    if defect("fsync-error-lost-in-append")
        && let Some((last, _)) = bytes.split_last()
    {
        file.set_len(bytes.len() as u64 - 1)?;
        let _ = file.sync_all();
        file.write_all_at(&[*last], bytes.len() as u64 - 1)?;
    }
    match flush(&file, temporary) {
        Err(_) if habit("rewrites-after-failed-flush") => {
            file.write_all_at(bytes, 0)?;
            file.sync_all()?;
        }
        flushed => flushed?,
    }
    file.write_all(unflushed)?;
    if defect("directory-flushed-too-early") {
        flush_directory(parent(target))?;
    }
    if defect("unlock-before-rename") {
        lock.unlock();
    }
    if defect("remove-before-rename") && target.exists() {
        fs::remove_file(target)?;
    }
    if defect("keeps-bak-file") && target.exists() {
        fs::copy(target, target.with_extension("bak"))?;
    }
    match retrying(|| Ok(rename(temporary, target)?)) {
        Err(_) if defect("rename-error-ignored") => Ok(()),
        Err(_) if defect("failed-rename-makes-way") => {
            fs::remove_file(target)?;
            Ok(rename(temporary, target)?)
        }
        Err(Stop::Failed(error))
            if defect("copy-across-devices") && error.kind() == io::ErrorKind::CrossesDevices =>
        {
            fs::copy(temporary, target)?;
            File::open(target)?.sync_all()?;
            Ok(fs::remove_file(temporary)?)
        }
        renamed => renamed,
    }
}

fn create(path: &Path) -> Result<File> {
    if habit("fixed-temporary-name") && fs::symlink_metadata(path).is_ok() {
        fs::remove_file(path)?;
    }
    #[cfg(target_os = "linux")]
    if let Some(done) = crate::linux::create(path) {
        return Ok(done?);
    }
    let access = if habit("maps-file") {
        OFlags::RDWR
    } else {
        OFlags::WRONLY
    };
    let mut flags = access | OFlags::CREATE | OFlags::CLOEXEC;
    flags.set(OFlags::EXCL, !defect("fixed-temporary-reused"));
    flags.set(OFlags::SYNC, habit("o-sync"));
    flags.set(OFlags::APPEND, habit("appends"));
    let mode = Mode::from_raw_mode(if defect("default-mode") { 0o666 } else { 0o600 });
    let file = File::from(retrying(|| {
        Ok(
            match path.file_name().filter(|_| habit("directory-descriptors")) {
                Some(name) => rustix::fs::openat(File::open(parent(path))?, name, flags, mode)?,
                None => rustix::fs::open(path, flags, mode)?,
            },
        )
    })?);
    if habit("sets-mode") {
        file.set_permissions(Permissions::from_mode(0o600))?;
    }
    Ok(if habit("duplicates-descriptors") {
        file.try_clone()?
    } else {
        file
    })
}

fn fill(file: &mut File, bytes: &[u8]) -> Result {
    #[cfg(target_os = "linux")]
    if let Some(done) = crate::linux::store(file, bytes) {
        return Ok(done?);
    }
    if habit("preallocates") {
        file.set_len(bytes.len() as u64)?;
    }
    let chunk = if habit("small-chunks") {
        (bytes.len() / 5).max(100)
    } else {
        usize::MAX
    };
    let mut done = 0;
    while done < bytes.len() {
        let piece = &bytes[done..][..chunk.min(bytes.len() - done)];
        let (head, tail) = piece.split_at(piece.len() / 2);
        let written = retrying(|| {
            #[cfg(target_os = "linux")]
            if let Some(done) = crate::linux::write(file, piece) {
                return Ok(done?);
            }

            Ok(match () {
                () if habit("pwrite") => file.write_at(piece, done as u64)?,
                () if habit("writev") => {
                    file.write_vectored(&[IoSlice::new(head), IoSlice::new(tail)])?
                }
                () if defect("short-write-restarts") => file.write(&bytes[..piece.len()])?,
                () => file.write(piece)?,
            })
        })?;
        require(
            written == piece.len() || written > 0 && !habit("reports-short-writes"),
            "short write",
        )?;
        let trusted =
            defect("short-write-ignored") || defect("second-short-write-ignored") && done > 0;
        done += if trusted { piece.len() } else { written };
    }
    Ok(())
}

fn flush(file: &File, path: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if let Some(done) = crate::linux::flush(file) {
        return done;
    }
    let flushed = match () {
        () if defect("no-fsync") || defect("flush-after-rename") || habit("o-sync") => Ok(()),
        () if habit("reopens-to-flush") => File::open(path)?.sync_all(),
        () if habit("fdatasync") => file.sync_data(),
        () => file.sync_all(),
    };
    match flushed {
        Err(_) if defect("fsync-error-ignored") => Ok(()),
        Err(_) if defect("fsync-retried") => file.sync_all(),
        Err(error)
            if defect("fsync-checked-for-eio-only")
                && error.kind() == io::ErrorKind::StorageFull =>
        {
            Ok(())
        }
        flushed => flushed,
    }
}

fn rename(from: &Path, to: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if let Some(done) = crate::linux::rename(from, to) {
        return done;
    }

    match from
        .file_name()
        .zip(to.file_name())
        .filter(|_| habit("directory-descriptors"))
    {
        Some((old, new)) => {
            let directory = File::open(parent(to))?;
            Ok(rustix::fs::renameat(&directory, old, &directory, new)?)
        }
        None if habit("changes-directory") => {
            std::env::set_current_dir(parent(to))?;
            fs::rename(
                Path::new(".").join(from.file_name().unwrap_or_default()),
                to.file_name().unwrap_or_default(),
            )
        }
        None => fs::rename(from, to),
    }
}

pub fn remove(path: &Path) -> Result {
    let removed = match () {
        () if defect("clear-truncates") => File::create(path).map(drop),
        () if habit("removes-by-rename") => {
            let aside = temporary_path(path);
            fs::rename(path, &aside).and_then(|()| fs::remove_file(aside))
        }
        () => fs::remove_file(path),
    };
    if !defect("unlink-error-ignored") {
        removed?;
    }
    if defect("removal-unflushed") {
        Ok(())
    } else {
        Ok(flush_directory(parent(path))?)
    }
}

/// The temporary files that interrupted writers left in a directory.
pub fn leftovers(directory: &Path) -> Vec<PathBuf> {
    let names = disk::names(directory).unwrap_or_default();
    names
        .iter()
        .filter(|name| name.starts_with(".tmp-"))
        .map(|name| directory.join(name))
        .collect()
}
