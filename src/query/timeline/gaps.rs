//! `gaps`: the times in which a device ran nothing, longest first. `syncs`: the host's waits for the
//! GPU, priced by the gaps that follow them.

use crate::analysis::gaps::{self, Cause, STALL_NS};
use crate::model::*;
use crate::query::piece::{Gpu, Name, Names, Site, origin_ns};
use crate::query::{Inquiry, Largest, Listing, Need};
use crate::store::Depth;
use crate::units::share;
use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;

#[derive(Serialize)]
pub struct Gaps {
    pub origin_ns: Ns,
    pub idle_ns: Ns,
    pub causes: Vec<CauseRow>,
    pub gaps: Listing<GapRow>,
}

#[derive(Serialize)]
pub struct CauseRow {
    pub cause: Cause,
    pub count: u64,
    pub total_ns: Ns,
    pub share_pct: f64,
}

#[derive(Serialize)]
pub struct GapRow {
    pub duration_ns: Ns,
    pub start_ns: Ns,
    #[serde(flatten)]
    pub gpu: Gpu,
    pub cause: Cause,
    pub step: Option<u32>,
    pub region: Option<Name>,
    /// The short names of the work on each side.
    pub before: Name,
    pub after: Name,
}

pub fn gaps(inquiry: &Inquiry) -> Result<Gaps> {
    let data = inquiry.data(Need::Timeline, Depth::Events)?;
    let (layer, names) = (&data.layer, Names::new(&data.layer));
    let (mut longest, mut causes) = (Largest::new(inquiry.limit), BTreeMap::<Cause, (u64, Ns)>::new());
    gaps::for_each(layer, &data.mask, |gap| {
        let sum = causes.entry(gap.cause).or_default();
        *sum = (sum.0 + 1, sum.1 + gap.duration());
        longest.offer(gap.duration(), gap);
    });
    if causes.contains_key(&Cause::Unknown) && layer.info.coverage.with_call == 0 {
        inquiry.warn_partial(Need::HostCalls);
    }
    let idle_ns = causes.values().map(|sum| sum.1).sum();
    let row =
        |(cause, (count, total_ns))| CauseRow { cause, count, total_ns, share_pct: share(total_ns, idle_ns) };
    let mut causes: Vec<_> = causes.into_iter().map(row).collect();
    causes.sort_by_key(|row| Reverse(row.total_ns));
    let gaps = longest.listing(|gap| GapRow {
        duration_ns: gap.duration(),
        start_ns: gap.start,
        gpu: Gpu::of(layer, gap.device),
        cause: gap.cause,
        step: names.step(gap.after),
        region: names.region(gap.context),
        before: names.work[gap.before.variant].clone(),
        after: names.work[gap.after.variant].clone(),
    });
    Ok(Gaps { origin_ns: origin_ns(layer), idle_ns, causes, gaps })
}

#[derive(Serialize)]
pub struct Syncs {
    pub count: u64,
    pub blocked_ns: Ns,
    pub idle_ns: Ns,
    pub syncs: Listing<SyncRow>,
}

#[derive(Serialize)]
pub struct SyncRow {
    /// The GPU's idle time from these syncs to the next work.
    pub idle_ns: Ns,
    /// The host's time in the calls.
    pub blocked_ns: Ns,
    pub count: u64,
    pub per_step: Option<f64>,
    pub kind: HostCallKind,
    #[serde(flatten)]
    pub site: Site,
}

#[derive(Clone, Copy, Default)]
struct Waits {
    count: u64,
    steady: u64,
    blocked_ns: Ns,
    idle_ns: Ns,
}

pub fn syncs(inquiry: &Inquiry) -> Result<Syncs> {
    let data = inquiry.data(Need::HostCalls, Depth::Events)?;
    let (layer, mask, names) = (&data.layer, &data.mask, Names::grouped(&data.layer));
    let mut by_context: FxHashMap<_, Waits> = FxHashMap::default();
    for call in mask.calls(layer).filter(|call| call.kind.is_sync()) {
        let sum = by_context.entry((call.context, call.kind)).or_default();
        sum.count += 1;
        sum.steady += u64::from(layer.is_steady(layer.step_at(call.thread, call.start)));
        sum.blocked_ns += call.end - call.start;
    }
    // The gap after a sync may lie in the next region, so the region filter applies to the sync alone.
    let everywhere = crate::analysis::mask::Mask { contexts: mask.contexts.map(|_| true), ..mask.clone() };
    gaps::for_each(layer, &everywhere, |gap| {
        let is_caused = |sync: &&HostCall| match gap.cause {
            Cause::IdleHost => {
                gap.duration() < STALL_NS && names.region(sync.context) == names.region(gap.context)
            }
            cause => cause == Cause::Sync,
        };
        let sync = gap
            .sync
            .filter(is_caused)
            .filter(|sync| mask.holds_host(layer, sync.context, sync.thread, sync.start));
        if let Some(sum) = sync.and_then(|sync| by_context.get_mut(&(sync.context, sync.kind))) {
            sum.idle_ns += gap.duration();
        }
    });
    let steps = layer.derived.steps.as_ref().map(|steps| steps.steady().count()).filter(|count| *count > 0);
    let mut by_site = BTreeMap::new();
    for ((context, kind), sum) in by_context {
        let row = by_site.entry((names.site(context), kind)).or_insert_with_key(|(site, _)| SyncRow {
            idle_ns: 0,
            blocked_ns: 0,
            count: 0,
            per_step: None,
            kind,
            site: site.clone(),
        });
        row.idle_ns += sum.idle_ns;
        row.blocked_ns += sum.blocked_ns;
        row.count += sum.count;
        row.per_step = steps.map(|steps| row.per_step.unwrap_or(0.0) + sum.steady as f64 / steps as f64);
    }
    let mut rows: Vec<_> = by_site.into_values().collect();
    rows.sort_by_key(|row| Reverse((row.idle_ns, row.blocked_ns)));
    Ok(Syncs {
        count: rows.iter().map(|row| row.count).sum(),
        blocked_ns: rows.iter().map(|row| row.blocked_ns).sum(),
        idle_ns: rows.iter().map(|row| row.idle_ns).sum(),
        syncs: inquiry.list(rows),
    })
}
