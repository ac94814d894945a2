//! The work beneath a range by operator and input shape, with the rates that follow from the shapes
//! or from the operations and bytes that a Proton scope states.

use crate::analysis::mask::Mask;
use crate::model::*;
use crate::query::rates::{Achieved, Rated, RatedOperators, Rates, peak_of_kernel};
use crate::query::roof::{Roof, share_of};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Serialize)]
pub struct ShapeRow {
    pub name: String,
    pub input_shapes: Option<String>,
    pub input_types: Option<String>,
    pub calls: Option<u64>,
    pub total_ns: Ns,
    #[serde(flatten)]
    pub rates: Rates,
    pub assumes: BTreeSet<&'static str>,
}

#[derive(Default)]
struct Sum<'a> {
    visits: Option<u64>,
    total_ns: Ns,
    /// Itself, or those inside it that do its work.
    operators: Vec<&'a Rated>,
    /// The kernel with the most time in one context.
    largest: (Ns, Option<KernelId>),
}

impl Sum<'_> {
    /// Without ranges, those of the inner operator that it is there for.
    fn calls(&self, contexts: &Contexts) -> Option<u64> {
        let main = self.operators.iter().max_by_key(|own| (own.is_product, own.total_ns));
        let counted = main.map(|main| {
            let same = self
                .operators
                .iter()
                .filter(|own| contexts[own.context].label == contexts[main.context].label);
            same.map(|own| own.calls).sum()
        });
        self.visits.or(counted)
    }
}

/// What a Proton scope says of itself, over the whole run and wherever it was called from.
#[derive(Clone, Copy, Default)]
struct Scope {
    flops: Option<f64>,
    bytes: Option<f64>,
    total_ns: Ns,
}

impl Scope {
    fn all_of(layer: &Layer) -> Table<LabelId, Self> {
        let add = |sum: Option<f64>, part| sum.into_iter().chain(part).reduce(|a, b| a + b);
        let mut scopes = layer.labels.map(|_| Self::default());
        for stated in &layer.stated {
            let scope = &mut scopes[stated.label];
            scope.flops = add(scope.flops, stated.flops);
            scope.bytes = add(scope.bytes, stated.bytes);
        }
        let open = layer.derived.contexts.inherit(BTreeSet::new(), |outer: &BTreeSet<LabelId>, label| {
            outer.iter().copied().chain(scopes[label].states_work().then_some(label)).collect()
        });
        for tally in &layer.derived.tallies {
            for label in &open[tally.context] {
                scopes[*label].total_ns += tally.total_ns;
            }
        }
        scopes
    }

    fn states_work(&self) -> bool {
        self.flops.or(self.bytes).is_some()
    }

    fn rates(&self, kernel: Option<&Kernel>, roof: Option<Roof>) -> Rates {
        let per_ns = |amount: Option<f64>| Some(amount? / self.total_ns as f64);
        let tflop_s = per_ns(self.flops).map(|rate| rate / 1e3);
        let gb_s = per_ns(self.bytes);
        let peak = kernel.zip(roof).and_then(|(kernel, roof)| peak_of_kernel(kernel, &roof));
        Rates {
            flops: self.flops,
            bytes: self.bytes,
            tflop_s,
            gb_s,
            compute_pct: share_of(tflop_s, peak),
            memory_pct: share_of(gb_s, roof.and_then(|roof| roof.memory_gb_s)),
            rated_pct: 100.0,
            ..Rates::default()
        }
    }
}

/// For each context, the label whose shapes its work is summed under: the outermost one in the range
/// with a known cost, or else the range's own if it has shapes and nothing inside has a cost.
fn owners(
    layer: &Layer,
    mask: &Mask,
    own: &Table<LabelId, bool>,
    has_cost: impl Fn(LabelId) -> bool,
) -> Table<ContextId, Option<LabelId>> {
    let outermost = |wanted: &dyn Fn(LabelId) -> bool| {
        let step = |(inside, owner): &(bool, Option<LabelId>), label| {
            let inside = *inside || own[label];
            (inside, owner.or((inside && wanted(label)).then_some(label)))
        };
        layer.derived.contexts.inherit((false, None), step).map(|state| state.1)
    };
    let costed = outermost(&has_cost);
    if mask.tallies(layer).any(|tally| costed[tally.context].is_some()) {
        costed
    } else {
        outermost(&|label| own[label] && layer.labels[label].shapes.is_some())
    }
}

/// `own` marks the range's labels, and `mask` selects the work beneath it.
pub fn rows(
    layer: &Layer,
    mask: &Mask,
    own: &Table<LabelId, bool>,
    operators: &RatedOperators,
    roof: Option<Roof>,
) -> Vec<ShapeRow> {
    let contexts = &layer.derived.contexts;
    let scopes = Scope::all_of(layer);
    let owners = owners(layer, mask, own, |label| operators.has_cost[label] || scopes[label].states_work());

    let mut sums = BTreeMap::<LabelId, Sum>::new();
    let mut has_work = contexts.table.map(|_| false);
    for tally in mask.tallies(layer) {
        let Some(label) = owners[tally.context] else { continue };
        let sum = sums.entry(label).or_default();
        sum.total_ns += tally.total_ns;
        sum.largest = sum.largest.max((tally.total_ns, layer.activity(tally.variant).kernel()));
        has_work[tally.context] = true;
    }
    for (id, node) in contexts.table.iter().rev() {
        has_work[node.parent] |= has_work[id];
    }
    for visit in mask.visits(layer) {
        let is_outermost = has_work[visit.context] && owners[contexts[visit.context].parent].is_none();
        if is_outermost && let Some(sum) = owners[visit.context].and_then(|label| sums.get_mut(&label)) {
            *sum.visits.get_or_insert(0) += visit.calls;
        }
    }
    for operator in &operators.list {
        if let Some(sum) = owners[operator.context].and_then(|label| sums.get_mut(&label)) {
            sum.operators.push(operator);
        }
    }

    let row = |(id, sum): (LabelId, Sum)| {
        let label = &layer.labels[id];
        let mut achieved = Achieved::default();
        sum.operators.iter().for_each(|operator| achieved.add(&Achieved::of(operator)));
        // A scope's totals cannot be filtered.
        let rates = if sum.total_ns > 0 && scopes[id].total_ns == sum.total_ns {
            scopes[id].rates(sum.largest.1.map(|kernel| &layer.kernels[kernel]), roof)
        } else {
            achieved.rates(sum.total_ns)
        };
        ShapeRow {
            name: label.name.clone(),
            input_shapes: label.shapes.clone(),
            input_types: label.types.clone(),
            calls: sum.calls(contexts),
            total_ns: sum.total_ns,
            rates,
            assumes: sum.operators.iter().flat_map(|operator| operator.assumes.iter().copied()).collect(),
        }
    };
    let mut rows: Vec<ShapeRow> = sums.into_iter().map(row).collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.total_ns));
    rows
}
