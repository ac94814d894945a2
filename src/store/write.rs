//! Writes a new session file. Nothing can see it until the catalogue gives it a name.

use super::rows::{self, Cell, id, int, json, maybe, text};
use super::{APPLICATION_ID, FORMAT_VERSION, SCHEMA, Session, VIEWS};
use crate::analysis::{DERIVED_VERSION, Digest};
use crate::error::joined;
use crate::model::*;
use crate::scratch::Scratch;
use anyhow::{Context, Result};
use rusqlite::Connection;
use rusqlite::config::DbConfig;
use std::collections::BTreeMap;

pub struct Writer {
    db: Connection,
    scratch: Scratch,
    /// The layers so far, in order of their ids.
    pub layers: Vec<LayerInfo>,
}

const CANNOT_WRITE: &str = "cannot write the session";

impl Writer {
    /// Starts a session in `scratch`: an empty one, or a copy of `base` to add to.
    pub fn create(scratch: Scratch, base: Option<&Session>) -> Result<Self> {
        let open = || -> Result<Connection> {
            if let Some(base) = base {
                base.copy_to(&scratch.file())?;
            }
            let db = Connection::open(scratch.file())?;
            db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
            db.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
            // The file is thrown away unless it is finished, so it needs no journal.
            db.execute_batch(
                "PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN",
            )?;
            if base.is_none() {
                db.pragma_update(None, "application_id", APPLICATION_ID)?;
                db.pragma_update(None, "user_version", FORMAT_VERSION)?;
                db.execute_batch(SCHEMA)?;
                db.execute_batch(VIEWS)?;
            }
            Ok(db)
        };
        let layers = base.iter().flat_map(|base| &base.layers).map(|layer| layer.info.clone()).collect();
        Ok(Self { db: open().context(CANNOT_WRITE)?, scratch, layers })
    }

    /// Sets a key, unless it has a value and `replace` is false.
    pub fn set_meta(&self, key: &str, value: &str, replace: bool) -> Result<()> {
        let sql = "INSERT INTO session_meta VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2 WHERE ?3";
        self.db.execute(sql, (key, value, replace)).map(drop).context(CANNOT_WRITE)
    }

    pub fn add_failure(&self, failure: &Failure) -> Result<()> {
        self.db
            .execute("INSERT INTO failure VALUES (NULL, ?1, ?2)", (&failure.phase, &failure.error))
            .map(drop)
            .context(CANNOT_WRITE)
    }

    /// Adds an attributed layer. Its digest is worked out while its rows are written.
    pub fn add_layer(&mut self, layer: &Layer) -> Result<()> {
        self.layers.push(layer.info.clone());
        let mut out = LayerWriter { db: &self.db, id: self.layers.len() as i64, counts: BTreeMap::new() };
        let written: Result<()> = std::thread::scope(|scope| {
            let digest = scope.spawn(|| Digest::of(layer));
            out.db.execute(
                "INSERT INTO layer VALUES (?1, ?2, ?3)",
                (out.id, json(&layer.info), DERIVED_VERSION),
            )?;
            out.names(layer)?;
            out.events(&layer.events)?;
            out.counters(layer)?;
            out.derived(&layer.derived)?;
            let digest = joined(digest);
            out.part("overview", json(&digest.overview))?;
            out.part("profile", json(&digest.profile))?;
            out.part("counts", json(&out.counts))
        });
        written.context(CANNOT_WRITE)
    }

    /// The finished file is `Scratch::file`.
    pub fn finish(self) -> Result<Scratch> {
        self.db.execute_batch("COMMIT").context(CANNOT_WRITE)?;
        self.db.close().map_err(|(_, error)| error).context(CANNOT_WRITE)?;
        Ok(self.scratch)
    }
}

struct LayerWriter<'a> {
    db: &'a Connection,
    id: i64,
    /// Rows per table, by which a reader notices that some are missing.
    counts: BTreeMap<&'static str, usize>,
}

