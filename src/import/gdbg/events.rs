//! gdbg's launches, transfers, regions, allocations and metrics. All are of one device and one thread.

use super::Parts;
use super::operators::Owners;
use crate::import::database::{Cell, Database};
use crate::ingest::{Anomaly, MemoryChange};
use crate::limits;
use crate::model::*;
use anyhow::Result;
use rustc_hash::FxHashMap;

/// gdbg keeps no process, thread or device.
const UNKNOWN: u32 = 0;

/// The launch without a start that gdbg writes for each profiled kernel, by its part and that kernel.
type Untimed = FxHashMap<(usize, KernelId), Total>;

/// Adds work, or a total where it has no start. Returns that total.
fn add(
    parts: &mut Parts,
    part: usize,
    variant: Variant,
    [start, duration, stream]: [Cell; 3],
    correlation: u32,
) -> Result<Option<Total>> {
    let gpu = &mut parts.list[part].builder.gpu;
    let time = if start.is_null() { 0 } else { start.ns().unwrap_or(Ns::MIN) };
    let ns = duration.ns().unwrap_or(-1);
    if !gpu.accepts(time, ns) {
        return Ok(None);
    }
    let variant = gpu.scoped_variant(variant.activity, variant.scope);
    if start.is_null() {
        let device = gpu.device(UNKNOWN);
        let total_ns = limits::add_total(&mut parts.all_ns, 1, ns as f64)?;
        let total = Total { variant, device, count: 1, total_ns };
        gpu.totals.push(total);
        return Ok(Some(total));
    }
    let lane = gpu.lane(UNKNOWN, UNKNOWN, stream.integer().unwrap_or(0));
    gpu.work(time, ns, variant, lane, correlation);
    Ok(None)
}

fn launches(db: &Database, parts: &mut Parts, owners: &Owners) -> Result<Untimed> {
    let mut untimed = Untimed::default();
    let columns = [
        "id",
        "layer_id",
        "kernel_name",
        "start_us",
        "duration_us",
        "stream_id",
        "correlation_id",
        "grid_x",
        "grid_y",
        "grid_z",
        "block_x",
        "block_y",
        "block_z",
    ];
    db.scan_cells(
        "launches",
        columns,
        |[id, layer, name, start, duration, stream, correlation, dimensions @ ..]| {
            let part = parts.position(layer.integer());
            let gpu = &mut parts.list[part].builder.gpu;
            let Some(name) = name.bytes() else {
                gpu.anomalies.count(Anomaly::LostGpuEvent);
                return Ok(());
            };
            let side = |at: usize| dimensions[at].integer().filter(|side| *side > 0);
            let sides = |at| Some([side(at)?, side(at + 1)?, side(at + 2)?]);
            let kernel = gpu.kernel(name)?;
            let shape = Shape { grid: sides(0), block: sides(3), ..Shape::default() };
            let variant = Variant {
                scope: owners.scope(part, id.integer(), name),
                ..Activity::Kernel { kernel, shape }.into()
            };
            let total =
                add(parts, part, variant, [start, duration, stream], correlation.integer().unwrap_or(0))?;
            untimed.extend(total.map(|total| ((part, kernel), total)));
            Ok(())
        },
    )?;
    Ok(untimed)
}

fn transfers(db: &Database, parts: &mut Parts) -> Result<()> {
    let columns = ["layer_id", "kind", "bytes", "start_us", "duration_us", "stream_id"];
    db.scan_cells("transfers", columns, |[layer, kind, bytes, times @ ..]| {
        // gdbg calls every copy `Peer` that is none of its three kinds, copies within a device among them.
        let kind = kind.text().and_then(|word| word.parse().ok()).unwrap_or(CopyKind::Unknown);
        let bytes = bytes.integer().filter(|bytes| *bytes < limits::COPY_BYTES);
        let variant = Activity::Copy { kind, pageable: None, bytes }.into();
        add(parts, parts.position(layer.integer()), variant, times, 0).map(drop)
    })
}

fn host_events(db: &Database, parts: &mut Parts) -> Result<()> {
    db.scan_cells(
        "regions",
        ["layer_id", "name", "start_us", "duration_us"],
        |[layer, name, start, duration]| {
            let host = &mut parts.builder(layer.integer()).host;
            let label = host.nvtx_label(name.bytes().unwrap_or_default())?;
            let thread = host.thread(UNKNOWN, UNKNOWN.into());
            let start = start.ns().unwrap_or(Ns::MIN);
            host.range(label, thread, start, duration.ns().map(|ns| start.saturating_add(ns)));
            Ok(())
        },
    )?;
    let mut time = 0;
    db.scan_cells(
        "allocations",
        ["layer_id", "op", "address", "bytes", "start_us"],
        |[layer, op, address, bytes, start]| {
            let host = &mut parts.builder(layer.integer()).host;
            let Some((address, bytes)) = address.integer::<i64>().zip(bytes.integer()) else {
                host.anomalies.count(Anomaly::LostHostEvent);
                return Ok(());
            };
            // Without a time, an event keeps its place in the order.
            time = start.ns().unwrap_or(time);
            let change = MemoryChange {
                is_alloc: op.bytes() == Some(b"alloc"),
                kind: MemoryKind::Device,
                address: address as u64,
                bytes,
            };
            let thread = host.thread(UNKNOWN, UNKNOWN.into());
            host.memory(time, change, UNKNOWN, thread, 0);
            Ok(())
        },
    )
}

fn metrics(db: &Database, parts: &mut Parts, untimed: &Untimed) -> Result<()> {
    let columns = [
        "layer_id",
        "kernel_name",
        "occupancy_pct",
        "compute_throughput_pct",
        "memory_throughput_pct",
        "registers_per_thread",
        "shared_mem_static_bytes",
        "shared_mem_dynamic_bytes",
        "l2_hit_rate_pct",
        "achieved_bandwidth_gb_s",
        "peak_bandwidth_gb_s",
    ];
    db.scan_cells("metrics", columns, |[layer, name, values @ ..]| {
        let part = parts.position(layer.integer());
        let gpu = &mut parts.list[part].builder.gpu;
        let kernel = gpu.kernel(name.bytes().unwrap_or_default())?;
        let launch = untimed.get(&(part, kernel));
        let [occupancy, compute, memory, registers, static_shared, dynamic_shared, l2, achieved, peak] =
            values;
        let counters = Counters {
            duration_ns: launch.map(|launch| launch.total_ns),
            occupancy_pct: occupancy.real(),
            compute_throughput_pct: compute.real(),
            memory_throughput_pct: memory.real(),
            registers_per_thread: registers.integer(),
            shared_mem_static_bytes: static_shared.integer(),
            shared_mem_dynamic_bytes: dynamic_shared.integer(),
            l2_hit_rate_pct: l2.real(),
            achieved_bandwidth_gb_s: achieved.real(),
            peak_bandwidth_gb_s: peak.real(),
            ..Counters::default()
        };
        let variant = launch.map_or_else(
            || gpu.variant(Activity::Kernel { kernel, shape: Shape::default() }),
            |launch| launch.variant,
        );
        let device = gpu.device(UNKNOWN);
        gpu.profiled.push(Profiled {
            variant,
            device,
            invocations: 1,
            counters,
            metrics: Vec::new(),
            rules: Vec::new(),
        });
        Ok(())
    })
}

pub fn read(db: &Database, parts: &mut Parts, owners: &Owners) -> Result<()> {
    let untimed = launches(db, parts, owners)?;
    transfers(db, parts)?;
    host_events(db, parts)?;
    metrics(db, parts, &untimed)
}
