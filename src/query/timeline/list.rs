//! `timeline` and `launches`: work in order of its start, with the idle time before each piece.

use super::Window;
use crate::analysis::recorded::Resumptions;
use crate::model::*;
use crate::query::piece::{Names, Piece, is_named, origin_ns};
use crate::query::{Data, Inquiry, Listing, LongList, Need};
use crate::store::Depth;
use anyhow::Result;
use serde::Serialize;

#[derive(Serialize)]
pub struct Timeline {
    pub origin_ns: Ns,
    /// From the first selected start to the last end.
    pub span_ns: Ns,
    pub total_ns: Ns,
    pub events: LongList<Entry>,
}

#[derive(Serialize)]
pub struct Launches {
    pub short_name: String,
    pub name: String,
    pub origin_ns: Ns,
    pub total_ns: Ns,
    pub launches: LongList<Entry>,
}

#[derive(Serialize)]
pub struct Entry {
    #[serde(flatten)]
    pub piece: Piece,
    /// How long its device had run nothing when it started.
    pub idle_before_ns: Ns,
}

/// Where an entry's work is in the layer.
struct Seed {
    position: usize,
    idle_before_ns: Ns,
}

fn entries(inquiry: &Inquiry, Data { layer, mask }: Data, wanted: impl Fn(&Work) -> bool) -> Timeline {
    let resumptions = Resumptions::of(&layer);
    let mut busy_until = layer.devices.map(|_| None::<Ns>);
    let mut seeds = Listing { rows: Vec::new(), more: 0 };
    let mut total_ns = 0;
    let mut extent = None;
    for (position, work) in layer.events.work.iter().enumerate() {
        let until = &mut busy_until[layer.device_of(work)];
        let idle_before_ns =
            until.map_or(0, |until| (work.start - resumptions.idle_from(until, work)).max(0));
        *until = (*until).max(Some(work.end()));
        if !wanted(work) || !mask.holds(&layer, work) {
            continue;
        }
        let (_, end) = extent.get_or_insert((work.start, work.end()));
        *end = work.end().max(*end);
        total_ns += work.duration;
        if inquiry.limit.is_none_or(|limit| seeds.len() < limit) {
            seeds.rows.push(Seed { position, idle_before_ns });
        } else {
            seeds.more += 1;
        }
    }
    let origin_ns = origin_ns(&layer);
    let names = Names::owning(layer);
    let events = LongList::new(seeds, move |seed| Entry {
        piece: names.piece(&names.layer.events.work[seed.position]),
        idle_before_ns: seed.idle_before_ns,
    });
    Timeline { origin_ns, span_ns: extent.map_or(0, |(start, end)| end - start), total_ns, events }
}

pub fn timeline(inquiry: &Inquiry, text: Option<&str>, window: Window) -> Result<Timeline> {
    let data = inquiry.data(Need::Timeline, Depth::Events)?;
    let layer = &data.layer;
    let origin_ns = origin_ns(layer);
    let kernels = layer.kernels.map(|kernel| is_named(kernel, text));
    let named = layer.variants.iter().map(|(id, variant)| match variant.activity.kernel() {
        Some(kernel) => kernels[kernel],
        None => text.is_none_or(|text| contains_text(&layer.short_name(id), text)),
    });
    let named: Table<VariantId, bool> = named.collect();
    Ok(entries(inquiry, data, |work| named[work.variant] && window.touches(origin_ns, work)))
}

pub fn launches(inquiry: &Inquiry, text: &str) -> Result<Launches> {
    let (data, id) = inquiry.find_kernel(text, Need::Timeline, Depth::Events)?;
    let Kernel { short: short_name, name, .. } = data.layer.kernels[id].clone();
    let is_own = data.layer.variants.map(|variant| variant.activity.kernel() == Some(id));
    let Timeline { origin_ns, total_ns, events, .. } = entries(inquiry, data, |work| is_own[work.variant]);
    Ok(Launches { short_name, name, origin_ns, total_ns, launches: events })
}
