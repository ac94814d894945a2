//! Opens SQLite files as data: read-only, leaving nothing beside them, and running nothing from their schema.

mod checked;
mod configure;
mod gather;
mod insert;
mod seal;

pub use checked::{is_mismatch, reserve};
pub use configure::configure;
pub use gather::scan_integers;
pub use insert::{Cell, Insert};
pub use seal::{MISMATCH, is_sealed, seal, verify};

use anyhow::{Context, Result};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub const MAGIC: &[u8] = b"SQLite format 3\0";
const READING: OpenFlags =
    OpenFlags::SQLITE_OPEN_READ_ONLY.union(OpenFlags::SQLITE_OPEN_URI).union(OpenFlags::SQLITE_OPEN_NO_MUTEX);

/// The file must not change while it is open. Its views and triggers are off; temporary views work.
pub fn open_untrusted(path: &Path) -> Result<Connection> {
    hardened(Connection::open_with_flags(immutable(path)?, READING)?)
}

/// Like `open_untrusted`, for a sealed file. Reading a damaged page fails with an error that `is_mismatch`.
pub fn open_sealed(path: &Path) -> Result<Connection> {
    hardened(Connection::open_with_flags_and_vfs(immutable(path)?, READING, checked::file_system()?)?)
}

fn immutable(path: &Path) -> Result<String> {
    let absolute = std::path::absolute(path)?;
    let escape = |byte: &u8| match byte {
        b'/' | b'.' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => char::from(*byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    let escaped: String = absolute.as_os_str().as_bytes().iter().map(escape).collect();
    Ok(format!("file://{escaped}?immutable=1"))
}

/// Moves the write-ahead log beside a private copy of a database into it.
pub fn checkpoint(copy: &Path) -> Result<()> {
    let db = hardened(Connection::open_with_flags(copy, OpenFlags::SQLITE_OPEN_READ_WRITE)?)?;
    Ok(db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?)
}

fn hardened(db: Connection) -> Result<Connection> {
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    db.set_limit(rusqlite::limits::Limit::SQLITE_LIMIT_LENGTH, crate::limits::DOCUMENT_BYTES as i32)?;
    db.pragma_update(None, "cell_size_check", true)?;
    Ok(db)
}

/// The stored columns of an ordinary table; none if the file has no such table.
pub fn columns(db: &Connection, table: &str) -> Result<Vec<String>> {
    let sql = "SELECT c.name FROM sqlite_schema t, pragma_table_info(t.name) c
               WHERE t.type = 'table' AND t.rootpage > 0 AND t.name = ?1 COLLATE NOCASE";
    let names =
        db.prepare_cached(sql).and_then(|mut query| query.query_map([table], |row| row.get(0))?.collect());
    names.context("cannot read the database's schema")
}

/// The names of the ordinary tables.
pub fn tables(db: &Connection) -> Result<Vec<String>> {
    let sql = "SELECT name FROM sqlite_schema WHERE type = 'table' AND rootpage > 0";
    let names = db.prepare(sql).and_then(|mut query| query.query_map([], |row| row.get(0))?.collect());
    names.context("cannot read the database's schema")
}
