//! `idle-between A B`: from the last work of one range to the next work of another on the same
//! device, the time in which that device ran nothing.

use crate::analysis::recorded::Resumptions;
use crate::error::problem;
use crate::model::*;
use crate::query::lookup::labels_named;
use crate::query::piece::{Gpu, Name, Names, origin_ns};
use crate::query::{Data, Inquiry, Largest, Listing, Need};
use crate::stats::median_ns;
use crate::store::Depth;
use anyhow::Result;
use serde::Serialize;

#[derive(Serialize)]
pub struct Between {
    pub from: String,
    pub to: String,
    pub origin_ns: Ns,
    pub idle_ns: Ns,
    pub median_idle_ns: Option<Ns>,
    pub intervals: Listing<Interval>,
}

#[derive(Serialize)]
pub struct Interval {
    pub idle_ns: Ns,
    pub start_ns: Ns,
    /// Idle or not.
    pub duration_ns: Ns,
    #[serde(flatten)]
    pub gpu: Gpu,
    pub step: Option<u32>,
    pub before: Name,
    pub after: Name,
}

/// From the last work of the first range on.
#[derive(Clone, Copy)]
struct Open<'a> {
    before: &'a Work,
    idle_ns: Ns,
}

/// What a device has run so far.
struct Past<'a> {
    busy_until: Ns,
    open: Option<Open<'a>>,
}

/// The best source that has both ranges.
fn with_both(inquiry: &Inquiry, names: [&str; 2]) -> Result<Data> {
    for source in inquiry.sources(Need::Timeline)? {
        let layer = inquiry.peek(source, Depth::Sums)?;
        if names.iter().all(|name| labels_named(&layer, name).rows().contains(&true)) {
            return inquiry.deepen(layer, Depth::Events);
        }
    }
    let message = format!("no one timeline has both {} and {}", names[0], names[1]);
    Err(problem(
        Diagnostic::NoData,
        message,
        "Record regions and operators together with `dbg gpu collect --ops -- COMMAND`.",
    ))
}

pub fn idle_between(inquiry: &Inquiry, [from, to]: [&str; 2]) -> Result<Between> {
    let full_name = |text| inquiry.locate_range(text, Need::Timeline).map(|(_, name)| name);
    let from = full_name(from)?;
    let to = full_name(to)?;
    let data = with_both(inquiry, [&from, &to])?;
    let layer = &data.layer;
    let names = Names::new(&data.layer);
    let [opens, closes] = [&from, &to].map(|name| layer.derived.contexts.within(&labels_named(layer, name)));
    let mut devices = layer.devices.map(|_| Past { busy_until: Ns::MIN, open: None });
    let mut longest = Largest::new(inquiry.limit);
    let mut all = Vec::new();
    let resumptions = Resumptions::of(layer);
    for work in &layer.events.work {
        let Past { busy_until, open } = &mut devices[layer.device_of(work)];
        if let Some(open) = open {
            open.idle_ns += (work.start - resumptions.idle_from(*busy_until, work)).max(0);
        }
        *busy_until = work.end().max(*busy_until);
        if let Some(Open { before, idle_ns }) = open.take_if(|_| closes[work.context])
            && data.mask.holds(layer, work)
        {
            all.push(idle_ns);
            longest.offer(idle_ns, (before, work, idle_ns));
        }
        if opens[work.context] {
            *open = Some(Open { before: work, idle_ns: 0 });
        }
    }
    let intervals = longest.listing(|(before, after, idle_ns)| Interval {
        idle_ns,
        start_ns: before.end(),
        duration_ns: (after.start - before.end()).max(0),
        gpu: Gpu::of(layer, layer.device_of(after)),
        step: names.step(after.segment),
        before: names.work[before.variant].clone(),
        after: names.work[after.variant].clone(),
    });
    Ok(Between {
        from,
        to,
        origin_ns: origin_ns(layer),
        idle_ns: all.iter().sum(),
        median_idle_ns: median_ns(all),
        intervals,
    })
}
