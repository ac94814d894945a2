//! `hotspot`: the window of a given length in which one device is busy longest, and what runs in it.

use crate::analysis::split::busy_spans;
use crate::model::*;
use crate::query::piece::{Gpu, Name, Names, origin_ns};
use crate::query::sum::Sum;
use crate::query::{Data, Inquiry, Listing, Need};
use crate::store::Depth;
use crate::units::share;
use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range as Span;

#[derive(Serialize)]
pub struct Hotspot {
    pub window_ns: Ns,
    pub origin_ns: Ns,
    pub start_ns: Option<Ns>,
    pub gpu: Option<Gpu>,
    pub busy_ns: Ns,
    pub busy_pct: f64,
    pub work: Listing<Inside>,
}

#[derive(Serialize)]
pub struct Inside {
    /// The part of its time that lies in the window.
    pub total_ns: Ns,
    pub share_pct: f64,
    pub count: u64,
    pub region: Option<Name>,
    pub short_name: Name,
}

/// The busier of two is the greater and, of equals, the earlier.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Window {
    busy_ns: Ns,
    start: Reverse<Ns>,
}

/// `spans` are in order and do not overlap. Moving a window to the start of one never loses time, so only those are tried.
fn best_window(spans: &[Span<Ns>], window_ns: Ns) -> Option<Window> {
    let mut next = 0;
    let mut whole_ns = 0;
    let window_from = |first: &Span<Ns>| {
        let until = first.start.saturating_add(window_ns);
        while let Some(inside) = spans.get(next).filter(|span| span.start < until) {
            next += 1;
            whole_ns += inside.end - inside.start;
        }
        let busy_ns = whole_ns - (spans[next - 1].end - until).max(0);
        whole_ns -= first.end - first.start;
        Window { busy_ns, start: Reverse(first.start) }
    };
    spans.iter().map(window_from).max()
}

/// What `device` runs in a window, the most time first.
fn inside(Data { layer, mask }: &Data, device: DeviceId, start: Ns, window_ns: Ns) -> Vec<Inside> {
    let end = start.saturating_add(window_ns);
    let mut by_id = FxHashMap::<_, Sum>::default();
    for work in mask.work(layer).take_while(|work| work.start < end) {
        if work.end() > start && layer.device_of(work) == device {
            let ns = work.end().min(end) - work.start.max(start);
            by_id.entry((work.variant, work.context)).or_default().add(1, ns);
        }
    }
    let names = Names::grouped(layer);
    let mut by_name = BTreeMap::<_, Sum>::new();
    for ((variant, context), sum) in by_id {
        let key = (names.work[variant].clone(), names.region(context));
        by_name.entry(key).or_default().add(sum.count, sum.ns);
    }
    let row = |((short_name, region), sum): (_, Sum)| Inside {
        total_ns: sum.ns,
        share_pct: share(sum.ns, window_ns),
        count: sum.count,
        region,
        short_name,
    };
    let mut rows: Vec<_> = by_name.into_iter().map(row).collect();
    rows.sort_by_key(|row| Reverse(row.total_ns));
    rows
}

/// `window_ns` is positive.
pub fn hotspot(inquiry: &Inquiry, window_ns: Ns) -> Result<Hotspot> {
    let data = inquiry.data(Need::Timeline, Depth::Events)?;
    let layer = &data.layer;
    let busy = busy_spans(layer, data.mask.work(layer));
    let best = busy.iter().filter_map(|(device, spans)| Some((best_window(spans, window_ns)?, device))).max();
    let busy_ns = best.map_or(0, |(window, _)| window.busy_ns);
    let rows = best.map(|(window, device)| inside(&data, device, window.start.0, window_ns));
    Ok(Hotspot {
        window_ns,
        origin_ns: origin_ns(layer),
        start_ns: best.map(|(window, _)| window.start.0),
        gpu: best.map(|(_, device)| Gpu::of(layer, device)),
        busy_ns,
        busy_pct: share(busy_ns, window_ns),
        work: inquiry.list(rows.unwrap_or_default()),
    })
}

#[cfg(test)]
mod tests {
    proptest::proptest! {
        #[test]
        fn no_window_is_busier_than_the_one_found(
            lengths in proptest::collection::vec((1..9_i64, 0..9_i64), 1..12), window in 1..40_i64,
        ) {
            let place = |now: &mut i64, (gap, length): &(i64, i64)| {
                *now += gap + length;
                Some(*now - length..*now)
            };
            let intervals: Vec<_> = lengths.iter().scan(0, place).collect();
            let busy = |at: i64| intervals.iter().map(|own| (own.end.min(at + window) - own.start.max(at)).max(0)).sum::<i64>();
            let super::Window { busy_ns: found, start } = super::best_window(&intervals, window).unwrap();
            assert_eq!((found, found), (busy(start.0), (-40..200).map(busy).max().unwrap()));
        }
    }
}
