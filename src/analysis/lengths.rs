//! How long each step holds its program up.
//!
//! A segment's own length is the host's. A host that runs ahead is done early with some steps, and waits for them in a
//! later one. So a step counts from when the GPU is done with the earlier work, until both are done with the step.

use crate::model::*;
use rustc_hash::FxHashMap;

pub fn step_lengths(layer: &Layer) -> Table<SegmentId, Ns> {
    let segments = &layer.derived.segments.list;
    let mut spans = segments.map(|step| step.start..step.end);
    let mut has_begun = segments.map(|_| false);
    let mut latest_ends: FxHashMap<Pid, Ns> = FxHashMap::default();
    for work in &layer.events.work {
        let latest_end = latest_ends.entry(layer.lanes[work.lane].pid).or_insert(Ns::MIN);
        if let Some(id) = work.segment {
            let span = &mut spans[id];
            if !std::mem::replace(&mut has_begun[id], true) {
                span.start = span.start.max(*latest_end);
            }
            span.end = span.end.max(work.end());
        }
        *latest_end = work.end().max(*latest_end);
    }
    segments.iter().map(|(id, step)| step.gpu_ns.max(spans[id].end - spans[id].start)).collect()
}
