//! Reads and writes the files that users keep: baselines, reports and saved cases.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

const LARGEST: u64 = 256 << 20;
/// As many symlinks as Linux follows in one path.
const MOST_LINKS: usize = 40;

/// UTF-8, or UTF-16 with a BOM as PowerShell saves it.
pub(crate) fn read(path: &Path) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(LARGEST + 1)
        .read_to_end(&mut bytes)?;
    anyhow::ensure!(
        bytes.len() as u64 <= LARGEST,
        "it is larger than {} MiB",
        LARGEST >> 20
    );
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    anyhow::ensure!(
        !malformed && !text.contains('\0'),
        "it is not UTF-8 text; save it as UTF-8"
    );
    Ok(text.into_owned())
}

/// Replaces the file whole or not at all, and makes its directory. It keeps its mode, its owner and any
/// symlink that leads to it.
pub(crate) fn write(path: &Path, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    let Some(target) = replaceable(path) else {
        return File::options()
            .append(true)
            .open(path)?
            .write_all(bytes.as_ref());
    };
    let mut temporary = beside(&target)?;
    if let Ok(old) = fs::metadata(&target) {
        // Only root may give a file away, and for others it stays their own.
        let _ = std::os::unix::fs::fchown(&temporary, Some(old.uid()), Some(old.gid()));
        temporary.as_file().set_permissions(old.permissions())?;
    }
    temporary.write_all(bytes.as_ref())?;
    temporary.as_file().sync_all()?;
    temporary.persist(target)?;
    Ok(())
}

/// Finds out before a long run that [`write`] would fail, and leaves the file as it is.
pub(crate) fn check_writable(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    let Some(target) = replaceable(path) else {
        return Ok(());
    };
    if target.exists() {
        File::options().append(true).open(&target)?;
    }
    beside(&target).map(drop)
}

/// Whether two paths name one file, which need not exist yet.
pub(crate) fn is_same(one: &Path, other: &Path) -> bool {
    match (fs::metadata(one), fs::metadata(other)) {
        (Ok(one), Ok(other)) => {
            one.is_file() && (one.dev(), one.ino()) == (other.dev(), other.ino())
        }
        _ => replaceable(one).map(real) == replaceable(other).map(real),
    }
}

/// The path with as much of it resolved as exists.
pub(crate) fn real(path: PathBuf) -> PathBuf {
    let resolved = |above: &Path| {
        Some(
            above
                .canonicalize()
                .ok()?
                .join(path.strip_prefix(above).ok()?),
        )
    };
    path.ancestors().find_map(resolved).unwrap_or(path)
}

/// The file at the end of any symlinks. A stream, such as a FIFO or `/dev/stdout`, cannot be replaced.
fn replaceable(path: &Path) -> Option<PathBuf> {
    if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
        return None;
    }
    let mut path = std::path::absolute(path).ok()?;
    for _ in 0..MOST_LINKS {
        if path.starts_with("/proc") || path.starts_with("/dev/fd") {
            return None;
        }
        match fs::read_link(&path) {
            Ok(target) => path = path.parent()?.join(target),
            Err(_) => return Some(path),
        }
    }
    None
}

fn beside(target: &Path) -> io::Result<NamedTempFile> {
    let directory = target.parent().ok_or(io::ErrorKind::InvalidInput)?;
    fs::create_dir_all(directory)?;
    // The umask narrows this, as it does for any new file.
    tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(directory)
}