impl LayerWriter<'_> {
    fn table<'a, const N: usize>(
        &mut self,
        table: &'static str,
        rows: impl Iterator<Item = [Cell<'a>; N]>,
    ) -> Result<()> {
        self.counts.insert(table, rows::insert(self.db, table, self.id, rows)?);
        Ok(())
    }

    fn part(&self, name: &str, json: Cell) -> Result<()> {
        self.db.execute("INSERT INTO part VALUES (?1, ?2, ?3)", (self.id, name, json))?;
        Ok(())
    }

    fn names(&mut self, layer: &Layer) -> Result<()> {
        self.part("devices", json(&layer.devices))?;
        self.part("threads", json(&layer.threads))?;
        self.part("totals", json(&layer.totals))?;
        self.part("stated", json(&layer.stated))?;
        self.part("api", json(&layer.api))?;
        self.table(
            "kernel",
            layer.kernels.rows().iter().map(|kernel| {
                [
                    text(&kernel.name),
                    maybe(kernel.mangled.as_deref(), text),
                    text(&kernel.key),
                    text(&kernel.short),
                    text(kernel.class.word()),
                ]
            }),
        )?;
        self.table(
            "label",
            layer.labels.rows().iter().map(|label| {
                [
                    text(label.kind.word()),
                    text(&label.name),
                    maybe(label.shapes.as_deref(), text),
                    maybe(label.types.as_deref(), text),
                ]
            }),
        )?;
        self.table(
            "lane",
            layer.lanes.rows().iter().map(|lane| [int(lane.pid), id(lane.device), int(lane.stream)]),
        )?;
        self.table("variant", layer.variants.rows().iter().map(variant_row))
    }

    fn events(&mut self, events: &Events) -> Result<()> {
        self.table(
            "work",
            events.work.iter().map(|work| {
                let (lead, thread) = (int(work.start - work.call), maybe(work.thread, id));
                [
                    int(work.start),
                    int(work.duration),
                    lead,
                    int(work.call_ns),
                    thread,
                    int(work.correlation),
                    id(work.variant),
                    id(work.lane),
                    id(work.context),
                ]
            }),
        )?;
        self.table(
            "host_range",
            events.ranges.iter().map(|range| {
                [
                    int(range.start),
                    int(range.end - range.start),
                    id(range.label),
                    id(range.thread),
                    id(range.context),
                ]
            }),
        )?;
        self.table(
            "host_call",
            events.calls.iter().map(|call| {
                [
                    int(call.start),
                    int(call.end - call.start),
                    text(call.kind.word()),
                    id(call.thread),
                    id(call.context),
                ]
            }),
        )?;
        self.table(
            "memory_event",
            events.memory.iter().map(|event| {
                let (kind, address) = (text(event.kind.word()), int(event.address.cast_signed()));
                [
                    int(event.time),
                    int(event.is_alloc),
                    kind,
                    address,
                    int(event.bytes),
                    id(event.device),
                    id(event.thread),
                    id(event.context),
                ]
            }),
        )
    }

    fn counters(&mut self, layer: &Layer) -> Result<()> {
        self.table(
            "profiled",
            layer.profiled.iter().map(|launch| {
                let bound = maybe(launch.counters.bound().map(Bound::word), text);
                [
                    id(launch.variant),
                    id(launch.device),
                    int(launch.invocations),
                    json(&launch.rules),
                    json(&launch.counters),
                    bound,
                ]
            }),
        )?;
        self.table(
            "metric_name",
            layer
                .metric_names
                .rows()
                .iter()
                .map(|name| [text(&name.section), text(&name.name), text(&name.unit)]),
        )?;
        let metrics = layer
            .profiled
            .iter()
            .zip(1_i64..)
            .flat_map(|(launch, number)| launch.metrics.iter().map(move |metric| (number, metric)));
        self.table(
            "metric",
            metrics.map(|(launch, metric)| {
                [
                    int(launch),
                    id(metric.name),
                    maybe(metric.value, Cell::Real),
                    maybe(metric.text.as_deref(), text),
                ]
            }),
        )
    }

    fn derived(&mut self, derived: &Derived) -> Result<()> {
        self.part("steps", json(&derived.steps))?;
        self.table(
            "context",
            derived.contexts.table.rows().iter().map(|node| {
                [
                    id(node.parent),
                    maybe(node.label, id),
                    maybe(node.region, id),
                    maybe(node.operator, id),
                    maybe(node.module, id),
                ]
            }),
        )?;
        self.table(
            "tally",
            derived.tallies.iter().map(|tally| {
                [
                    id(tally.context),
                    id(tally.variant),
                    id(tally.device),
                    int(tally.steady),
                    int(tally.count),
                    int(tally.total_ns),
                ]
            }),
        )?;
        self.table(
            "visit",
            derived
                .visits
                .iter()
                .map(|visit| [id(visit.context), int(visit.steady), int(visit.calls), int(visit.host_ns)]),
        )
    }
}

fn variant_row(variant: &Variant) -> [Cell<'_>; 15] {
    let (activity, shape) = (&variant.activity, variant.activity.shape().copied().unwrap_or_default());
    let sides = |sides: Option<[u32; 3]>| [0, 1, 2].map(|axis| maybe(sides, |sides| int(sides[axis])));
    let ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]) = (sides(shape.grid), sides(shape.block));
    let (copy_kind, pageable) = match activity {
        Activity::Copy { kind, pageable, .. } => (Some(kind.word()), *pageable),
        _ => (None, None),
    };
    [
        text(activity.kind()),
        maybe(activity.kernel(), id),
        grid_x,
        grid_y,
        grid_z,
        block_x,
        block_y,
        block_z,
        maybe(shape.registers, int),
        maybe(shape.static_shared_bytes, int),
        maybe(shape.dynamic_shared_bytes, int),
        maybe(copy_kind, text),
        maybe(pageable, int),
        maybe(activity.bytes(), int),
        maybe((!variant.scope.is_empty()).then_some(&variant.scope), json),
    ]
}
