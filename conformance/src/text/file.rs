//! Reads and writes the text files that users keep: baselines and reports.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

const LARGEST: u64 = 256 << 20;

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

/// Makes the file's directory too.
pub(crate) fn write(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    fs::write(path, text)
}
