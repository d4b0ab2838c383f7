//! `autonomy.db`: events, queued messages, turns in flight and attempt counts, in SQLite.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Result, bail};
use goal_autonomy::Change;
use rusqlite::{Connection, OpenFlags, OptionalExtension, params};
use serde_json::Value;

use super::state_file::Replacement;

/// The exclusive lock spares the shared-memory file and a round of locking for each request.
const SETTINGS: &str = "
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;";

const SCHEMA: &str = "
    BEGIN;
    CREATE TABLE records (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE events (
        conversation TEXT, seq INTEGER, event TEXT NOT NULL, PRIMARY KEY (conversation, seq)
    ) WITHOUT ROWID;
    CREATE TABLE replacement (id INTEGER PRIMARY KEY, old TEXT, new TEXT NOT NULL);
    PRAGMA user_version = 1;
    COMMIT;";

/// A page of events ends at whichever limit it reaches first.
const PAGE_EVENTS: usize = 1000;
const PAGE_BYTES: usize = 1 << 20;

pub struct Database(Connection);

impl Database {
    pub fn open(path: &Path) -> Result<Self> {
        // SQLite would make the file readable by all. It gives its log the mode of this file.
        OpenOptions::new()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(path)?;
        // An absolute path is never taken for a `file:` URI.
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(std::path::absolute(path)?, flags)?;
        connection.execute_batch(SETTINGS)?;
        match connection.pragma_query_value(None, "user_version", |row| row.get::<_, i64>(0))? {
            0 => connection.execute_batch(SCHEMA)?,
            1 => {}
            version => bail!("it has version {version}, and this program knows only version 1"),
        }
        Ok(Self(connection))
    }

    pub fn records(&self) -> rusqlite::Result<Vec<String>> {
        self.0
            .prepare("SELECT value FROM records")?
            .query_map([], |row| row.get(0))?
            .collect()
    }

    /// The replacement of the state file that was committed last.
    pub fn replacement(&self) -> rusqlite::Result<Option<Replacement>> {
        let read = |row: &rusqlite::Row<'_>| {
            Ok(Replacement {
                old: row.get(0)?,
                new: row.get(1)?,
            })
        };
        self.0
            .query_row("SELECT old, new FROM replacement", [], read)
            .optional()
    }

    pub fn commit(
        &mut self,
        change: &Change,
        replacement: Option<&Replacement>,
    ) -> rusqlite::Result<()> {
        let transaction = self.0.transaction()?;
        let run =
            |sql, params: &[&dyn rusqlite::ToSql]| transaction.prepare_cached(sql)?.execute(params);
        for record in change.records() {
            match record.value {
                Some(value) => run(
                    "REPLACE INTO records VALUES (?, ?)",
                    params![record.key, value],
                )?,
                None => run("DELETE FROM records WHERE key = ?", params![record.key])?,
            };
        }
        for event in change.events() {
            run(
                "INSERT INTO events VALUES (?, ?, ?)",
                params![event.conversation, event.seq.cast_signed(), event.json],
            )?;
        }
        if let Some(Replacement { old, new }) = replacement {
            run(
                "REPLACE INTO replacement VALUES (1, ?, ?)",
                params![old, new],
            )?;
        }
        transaction.commit()
    }

    pub fn events(&self, conversation: &str, after: u64) -> Result<Vec<Value>> {
        let sql = "SELECT event FROM events WHERE conversation = ? AND seq > ? ORDER BY seq";
        let mut statement = self.0.prepare_cached(sql)?;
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
}
