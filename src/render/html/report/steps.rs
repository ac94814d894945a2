//! The steps of one process as bars, and the slowest and a typical one of each kind.

use crate::analysis::lengths::step_lengths;
use crate::analysis::mask::Mask;
use crate::model::*;
use crate::query::Data;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::collections::BTreeMap;

/// A bar needs two pixels.
const MOST_BARS: usize = 500;

#[derive(Serialize)]
pub struct Steps {
    /// In order of time.
    bars: Vec<Step>,
    /// How many steps a bar is the longest of.
    per_bar: usize,
    /// Of the steady steps of all processes. The main kind comes first.
    kinds: Vec<Examples>,
    #[serde(skip)]
    pub work_spans: WorkSpans,
}

#[derive(Serialize)]
struct Examples {
    typical: Step,
    slowest: Step,
}

#[derive(Clone, Serialize)]
struct Step {
    kind: String,
    number: u32,
    rank: Option<u32>,
    state: State,
    start_ns: Ns,
    wall_ns: Ns,
    gpu_ns: Ns,
    length_ns: Ns,
    /// What to look at: from its start to the end of its work, or only that work where the host is far ahead.
    view_ns: (Ns, Ns),
    launches: u32,
    syncs: u32,
}

/// From the first start to the last end of each step's work on each GPU.
pub type WorkSpans = BTreeMap<(SegmentId, DeviceId), (Ns, Ns)>;

fn work_spans(layer: &Layer, mask: &Mask) -> WorkSpans {
    let mut spans = FxHashMap::default();
    for work in mask.work(layer) {
        if let Some(segment) = work.segment {
            let (_, end) = spans.entry((segment, layer.device_of(work))).or_insert((work.start, work.end()));
            *end = work.end().max(*end);
        }
    }
    spans.into_iter().collect()
}

fn view_ns(step: &Segment, work: Option<(Ns, Ns)>) -> (Ns, Ns) {
    match work {
        Some((start, end)) if start - step.end > end - start => (start, end),
        Some((_, end)) => (step.start, end.max(step.end)),
        None => (step.start, step.end),
    }
}

impl Steps {
    /// What to look at of a typical step of the main kind.
    pub fn typical_ns(&self) -> Option<(Ns, Ns)> {
        self.kinds.first().map(|kind| kind.typical.view_ns)
    }

    /// The bars are those of `rank`, or else of the first process. `None` without steps.
    pub fn of(Data { layer, mask }: &Data, rank: Option<u32>) -> Option<Self> {
        let segments = &layer.derived.segments;
        let numbers = segments.numbers();
        let ranks: FxHashMap<Pid, _> =
            layer.lanes.rows().iter().map(|lane| (lane.pid, layer.devices[lane.device].rank)).collect();
        let rank_of = |step: &Segment| ranks.get(&step.pid).copied().flatten();
        let spans = work_spans(layer, mask);
        let mut work = segments.list.map(|_| None::<(Ns, Ns)>);
        for (&(segment, _), &(start, end)) in &spans {
            let (first, last) = work[segment].unwrap_or((start, end));
            work[segment] = Some((first.min(start), last.max(end)));
        }
        let lengths = step_lengths(layer);
        let shown = |(id, step): (SegmentId, &Segment)| {
            Some(Step {
                kind: segments.kinds[step.kind?].name.clone(),
                number: numbers[id]?,
                rank: rank_of(step),
                state: step.state,
                start_ns: step.start,
                wall_ns: step.wall_ns(),
                gpu_ns: step.gpu_ns,
                length_ns: lengths[id],
                view_ns: view_ns(step, work[id]),
                launches: step.launches,
                syncs: step.syncs,
            })
        };
        let examples = |(kind, _)| {
            let steady = mask.steps(layer).filter(|(_, step)| step.kind == Some(kind) && step.is_steady());
            let mut own: Vec<Step> = steady.filter_map(shown).collect();
            own.sort_by_key(|step| step.length_ns);
            Some(Examples { typical: own.get(own.len().checked_sub(1)? / 2)?.clone(), slowest: own.pop()? })
        };

        let (_, first) = mask.steps(layer).min_by_key(|(_, step)| rank_of(step) != rank)?;
        let own: Vec<Step> =
            mask.steps(layer).filter(|(_, step)| step.pid == first.pid).filter_map(shown).collect();
        let per_bar = own.len().div_ceil(MOST_BARS).max(1);
        let longest = |steps: &[Step]| steps.iter().max_by_key(|step| step.length_ns).cloned();
        Some(Self {
            bars: own.chunks(per_bar).filter_map(longest).collect(),
            per_bar,
            kinds: segments.kinds.iter().filter_map(examples).collect(),
            work_spans: spans,
        })
    }
}
