//! Turns the rows of one layer's tables into the model, and checks every reference in them.

use super::Depth;
use super::rows::{self, Cursor};
use crate::error::joined;
use crate::model::*;
use anyhow::{Context, Result, bail, ensure};
use rusqlite::Connection;
use serde::de::DeserializeOwned;
use std::collections::HashMap;

/// Threads cost more than they save on fewer rows than this.
const ROWS_PER_THREAD: usize = 20_000;

pub fn part<T: DeserializeOwned>(db: &Connection, layer: i64, name: &str) -> Result<T> {
    let json: String = db
        .query_row("SELECT json FROM part WHERE layer = ?1 AND name = ?2", (layer, name), |row| row.get(0))
        .with_context(|| format!("its part {name} cannot be read"))?;
    serde_json::from_str(&json).with_context(|| format!("in its part {name}"))
}

pub struct Reader {
    pub id: i64,
    pub counts: HashMap<String, usize>,
    /// Whether the derived columns are of today's version.
    pub is_current: bool,
}

impl Reader {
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
        rows::scan(db, table, self.id, 0..self.count(table)?, |row| read(row).map(|row| all.push(row)))?;
        Ok(all.into())
    }

    #[inline]
    fn context(&self, row: &mut Cursor, layer: &Layer) -> Result<ContextId> {
        if self.is_current { row.id(&layer.derived.contexts.table) } else { Ok(ContextId::ROOT) }
    }

    pub fn names(&self, db: &Connection, layer: &mut Layer) -> Result<()> {
        (layer.devices, layer.threads) = (part(db, self.id, "devices")?, part(db, self.id, "threads")?);
        (layer.totals, layer.stated, layer.api) =
            (part(db, self.id, "totals")?, part(db, self.id, "stated")?, part(db, self.id, "api")?);
        layer.kernels = self.all(db, "kernel", |row| {
            let (name, mangled) = (row.text()?.to_owned(), row.maybe_text()?.map(str::to_owned));
            let (key, short) = (row.text()?.to_owned(), row.text()?.to_owned());
            Ok(Kernel {
                name,
                mangled,
                key,
                short,
                class: if self.is_current { row.text()?.parse()? } else { Class::Other },
            })
        })?;
        layer.labels = self.all(db, "label", |row| {
            let (kind, name) = (row.text()?.parse()?, row.text()?.to_owned());
            Ok(Label {
                kind,
                name,
                shapes: row.maybe_text()?.map(str::to_owned),
                types: row.maybe_text()?.map(str::to_owned),
            })
        })?;
        layer.lanes = self.all(db, "lane", |row| {
            Ok(Lane { pid: row.int()?, device: row.id(&layer.devices)?, stream: row.int()? })
        })?;
        layer.variants = self.all(db, "variant", |row| variant(row, layer))?;
        let has_label = |label: &LabelId| label.index() < layer.labels.len();
        ensure!(
            layer.totals.iter().all(|total| total.variant.index() < layer.variants.len()
                && total.device.index() < layer.devices.len())
                && layer.stated.iter().all(|stated| has_label(&stated.label))
                && layer.variants.rows().iter().flat_map(|variant| &variant.scope).all(has_label),
            "a total or a scope refers to a row that is missing"
        );
        Ok(())
    }

    pub fn counters(&self, db: &Connection, layer: &mut Layer, depth: Depth) -> Result<()> {
        layer.profiled = self.all(db, "profiled", |row| {
            let (variant, device, invocations) =
                (row.id(&layer.variants)?, row.id(&layer.devices)?, row.int()?);
            Ok(Profiled {
                variant,
                device,
                invocations,
                rules: row.json()?,
                counters: row.json()?,
                metrics: Vec::new(),
            })
        })?;
        if depth < Depth::Everything {
            return Ok(());
        }
        layer.metric_names = self.all(db, "metric_name", |row| {
            Ok(MetricName {
                section: row.text()?.to_owned(),
                name: row.text()?.to_owned(),
                unit: row.text()?.to_owned(),
            })
        })?;
        rows::scan(db, "metric", self.id, 0..self.count("metric")?, |row| {
            let launch = layer
                .profiled
                .get_mut(row.int::<usize>()?.wrapping_sub(1))
                .context("a metric's launch is missing")?;
            let (name, value) = (row.id(&layer.metric_names)?, row.maybe_real()?);
            launch.metrics.push(Metric { name, value, text: row.maybe_text()?.map(str::to_owned) });
            Ok(())
        })
    }

    pub fn sums(&self, db: &Connection, layer: &mut Layer) -> Result<()> {
        let Layer { derived, labels, variants, devices, .. } = layer;
        rows::scan(db, "context", self.id, 1..self.count("context")?.max(1), |row| {
            let (parent, label, known) =
                (row.id(&derived.contexts.table)?, row.id(labels)?, derived.contexts.table.len());
            ensure!(derived.contexts.child(parent, label, labels).index() == known, "a context stands twice");
            Ok(())
        })?;
        let contexts = &derived.contexts.table;
        derived.tallies = self.all(db, "tally", |row| {
            let (context, variant, device) = (row.id(contexts)?, row.id(variants)?, row.id(devices)?);
            Ok(Tally {
                context,
                variant,
                device,
                steady: row.flag()?,
                count: row.int()?,
                total_ns: row.int()?,
            })
        })?;
        derived.visits = self.all(db, "visit", |row| {
            Ok(Visit {
                context: row.id(contexts)?,
                steady: row.flag()?,
                calls: row.int()?,
                host_ns: row.int()?,
            })
        })?;
        Ok(())
    }

    pub fn host_events(&self, db: &Connection, layer: &mut Layer) -> Result<()> {
        let interval = |row: &mut Cursor| -> Result<(Ns, Ns)> {
            let start = row.ns()?;
            Ok((start, start.saturating_add(row.ns()?)))
        };
        layer.events.ranges = self.all(db, "host_range", |row| {
            let (start, end) = interval(row)?;
            Ok(Range {
                start,
                end,
                label: row.id(&layer.labels)?,
                thread: row.id(&layer.threads)?,
                context: self.context(row, layer)?,
            })
        })?;
        layer.events.calls = self.all(db, "host_call", |row| {
            let (start, end) = interval(row)?;
            Ok(HostCall {
                start,
                end,
                kind: row.text()?.parse()?,
                thread: row.id(&layer.threads)?,
                context: self.context(row, layer)?,
            })
        })?;
        layer.events.memory = self.all(db, "memory_event", |row| {
            let (time, is_alloc, kind) = (row.ns()?, row.flag()?, row.text()?.parse()?);
            let (address, bytes) = (row.int::<i64>()?.cast_unsigned(), row.int()?);
            let (device, thread) = (row.id(&layer.devices)?, row.id(&layer.threads)?);
            Ok(MemoryEvent {
                time,
                is_alloc,
                kind,
                address,
                bytes,
                device,
                thread,
                context: self.context(row, layer)?,
            })
        })?;
        Ok(())
    }

    #[inline]
    fn one_work(&self, row: &[Option<i64>], layer: &Layer) -> Option<Work> {
        let &[start, duration, lead, call_ns, thread, correlation, variant, lane, context] = row else {
            return None;
        };
        let time = |ns: Option<Ns>| ns.filter(|ns| rows::is_time(*ns));
        Some(Work {
            start: time(start)?,
            duration: duration.filter(|ns| (0..crate::limits::WORK_NS).contains(ns))?,
            call: time(start?.checked_sub(lead?))?,
            call_ns: call_ns?.try_into().ok()?,
            thread: thread.map_or(Some(None), |thread| layer.threads.id(thread).map(Some))?,
            correlation: correlation?.try_into().ok()?,
            variant: layer.variants.id(variant?)?,
            lane: layer.lanes.id(lane?)?,
            context: if self.is_current {
                layer.derived.contexts.table.id(context?)?
            } else {
                ContextId::ROOT
            },
            step: None,
        })
    }

    /// Hands over the work at these positions, all of which must be there.
    fn scan_work(
        &self,
        db: &Connection,
        layer: &Layer,
        positions: std::ops::Range<usize>,
        mut visit: impl FnMut(usize, Work),
    ) -> Result<()> {
        let columns =
            ["start", "duration", "lead", "call_ns", "thread", "correlation", "variant", "lane", "context"];
        let mut count = 0;
        crate::sqlite::scan_integers(
            db,
            &columns,
            "work WHERE id >= ?1 AND id < ?2 AND",
            &rows::ids(self.id, &positions),
            |row| {
                ensure!(count < positions.len(), "a row of work stands twice");
                visit(count, self.one_work(row, layer).context("a row of work is not valid")?);
                count += 1;
                Ok(())
            },
        )?;
        ensure!(count == positions.len(), "rows of work are missing");
        Ok(())
    }

    /// Each connection fills its share of the list.
    pub fn work(&self, connections: &mut [Connection], layer: &Layer) -> Result<Vec<Work>> {
        let count = self.count("work")?;
        let mut work = Vec::with_capacity(count);
        self.scan_work(&connections[0], layer, 0..count.min(1), |_, first| work.resize(count, first))?;
        let share = count.div_ceil(connections.len()).max(ROWS_PER_THREAD);
        std::thread::scope(|scope| {
            let shares = work.chunks_mut(share).zip(connections).enumerate();
            let threads: Vec<_> = shares
                .map(|(at, (slots, db))| {
                    scope.spawn(move || {
                        let positions = at * share..at * share + slots.len();
                        self.scan_work(db, layer, positions, |at, work| slots[at] = work)
                    })
                })
                .collect();
            threads.into_iter().try_for_each(joined)
        })?;
        ensure!(work.is_sorted_by_key(|work| work.start), "its work is out of order");
        Ok(work)
    }
}

