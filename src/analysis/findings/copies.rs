//! `pageable_copy`: transfers through pageable memory, priced against pinned ones in the same trace.
//! `exposed_copy`: transfers that set the pace, pinned or not.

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

/// Every program copies something, so this is a finding only where it is most of the time.
/// `pageable_ns` is what `pageable` claims of a unit.
pub fn exposed(case: &Case, pageable_ns: Ns) -> Option<Finding> {
    let (layer, judged) = (case.layer, case.judged);
    if 2 * (judged.exposed_copy_ns - pageable_ns) <= judged.total_ns() {
        return None;
    }
    let copies = case.mask.work(layer).filter_map(|work| match layer.activity(work.variant) {
        Activity::Copy { bytes, .. } => Some((work, bytes.unwrap_or(0))),
        _ => None,
    });
    let (longest, _) = copies.clone().max_by_key(|(work, _)| work.duration)?;
    let (count, bytes, ns) = copies.fold((0, 0_u64, 0), |sum, (work, bytes)| {
        (sum.0 + 1, sum.1.saturating_add(bytes), sum.2 + work.duration)
    });
    let saving_ns = ((judged.exposed_copy_ns - pageable_ns) as f64 * judged.units) as Ns;
    // The rest would be memsets.
    if 2 * ns < saving_ns {
        return None;
    }
    let place = Place::of(layer, longest);
    let message =
        format!("copies run for {} with no kernel beside them", units::time(judged.exposed_copy_ns));
    let rate = (bytes > 0).then(|| format!(" at {}", units::bandwidth(bytes as f64 / ns.max(1) as f64)));
    let evidence = format!(
        "{}{}; the longest is {}{}.",
        case.count(count, "copy"),
        rate.unwrap_or_default(),
        layer.short_name(longest.variant),
        place.suffix()
    );
    let fix = "Keep the data on the GPU, send less of it (a narrower type), or copy the next batch on another stream.";
    Some(case.finding(Code::ExposedCopy, &place, saving_ns.min(ns), [message, evidence, fix.to_owned()]))
}
