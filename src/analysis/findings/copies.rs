//! `pageable_copy`: transfers through pageable memory, priced against pinned ones in the same trace.

use super::place::{Place, Regions};
use super::{Case, Code, Finding};
use crate::analysis::gaps::LARGE_BYTES;
use crate::analysis::split::Union;
use crate::model::*;
use crate::units;
use std::collections::BTreeMap;

/// Bytes per nanosecond of large pinned copies: as seen in the trace, else as probed on the card.
fn pinned_rate(layer: &Layer) -> Option<f64> {
    let (mut bytes, mut ns) = (0.0, 0.0);
    for tally in &layer.derived.tallies {
        if let Activity::Copy { pageable: Some(false), bytes: Some(size @ LARGE_BYTES..), kind } =
            layer.activity(tally.variant)
            && matches!(kind, CopyKind::HostToDevice | CopyKind::DeviceToHost)
        {
            (bytes, ns) = (bytes + *size as f64 * tally.count as f64, ns + tally.total_ns as f64);
        }
    }
    (ns > 0.0)
        .then(|| bytes / ns)
        .or_else(|| layer.devices.rows().iter().find_map(|device| device.measured?.pinned_h2d_gb_s))
}

/// `staging_ns` is, per region, the idle time in which the driver staged its copies.
pub fn pageable(case: &Case, staging_ns: &[Ns]) -> Vec<Finding> {
    let (layer, regions) = (case.layer, Regions::new(case.layer));
    // Per region: the copies, their bytes, their time, and the part of it that nothing earlier covers.
    let mut sums: BTreeMap<usize, (Place, u64, u64, Ns, Ns)> = BTreeMap::new();
    let mut busy = layer.devices.map(|_| Union::default());
    for work in case.mask.work(layer) {
        let exposed_ns = busy[layer.device_of(work)].add(work.start, work.end());
        if let Activity::Copy { pageable: Some(true), bytes: Some(bytes @ LARGE_BYTES..), .. } =
            layer.activity(work.variant)
        {
            let sum =
                sums.entry(regions.of[work.context]).or_insert((regions.place(work.context), 0, 0, 0, 0));
            sum.0.offer(work.duration, work.context, Some((work.start, work.end())));
            *sum =
                (sum.0, sum.1 + 1, sum.2.saturating_add(*bytes), sum.3 + work.duration, sum.4 + exposed_ns);
        }
    }
    let pinned = pinned_rate(layer);
    let finding = |(region, (place, count, bytes, ns, exposed_ns)): (usize, (Place, u64, u64, Ns, Ns))| {
        let size = units::bytes((bytes as f64 / case.judged.units) as u64);
        let size = if case.judged.per_step { format!("{size} per step") } else { size };
        let message = format!("{} copies {size} through pageable memory", place.subject());
        let rate =
            format!("{} at {}", case.count(count, "copy"), units::bandwidth(bytes as f64 / ns.max(1) as f64));
        let (saving_ns, evidence) = match pinned {
            Some(pinned) => (
                ns - (bytes as f64 / pinned) as Ns,
                format!("{rate}; pinned ones reach {} here.", units::bandwidth(pinned)),
            ),
            None => (ns, format!("{rate}. The saving is all their time: pinned copies can overlap kernels.")),
        };
        let evidence = match staging_ns[region] {
            0 => evidence,
            ns => {
                format!("{evidence} The GPU also idles for {} while the driver stages them.", case.time(ns))
            }
        };
        let fix = "Use pinned memory (cudaMallocHost; pin_memory=True with non_blocking=True).".to_owned();
        case.finding(
            Code::PageableCopy,
            &place,
            saving_ns.clamp(0, exposed_ns) + staging_ns[region],
            [message, evidence, fix],
        )
    };
    sums.into_iter().map(finding).collect()
}
