//! Attaches the counters of profiled launches, and sampled ones, to the kernels of another layer.

use crate::model::*;
use crate::query::partners::partners;
use crate::query::{Inquiry, Need};
use crate::store::Depth;
use anyhow::Result;

/// One launch stands for a kernel, although a library's may be bound by memory on one input and by compute on another.
pub fn warn_if_mixed(inquiry: &Inquiry, profiled: &Layer, kernel: KernelId) {
    let own =
        profiled.profiled.iter().filter(|launch| profiled.activity(launch.variant).kernel() == Some(kernel));
    let bounds = Vec::from_iter(own.filter_map(|launch| launch.counters.bound()));
    if bounds.contains(&Bound::Memory) && bounds.contains(&Bound::Compute) {
        let message = format!(
            "{} is bound by memory in some launches and by compute in others. Its longest stands for it here, and `dbg gpu counters` lists them all.",
            profiled.kernels[kernel].short
        );
        inquiry.warn(Warning::new(Diagnostic::PartialAnswer, message));
    }
}

impl Inquiry<'_> {
    pub fn warn_of_mixed_bounds(&self, layer: &Layer, kernel: KernelId) -> Result<()> {
        if self.has(Need::Profiled) {
            let profiled = self.peek(self.best_source(Need::Profiled)?, Depth::Sums)?;
            if let Some(partner) = partners(layer, &profiled)[kernel] {
                warn_if_mixed(self, &profiled, partner);
            }
        }
        Ok(())
    }

    /// For each kernel of `layer`, the counters of its longest profiled launch. Without such launches, none.
    pub fn profiled_for(&self, layer: &Layer) -> Result<Table<KernelId, Option<Counters>>> {
        let mut joined = layer.kernels.map(|_| None::<Counters>);
        if !self.has(Need::Profiled) {
            return Ok(joined);
        }
        let profiled = self.peek(self.best_source(Need::Profiled)?, Depth::Sums)?;
        let partners = partners(&profiled, layer);
        for launch in &profiled.profiled {
            let kernel = profiled.activity(launch.variant).kernel();
            let Some(partner) = kernel.and_then(|kernel| partners[kernel]) else { continue };
            let known = &mut joined[partner];
            if known.as_ref().is_none_or(|known| launch.counters.duration_ns > known.duration_ns) {
                *known = Some(launch.counters.clone());
            }
        }
        Ok(joined)
    }

    /// Those, or else what was sampled of the kernel.
    pub fn counters_for(&self, layer: &Layer) -> Result<Table<KernelId, Option<Counters>>> {
        let mut joined = self.profiled_for(layer)?;
        let Some(sampled) = self.sampled()? else { return Ok(joined) };
        for (kernel, partner) in partners(layer, &sampled.data.layer).iter() {
            if let Some(partner) = partner {
                joined[kernel].get_or_insert_with(|| sampled.counters[*partner].clone());
            }
        }
        Ok(joined)
    }
}
