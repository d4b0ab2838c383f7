//! `autonomy.mark`: how many commits the database has had, kept outside it so that a loss shows.
//!
//! It is written after each commit and never flushed. A power cut may leave it behind or blank, but not ahead.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

pub struct Mark {
    pub path: PathBuf,
    file: Option<File>,
}

impl Mark {
    pub fn new(path: PathBuf) -> Self {
        Self { path, file: None }
    }

    /// The commits that the database must have at least.
    pub fn read(&self) -> i64 {
        let text = fs::read_to_string(&self.path).unwrap_or_default();
        let first_word = text.split(' ').next().unwrap_or_default();
        match first_word.parse() {
            Ok(commits) if text.starts_with(&line(commits)) => commits,
            _ => 0,
        }
    }

    pub fn write(&mut self, commits: i64) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            closed => closed.insert(
                OpenOptions::new()
                    .write(true)
                    .create(true)
                    .truncate(false)
                    .mode(0o600)
                    .open(&self.path)?,
            ),
        };
        file.write_all_at(line(commits).as_bytes(), 0)
    }
}

/// The checksum tells a torn write from a count.
fn line(commits: i64) -> String {
    let checksum = crc32fast::hash(&commits.to_be_bytes());
    format!("{commits:019} {checksum:08x}\n")
}
