//! A trace that begins while the GPU is behind its host has work whose launch calls it lacks. That work runs during the
//! first recorded steps, but belongs to earlier ones.

use super::{LaneId, Layer, Ns, Table, Work};
use std::ops::Range;

/// For each stream, how long its first work with a launch call stood in the queue.
pub struct Backlog(Table<LaneId, Option<Range<Ns>>>);

impl Backlog {
    pub fn of(layer: &Layer, work: &[Work]) -> Self {
        let mut waits = layer.lanes.map(|_| None);
        for work in work.iter().filter(|work| work.thread.is_some()) {
            waits[work.lane].get_or_insert(work.call..work.start);
        }
        Self(waits)
    }

    /// A stream keeps its order, so what ran during that wait was launched before it.
    pub fn holds(&self, work: &Work) -> bool {
        work.thread.is_none() && self.0[work.lane].as_ref().is_some_and(|wait| wait.contains(&work.start))
    }

    /// Takes it out of the segments in which it ran. `work` is in order of its start.
    pub fn leave_out(&self, work: &mut [Work]) {
        let end = self.0.rows().iter().flatten().map(|wait| wait.end).max();
        for work in work.iter_mut().take_while(|work| Some(work.start) < end).filter(|work| self.holds(work))
        {
            work.segment = None;
        }
    }
}
