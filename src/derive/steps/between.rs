//! What lies between steps: work that belongs to the loop, time that was not recorded, and compiling.

use super::candidate::Evidence;
use super::parts::is_compiler;
use crate::model::*;

/// Lets each step begin where the one before it ends.
pub fn close_up(steps: &mut Segments) {
    for process in steps.list.rows_mut().chunk_by_mut(|a, b| a.pid == b.pid) {
        for at in 1..process.len() {
            process[at].start = process[at - 1].end;
        }
    }
}

fn stretch(layer: &Layer, thread: ThreadId, start: Ns, end: Ns, state: State) -> Segment {
    Segment {
        pid: layer.threads[thread].pid,
        start,
        end,
        kind: None,
        state,
        gpu_ns: 0,
        launches: 0,
        syncs: 0,
    }
}

fn pauses(layer: &Layer, kind: PauseKind, state: State) -> Vec<Segment> {
    let own = layer.events.pauses.iter().filter(|pause| pause.kind == kind);
    own.map(|pause| stretch(layer, pause.thread, pause.start, pause.end, state)).collect()
}

pub fn unrecorded(layer: &Layer) -> Vec<Segment> {
    pauses(layer, PauseKind::NotRecorded, State::NotRecorded)
}

/// The stretches that are marked as a compiler's. They may overlap.
pub fn compiling(layer: &Layer) -> Vec<Segment> {
    let compilers = layer.labels.map(is_compiler);
    let mut stretches = pauses(layer, PauseKind::Compilation, State::OneOff);
    stretches.extend(pauses(layer, PauseKind::Recompilation, State::OneOff));
    for range in layer.events.ranges.iter().filter(|range| compilers[range.label]) {
        stretches.push(stretch(layer, range.thread, range.start, range.end, State::OneOff));
    }
    stretches
}

/// The positions of those of `segments` that share time with `stretch`.
pub fn overlapping(segments: &[Segment], stretch: &Segment) -> std::ops::Range<usize> {
    let first = segments.partition_point(|own| (own.pid, own.end) <= (stretch.pid, stretch.start));
    let after = segments.partition_point(|own| (own.pid, own.start) < (stretch.pid, stretch.end));
    first..after.max(first)
}

/// Takes time that was not recorded out of the steps. One with launches on both sides of it is not whole.
pub fn leave_out_unrecorded(evidence: &Evidence, steps: &mut Segments) {
    for pause in unrecorded(evidence.layer) {
        let Some(sequence) = evidence.sequence(pause.pid) else { continue };
        let touched = overlapping(steps.list.rows(), &pause);
        for step in &mut steps.list.rows_mut()[touched] {
            let launches = sequence.positions(step);
            let first_after = sequence.position(pause.start);
            if first_after <= launches.start {
                step.start = if launches.is_empty() { step.end } else { sequence.work(launches.start).call };
            } else if first_after >= launches.end {
                step.end = pause.start;
            } else {
                step.state = State::NotRecorded;
            }
        }
    }
    steps.list = steps.list.rows().iter().filter(|step| step.start < step.end).copied().collect();
}

/// What a process launches before its first step loads its model and its data.
fn loading(evidence: &Evidence, steps: &Segments) -> Vec<Segment> {
    let layer = evidence.layer;
    let mut first_calls = layer.lanes.map(|_| Ns::MAX);
    for work in &layer.events.work {
        first_calls[work.lane] = first_calls[work.lane].min(work.call);
    }
    let stretches = steps.by_process().filter_map(|own| {
        let lanes = layer.lanes.iter().filter(|(_, lane)| lane.pid == own[0].pid);
        let start = lanes.map(|(id, _)| first_calls[id]).min()?;
        Some(Segment { start, end: own[0].start, kind: None, state: State::OneOff, ..own[0] })
    });
    stretches.collect()
}

/// `segments`, and the parts of `stretches` that are in none of them.
fn filled(segments: Vec<Segment>, mut stretches: Vec<Segment>) -> Vec<Segment> {
    stretches.retain(|stretch| stretch.start < stretch.end);
    stretches.sort_by_key(|stretch| (stretch.pid, stretch.start));
    stretches.dedup_by(|later, earlier| {
        let joins = later.pid == earlier.pid && later.start <= earlier.end;
        if joins {
            earlier.end = earlier.end.max(later.end);
        }
        joins
    });
    let mut all = Vec::new();
    for stretch in stretches {
        let mut start = stretch.start;
        for taken in &segments[overlapping(&segments, &stretch)] {
            all.push(Segment { start, end: taken.start, ..stretch });
            start = taken.end;
        }
        all.push(Segment { start, ..stretch });
    }
    all.retain(|part| part.start < part.end);
    all.extend(segments);
    all.sort_by_key(|segment| (segment.pid, segment.start));
    all
}

/// Adds the segments that are no steps.
pub fn fill(evidence: &Evidence, segments: &mut Segments) {
    let one_offs = [compiling(evidence.layer), loading(evidence, segments)].concat();
    let steps = segments.list.rows().to_vec();
    segments.list = filled(filled(steps, unrecorded(evidence.layer)), one_offs).into();
}
