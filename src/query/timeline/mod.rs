//! Questions about when work ran, and what it waited for.

pub mod collectives;
pub mod concurrency;
pub mod critical_path;
pub mod gaps;
pub mod hotspot;
pub mod list;
pub mod overlap;
pub mod ranks;
pub mod steps;
pub mod streams;
pub mod syncs;
pub mod warmup;
pub mod what_if;

use crate::model::{Ns, Work};

/// A part of the timeline, counted from the layer's first work.
#[derive(Clone, Copy, Default)]
pub struct Window {
    pub from_ns: Option<Ns>,
    pub to_ns: Option<Ns>,
}

impl Window {
    /// On the layer's clock.
    fn bounds(self, origin_ns: Ns) -> (Ns, Ns) {
        let on_clock = |ns: Ns| origin_ns.saturating_add(ns);
        (self.from_ns.map_or(Ns::MIN, on_clock), self.to_ns.map_or(Ns::MAX, on_clock))
    }

    fn touches(self, origin_ns: Ns, work: &Work) -> bool {
        let (from, to) = self.bounds(origin_ns);
        work.end() >= from && work.start < to
    }
}
