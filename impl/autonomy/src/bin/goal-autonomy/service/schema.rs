//! The tables of `autonomy.db`, and the way from each earlier version to this one.

use anyhow::{Result, bail};
use rusqlite::Connection;

const VERSION: i64 = 2;

/// These tables have row ids, because one without them gives each row past 1,000 bytes a page of its own.
const TABLES: &str = "
    CREATE TABLE records (key TEXT NOT NULL UNIQUE, value TEXT NOT NULL, text_in_event INTEGER);
    CREATE TABLE events (
        id INTEGER PRIMARY KEY, conversation TEXT NOT NULL, seq INTEGER NOT NULL, event TEXT NOT NULL,
        UNIQUE (conversation, seq)
    );
    CREATE TABLE head (commits INTEGER NOT NULL, old_file TEXT, new_file TEXT);
    INSERT INTO head VALUES (0, NULL, NULL);";

const SET_ASIDE_VERSION_1: &str = "
    ALTER TABLE records RENAME TO records_1;
    ALTER TABLE events RENAME TO events_1;";

const COPY_VERSION_1: &str = "
    INSERT INTO records (key, value) SELECT key, value FROM records_1;
    INSERT INTO events (conversation, seq, event) SELECT conversation, seq, event FROM events_1;
    UPDATE head SET (old_file, new_file) = (SELECT old, new FROM replacement);
    DROP TABLE records_1;
    DROP TABLE events_1;
    DROP TABLE replacement;";

pub fn version(connection: &Connection) -> Result<i64> {
    match connection.pragma_query_value(None, "user_version", |row| row.get(0))? {
        version @ 0..=VERSION => Ok(version),
        version => {
            bail!("it has version {version}, and this program knows only those up to {VERSION}")
        }
    }
}

/// How many commits the database has had. Earlier versions did not count them.
pub fn commits(connection: &Connection) -> Result<i64> {
    if version(connection)? < VERSION {
        return Ok(0);
    }
    Ok(connection.query_row("SELECT commits FROM head", [], |row| row.get(0))?)
}

/// Creates or migrates the tables, in one transaction.
pub fn prepare(connection: &mut Connection) -> Result<()> {
    let found = version(connection)?;
    let steps: &[&str] = match found {
        0 => &[TABLES],
        1 => &[SET_ASIDE_VERSION_1, TABLES, COPY_VERSION_1],
        _ => return Ok(()),
    };
    let transaction = connection.transaction()?;
    transaction.execute_batch(&steps.concat())?;
    transaction.pragma_update(None, "user_version", VERSION)?;
    transaction.commit()?;
    if found > 0 {
        // Without room for this, the old pages are reused instead.
        let _ = connection.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);");
    }
    Ok(())
}
