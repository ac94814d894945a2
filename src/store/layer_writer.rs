//! Turns one layer into rows.

use super::format::StoredMessage;
use super::rows::{self, id, int, json, maybe, text};
use crate::model::*;
use crate::sqlite::Cell;
use anyhow::Result;
use rusqlite::Connection;
use serde::Serialize;
use std::collections::BTreeMap;

pub struct LayerWriter<'a> {
    db: &'a Connection,
    id: i64,
    /// Rows per table, by which a reader notices that some are missing.
    counts: BTreeMap<&'static str, usize>,
}

impl<'a> LayerWriter<'a> {
    pub fn new(db: &'a Connection, id: i64) -> Self {
        Self { db, id, counts: BTreeMap::new() }
    }

    pub fn write(mut self, layer: &Layer) -> Result<()> {
        self.names(layer)?;
        self.events(&layer.events)?;
        self.counters(layer)?;
        self.derived(layer)?;
        self.part("counts", &self.counts)
    }

    pub fn part(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.db.execute("INSERT INTO part VALUES (?1, ?2, ?3)", (self.id, name, json(value)?))?;
        Ok(())
    }

    /// A part that most layers have no entries for, and so lack.
    fn list_if_any<T: Serialize>(&self, name: &str, list: &[T]) -> Result<()> {
        if list.is_empty() { Ok(()) } else { self.part(name, &list) }
    }

    fn table<'c, T, const N: usize>(
        &mut self,
        table: &'static str,
        items: impl IntoIterator<Item = T>,
        row: impl FnMut(T) -> [Cell<'c>; N],
    ) -> Result<()> {
        let mut all = items.into_iter().map(row).fuse();
        let count = rows::insert(self.db, table, self.id, N, &mut |cells, most| {
            all.by_ref().take(most).for_each(|row| cells.extend_from_slice(&row));
        })?;
        self.counts.insert(table, count);
        Ok(())
    }

    fn names(&mut self, layer: &Layer) -> Result<()> {
        self.part("devices", &layer.devices)?;
        self.part("threads", &layer.threads)?;
        self.part("totals", &layer.totals)?;
        self.part("stated", &layer.stated)?;
        self.part("api", &layer.api)?;
        self.table("kernel", layer.kernels.rows(), |kernel| {
            let mangled = maybe(kernel.mangled.as_deref(), text);
            [text(&kernel.name), mangled, text(&kernel.key), text(&kernel.short), text(kernel.class.word())]
        })?;
        self.table("label", layer.labels.rows(), |label| {
            [
                text(label.kind.word()),
                text(&label.name),
                maybe(label.shapes.as_deref(), text),
                maybe(label.types.as_deref(), text),
                maybe(label.detail.as_deref(), text),
            ]
        })?;
        self.table("site", layer.sites.rows(), |site| [maybe(site.parent, id), id(site.label)])?;
        self.table("lane", layer.lanes.rows(), |lane| [int(lane.pid), id(lane.device), int(lane.stream)])?;
        self.list_if_any("messages", &messages(layer))?;
        let variants = layer.variants.rows();
        let scopes = variants.iter().map(|own| (!own.scope.is_empty()).then(|| json(&own.scope)).transpose());
        let scopes: Vec<Option<String>> = scopes.collect::<Result<_>>()?;
        self.table("variant", variants.iter().zip(&scopes), |(own, scope)| variant_row(own, scope.as_deref()))
    }

    fn events(&mut self, events: &Events) -> Result<()> {
        self.list_if_any("tolls", &events.tolls)?;
        self.list_if_any("readings", &events.readings)?;
        self.list_if_any("pools", &events.pools)?;
        self.table("work", &events.work, |work| {
            [
                int(work.start),
                int(work.duration),
                int(work.start - work.call),
                int(work.call_ns),
                maybe(work.thread, id),
                int(work.correlation),
                id(work.variant),
                id(work.lane),
                id(work.context),
            ]
        })?;
        self.table("host_range", &events.ranges, |range| {
            let duration = int(range.end - range.start);
            [int(range.start), duration, id(range.label), id(range.thread), id(range.context)]
        })?;
        self.table("host_call", &events.calls, |call| {
            [
                int(call.start),
                int(call.end - call.start),
                text(call.kind.word()),
                id(call.thread),
                id(call.context),
                maybe(call.site, id),
            ]
        })?;
        self.table("memory_event", &events.memory, |event| {
            [
                int(event.time),
                int(event.is_alloc),
                text(event.kind.word()),
                int(event.address.cast_signed()),
                int(event.bytes),
                id(event.device),
                id(event.thread),
                id(event.context),
                maybe(event.site, id),
            ]
        })?;
        self.table("host_sample", &events.samples, |sample| {
            [
                int(sample.start),
                int(sample.end - sample.start),
                id(sample.thread),
                maybe(sample.site, id),
                int(sample.is_running),
                id(sample.context),
            ]
        })?;
        self.table("pause", &events.pauses, |pause| {
            [
                int(pause.start),
                int(pause.end - pause.start),
                text(pause.kind.word()),
                id(pause.thread),
                maybe(pause.site, id),
                maybe(pause.reason.as_deref(), text),
                id(pause.context),
            ]
        })?;
        self.table("event_call", &events.event_calls, |call| {
            let event = int(call.event.cast_signed());
            [int(call.time), text(call.action.word()), id(call.thread), event, maybe(call.stream, int)]
        })
    }

