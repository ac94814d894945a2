//! Finds the evaluation batches of a training run: forward passes that no backward pass follows.

use super::candidate::{Candidate, Evidence};
use super::sequence::{Sequence, operations};
use crate::model::*;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// An evaluation may leave a little of the forward pass out, such as the loss.
const LEAST_PASS: f64 = 0.75;

/// How an operation occurs in a stretch of launches.
#[derive(Clone, Copy)]
struct Occurrence {
    count: usize,
    /// The heavy launches before its first.
    heavy_before: usize,
}

/// An operation by which passes can be counted. Of several, the least is the best.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Counter {
    /// By how many passes its count differs from what the heavy launches suggest.
    error: usize,
    per_pass: usize,
    heavy_before: usize,
    operation: u64,
}

/// A forward pass of a training step.
struct Forward<'a> {
    sequence: &'a Sequence<'a>,
    operations: &'a Table<VariantId, Option<u64>>,
    heavy: usize,
    occurrences: FxHashMap<u64, Occurrence>,
}

/// The launches of a step before its first backward one.
fn head(sequence: &Sequence, step: &Segment) -> Option<Range<usize>> {
    let launches = sequence.positions(step);
    Some(launches.start..launches.clone().find(|at| sequence.is_backward(*at))?)
}

impl<'a> Forward<'a> {
    fn of(
        sequence: &'a Sequence,
        operations: &'a Table<VariantId, Option<u64>>,
        launches: Range<usize>,
    ) -> Self {
        let mut forward = Self { sequence, operations, heavy: 0, occurrences: FxHashMap::default() };
        for at in launches {
            if let Some(operation) = operations[sequence.work(at).variant] {
                let first = Occurrence { count: 0, heavy_before: forward.heavy };
                forward.occurrences.entry(operation).or_insert(first).count += 1;
            }
            forward.heavy += usize::from(sequence.part(at).is_heavy());
        }
        forward
    }

    /// The head of a step that has no evaluation before it, as at least a quarter of them do not. The recording may
    /// have begun within the first step's.
    fn usual(
        sequence: &'a Sequence,
        operations: &'a Table<VariantId, Option<u64>>,
        steps: &[Segment],
    ) -> Option<Self> {
        let heads = steps.iter().skip(1).filter_map(|step| head(sequence, step));
        let mut heads: Vec<_> =
            heads.map(|head| (sequence.count_heavy(head.clone()), head.start, head.end)).collect();
        heads.sort_unstable();
        let (heavy, start, end) = *heads.get(heads.len() / 4)?;
        (heavy > 0).then(|| Self::of(sequence, operations, start..end))
    }

    /// Where each pass in `stretch` begins. An operation that it has a whole multiple of counts them.
    fn starts(&self, stretch: Range<usize>) -> Vec<usize> {
        let about = self.sequence.count_heavy(stretch.clone()) as f64 / self.heavy as f64;
        if about < 2.0 * LEAST_PASS {
            return Vec::from_iter((about >= LEAST_PASS).then_some(stretch.start));
        }
        let found = Self::of(self.sequence, self.operations, stretch.clone()).occurrences;
        let counters = self.occurrences.iter().filter_map(|(operation, usual)| {
            let count = found.get(operation)?.count;
            let error = ((count / usual.count) as f64 - about).abs().round() as usize;
            let counter = Counter {
                error,
                per_pass: usual.count,
                heavy_before: usual.heavy_before,
                operation: *operation,
            };
            (count % usual.count == 0).then_some(counter)
        });
        let Some(Counter { per_pass, heavy_before, operation, .. }) = counters.min() else {
            return vec![stretch.start];
        };
        let places =
            stretch.clone().filter(|at| self.operations[self.sequence.work(*at).variant] == Some(operation));
        let later = places.step_by(per_pass).skip(1).filter_map(|place| {
            let mut heavy = (stretch.start..place).rev().filter(|at| self.sequence.part(*at).is_heavy());
            Some(self.sequence.cut_after(heavy.nth(heavy_before)?))
        });
        std::iter::once(stretch.start).chain(later).collect()
    }

    /// The passes among launches that lie in no step.
    fn passes_between(&self, stretch: Range<usize>, kind: KindId) -> Vec<Segment> {
        let sequence = self.sequence;
        let Some(last) = stretch.clone().rfind(|at| sequence.part(*at).is_heavy()) else { return Vec::new() };
        let mut cuts =
            if sequence.trains(stretch.clone()) { Vec::new() } else { self.starts(stretch.clone()) };
        cuts.push(sequence.cut_after(last).min(stretch.end));
        sequence.steps(&cuts, kind)
    }

    /// Takes the passes before its own out of a step.
    fn passes_within(&self, step: &mut Segment, kind: KindId) -> Vec<Segment> {
        let cuts = head(self.sequence, step).map(|head| self.starts(head)).unwrap_or_default();
        let mut passes = self.sequence.steps(&cuts, kind);
        if let Some(last) = passes.last() {
            let start = std::mem::replace(&mut step.start, last.end);
            passes[0].start = start;
        }
        passes
    }
}

/// What a program marked as a step stays whole.
pub fn add(evidence: &Evidence, candidate: &mut Candidate) {
    let operations = operations(evidence.layer, evidence.parts);
    let kind = candidate.segments.add_kind(Kind::unmarked(Kind::EVAL));
    let mut steps = candidate.segments.list.rows().to_vec();
    let mut passes = Vec::new();
    for steps in steps.chunk_by_mut(|a, b| a.pid == b.pid) {
        let Some(sequence) = evidence.sequence(steps[0].pid) else {
            continue;
        };
        let Some(forward) = Forward::usual(sequence, &operations, steps) else { continue };
        let mut free_from = sequence.positions(&steps[0]).start;
        for step in steps {
            let launches = sequence.positions(step);
            passes.extend(forward.passes_between(free_from..launches.start, kind));
            free_from = launches.end;
            if !candidate.is_marked() {
                passes.extend(forward.passes_within(step, kind));
            }
        }
        passes.extend(forward.passes_between(free_from..sequence.len(), kind));
    }
    steps.extend(passes);
    candidate.set_steps(steps);
}
