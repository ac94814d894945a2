//! The edit that stands for running copies or collectives beside the kernels.

use super::finding::Case;
use crate::analysis::replay::Edit;
use crate::analysis::split::{Role, busy_spans, roles};
use crate::model::*;
use std::ops::Range as Span;

/// Where compute can hide less of the exposed time than this, it is sending less that helps, and no trace says by how much.
const LEAST_HIDDEN: f64 = 0.5;

fn covered_ns(spans: &[Span<Ns>], work: &Work) -> Ns {
    let first = spans.partition_point(|span| span.end <= work.start);
    let near = spans[first..].iter().take_while(|span| span.start < work.end());
    near.map(|span| span.end.min(work.end()) - span.start.max(work.start)).sum()
}

/// The work that `moves` accepts loses its exposed time, as far as there is compute left to hide it behind.
pub fn hidden(case: &Case, moves: impl Fn(&Work) -> bool) -> Option<Edit> {
    let layer = case.layer;
    let roles = roles(layer);
    let computing =
        busy_spans(layer, case.mask.work(layer).filter(|work| roles[work.variant] == Role::Compute));
    let moved = case.mask.numbered_work(layer).filter(|(_, work)| moves(work));
    let exposed: Vec<(usize, Ns)> = moved
        .map(|(at, work)| (at, work.duration - covered_ns(&computing[layer.device_of(work)], work)))
        .collect();
    let exposed_ns: Ns = exposed.iter().map(|(_, ns)| ns).sum();
    let covered_ns = exposed.iter().map(|(at, _)| layer.events.work[*at].duration).sum::<Ns>() - exposed_ns;
    let compute_ns: Ns = computing.rows().iter().flatten().map(|span| span.end - span.start).sum();
    let share = ((compute_ns - covered_ns) as f64 / exposed_ns.max(1) as f64).clamp(0.0, 1.0);
    let mut edit = Edit::default();
    for (at, ns) in exposed {
        edit.scale(at, 1.0 - share * ns as f64 / layer.events.work[at].duration.max(1) as f64);
    }
    (share >= LEAST_HIDDEN).then_some(edit)
}