    fn counters(&mut self, layer: &Layer) -> Result<()> {
        let texts = layer.profiled.iter().map(|launch| Ok([json(&launch.rules)?, json(&launch.counters)?]));
        let texts: Vec<[String; 2]> = texts.collect::<Result<_>>()?;
        self.table("profiled", layer.profiled.iter().zip(&texts), |(launch, [rules, counters])| {
            [
                id(launch.variant),
                id(launch.device),
                int(launch.invocations),
                text(rules),
                text(counters),
                maybe(launch.counters.bound().map(Bound::word), text),
            ]
        })?;
        self.table("counter_sample", &layer.events.counter_samples, |CounterSample { device, period }| {
            let hundredths = |pct: f64| int((100.0 * pct).round() as i64);
            let [dram, issue, tensor, fp64, l1, sms] =
                period.loads.to_array().map(|pct| maybe(pct, hundredths));
            [int(period.start), int(period.duration()), id(*device), dram, issue, tensor, fp64, l1, sms]
        })?;
        self.table("metric_name", layer.metric_names.rows(), |name| {
            [text(&name.section), text(&name.name), text(&name.unit)]
        })?;
        let numbered = layer.profiled.iter().zip(1_i64..);
        let metrics =
            numbered.flat_map(|(launch, number)| launch.metrics.iter().map(move |own| (number, own)));
        self.table("metric", metrics, |(launch, metric)| {
            let value = maybe(metric.value, Cell::Real);
            [int(launch), id(metric.name), value, maybe(metric.text.as_deref(), text)]
        })
    }

    fn derived(&mut self, layer: &Layer) -> Result<()> {
        let derived = &layer.derived;
        self.table("step_kind", derived.segments.kinds.rows(), |kind| {
            [text(&kind.name), maybe(kind.region.as_deref(), text), int(kind.region_encloses)]
        })?;
        let numbers = derived.segments.numbers();
        self.table(
            "segment",
            derived.segments.list.rows().iter().zip(numbers.rows()),
            |(segment, number)| {
                [
                    int(segment.pid),
                    int(segment.start),
                    int(segment.wall_ns()),
                    maybe(segment.kind, id),
                    text(segment.state.word()),
                    int(segment.gpu_ns),
                    int(segment.launches),
                    int(segment.syncs),
                    maybe(*number, int),
                ]
            },
        )?;
        let numbered = Numbered::of(layer);
        if !numbered.0.is_empty() {
            self.list_if_any("outline", &outline(layer, &numbered))?;
        }
        let layer_id = self.id;
        self.table("numbered", numbered.0, |member| {
            let family = rows::whole_id(layer_id, member.family.number());
            [int(family), int(member.pid), int(member.start), id(member.label)]
        })?;
        self.table("context", derived.contexts.table.rows(), |node| {
            [
                id(node.parent),
                maybe(node.label, id),
                maybe(node.region, id),
                maybe(node.operator, id),
                maybe(node.module, id),
                maybe(node.source(), id),
            ]
        })?;
        self.table("tally", &derived.tallies, |tally| {
            let [kind, state] = standing(tally.standing);
            [
                id(tally.context),
                id(tally.variant),
                id(tally.device),
                kind,
                state,
                int(tally.count),
                int(tally.total_ns),
            ]
        })?;
        self.table("visit", &derived.visits, |visit| {
            let [kind, state] = standing(visit.standing);
            [id(visit.context), kind, state, int(visit.calls), int(visit.host_ns)]
        })
    }
}

fn messages(layer: &Layer) -> Vec<StoredMessage> {
    let stored = |(id, variant): (VariantId, &Variant)| {
        let message = variant.message.as_ref()?;
        Some(StoredMessage(id, message.clone(), message.bus_factor()))
    };
    layer.variants.iter().filter_map(stored).collect()
}

/// The runs of labels that sums can refer to: all but the numbered regions that are summed up under their family.
fn outline(layer: &Layer, numbered: &Numbered) -> Vec<std::ops::Range<usize>> {
    let mut is_needed = layer.labels.map(|_| true);
    for member in &numbered.0 {
        is_needed[member.label] = false;
    }
    for label in layer.derived.contexts.table.rows().iter().filter_map(|node| node.label) {
        is_needed[label] = true;
    }
    let mut runs = Vec::new();
    let mut start = 0;
    for alike in is_needed.rows().chunk_by(|one, next| one == next) {
        if alike[0] {
            runs.push(start..start + alike.len());
        }
        start += alike.len();
    }
    runs
}

fn standing(standing: Option<Standing>) -> [Cell<'static>; 2] {
    [maybe(standing.and_then(|own| own.kind), id), maybe(standing.map(|own| own.state.word()), text)]
}

fn sides(sides: Option<[u32; 3]>) -> [Cell<'static>; 3] {
    [0, 1, 2].map(|axis| maybe(sides, |sides| int(sides[axis])))
}

/// `scope` is the variant's, as JSON.
fn variant_row<'a>(variant: &Variant, scope: Option<&'a str>) -> [Cell<'a>; 16] {
    let activity = &variant.activity;
    let shape = activity.shape().copied().unwrap_or_default();
    let [grid_x, grid_y, grid_z] = sides(shape.grid);
    let [block_x, block_y, block_z] = sides(shape.block);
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
        maybe(scope, text),
        maybe(variant.site, id),
    ]
}
