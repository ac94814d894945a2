//! `small`: kernels that run for about as long as a launch takes, with what their launches cost.

use crate::analysis::gaps::{self, Cause};
use crate::model::*;
use crate::query::kernels::KernelSum;
use crate::query::{Inquiry, Listing, Need, kernels};
use crate::stats::lower_median;
use crate::store::Depth;
use crate::units::share;
use anyhow::Result;
use serde::Serialize;
use std::cmp::Reverse;

/// A framework needs about this long to issue a launch, so a shorter kernel cannot hide the next one's.
pub const SMALL_NS: Ns = 10_000;

#[derive(Serialize)]
pub struct Small {
    pub under_ns: Ns,
    pub launches: u64,
    /// Of all selected launches.
    pub launches_pct: f64,
    pub total_ns: Ns,
    pub idle_after_ns: Option<Ns>,
    pub kernels: Listing<SmallRow>,
}

#[derive(Serialize)]
pub struct SmallRow {
    pub short_name: String,
    pub launches: u64,
    pub total_ns: Ns,
    pub mean_ns: Ns,
    /// The median time of its launch call.
    pub call_ns: Option<Ns>,
    /// The gaps after it in which the host was still issuing the next launch.
    pub idle_after_ns: Option<Ns>,
    pub name: String,
}

pub fn small(inquiry: &Inquiry, under_ns: Ns) -> Result<Small> {
    let data = inquiry.data(Need::Totals, Depth::Events)?;
    let layer = &data.layer;
    let mask = &data.mask;
    let mut sums = kernels::sums(layer, mask.tallies(layer));
    let all_launches: u64 = sums.iter().map(|sum| sum.launches).sum();
    sums.retain(|sum| sum.mean_ns() < under_ns);
    let has_calls = layer.info.coverage.with_call > 0;
    if !has_calls {
        inquiry.warn_partial(Need::HostCalls);
    }
    let kernel_of = |work: &Work| layer.activity(work.variant).kernel();
    let mut calls = layer.kernels.map(|_| Vec::new());
    let mut idle = layer.kernels.map(|_| 0);
    for work in mask.work(layer).filter(|work| work.thread.is_some()) {
        if let Some(kernel) = kernel_of(work) {
            calls[kernel].push(work.call_ns);
        }
    }
    gaps::for_each(layer, mask, &mut |gap| {
        if gap.cause == Cause::HostLate
            && let Some(kernel) = gap.before.and_then(kernel_of)
        {
            idle[kernel] += gap.duration();
        }
    });
    let row = |sum: KernelSum| SmallRow {
        short_name: layer.kernels[sum.id].short.clone(),
        launches: sum.launches,
        total_ns: sum.total_ns,
        mean_ns: sum.mean_ns(),
        call_ns: lower_median(&mut calls[sum.id]).map(Ns::from),
        idle_after_ns: has_calls.then_some(idle[sum.id]),
        name: layer.kernels[sum.id].name.clone(),
    };
    let mut rows: Vec<SmallRow> = sums.into_iter().map(row).collect();
    rows.sort_by_key(|row| Reverse((row.idle_after_ns, row.launches)));
    let launches: u64 = rows.iter().map(|row| row.launches).sum();
    Ok(Small {
        under_ns,
        launches,
        launches_pct: share(launches as i64, all_launches as i64),
        total_ns: rows.iter().map(|row| row.total_ns).sum(),
        idle_after_ns: has_calls.then(|| rows.iter().filter_map(|row| row.idle_after_ns).sum()),
        kernels: inquiry.list(rows),
    })
}
