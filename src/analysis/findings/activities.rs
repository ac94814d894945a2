//! What each region launched and called.

use super::finding::Case;
use super::idle_sums::Idle;
use super::place::Place;
use super::sync_reasons::is_scalar_read;
use crate::model::*;

/// Fewer of anything than this, in the whole run, is no pattern.
pub const MANY: u64 = 10;

/// What a region did, apart from its gaps. Work and calls go by their positions.
#[derive(Clone, Default)]
pub struct Activities {
    pub work: Vec<usize>,
    pub busy_ns: Ns,
    pub is_compiled: bool,
    pub syncs: Vec<usize>,
    pub scalar_reads: Vec<usize>,
    pub allocations: Vec<usize>,
    pub frees: Vec<usize>,
}

pub fn activities(case: &Case, idle: &Idle) -> Vec<Activities> {
    let layer = case.layer;
    let is_generated = layer.kernels.map(Kernel::is_generated);
    let mut activities = vec![Activities::default(); idle.gaps.len()];
    for (at, work) in case.mask.numbered_work(layer) {
        let own = &mut activities[idle.regions.of[work.context]];
        own.work.push(at);
        own.busy_ns += work.duration;
        match layer.activity(work.variant) {
            activity if is_scalar_read(activity) => own.scalar_reads.push(at),
            Activity::Kernel { kernel, .. } => own.is_compiled |= is_generated[*kernel],
            _ => {}
        }
    }
    for (at, call) in case.mask.numbered_calls(layer) {
        let own = &mut activities[idle.regions.of[call.context]];
        match call.kind {
            HostCallKind::Alloc => own.allocations.push(at),
            HostCallKind::Free => own.frees.push(at),
            HostCallKind::Load => {}
            _ => own.syncs.push(at),
        }
    }
    activities
}

/// Where most of some calls are made.
pub fn place_of_calls<'a>(layer: &Layer, region: Option<&'a str>, calls: &[usize]) -> Place<'a> {
    let mut place = Place::new(region);
    calls.iter().for_each(|at| place.weigh(layer.events.calls[*at].context, 1));
    place
}