fn variant(row: &mut Cursor, layer: &Layer) -> Result<Variant> {
    let (kind, kernel) = (row.text()?, row.maybe_id(&layer.kernels)?);
    let mut sides = || -> Result<Option<[u32; 3]>> {
        let (x, y, z) = (row.maybe_int()?, row.maybe_int()?, row.maybe_int()?);
        Ok(x.zip(y).zip(z).map(|((x, y), z)| [x, y, z]))
    };
    let (grid, block) = (sides()?, sides()?);
    let shape = Shape {
        grid,
        block,
        registers: row.maybe_int()?,
        static_shared_bytes: row.maybe_int()?,
        dynamic_shared_bytes: row.maybe_int()?,
    };
    let (copy_kind, pageable, bytes) =
        (row.maybe_text()?, row.maybe_int::<u8>()?.map(|flag| flag != 0), row.maybe_int()?);
    let activity = match (kind, kernel, copy_kind) {
        ("kernel", Some(kernel), _) => Activity::Kernel { kernel, shape },
        ("transfer", _, Some(kind)) => Activity::Copy { kind: kind.parse()?, pageable, bytes },
        ("memset", ..) => Activity::Memset { bytes },
        ("graph", ..) => Activity::Graph,
        _ => bail!("{kind:?} is no kind of work"),
    };
    Ok(Variant {
        activity,
        scope: row.maybe_text()?.map(serde_json::from_str).transpose()?.unwrap_or_default(),
    })
}
