//! The launches of one process in the order of their calls, and where a step can end among them.

use super::parts::{Part, Parts};
use crate::model::*;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;
use std::ops::Range;

/// A sync that begins this soon after a step's last launch waits for that step.
const CLOSING_SYNC_NS: Ns = 1_000_000;

pub struct Sequence<'a> {
    pub pid: Pid,
    layer: &'a Layer,
    parts: &'a Parts,
    /// Positions in the layer's work, of all that is evidence.
    order: Vec<u32>,
    syncs: Vec<&'a HostCall>,
}

/// Spreads its bits, so that a sum of symbols tells one multiset from another.
pub fn symbol(value: impl std::hash::Hash) -> u64 {
    let hash = FxBuildHasher.hash_one(value);
    (hash ^ hash >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9).rotate_left(31)
}

/// What each variant does, whichever kernel a library picks for the size at hand. `None` for helpers.
pub fn operations(layer: &Layer, parts: &Parts) -> Table<VariantId, Option<u64>> {
    let operation = |(id, _): (VariantId, &Variant)| match parts.of_variant(id) {
        Part::Helper => None,
        part @ (Part::Product | Part::Attention | Part::Softmax | Part::Lookup) => Some(symbol(part)),
        _ => Some(symbol(layer.short_name(id).split(" [").next())),
    };
    layer.variants.iter().map(operation).collect()
}

impl<'a> Sequence<'a> {
    /// One for each process, in order of its id.
    pub fn all(layer: &'a Layer, parts: &'a Parts) -> Vec<Self> {
        let mut pids: Vec<Pid> = layer.lanes.rows().iter().map(|lane| lane.pid).collect();
        pids.sort_unstable();
        pids.dedup();
        let blank = |pid: &Pid| Self { pid: *pid, layer, parts, order: Vec::new(), syncs: Vec::new() };
        let mut all: Vec<Self> = pids.iter().map(blank).collect();
        let positions: FxHashMap<Pid, usize> = pids.into_iter().zip(0..).collect();
        let of_lane = layer.lanes.map(|lane| positions[&lane.pid]);
        for at in layer.events.work_by_call() {
            let work = &layer.events.work[at as usize];
            if parts.is_evidence(work) {
                all[of_lane[work.lane]].order.push(at);
            }
        }
        for call in layer.events.calls.iter().filter(|call| call.kind.is_sync()) {
            if let Some(at) = positions.get(&layer.threads[call.thread].pid) {
                all[*at].syncs.push(call);
            }
        }
        all.retain(|sequence| !sequence.order.is_empty());
        all
    }

    pub fn len(&self) -> usize {
        self.order.len()
    }

    pub fn work(&self, at: usize) -> &'a Work {
        &self.layer.events.work[self.order[at] as usize]
    }

    pub fn part(&self, at: usize) -> Part {
        self.parts.part(self.work(at))
    }

    pub fn is_backward(&self, at: usize) -> bool {
        self.parts.is_backward(self.work(at))
    }

    /// Whether it is a layer's work in a forward pass.
    pub fn is_forward(&self, at: usize) -> bool {
        self.part(at).is_heavy() && !self.is_backward(at)
    }

    pub fn trains(&self, stretch: Range<usize>) -> bool {
        stretch.into_iter().any(|at| self.parts.trains(self.work(at)))
    }

    pub fn count_heavy(&self, stretch: Range<usize>) -> usize {
        stretch.filter(|at| self.part(*at).is_heavy()).count()
    }

    /// The first launch whose call is not before `time`.
    pub fn position(&self, time: Ns) -> usize {
        self.order.partition_point(|at| self.layer.events.work[*at as usize].call < time)
    }

    pub fn positions(&self, segment: &Segment) -> Range<usize> {
        self.position(segment.start)..self.position(segment.end)
    }

    /// The last launch of each run of launches that play `part` with no forward work between them.
    pub fn bursts(&self, part: Part) -> Vec<usize> {
        let mut lasts = Vec::new();
        let mut open = None;
        for at in 0..self.len() {
            if self.part(at) == part {
                open = Some(at);
            } else if self.is_forward(at) {
                lasts.extend(open.take());
            }
        }
        lasts.extend(open);
        lasts
    }

    /// Where the next step begins, if the work of one ends with the launch at `last`. The step keeps what
    /// comes before the next input, and what reads its results back.
    pub fn cut_after(&self, last: usize) -> usize {
        let mut cut = last + 1;
        for at in last + 1..self.len() {
            match self.part(at) {
                Part::Upload | Part::Random => return at,
                Part::Lookup | Part::Product | Part::Attention => return cut,
                Part::Readback => cut = at + 1,
                _ => {}
            }
        }
        cut
    }

    /// Where the first of the steps that end at `ends` begins. Set-up comes before it, and has no heavy
    /// work. So it begins as many launches before its first heavy one as the later steps do.
    pub fn first_start(&self, ends: &[usize]) -> usize {
        let first_heavy = |from: usize, to: usize| (from..to).find(|at| self.part(*at).is_heavy());
        let Some(heavy) = ends.first().and_then(|end| first_heavy(0, *end)) else { return 0 };
        let leads = ends.windows(2).filter_map(|step| Some(first_heavy(step[0], step[1])? - step[0]));
        let is_set_up = |at: &usize| matches!(self.part(*at), Part::Upload | Part::Random);
        match leads.max() {
            Some(lead) => heavy.saturating_sub(lead),
            None => (0..heavy).rfind(is_set_up).map_or(0, |at| at + 1),
        }
    }

    /// When the host is done with the launches before `cut`, and with waiting for them. Whatever it does
    /// from then on prepares the next launch.
    pub fn time_of(&self, cut: usize) -> Ns {
        let Some(last) = cut.checked_sub(1).map(|at| self.work(at)) else { return self.work(0).call };
        // A graph's kernels share their call, and so their step.
        let next = self.position(last.call + 1);
        let next_call = if next < self.len() { self.work(next).call } else { Ns::MAX };
        let mut time = if last.thread.is_some() { last.call_end() } else { last.end() };
        for sync in &self.syncs[self.syncs.partition_point(|sync| sync.start < last.call)..] {
            if sync.start >= next_call || sync.start > time + CLOSING_SYNC_NS {
                break;
            }
            time = time.max(sync.end);
        }
        time.clamp(last.call + 1, next_call)
    }

    /// The steps from each of `cuts` to the next. The first begins with its first launch.
    pub fn steps(&self, cuts: &[usize], kind: KindId) -> Vec<Segment> {
        let Some(first) = cuts.first().filter(|first| **first < self.len()) else { return Vec::new() };
        let mut start = self.work(*first).call;
        let mut steps = Vec::with_capacity(cuts.len());
        for cut in &cuts[1..] {
            let end = self.time_of(*cut);
            if end > start {
                steps.push(Segment::step(self.pid, start, end, kind));
                start = end;
            }
        }
        steps
    }
}
