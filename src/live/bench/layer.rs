//! A measurement as a `bench` layer: the timed launches, and the transfers and allocations around them.

use super::outcome::{Measurement, variant_names};
use crate::ingest::{Builder, MemoryChange};
use crate::live::cuda::Entry;
use crate::live::readings::{Own, attach_readings};
use crate::live::spec::Plan;
use crate::model::{Activity, Layer, LayerInfo, Shape, Source};
use crate::units;
use anyhow::Result;

pub fn layer(plan: &Plan, measurement: &Measurement) -> Result<Layer> {
    let mut builder = Builder::default();
    let card = &measurement.card;
    let pid = std::process::id();
    let gpu = &mut builder.gpu;
    let device = card.device.index;
    gpu.known_devices.insert(device, card.device.clone());
    let lane = gpu.lane(pid, device, 0);
    let thread = builder.host.thread(pid, pid.into());
    let names = variant_names(plan, Some(measurement));
    for (index, timed) in &measurement.timed {
        let case = &plan.cases[*index];
        // Outside a sweep the kernel has its own name, and so pairs up with itself in any other session.
        let name = if case.swept.is_empty() { &timed.symbol } else { &names[*index] };
        let shape = Shape {
            grid: Some(case.launch.grid),
            block: Some(case.launch.block),
            registers: Some(timed.resources.registers_per_thread),
            static_shared_bytes: Some(timed.resources.static_shared_bytes),
            dynamic_shared_bytes: Some(case.launch.shared_bytes),
        };
        let kernel = gpu.kernel(name.as_bytes())?;
        let variant = gpu.variant(Activity::Kernel { kernel, shape });
        for sample in &timed.samples {
            if gpu.accepts(sample.start, sample.duration) {
                gpu.work(sample.start, sample.duration, variant, lane, 0);
            }
        }
    }
    for entry in &measurement.ledger {
        match *entry {
            Entry::Memory { time, is_alloc, kind, address, bytes } => {
                builder.host.memory(time, MemoryChange { is_alloc, kind, address, bytes }, device, thread, 0);
            }
            Entry::Transfer { start, duration, kind, bytes } => {
                let variant = gpu.variant(Activity::Copy { kind, pageable: Some(true), bytes: Some(bytes) });
                gpu.work(start, duration, variant, lane, 0);
            }
        }
    }
    let info = LayerInfo {
        driver_version: card.driver_version.clone(),
        cuda_version: Some(units::cuda_version(card.cuda_version)),
        warnings: measurement.warnings.clone(),
        ..LayerInfo::new(Source::Bench)
    };
    let mut layer = builder.finish(info, "this bench", "Try --timer events.")?;
    let own = Own { pids: [measurement.pid].into(), most_at_once: 1, started: None };
    attach_readings(&mut layer, measurement.log.as_slice(), &own, 0);
    Ok(layer)
}
