//! `kernels`: launches and total time per kernel, largest total first.

use super::piece::is_named;
use super::{Inquiry, Listing, Need};
use crate::model::*;
use crate::store::Depth;
use crate::units::share;
use anyhow::Result;
use serde::Serialize;

#[derive(Serialize)]
pub struct Kernels {
    pub kernel_ns: Ns,
    pub kernels: Listing<KernelRow>,
}

#[derive(Clone, Serialize)]
pub struct KernelRow {
    pub short_name: String,
    pub class: Class,
    pub launches: u64,
    pub total_ns: Ns,
    pub mean_ns: Ns,
    pub share_pct: f64,
    pub bound: Option<Bound>,
    pub name: String,
    /// Only in a session with counters.
    #[serde(flatten)]
    pub units: Option<Units>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
pub struct Units {
    #[serde(flatten)]
    pub loads: Loads,
    /// `None` for a kernel that was profiled.
    pub sampling: Option<Sampling>,
}

#[derive(Clone, Copy)]
pub struct KernelSum {
    pub id: KernelId,
    /// At least one.
    pub launches: u64,
    pub total_ns: Ns,
}

impl KernelSum {
    pub fn mean_ns(&self) -> Ns {
        self.total_ns / self.launches as Ns
    }
}

/// Of each kernel that has launches among `tallies`, largest total first.
pub fn sums<'a>(layer: &Layer, tallies: impl Iterator<Item = &'a Tally>) -> Vec<KernelSum> {
    let mut sums: Vec<KernelSum> =
        layer.kernels.iter().map(|(id, _)| KernelSum { id, launches: 0, total_ns: 0 }).collect();
    for tally in tallies {
        if let Some(kernel) = layer.activity(tally.variant).kernel() {
            let sum = &mut sums[kernel.index()];
            sum.launches += tally.count;
            sum.total_ns += tally.total_ns;
        }
    }
    sums.retain(|sum| sum.launches > 0);
    sums.sort_by_key(|sum| std::cmp::Reverse(sum.total_ns));
    sums
}

/// Rows for `sums`, with shares of `whole_ns`.
pub fn rows(
    inquiry: &Inquiry,
    layer: &Layer,
    sums: Vec<KernelSum>,
    whole_ns: Ns,
) -> Result<Listing<KernelRow>> {
    let counters = inquiry.counters_for(layer)?;
    let has_counters = inquiry.has(Need::Counters);
    let row = |sum: KernelSum| {
        let kernel = &layer.kernels[sum.id];
        let counters = counters[sum.id].as_ref();
        let units = counters.map(|own| Units { loads: own.loads, sampling: own.sampling });
        KernelRow {
            short_name: kernel.short.clone(),
            class: kernel.class,
            launches: sum.launches,
            total_ns: sum.total_ns,
            mean_ns: sum.mean_ns(),
            share_pct: share(sum.total_ns, whole_ns),
            bound: counters.and_then(Counters::bound),
            name: kernel.name.clone(),
            units: has_counters.then(|| units.unwrap_or_default()),
        }
    };
    Ok(inquiry.list(sums.into_iter().map(row)))
}

pub fn kernels(inquiry: &Inquiry, text: Option<&str>) -> Result<Kernels> {
    let data = inquiry.data(Need::Totals, Depth::Sums)?;
    let mut sums = sums(&data.layer, data.mask.tallies(&data.layer));
    sums.retain(|sum| is_named(&data.layer.kernels[sum.id], text));
    let kernel_ns = sums.iter().map(|sum| sum.total_ns).sum();
    Ok(Kernels { kernel_ns, kernels: rows(inquiry, &data.layer, sums, kernel_ns)? })
}
