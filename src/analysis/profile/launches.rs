//! The selected work as the host launched it, with what each piece cost the GPU and the host.

use super::slots::Slots;
use crate::analysis::mask::Mask;
use crate::model::*;
use rustc_hash::FxHashMap;

#[derive(Clone, Copy)]
pub struct Launch {
    /// A position in `Slots::sorts`.
    pub sort: u32,
    /// Whether the call of the launch before it made this one too.
    pub is_replayed: bool,
    /// The time that it adds to its stream.
    pub ns: Ns,
    /// The rest of its duration.
    pub overlap_ns: f32,
    /// The host's time since the launch call before it, without its waits for the GPU.
    pub lead_ns: f32,
}

/// For each piece of work, how long it ran beside earlier work of its stream. With programmatic dependent launch, a
/// kernel starts early and waits inside.
fn overlaps(layer: &Layer) -> Vec<f32> {
    let mut busy_until = layer.lanes.map(|_| Ns::MIN);
    let overlap = |work: &Work| {
        let until = &mut busy_until[work.lane];
        let overlap_ns = (*until).clamp(work.start, work.end()) - work.start;
        *until = work.end().max(*until);
        overlap_ns as f32
    };
    layer.events.work.iter().map(overlap).collect()
}

/// One process's way from launch to launch.
#[derive(Default)]
struct Host<'a> {
    latest: Option<&'a Work>,
    /// Those that have not ended, the next one last.
    syncs: Vec<&'a HostCall>,
}

impl<'a> Host<'a> {
    /// Returns its own time on the way.
    fn go_to(&mut self, next: &'a Work) -> Ns {
        let Some(latest) = self.latest.replace(next) else { return 0 };
        let start = latest.call_end();
        let mut own_ns = next.call - start;
        while let Some(sync) = self.syncs.pop_if(|sync| sync.start < next.call) {
            own_ns -= (sync.end.min(next.call) - sync.start.max(start)).max(0);
        }
        if next.thread.is_some() { own_ns.max(0) } else { 0 }
    }
}

/// An empty list for each step, with room for just the selected launches of a steady one.
pub fn lists_by_step(layer: &Layer, mask: &Mask) -> Table<SegmentId, Vec<Launch>> {
    let steps = &layer.derived.segments.list;
    let mut counts = steps.map(|_| 0);
    for step in mask.work(layer).filter_map(|work| work.segment) {
        counts[step] += usize::from(steps[step].is_steady());
    }
    counts.map(|count| Vec::with_capacity(*count))
}

/// Visits the launches in order of their calls.
pub fn for_each(layer: &Layer, mask: &Mask, slots: &Slots, mut visit: impl FnMut(&Work, Launch)) {
    let overlaps = overlaps(layer);
    let mut hosts: FxHashMap<Pid, Host> = FxHashMap::default();
    for sync in layer.events.calls.iter().rev().filter(|call| call.kind.is_sync()) {
        hosts.entry(layer.threads[sync.thread].pid).or_default().syncs.push(sync);
    }
    for at in layer.events.work_by_call() {
        let work = &layer.events.work[at as usize];
        let host = hosts.entry(layer.lanes[work.lane].pid).or_default();
        let is_replayed = host.latest.is_some_and(|latest| latest.shares_call(work));
        let lead_ns = host.go_to(work) as f32;
        if mask.holds(layer, work)
            && let Some(sort) = slots.sort(work.variant, work.context)
        {
            let overlap_ns = overlaps[at as usize];
            visit(
                work,
                Launch { sort, is_replayed, ns: work.duration - overlap_ns as Ns, overlap_ns, lead_ns },
            );
        }
    }
}
