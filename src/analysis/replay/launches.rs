//! When each piece of work was launched. Nothing was launched later than what follows it on its stream.

use crate::model::*;
use rustc_hash::FxHashMap;

pub struct Launches<'a> {
    pub work: &'a [Work],
    /// The few whose own call is too late for that, mostly because the trace lacks it.
    sooner: FxHashMap<u32, Ns>,
}

impl<'a> Launches<'a> {
    /// Of the first `count` pieces of work.
    pub fn of(layer: &'a Layer, count: usize) -> Self {
        let all = &layer.events.work[..count];
        let mut next_call = layer.lanes.map(|_| Ns::MAX);
        let mut sooner = FxHashMap::default();
        for (at, work) in all.iter().enumerate().rev() {
            if next_call[work.lane] < work.call {
                sooner.insert(at as u32, next_call[work.lane]);
            } else {
                next_call[work.lane] = work.call;
            }
        }
        Self { work: all, sooner }
    }

    #[inline]
    pub fn time(&self, at: u32) -> Ns {
        self.sooner.get(&at).copied().unwrap_or(self.work[at as usize].call)
    }

    /// The positions of the work, in the order of its launches.
    pub fn order(&self) -> Vec<u32> {
        let mut order = Vec::from_iter(0..self.work.len() as u32);
        order.sort_by_key(|at| self.time(*at));
        order
    }
}
