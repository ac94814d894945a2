//! A layer's rows in one table: written in batches, and read back with every value checked.

use crate::model::{Id, Ns, Table};
use crate::sqlite::{Cell, Insert};
use anyhow::{Context, Result, anyhow, bail};
use rusqlite::Connection;
use rusqlite::types::ValueRef;
use std::ops::Range;

/// Rows per INSERT. More gains nothing, and one at a time takes twice as long.
const BATCH: usize = 50;

pub fn int(value: impl TryInto<i64>) -> Cell<'static> {
    Cell::Int(value.try_into().unwrap_or(i64::MAX))
}

pub fn id(id: impl Id) -> Cell<'static> {
    int(id.number())
}

pub fn text(text: &str) -> Cell<'_> {
    Cell::Text(text)
}

pub fn json(value: &impl serde::Serialize) -> Result<String> {
    Ok(serde_json::to_string(value)?)
}

pub fn maybe<'a, T>(value: Option<T>, cell: impl FnOnce(T) -> Cell<'a>) -> Cell<'a> {
    value.map_or(Cell::Null, cell)
}

/// The id in its table of a layer's row, whose `number` counts from 1.
pub fn whole_id(layer: i64, number: i64) -> i64 {
    ((layer - 1) << 32) + number
}

/// The first id of a layer's rows at these positions, and the one after the last.
pub fn ids(layer: i64, positions: &Range<usize>) -> [i64; 2] {
    [positions.start, positions.end].map(|at| whole_id(layer, at as i64 + 1))
}

/// Whether an import can have given this as a time or a duration. Work can end a little after the latest timestamp.
pub fn is_time(ns: Ns) -> bool {
    ns.unsigned_abs() <= crate::limits::TIME_NS as u64 / 4 * 5
}

/// Appends the cells of up to so many rows, without their ids.
pub type Fill<'a, 'c> = dyn FnMut(&mut Vec<Cell<'c>>, usize) + 'a;

/// Appends a layer's rows of `width` cells to `table`. Returns how many there were.
pub fn insert(
    db: &Connection,
    table: &'static str,
    layer: i64,
    width: usize,
    fill: &mut Fill,
) -> Result<usize> {
    let statement = |id: &str, rows: usize| {
        let row = format!("({id}{})", ", ?".repeat(width));
        Insert::prepare(db, &format!("INSERT OR FAIL INTO {table} VALUES {}", vec![row; rows].join(", ")))
    };
    let mut cells = vec![int(whole_id(layer, 1))];
    fill(&mut cells, 1);
    if cells.len() == 1 {
        return Ok(0);
    }
    // After the first row SQLite numbers the rest itself, which spares it a search for each.
    statement("?", 1)?.run(&cells)?;
    let mut count = 1;
    let mut full = statement("NULL", BATCH)?;
    loop {
        cells.clear();
        fill(&mut cells, BATCH);
        let rows = cells.len() / width;
        count += rows;
        match rows {
            0 => return Ok(count),
            BATCH => full.run(&cells)?,
            _ => statement("NULL", rows)?.run(&cells)?,
        }
    }
}

/// The columns of a row after its id, taken one by one.
pub struct Cursor<'a> {
    row: &'a rusqlite::Row<'a>,
    at: usize,
}

impl<'a> Cursor<'a> {
    #[inline]
    fn next(&mut self) -> Result<ValueRef<'a>> {
        self.at += 1;
        Ok(self.row.get_ref(self.at)?)
    }

    #[inline]
    pub fn maybe_int<T: TryFrom<i64>>(&mut self) -> Result<Option<T>> {
        match self.next()? {
            ValueRef::Null => Ok(None),
            ValueRef::Integer(value) => {
                T::try_from(value).map(Some).map_err(|_| anyhow!("the number {value} is out of range"))
            }
            _ => bail!("a number is expected"),
        }
    }

    #[inline]
    pub fn int<T: TryFrom<i64>>(&mut self) -> Result<T> {
        self.maybe_int()?.context("a number is missing")
    }

    /// A time or a duration.
    #[inline]
    pub fn ns(&mut self) -> Result<Ns> {
        let ns: Ns = self.int()?;
        anyhow::ensure!(is_time(ns), "the time {ns} is out of range");
        Ok(ns)
    }

    /// A start and a duration, as the start and the end.
    #[inline]
    pub fn interval(&mut self) -> Result<(Ns, Ns)> {
        let start = self.ns()?;
        Ok((start, start.saturating_add(self.ns()?)))
    }

    pub fn skip(&mut self) {
        self.at += 1;
    }

    pub fn maybe_flag(&mut self) -> Result<Option<bool>> {
        Ok(self.maybe_int::<u8>()?.map(|flag| flag != 0))
    }

    pub fn flag(&mut self) -> Result<bool> {
        self.maybe_flag()?.context("a flag is missing")
    }

    pub fn maybe_real(&mut self) -> Result<Option<f64>> {
        Ok(self.next()?.as_f64_or_null()?)
    }

    #[inline]
    pub fn maybe_id<I: Id, T>(&mut self, table: &Table<I, T>) -> Result<Option<I>> {
        self.maybe_int()?
            .map(|number| table.id(number).context("a row refers to one that is missing"))
            .transpose()
    }

    #[inline]
    pub fn id<I: Id, T>(&mut self, table: &Table<I, T>) -> Result<I> {
        self.maybe_id(table)?.context("a reference is missing")
    }

    pub fn maybe_text(&mut self) -> Result<Option<&'a str>> {
        Ok(self.next()?.as_str_or_null()?)
    }

    pub fn text(&mut self) -> Result<&'a str> {
        self.maybe_text()?.context("a text is missing")
    }

    pub fn maybe_string(&mut self) -> Result<Option<String>> {
        Ok(self.maybe_text()?.map(str::to_owned))
    }

    pub fn string(&mut self) -> Result<String> {
        self.text().map(str::to_owned)
    }

    pub fn json<T: serde::de::DeserializeOwned>(&mut self) -> Result<T> {
        Ok(serde_json::from_str(self.text()?)?)
    }
}

/// Visits the rows of a layer that have these positions, all of which must be there.
pub fn scan(
    db: &Connection,
    table: &'static str,
    layer: i64,
    positions: Range<usize>,
    visit: &mut dyn FnMut(&mut Cursor) -> Result<()>,
) -> Result<()> {
    let mut read = || {
        let mut query =
            db.prepare(&format!("SELECT * FROM {table} WHERE id >= ?1 AND id < ?2 ORDER BY id"))?;
        let mut rows = query.query(ids(layer, &positions))?;
        let mut count = 0;
        while let Some(row) = rows.next()? {
            visit(&mut Cursor { row, at: 0 })?;
            count += 1;
        }
        anyhow::ensure!(count == positions.len(), "rows are missing");
        Ok(())
    };
    if positions.is_empty() { Ok(()) } else { read().with_context(|| format!("in its table {table}")) }
}
