//! `autonomy.db`: events, queued messages, turns in flight and attempt counts, in SQLite.

use std::fs::{self, OpenOptions};
use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use goal_autonomy::{Change, Record};
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use rusqlite::ffi::{SQLITE_FULL, SQLITE_IOERR_FSYNC, SQLITE_IOERR_WRITE};
use rusqlite::{Connection, OpenFlags, Transaction, params};
use serde_json::Value;

use super::mark::Mark;
use super::schema;
use super::state_file::Replacement;
use crate::terminal::warn;

/// The exclusive lock spares the shared-memory file and a round of locking for each request.
const SETTINGS: &str = "
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA temp_store = MEMORY;";

/// A page of events ends at whichever limit it reaches first.
const PAGE_EVENTS: usize = 1000;
const PAGE_BYTES: usize = 1 << 20;

/// What became of a commit that failed.
pub enum Failed {
    /// It is gone for good.
    Undone(rusqlite::Error),
    /// It is gone, unless the power fails before the next commit.
    NotFlushed(rusqlite::Error),
    /// The next start may find it.
    InDoubt(rusqlite::Error),
}

pub struct Database {
    connection: Connection,
    commits: i64,
    mark: Mark,
}

impl Database {
    /// Opens the database, unless some of it is lost. Then its files stay as they are, to be restored.
    pub fn open(path: &Path) -> Result<Self> {
        let mut mark = Mark::new(path.with_extension("mark"));
        let (expected, log) = (mark.read(), path.with_extension("db-wal"));
        let (log_size, mark_path) = (size(&log)?, mark.path.clone());
        let nothing_left = || {
            anyhow!(
                "it is missing or empty, though this directory has had one. Restore it together with {}, or move \
                 both and any {} away to go on without its messages, events and projects",
                log.display(),
                mark_path.display(),
            )
        };
        if size(path)? == 0 {
            ensure!(expected == 0 && log_size == 0, nothing_left());
            // This tells a first start that was cut short from a database of version 1 that has lost its log.
            mark.write(0)?;
        }
        let mut connection = connect(path)?;
        let (version, found) = (schema::version(&connection)?, schema::commits(&connection)?);
        if version == 0 && (expected > 0 || !mark_path.exists()) {
            return Err(nothing_left());
        }
        ensure!(
            found >= expected,
            "it has lost its tail: {found} of its {expected} commits are left. Restore it together with {}, or move \
             {} away to go on with what is left",
            log.display(),
            mark_path.display(),
        );
        if version == 1 && !has_whole_frames(log_size) {
            warn(format_args!(
                "{} is missing or cut short, so the last messages and events may be lost",
                log.display()
            ));
        }
        let verdict: String =
            connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        ensure!(verdict == "ok", "it is damaged: {verdict}");
        schema::prepare(&mut connection)?;
        connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
        let commits = schema::commits(&connection)?;
        Ok(Self {
            connection,
            commits,
            mark,
        })
    }

    pub fn records(&self) -> rusqlite::Result<Vec<String>> {
        let sql = "SELECT iif(event IS NULL, value, json_set(value, ?, event -> '$.text'))
                   FROM records LEFT JOIN events ON events.id = text_in_event";
        self.connection
            .prepare(sql)?
            .query_map([Record::TEXT_PATH], |row| row.get(0))?
            .collect()
    }

    /// The replacement of the state file that was committed last.
    pub fn replacement(&self) -> rusqlite::Result<Option<Replacement>> {
        self.connection
            .query_row("SELECT old_file, new_file FROM head", [], |row| {
                let (old, new): (_, Option<String>) = (row.get(0)?, row.get(1)?);
                Ok(new.map(|new| Replacement { old, new }))
            })
    }

    pub fn commit(
        &mut self,
        change: &Change,
        replacement: Option<&Replacement>,
    ) -> Result<(), Failed> {
        let Err(error) = self.transact(|transaction| write(transaction, change, replacement))
        else {
            return Ok(());
        };
        // The last write of a commit is the one that makes it count.
        if matches!(
            error.sqlite_extended_error_code(),
            Some(SQLITE_FULL | SQLITE_IOERR_WRITE)
        ) {
            // Old bytes in the log could by chance complete a write that was cut short.
            let _ = self.commit_nothing();
            return Err(Failed::Undone(error));
        }
        // After a failed flush the whole commit is still in the log, until another is written over it.
        let mut overwritten = false;
        for _ in 0..3 {
            match self.commit_nothing() {
                Ok(()) => return Err(Failed::Undone(error)),
                Err(again) => {
                    overwritten |= again.sqlite_extended_error_code() == Some(SQLITE_IOERR_FSYNC)
                }
            }
        }
        Err(if overwritten {
            Failed::NotFlushed(error)
        } else {
            Failed::InDoubt(error)
        })
    }

