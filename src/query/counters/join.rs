//! Attaches the counters of profiled launches, and sampled ones, to the kernels of another layer.

use crate::model::*;
use crate::query::partners::partners;
use crate::query::{Inquiry, Need};
use crate::store::Depth;
use anyhow::Result;
use std::collections::BTreeSet;

/// One launch stands for a kernel, although a library's may be bound by memory on one input and by compute on another.
pub fn warn_of_mixed_bounds<'a>(
    inquiry: &Inquiry,
    profiled: &Layer,
    launches: impl Iterator<Item = &'a Profiled> + Clone,
) {
    let kernels_with = |bound| {
        let own = launches.clone().filter(|launch| launch.counters.bound() == Some(bound));
        BTreeSet::from_iter(own.filter_map(|launch| profiled.activity(launch.variant).kernel()))
    };
    for kernel in kernels_with(Bound::Memory).intersection(&kernels_with(Bound::Compute)) {
        let message = format!(
            "{} is bound by memory in some launches and by compute in others. Its longest stands for it here, and `dbg gpu counters` lists them all.",
            profiled.kernels[*kernel].short
        );
        inquiry.warn(Warning::new(Diagnostic::PartialAnswer, message));
    }
}

/// For each kernel of `layer`, its launches in `profiled`.
fn launches_for<'a>(layer: &Layer, profiled: &'a Layer) -> Table<KernelId, Vec<&'a Profiled>> {
    let mut launches = layer.kernels.map(|_| Vec::new());
    let partners = partners(profiled, layer);
    for launch in &profiled.profiled {
        if let Some(partner) = profiled.activity(launch.variant).kernel().and_then(|kernel| partners[kernel])
        {
            launches[partner].push(launch);
        }
    }
    launches
}

/// Of equals, the first.
fn longest(launches: &[&Profiled]) -> Option<Counters> {
    launches
        .iter()
        .rev()
        .max_by_key(|launch| launch.counters.duration_ns)
        .map(|launch| launch.counters.clone())
}

impl Inquiry<'_> {
    fn profiled_layer(&self) -> Result<Option<Layer>> {
        self.has(Need::Profiled)
            .then(|| self.peek(self.best_source(Need::Profiled)?, Depth::Sums))
            .transpose()
    }

    /// For each kernel of `layer`, the counters of its longest profiled launch. Without such launches, none.
    pub fn profiled_for(&self, layer: &Layer) -> Result<Table<KernelId, Option<Counters>>> {
        Ok(match self.profiled_layer()? {
            Some(profiled) => launches_for(layer, &profiled).map(|own| longest(own)),
            None => layer.kernels.map(|_| None),
        })
    }

    /// Those, or else what was sampled of the kernel.
    pub fn counters_for(&self, layer: &Layer) -> Result<Table<KernelId, Option<Counters>>> {
        let mut joined = self.profiled_for(layer)?;
        self.add_sampled(layer, &mut joined)?;
        Ok(joined)
    }

    /// The same for one kernel, with a warning if its launches disagree.
    pub fn counters_of(&self, layer: &Layer, kernel: KernelId) -> Result<Option<Counters>> {
        let mut joined = layer.kernels.map(|_| None);
        if let Some(profiled) = self.profiled_layer()? {
            let own = &launches_for(layer, &profiled)[kernel];
            warn_of_mixed_bounds(self, &profiled, own.iter().copied());
            joined[kernel] = longest(own);
        }
        self.add_sampled(layer, &mut joined)?;
        Ok(joined[kernel].take())
    }

    fn add_sampled(&self, layer: &Layer, joined: &mut Table<KernelId, Option<Counters>>) -> Result<()> {
        let Some(sampled) = self.sampled()? else { return Ok(()) };
        for (kernel, partner) in partners(layer, &sampled.data.layer).iter() {
            if let Some(partner) = partner {
                joined[kernel].get_or_insert_with(|| sampled.counters[*partner].clone());
            }
        }
        Ok(())
    }
}
