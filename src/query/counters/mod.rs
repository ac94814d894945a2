//! Views of the profiled launches and the samples: `counters`, `bound`, `bandwidth`, `roofline` and `occupancy`.

mod join;
pub mod list;
pub mod occupancy;
pub mod roofline;
mod sampled;

use super::kernels::KernelSum;
use super::partners::partners;
use super::piece::is_named;
use super::roof::Roof;
use super::{Inquiry, Need, kernels};
use crate::analysis::mask::Mask;
use crate::error::problem;
use crate::model::*;

use crate::store::Depth;
use anyhow::Result;
use sampled::Sampled;
use serde::Serialize;
use std::collections::BTreeSet;

/// One profiled launch, or the samples of one kernel.
#[derive(Clone, Serialize)]
pub struct CounterRow {
    /// A profiled launch's place in the file, from 1.
    pub launch: Option<usize>,
    pub short_name: String,
    #[serde(flatten)]
    pub counters: Counters,
    pub bound: Option<Bound>,
    pub grid: Option<[u32; 3]>,
    pub block: Option<[u32; 3]>,
    pub invocations: u64,
    pub class: Class,
    /// Of all selected launches of its kernel, in the best source that has the kernel.
    pub kernel_total_ns: Option<Ns>,
    pub kernel: String,
}

#[derive(Clone, Copy)]
struct Launch {
    /// Its position among the layer's profiled launches.
    at: usize,
    kernel: KernelId,
}

/// The layer with the counters, and the launches in it that the filters select.
pub struct Profile {
    pub layer: Layer,
    selected: Vec<Launch>,
    total_ns: Table<KernelId, Option<Ns>>,
}

impl Profile {
    /// Counters know no steps and seldom regions, so those filters select the kernels that the timeline has there.
    pub fn read(inquiry: &Inquiry, text: Option<&str>, depth: Depth) -> Result<Self> {
        let source = inquiry.best_source(Need::Profiled)?;
        let filter = &inquiry.selection.filter;
        let layer = inquiry.peek(source, depth)?;
        inquiry.answer_from(source)?;
        let main_source = inquiry.best_source(Need::Totals)?;
        let other = (main_source != source).then(|| inquiry.peek(main_source, Depth::Sums)).transpose()?;
        let main = other.as_ref().unwrap_or(&layer);
        let mut main_ns = main.kernels.map(|_| None);
        for sum in kernels::sums(main, Mask::new(main, filter).tallies(main)) {
            main_ns[sum.id] = Some(sum.total_ns);
        }
        let total_ns = partners(&layer, main).map(|partner| main_ns[(*partner)?]);

        let mask = Mask::new(&layer, filter);
        let by_place = filter.region.is_some() || filter.steady || filter.kind.is_some();
        let is_wanted = |id: KernelId| {
            mask.kernels[id] && is_named(&layer.kernels[id], text) && (!by_place || total_ns[id].is_some())
        };
        let wanted: Table<KernelId, bool> = layer.kernels.iter().map(|(id, _)| is_wanted(id)).collect();
        let selected = layer.profiled.iter().enumerate().filter_map(|(at, launch)| {
            let kernel = layer.activity(launch.variant).kernel()?;
            (wanted[kernel] && mask.devices[launch.device]).then_some(Launch { at, kernel })
        });
        Ok(Self { selected: selected.collect(), total_ns, layer })
    }

    fn row(&self, Launch { at, kernel }: Launch) -> CounterRow {
        let launch = &self.layer.profiled[at];
        let named = &self.layer.kernels[kernel];
        let shape = self.layer.activity(launch.variant).shape().copied().unwrap_or_default();
        CounterRow {
            launch: Some(at + 1),
            short_name: named.short.clone(),
            counters: launch.counters.clone(),
            bound: launch.counters.bound(),
            grid: shape.grid,
            block: shape.block,
            invocations: launch.invocations,
            class: named.class,
            kernel_total_ns: self.total_ns[kernel],
            kernel: named.name.clone(),
        }
    }