    /// Flushes the log and renews the mark.
    pub fn commit_nothing(&mut self) -> rusqlite::Result<()> {
        self.transact(|_| Ok(()))
    }

    fn transact(
        &mut self,
        write: impl FnOnce(&Transaction<'_>) -> rusqlite::Result<()>,
    ) -> rusqlite::Result<()> {
        let transaction = self.connection.transaction()?;
        write(&transaction)?;
        // This finds no row if a commit that failed has come back.
        let count = "UPDATE head SET commits = commits + 1 WHERE commits = ? RETURNING commits";
        let commits =
            (transaction.prepare_cached(count)?).query_one([self.commits], |row| row.get(0))?;
        transaction.commit()?;
        self.commits = commits;
        // A mark that lags only notices less.
        let _ = self.mark.write(commits);
        Ok(())
    }

    pub fn events(&self, conversation: &str, after: u64) -> Result<Vec<Value>> {
        let sql = "SELECT event FROM events WHERE conversation = ? AND seq > ? ORDER BY seq";
        let mut statement = self.connection.prepare_cached(sql)?;
        let mut rows = statement.query(params![conversation, after.cast_signed()])?;
        let (mut events, mut bytes) = (Vec::new(), 0);
        while events.len() < PAGE_EVENTS
            && bytes < PAGE_BYTES
            && let Some(row) = rows.next()?
        {
            let json: String = row.get(0)?;
            bytes += json.len();
            events.push(serde_json::from_str(&json)?);
        }
        Ok(events)
    }

    /// Moves the log into the database, which closing then leaves as one file.
    pub fn checkpoint(&self) -> rusqlite::Result<()> {
        self.connection
            .execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
    }
}

fn connect(path: &Path) -> Result<Connection> {
    // SQLite would make the file readable by all. It gives its log the mode of this file.
    OpenOptions::new()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)?;
    // An absolute path is never taken for a `file:` URI.
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(std::path::absolute(path)?, flags)?;
    connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.execute_batch(SETTINGS)?;
    Ok(connection)
}

fn write(
    transaction: &Transaction<'_>,
    change: &Change,
    replacement: Option<&Replacement>,
) -> rusqlite::Result<()> {
    let run =
        |sql, params: &[&dyn rusqlite::ToSql]| transaction.prepare_cached(sql)?.execute(params);
    for event in change.events() {
        run(
            "INSERT INTO events (conversation, seq, event) VALUES (?, ?, ?)",
            params![event.conversation, event.seq.cast_signed(), event.json],
        )?;
    }
    for record in change.records() {
        match (record.value, record.repeats) {
            (Some(value), Some((conversation, seq))) => run(
                "REPLACE INTO records SELECT ?, json_remove(?, ?), id FROM events WHERE conversation = ? AND seq = ?",
                params![
                    record.key,
                    value,
                    Record::TEXT_PATH,
                    conversation,
                    seq.cast_signed()
                ],
            )?,
            (Some(value), None) => run(
                "INSERT INTO records (key, value) VALUES (?, ?) ON CONFLICT DO UPDATE SET value = excluded.value",
                params![record.key, value],
            )?,
            (None, _) => run("DELETE FROM records WHERE key = ?", params![record.key])?,
        };
    }
    if let Some(Replacement { old, new }) = replacement {
        run(
            "UPDATE head SET old_file = ?, new_file = ?",
            params![old, new],
        )?;
    }
    Ok(())
}

/// A file that is missing has none.
fn size(path: &Path) -> std::io::Result<u64> {
    match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(0),
        found => found.map(|file| file.len()),
    }
}

/// The only sign of loss in version 1, which has no mark and always left a log: a header and whole frames.
fn has_whole_frames(log_size: u64) -> bool {
    const HEADER: u64 = 32;
    const FRAME: u64 = 24 + 4096;
    log_size % FRAME == HEADER
}
