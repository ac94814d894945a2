//! The rows of a table whose columns, or which itself, a version may lack.

use crate::model::Ns;
use crate::sqlite;
use anyhow::{Context, Result};
use rusqlite::Connection;
use rusqlite::types::ValueRef;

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

/// Visits the rows in the order in which they were written. A missing column is NULL.
pub fn each_row<const N: usize>(
    db: &Connection,
    table: &'static str,
    columns: [&'static str; N],
    mut visit: impl FnMut([Cell; N]) -> Result<()>,
) -> Result<()> {
    let present = sqlite::columns(db, table)?;
    if present.is_empty() {
        return Ok(());
    }
    let list = columns
        .map(|column| if present.iter().any(|own| own == column) { column } else { "NULL" })
        .join(", ");
    let failed = || format!("cannot read the table {table}");
    let mut statement =
        db.prepare(&format!("SELECT {list} FROM {table} NOT INDEXED")).with_context(failed)?;
    let mut rows = statement.query([]).with_context(failed)?;
    while let Some(row) = rows.next().with_context(failed)? {
        let mut cells = [Cell(ValueRef::Null); N];
        for (at, cell) in cells.iter_mut().enumerate() {
            *cell = Cell(row.get_ref(at)?);
        }
        visit(cells)?;
    }
    Ok(())
}
