//! `timeline` and `launches`: work in order of its start, with the idle time before each piece.

use super::Window;
use crate::analysis::mask::contains_text;
use crate::model::*;
use crate::query::piece::{Names, Piece, is_named, origin_ns};
use crate::query::{Data, Inquiry, Listing, Need};
use crate::store::Depth;
use anyhow::Result;
use serde::Serialize;

#[derive(Serialize)]
pub struct Timeline {
    pub origin_ns: Ns,
    /// From the first selected start to the last end.
    pub span_ns: Ns,
    pub total_ns: Ns,
    pub events: Listing<Entry>,
}

#[derive(Serialize)]
pub struct Launches {
    pub short_name: String,
    pub name: String,
    pub origin_ns: Ns,
    pub total_ns: Ns,
    pub launches: Listing<Entry>,
}

#[derive(Serialize)]
pub struct Entry {
    #[serde(flatten)]
    pub piece: Piece,
    /// How long its device had run nothing when it started.
    pub idle_before_ns: Ns,
}

fn entries(inquiry: &Inquiry, data: &Data, wanted: impl Fn(&Work) -> bool) -> Timeline {
    let (layer, names) = (&data.layer, Names::new(&data.layer));
    let mut busy_until = layer.devices.map(|_| None::<Ns>);
    let (mut events, mut total_ns, mut extent) = (Listing { rows: Vec::new(), more: 0 }, 0, None);
    for work in &layer.events.work {
        let until = &mut busy_until[layer.device_of(work)];
        let idle_before_ns = until.map_or(0, |until| (work.start - until).max(0));
        *until = (*until).max(Some(work.end()));
        if !wanted(work) || !data.mask.holds(layer, work) {
            continue;
        }
        let (_, end) = extent.get_or_insert((work.start, work.end()));
        (*end, total_ns) = (work.end().max(*end), total_ns + work.duration);
        match inquiry.limit.is_none_or(|limit| events.len() < limit) {
            true => events.rows.push(Entry { piece: names.piece(work), idle_before_ns }),
            false => events.more += 1,
        }
    }
    Timeline {
        origin_ns: origin_ns(layer),
        span_ns: extent.map_or(0, |(start, end)| end - start),
        total_ns,
        events,
    }
}

pub fn timeline(inquiry: &Inquiry, text: Option<&str>, window: Window) -> Result<Timeline> {
    let data = inquiry.data(Need::Timeline, Depth::Events)?;
    let (layer, origin_ns) = (&data.layer, origin_ns(&data.layer));
    let kernels = layer.kernels.map(|kernel| is_named(kernel, text));
    let named = layer.variants.iter().map(|(id, variant)| match variant.activity.kernel() {
        Some(kernel) => kernels[kernel],
        None => text.is_none_or(|text| contains_text(&layer.short_name(id), text)),
    });
    let named: Table<VariantId, bool> = named.collect();
    Ok(entries(inquiry, &data, |work| named[work.variant] && window.touches(origin_ns, work)))
}

pub fn launches(inquiry: &Inquiry, text: &str) -> Result<Launches> {
    let (data, id) = inquiry.find_kernel(text, Need::Timeline, Depth::Events)?;
    let Timeline { origin_ns, total_ns, events, .. } =
        entries(inquiry, &data, |work| data.layer.activity(work.variant).kernel() == Some(id));
    let kernel = &data.layer.kernels[id];
    Ok(Launches {
        short_name: kernel.short.clone(),
        name: kernel.name.clone(),
        origin_ns,
        total_ns,
        launches: events,
    })
}