    pub fn warn_of_mixed_bounds(&self, inquiry: &Inquiry) {
        let launches = self.selected.iter().map(|launch| &self.layer.profiled[launch.at]);
        join::warn_of_mixed_bounds(inquiry, &self.layer, launches);
    }

    /// The longest profiled launch of each kernel, the kernel with the most time first.
    pub fn per_kernel(&self) -> Vec<CounterRow> {
        let duration = |launch: Launch| self.layer.profiled[launch.at].counters.duration_ns;
        let mut longest = self.layer.kernels.map(|_| None);
        for &launch in &self.selected {
            if longest[launch.kernel].is_none_or(|known| duration(launch) > duration(known)) {
                longest[launch.kernel] = Some(launch);
            }
        }
        let mut rows: Vec<_> = longest.rows().iter().flatten().map(|launch| self.row(*launch)).collect();
        rows.sort_by_key(|row| std::cmp::Reverse((row.kernel_total_ns, row.counters.duration_ns)));
        rows
    }
}

impl Sampled {
    /// The kernel with the most time first. A row's duration is that of a mean launch.
    fn rows(&self, text: Option<&str>) -> Vec<CounterRow> {
        let layer = &self.data.layer;
        let row = |sum: KernelSum| {
            let kernel = &layer.kernels[sum.id];
            let counters = &self.counters[sum.id];
            CounterRow {
                launch: None,
                short_name: kernel.short.clone(),
                counters: Counters { duration_ns: Some(sum.mean_ns()), ..counters.clone() },
                bound: counters.bound(),
                grid: None,
                block: None,
                invocations: sum.launches,
                class: kernel.class,
                kernel_total_ns: Some(sum.total_ns),
                kernel: kernel.name.clone(),
            }
        };
        let sums = kernels::sums(layer, self.data.mask.tallies(layer));
        sums.into_iter().filter(|sum| is_named(&layer.kernels[sum.id], text)).map(row).collect()
    }
}

/// All the counters that the filters select.
pub struct Measured {
    pub profile: Option<Profile>,
    /// Of the kernels that have no profiled launch.
    pub sampled: Vec<CounterRow>,
    pub roof: Option<Roof>,
}

impl Measured {
    pub fn read(inquiry: &Inquiry, text: Option<&str>) -> Result<Self> {
        inquiry.sources(Need::Counters)?;
        let profile =
            inquiry.has(Need::Profiled).then(|| Profile::read(inquiry, text, Depth::Sums)).transpose()?;
        let sampled = inquiry.sampled()?;
        let mut rows = Vec::new();
        if let Some(sampled) = &sampled {
            let layer = &sampled.data.layer;
            inquiry.answer_from(layer.info.source)?;
            let profiled = inquiry.profiled_for(layer)?;
            let profiled = layer.kernels.iter().filter(|(id, _)| profiled[*id].is_some());
            let profiled: BTreeSet<&str> = profiled.map(|(_, kernel)| kernel.name.as_str()).collect();
            rows = sampled.rows(text);
            rows.retain(|row| !profiled.contains(row.kernel.as_str()));
        }
        let none_selected = || {
            let hint = "`dbg gpu layers` lists the layers that have some. Check --source, --run and --rank.";
            problem(Diagnostic::NoData, "the selected layers have no counters", hint)
        };
        let layer = profile.as_ref().map(|own| &own.layer).or(sampled.as_ref().map(|own| &own.data.layer));
        Ok(Self { roof: inquiry.roof(layer.ok_or_else(none_selected)?)?, profile, sampled: rows })
    }

    /// The kernel with the most time first.
    pub fn per_kernel(&self) -> Vec<CounterRow> {
        let mut rows = self.profile.as_ref().map(Profile::per_kernel).unwrap_or_default();
        rows.extend_from_slice(&self.sampled);
        rows.sort_by_key(|row| std::cmp::Reverse(row.kernel_total_ns));
        rows
    }
}
