//! `breakdown NAME`: the GPU work beneath one operator, region, module or line, by input shape, by kernel and
//! by inner range.

use super::kernels::{self, KernelRow};
use super::lookup::labels_named;
use super::operator::shapes::{self, ShapeRow};
use super::ranges::{self, RangeRow};
use super::rates::RatedOperators;
use super::roof::Roof;
use super::sum::Sum;
use super::{Inquiry, Listing, Need};

use crate::model::*;
use crate::store::Depth;
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Serialize)]
pub struct Breakdown {
    #[serde(flatten)]
    pub range: RangeRow,
    pub shapes: Listing<ShapeRow>,
    /// Another source that has operators and their shapes, where this one has not.
    #[serde(skip)]
    pub shapes_in: Option<Source>,
    pub ceilings: Option<Roof>,
    pub kernels: Listing<KernelRow>,
    /// Copies, memsets and whole graphs.
    pub other_work: Vec<OtherWork>,
    /// The operators and regions inside it that launch work themselves.
    pub inner: Listing<RangeRow>,
}

#[derive(Serialize)]
pub struct OtherWork {
    pub name: String,
    pub count: u64,
    pub total_ns: Ns,
}

pub fn breakdown(inquiry: &Inquiry, text: &str) -> Result<Breakdown> {
    let (data, name) = inquiry.find_range(text, Need::Totals, Depth::Sums)?;
    let layer = &data.layer;
    let own = labels_named(layer, &name);
    let ceilings = inquiry.roof(layer)?;
    let operators = RatedOperators::of(layer, &data.mask, ceilings);
    let row = ranges::sums(layer, &data.mask, &operators, |id, _| own[id].then_some("")).pop();
    let range = RangeRow { name, ..row.unwrap_or(RangeRow { calls: Some(0), ..RangeRow::default() }) };

    let within = layer.derived.contexts.within(&own);
    let mask = data.mask.narrowed(|context| within[context]);
    let operators = RatedOperators::of(layer, &mask, ceilings);
    let mut other_work: BTreeMap<_, Sum> = BTreeMap::new();
    for tally in mask.tallies(layer).filter(|tally| layer.kernel_of(tally.variant).is_none()) {
        other_work.entry(layer.short_name(tally.variant)).or_default().add(tally.count, tally.total_ns);
    }
    let is_range = |label: &Label| matches!(label.kind, RangeKind::Region | RangeKind::Operator);
    let mut inner = ranges::sums(layer, &mask, &operators, |id, label| {
        (!own[id] && is_range(label)).then_some(&label.name)
    });
    inner.retain(|row| row.self_ns > 0);
    inner.sort_by_key(|row| std::cmp::Reverse(row.self_ns));
    let lacks_shapes = layer.labels.rows().iter().all(|label| label.shapes.is_none());
    let shapes_in = if lacks_shapes { inquiry.best_source(Need::Operators).ok() } else { None };
    Ok(Breakdown {
        shapes: inquiry.list(shapes::rows(layer, &mask, &own, &operators, ceilings)),
        ceilings,
        shapes_in: shapes_in.filter(|source| *source != layer.info.source),
        kernels: kernels::rows(inquiry, layer, kernels::sums(layer, mask.tallies(layer)), range.total_ns)?,
        other_work: other_work
            .into_iter()
            .map(|(name, sum)| OtherWork { name: name.into_owned(), count: sum.count, total_ns: sum.ns })
            .collect(),
        inner: inquiry.list(inner),
        range,
    })
}
