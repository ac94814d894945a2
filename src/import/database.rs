//! Row-by-row access to another tool's SQLite file, in which any table or column may be missing.

use crate::model::Ns;
use crate::progress::Progress;
use crate::sqlite;
use anyhow::{Context, Result};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OptionalExtension};
use std::path::Path;

/// Progress is counted in bytes of the file, and this is about what an event row takes.
const ROW_BYTES: u64 = 50;
const ROWS_PER_REPORT: u64 = 1 << 16;

pub struct Database {
    db: Connection,
    progress: Progress,
}

/// A value of any type. Each reading is `None` where it does not fit.
#[derive(Clone, Copy)]
pub struct Cell<'a>(ValueRef<'a>);

impl<'a> Cell<'a> {
    pub fn is_null(self) -> bool {
        self.0 == ValueRef::Null
    }

    pub fn bytes(self) -> Option<&'a [u8]> {
        self.0.as_bytes().ok()
    }

    pub fn text(self) -> Option<String> {
        self.bytes().map(|bytes| String::from_utf8_lossy(bytes).into_owned())
    }

    pub fn integer<T: TryFrom<i64>>(self) -> Option<T> {
        self.0.as_i64().ok()?.try_into().ok()
    }

    pub fn real(self) -> Option<f64> {
        self.0
            .as_f64()
            .ok()
            .or(self.integer::<i64>().map(|value| value as f64))
            .filter(|value| value.is_finite())
    }

    /// Microseconds as nanoseconds. The whole part is scaled as an integer, since a Unix time fills a float.
    pub fn ns(self) -> Option<Ns> {
        let us = self.real()?;
        (us.trunc() as Ns).checked_mul(1000)?.checked_add((us.fract() * 1e3).round() as Ns)
    }
}

pub struct Row<'a>(&'a rusqlite::Row<'a>);

impl Row<'_> {
    pub fn cell(&self, column: usize) -> Cell<'_> {
        Cell(self.0.get_ref(column).unwrap_or(ValueRef::Null))
    }

    /// A real number is rounded.
    pub fn int(&self, column: usize) -> Option<i64> {
        match self.cell(column).0 {
            ValueRef::Integer(number) => Some(number),
            ValueRef::Real(number) => Some(number.round() as i64),
            _ => None,
        }
    }

    /// The first `N` columns as integers.
    pub fn ints<const N: usize>(&self) -> [Option<i64>; N] {
        std::array::from_fn(|column| self.int(column))
    }

    pub fn bytes(&self, column: usize) -> Option<&[u8]> {
        self.cell(column).bytes()
    }

    pub fn text(&self, column: usize) -> Option<String> {
        self.cell(column).text()
    }
}

/// A table's name may come from the file, and cannot be bound as a parameter.
fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl Database {
    pub fn open(path: &Path, progress: &Progress) -> Result<Self> {
        Ok(Self { db: sqlite::open_untrusted(path)?, progress: progress.clone() })
    }

    /// What to select for `wanted`: each column, or NULL where it is missing. `None` if the table is.
    fn selection(&self, table: &str, wanted: &[&str]) -> Result<Option<Vec<String>>> {
        let present = sqlite::columns(&self.db, table)?;
        let column = |name: &&str| {
            let is_there = present.iter().any(|column| column.eq_ignore_ascii_case(name));
            if is_there { quoted(name) } else { "NULL".to_owned() }
        };
        Ok((!present.is_empty()).then(|| wanted.iter().map(column).collect()))
    }

    /// Visits each row of `table` in the order of writing, if the file has it.
    pub fn scan(
        &self,
        table: &str,
        wanted: &[&'static str],
        mut visit: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let Some(columns) = self.selection(table, wanted)? else { return Ok(()) };
        let mut read = || {
            let sql = format!("SELECT {} FROM {} NOT INDEXED", columns.join(", "), quoted(table));
            let mut query = self.db.prepare(&sql)?;
            let mut rows = query.raw_query();
            while let Some(row) = rows.next()? {
                visit(Row(row))?;
            }
            anyhow::Ok(())
        };
        read().with_context(|| format!("in its table {table}"))
    }

    /// Like `scan`, with a cell for each of `wanted`.
    pub fn scan_cells<const N: usize>(
        &self,
        table: &str,
        wanted: [&'static str; N],
        mut visit: impl FnMut([Cell; N]) -> Result<()>,
    ) -> Result<()> {
        self.scan(table, &wanted, |row| visit(std::array::from_fn(|column| row.cell(column))))
    }

    /// Like `scan`, and faster, for the large tables, which hold only integers.
    pub fn scan_integers(
        &self,
        table: &str,
        wanted: &[&'static str],
        mut visit: impl FnMut(&[Option<i64>]) -> Result<()>,
    ) -> Result<()> {
        let Some(columns) = self.selection(table, wanted)? else { return Ok(()) };
        let mut count = 0_u64;
        let read =
            sqlite::scan_integers(&self.db, &columns, &format!("{} WHERE", quoted(table)), &[], |row| {
                count += 1;
                if count.is_multiple_of(ROWS_PER_REPORT) {
                    self.progress.advance(ROWS_PER_REPORT * ROW_BYTES);
                }
                visit(row)
            });
        read.with_context(|| format!("in its table {table}"))
    }

    pub fn has_table(&self, table: &str) -> Result<bool> {
        Ok(!sqlite::columns(&self.db, table)?.is_empty())
    }

    pub fn has_column(&self, table: &str, column: &str) -> Result<bool> {
        Ok(sqlite::columns(&self.db, table)?.iter().any(|own| own == column))
    }

    pub fn tables(&self) -> Result<Vec<String>> {
        sqlite::tables(&self.db)
    }

    /// The text in `column` of the row with this `id`.
    pub fn value(&self, table: &str, column: &str, id: i64) -> Result<Option<Vec<u8>>> {
        let sql = format!("SELECT {} FROM {} WHERE id = ?1", quoted(column), quoted(table));
        let mut query =
            self.db.prepare_cached(&sql).with_context(|| format!("it lacks its table of names, {table}"))?;
        Ok(query.query_row([id], |row| Ok(Row(row).bytes(0).map(<[u8]>::to_vec))).optional()?.flatten())
    }
}
