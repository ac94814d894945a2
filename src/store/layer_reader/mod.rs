//! Turns the rows of one layer's tables into the model, and checks every reference in them.

mod counters;
mod derived;
mod host;
mod names;
mod pools;
mod work;

use super::rows::{self, Cursor};
use crate::model::*;
use crate::threads::beside;
use anyhow::{Context, Result, ensure};
use rusqlite::Connection;
use serde::de::DeserializeOwned;
use std::collections::HashMap;

/// No row takes less of a file, so a count beyond that is no reason to allocate.
const LEAST_ROW_BYTES: u64 = 8;
const PART: &str = "SELECT json FROM part WHERE layer = ?1 AND name = ?2";

/// How much of a layer to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// Like `Sums`, with blanks for the numbered regions that are summed up under their family.
    Outline,
    /// Names, sums and counters: small however long the trace is.
    Sums,
    /// Those, and the events.
    Events,
    /// Those, and every metric of the profiled launches.
    Everything,
    /// All that was recorded, and nothing that was derived from it.
    Recorded,
}

pub fn part<T: DeserializeOwned>(db: &Connection, layer: i64, name: &str) -> Result<T> {
    let json: String = db
        .prepare_cached(PART)
        .and_then(|mut query| query.query_row((layer, name), |row| row.get(0)))
        .with_context(|| format!("its part {name} cannot be read"))?;
    serde_json::from_str(&json).with_context(|| format!("in its part {name}"))
}

pub struct LayerReader {
    id: i64,
    /// Rows per table.
    counts: HashMap<String, usize>,
    depth: Depth,
}

impl LayerReader {
    pub fn new(db: &Connection, id: i64, depth: Depth, file_bytes: u64) -> Result<Self> {
        let counts: HashMap<String, usize> = part(db, id, "counts")?;
        let most_rows = file_bytes / LEAST_ROW_BYTES;
        ensure!(counts.values().all(|count| *count as u64 <= most_rows), "its row counts are wrong");
        Ok(Self { id, counts, depth })
    }

    pub fn read(&self, connections: &mut [Connection], info: LayerInfo) -> Result<Layer> {
        let db = &connections[0];
        let mut layer = Layer::new(info);
        self.names(db, &mut layer)?;
        self.counters(db, &mut layer)?;
        if self.reads_derived() {
            self.sums(db, &mut layer)?;
        }
        if self.depth >= Depth::Events {
            self.events(connections, &mut layer)?;
        }
        Ok(layer)
    }

    fn events(&self, connections: &mut [Connection], layer: &mut Layer) -> Result<()> {
        let count = self.count("work")?;
        // Touching that much fresh memory takes about as long as reading the other events.
        let (mut work, others) = beside(|| work::blanks(count), || self.all_but_work(&connections[0], layer));
        others?;
        self.work(connections, layer, &mut work)?;
        layer.events.work = work;
        Ok(())
    }

    fn all_but_work(&self, db: &Connection, layer: &mut Layer) -> Result<()> {
        self.host_events(db, layer)?;
        if self.reads_derived() {
            layer.derived.segments.list = self.segments(db, layer)?;
        }
        layer.events.readings = self.readings(db, layer)?;
        layer.events.counter_samples = self.counter_samples(db, layer)?;
        layer.events.pools = self.pools(db, layer)?;
        Ok(())
    }

    /// A part that is written only where it has entries.
    fn list_if_any<T: DeserializeOwned>(&self, db: &Connection, name: &str) -> Result<Vec<T>> {
        let is_there = db.prepare_cached(PART)?.exists((self.id, name))?;
        if is_there { part(db, self.id, name) } else { Ok(Vec::new()) }
    }

    fn reads_derived(&self) -> bool {
        self.depth != Depth::Recorded
    }

    fn count(&self, table: &str) -> Result<usize> {
        self.counts.get(table).copied().with_context(|| format!("the row count of {table} is missing"))
    }

    fn all<T, C: From<Vec<T>>>(
        &self,
        db: &Connection,
        table: &'static str,
        mut read: impl FnMut(&mut Cursor) -> Result<T>,
    ) -> Result<C> {
        let mut all = Vec::new();
        rows::scan(db, table, self.id, 0..self.count(table)?, &mut |row| read(row).map(|row| all.push(row)))?;
        Ok(all.into())
    }
}
