//! `streams`: what each stream ran, and how much of the time. `stream-graph`: the same over time.

use super::Window;
use crate::analysis::split::Union;
use crate::model::*;
use crate::query::piece::{Gpu, origin_ns};
use crate::query::sum::Sum;
use crate::query::{Inquiry, Listing, Need};
use crate::store::Depth;
use crate::units::share;
use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

#[derive(Serialize)]
pub struct Streams {
    pub streams: Listing<StreamRow>,
}

#[derive(Serialize)]
pub struct StreamRow {
    #[serde(flatten)]
    pub gpu: Gpu,
    pub pid: u32,
    pub stream: i64,
    pub busy_ns: Ns,
    /// Of its device's span.
    pub busy_pct: f64,
    pub launches: u64,
    pub transfers: u64,
    /// The short name of the work with the most time.
    pub largest: String,
}

#[derive(Serialize)]
pub struct StreamGraph {
    pub origin_ns: Ns,
    pub start_ns: Ns,
    pub end_ns: Ns,
    pub column_ns: Ns,
    pub lanes: Listing<LaneRow>,
}

#[derive(Serialize)]
pub struct LaneRow {
    #[serde(flatten)]
    pub stream: StreamRow,
    /// For each column: how long the stream was busy, and with what most of all.
    pub columns_busy_ns: Vec<Ns>,
    pub columns: Vec<Option<Load>>,
}

worded_enum! {
    Load { Compute = "compute", Comm = "comm", ToDevice = "H2D", ToHost = "D2H", Copy = "copy" }
}

const LOADS: [Load; 5] = [Load::Compute, Load::Comm, Load::ToDevice, Load::ToHost, Load::Copy];

fn load(layer: &Layer, variant: VariantId) -> Load {
    match layer.activity(variant) {
        Activity::Kernel { .. } if layer.class_of(variant) == Some(Class::Comm) => Load::Comm,
        Activity::Kernel { .. } | Activity::Graph => Load::Compute,
        Activity::Copy { kind: CopyKind::HostToDevice | CopyKind::UnifiedToDevice, .. } => Load::ToDevice,
        Activity::Copy { kind: CopyKind::DeviceToHost | CopyKind::UnifiedToHost, .. } => Load::ToHost,
        _ => Load::Copy,
    }
}

/// What a stream ran.
#[derive(Default)]
struct Content<'a> {
    launches: u64,
    transfers: u64,
    ns_by_name: BTreeMap<Cow<'a, str>, Ns>,
}

/// A stream's row of the graph so far.
struct Drawing {
    until: Ns,
    /// The time of each load. Empty for a stream that is not shown.
    columns: Vec<[Ns; LOADS.len()]>,
}

/// The streams of `work`, the busiest first. Only time within `(from, to)` counts.
fn rows<'a>(
    layer: &Layer,
    work: impl Iterator<Item = &'a Work>,
    (from, to): (Ns, Ns),
) -> Vec<(LaneId, StreamRow)> {
    let mut busy = layer.lanes.map(|_| Union::default());
    let mut first_starts = layer.devices.map(|_| Ns::MAX);
    let mut last_ends = layer.devices.map(|_| Ns::MIN);
    let mut sums: FxHashMap<(LaneId, VariantId), Sum> = FxHashMap::default();
    for work in work {
        let start = work.start.max(from);
        let end = work.end().min(to);
        let device = layer.device_of(work);
        busy[work.lane].add(start, end);
        first_starts[device] = first_starts[device].min(start);
        last_ends[device] = last_ends[device].max(end);
        sums.entry((work.lane, work.variant)).or_default().add(1, end - start);
    }
    let mut contents = layer.lanes.map(|_| Content::default());
    for ((lane, variant), sum) in sums {
        let content = &mut contents[lane];
        if layer.kernel_of(variant).is_some() {
            content.launches += sum.count;
        } else if layer.activity(variant).is_copy() {
            content.transfers += sum.count;
        }
        *content.ns_by_name.entry(layer.short_name(variant)).or_default() += sum.ns;
    }
    let rows = contents.iter().filter_map(|(id, content)| {
        let lane = layer.lanes[id];
        let (largest, _) = content.ns_by_name.iter().max_by_key(|(_, ns)| **ns)?;
        let row = StreamRow {
            gpu: Gpu::of(layer, lane.device),
            pid: lane.pid as u32,
            stream: lane.stream,
            busy_ns: busy[id].total_ns,
            busy_pct: share(busy[id].total_ns, last_ends[lane.device] - first_starts[lane.device]),
            launches: content.launches,
            transfers: content.transfers,
            largest: largest.to_string(),
        };
        Some((id, row))
    });
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by_key(|(_, row)| Reverse(row.busy_ns));
    rows
}

pub fn streams(inquiry: &Inquiry) -> Result<Streams> {
    let data = inquiry.data(Need::Timeline, Depth::Events)?;
    let rows = rows(&data.layer, data.mask.work(&data.layer), (Ns::MIN, Ns::MAX));
    Ok(Streams { streams: inquiry.list(rows.into_iter().map(|(_, row)| row)) })
}

pub fn stream_graph(inquiry: &Inquiry, width: usize, window: Window) -> Result<StreamGraph> {
    let data = inquiry.data(Need::Timeline, Depth::Events)?;
    let layer = &data.layer;
    let origin_ns = origin_ns(&data.layer);
    let selected = data.mask.work(layer).filter(|work| window.touches(origin_ns, work));
    let (from, to) = window.bounds(origin_ns);
    let start_ns = selected.clone().next().map_or(origin_ns, |work| work.start.max(from));
    let end_ns = selected.clone().map(Work::end).max().map_or(start_ns, |end| end.min(to));
    let column_ns = ((end_ns - start_ns) as u64).div_ceil(width as u64).max(1) as Ns;

    let mut shown = inquiry.list(rows(layer, selected.clone(), (from, to)));
    shown.rows.sort_by_key(|(_, row)| (row.gpu, row.pid, row.stream));
    let mut lanes = layer.lanes.map(|_| Drawing { until: start_ns, columns: Vec::new() });
    for (lane, _) in shown.iter() {
        lanes[*lane].columns = vec![[0; LOADS.len()]; width];
    }
    for work in selected {
        let Drawing { until: drawn_until, columns } = &mut lanes[work.lane];
        let mut at = work.start.max(*drawn_until) - start_ns;
        let end = work.end().min(end_ns) - start_ns;
        *drawn_until = work.end().max(*drawn_until);
        while let Some(column) = columns.get_mut((at / column_ns) as usize)
            && at < end
        {
            let until = end.min((at / column_ns + 1) * column_ns);
            column[load(layer, work.variant) as usize] += until - at;
            at = until;
        }
    }
    let most =
        |column: &[Ns; 5]| column.iter().zip(LOADS).filter(|(ns, _)| **ns > 0).max().map(|(_, load)| load);
    let lanes = shown.map(|(lane, stream)| LaneRow {
        stream,
        columns_busy_ns: lanes[lane].columns.iter().map(|column| column.iter().sum()).collect(),
        columns: lanes[lane].columns.iter().map(most).collect(),
    });
    Ok(StreamGraph { origin_ns, start_ns, end_ns, column_ns, lanes })
}
