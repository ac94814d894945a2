//! The events of PyTorch's `profile_memory`: its allocator's blocks, and the requests that it could not meet.
//! Our own export has the driver's blocks in the same form.

use super::event::{Event, integer, nanoseconds, track};
use super::kineto::thread;
use crate::ingest::{Action, Anomaly, Builder, MemoryChange, Moment, TensorReport};
use crate::model::MemoryKind;
use std::collections::BTreeMap;

/// `c10::DeviceType::CUDA` and `HIP`. Builds for ROCm write either.
const GPU_TYPES: [i64; 2] = [1, 6];

#[derive(Default)]
pub struct Reader {
    /// For each device, all that was allocated before its earliest event, as one block without an address.
    earlier: BTreeMap<u32, TensorReport>,
}

fn add_block(report: TensorReport, kind: MemoryKind, builder: &mut Builder) {
    let TensorReport { moment, address, bytes, .. } = report;
    let change = MemoryChange { is_alloc: report.action == Action::Allocate, kind, address, bytes };
    builder.host.memory(moment.time, change, report.device, moment.thread, 0);
}

fn add(report: TensorReport, builder: &mut Builder) {
    builder.host.tensor(report);
    if report.action != Action::Refuse {
        add_block(report, MemoryKind::Tensor, builder);
    }
}

impl Reader {
    pub fn read(&mut self, event: &Event, builder: &mut Builder) {
        let args = &event.args;
        let is_refusal = event.name == b"[OutOfMemory]";
        let is_on_gpu = integer(args.device_type).is_some_and(|own| GPU_TYPES.contains(&own));
        let is_driver_s = event.name == b"[driver memory]";
        if !is_on_gpu || !(is_refusal || is_driver_s || event.name == b"[memory]") {
            return;
        }
        let (Some(time), Some(change)) = (nanoseconds(event.ts), integer::<i64>(args.bytes)) else {
            return builder.host.anomalies.count(Anomaly::LostHostEvent);
        };
        let report = TensorReport {
            moment: Moment { time, thread: thread(event, builder, track(event.pid) as u32) },
            device: integer(args.device).unwrap_or(0),
            site: None,
            action: match change {
                _ if is_refusal => Action::Refuse,
                1.. => Action::Allocate,
                _ => Action::Free,
            },
            address: integer(args.address).unwrap_or(0),
            bytes: change.unsigned_abs(),
            reserved_bytes: integer(args.total_reserved),
        };
        if is_driver_s {
            let kind = if report.address == 0 { MemoryKind::Static } else { MemoryKind::Device };
            return add_block(report, kind, builder);
        }
        add(report, builder);

        let before = integer::<i64>(args.total_allocated)
            .and_then(|total| total.checked_sub(if is_refusal { 0 } else { change }));
        let moment = Moment { time: time.saturating_sub(1), ..report.moment };
        let is_earliest =
            self.earlier.get(&report.device).is_none_or(|known| moment.time < known.moment.time);
        if let Some(before) = before
            && is_earliest
        {
            let bytes = before.max(0).unsigned_abs();
            self.earlier.insert(
                report.device,
                TensorReport { moment, action: Action::Allocate, address: 0, bytes, ..report },
            );
        }
    }

    pub fn finish(self, builder: &mut Builder) {
        self.earlier.into_values().filter(|report| report.bytes > 0).for_each(|report| add(report, builder));
    }
}
