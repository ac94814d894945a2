//! `inspect`: what all layers know about one kernel. `compare`: the same for two, side by side.

use super::callers::{self, Caller};
use super::spread::{Spread, spreads};
use crate::analysis::mask::Mask;
use crate::model::*;
use crate::query::counters::occupancy::{Theory, theory};
use crate::query::partners::partners;
use crate::query::{Data, Inquiry, Listing, Need, kernels};
use crate::store::Depth;
use crate::units::share;
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Serialize)]
pub struct Inspection {
    pub short_name: String,
    pub name: String,
    pub class: Class,
    pub launches: u64,
    pub total_ns: Ns,
    pub mean_ns: Option<Ns>,
    /// Of all selected kernel time.
    pub share_pct: f64,
    /// The launch shape with the most time, and its theoretical occupancy.
    pub shape: Option<Shape>,
    pub theoretical: Option<Theory>,
    pub bound: Option<Bound>,
    pub counters: Option<Counters>,
    pub shapes: Listing<Spread>,
    /// The source of `callers`, if it is another. Their counts and times are of its recording.
    pub callers_source: Option<Source>,
    pub callers: Listing<Caller>,
}

#[derive(Serialize)]
pub struct Comparison {
    /// The first kernel's mean time over the second's.
    pub mean_ratio: Option<f64>,
    pub kernels: [Inspection; 2],
}

/// From a source with operators, if it has the kernel and `data` has none.
fn best_callers(inquiry: &Inquiry, data: &Data, id: KernelId) -> Result<(Vec<Caller>, Option<Source>)> {
    if !Need::Operators.is_met(&data.layer.info.coverage)
        && let Ok(source) = inquiry.best_source(Need::Operators)
    {
        let layer = inquiry.peek(source, Depth::Sums)?;
        if let Some(partner) = partners(&data.layer, &layer)[id] {
            let mask = Mask::new(&layer, &inquiry.selection.filter);
            return Ok((callers::rows(&Data { layer, mask }, partner, false), Some(source)));
        }
    }
    Ok((callers::rows(data, id, false), None))
}

fn inspection(inquiry: &Inquiry, data: &Data, id: KernelId) -> Result<Inspection> {
    let layer = &data.layer;
    let kernel = &data.layer.kernels[id];
    let sums = kernels::sums(layer, data.mask.tallies(layer));
    let own = sums.iter().find(|sum| sum.id == id);
    let total_ns = own.map_or(0, |own| own.total_ns);
    let mut by_shape = BTreeMap::<_, Ns>::new();
    for tally in data.mask.tallies(layer) {
        if let Activity::Kernel { kernel, shape } = layer.activity(tally.variant)
            && *kernel == id
        {
            *by_shape.entry((*shape, tally.device)).or_default() += tally.total_ns;
        }
    }
    let main = by_shape.into_iter().max_by_key(|(_, ns)| *ns).map(|(main, _)| main);
    if layer.events.work.is_empty() {
        inquiry.warn_partial(Need::Timeline);
    }
    let counters = inquiry.counters_of(layer, id)?;
    let (mut callers, callers_source) = best_callers(inquiry, data, id)?;
    callers.retain(|caller| !caller.stack.is_empty());
    Ok(Inspection {
        short_name: kernel.short.clone(),
        name: kernel.name.clone(),
        class: kernel.class,
        launches: own.map_or(0, |own| own.launches),
        total_ns,
        mean_ns: own.map(|own| own.mean_ns()),
        share_pct: share(total_ns, sums.iter().map(|sum| sum.total_ns).sum()),
        shape: main.map(|(shape, _)| shape),
        theoretical: main.and_then(|(shape, device)| theory(&layer.devices[device], &shape)),
        bound: counters.as_ref().and_then(Counters::bound),
        counters,
        shapes: inquiry.list(spreads(data, id)),
        callers_source,
        callers: inquiry.list(callers),
    })
}

pub fn inspect(inquiry: &Inquiry, text: &str) -> Result<Inspection> {
    let (data, id) = inquiry.find_kernel(text, Need::Totals, Depth::Events)?;
    inspection(inquiry, &data, id)
}

pub fn compare(inquiry: &Inquiry, [first, second]: [&str; 2]) -> Result<Comparison> {
    let (other, second) = inquiry.locate_kernel(second, Need::Totals)?;
    let (data, first) = inquiry.find_kernel(first, Need::Totals, Depth::Events)?;
    let source = data.layer.info.source;
    let other_source = other.info.source;
    let other = (other_source != source).then(|| inquiry.deepen(other, Depth::Events)).transpose()?;
    if other.is_some() {
        let message = format!("The first kernel was timed by {source} and the second by {other_source}.");
        inquiry.warn(Warning::new(Diagnostic::DifferentSources, message));
    }
    let kernels =
        [inspection(inquiry, &data, first)?, inspection(inquiry, other.as_ref().unwrap_or(&data), second)?];
    let means = kernels[0].mean_ns.zip(kernels[1].mean_ns).filter(|(a, b)| *a > 0 && *b > 0);
    Ok(Comparison { mean_ratio: means.map(|(a, b)| a as f64 / b as f64), kernels })
}
