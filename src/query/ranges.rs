//! `ops` and `regions`: GPU time per range name. `self_ns` is the work whose innermost range it is,
//! and `total_ns` all work beneath it, once. Both count kernels, copies and memsets.

use super::rates::{Achieved, RatedOperators, Rates};
use super::{Data, Inquiry, Listing, Need};
use crate::analysis::mask::{Filter, Mask};
use crate::error::problem;
use crate::model::*;
use crate::store::Depth;
use crate::units::share;
use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Serialize;

#[derive(Serialize)]
pub struct Ops {
    /// The share of the selected GPU time that has an operator.
    pub attributed_pct: f64,
    pub unplaced_ns: Ns,
    pub ops: Listing<RangeRow>,
}

#[derive(Serialize)]
pub struct Regions {
    pub regions: Listing<RangeRow>,
}

#[derive(Clone, Default, Serialize)]
pub struct RangeRow {
    /// `None`, like `host_ns`, where the source names ranges on the work and has no host side.
    pub calls: Option<u64>,
    pub host_ns: Option<Ns>,
    pub self_ns: Ns,
    pub total_ns: Ns,
    /// `total_ns` as a share of all selected GPU work.
    pub share_pct: f64,
    pub launches: u64,
    pub name: String,
    #[serde(flatten)]
    pub rates: Rates,
}

/// The work in a context and all beneath it.
#[derive(Clone, Copy, Default)]
struct Beneath {
    launches: u64,
    total_ns: Ns,
    achieved: Achieved,
}

impl Beneath {
    fn add(&mut self, other: &Self) {
        self.launches += other.launches;
        self.total_ns += other.total_ns;
        self.achieved.add(&other.achieved);
    }
}

/// One row for each name that `name_of` gives to a label.
pub fn sums<'a>(
    layer: &'a Layer,
    mask: &Mask,
    operators: &RatedOperators,
    name_of: impl Fn(LabelId, &'a Label) -> Option<&'a str>,
) -> Vec<RangeRow> {
    let mut rows = Vec::<RangeRow>::new();
    let mut by_name = FxHashMap::default();
    let row_of = layer.labels.iter().map(|(id, label)| {
        name_of(id, label).map(|name| {
            *by_name.entry(name).or_insert_with(|| {
                rows.push(RangeRow { name: name.to_owned(), ..RangeRow::default() });
                rows.len() - 1
            })
        })
    });
    let row_of: Table<LabelId, Option<usize>> = row_of.collect();
    let contexts = &layer.derived.contexts;
    let outermost = contexts.outermost_by_name(&row_of, rows.len());
    let row_at = |context: ContextId| contexts[context].label.and_then(|label| row_of[label]);

    let mut beneath =
        Achieved::by_context(layer, operators).map(|own| Beneath { achieved: *own, ..Beneath::default() });
    for tally in mask.tallies(layer) {
        beneath[tally.context].total_ns += tally.total_ns;
        if layer.kernel_of(tally.variant).is_some() {
            beneath[tally.context].launches += tally.count;
        }
        if let Some(at) = contexts[tally.context].range.and_then(|label| row_of[label]) {
            rows[at].self_ns += tally.total_ns;
        }
    }
    let mut of_rows = vec![Beneath::default(); rows.len()];
    for (context, node) in contexts.table.iter().skip(1).rev() {
        let own = beneath[context];
        beneath[node.parent].add(&own);
        if let Some(at) = row_at(context)
            && outermost[context]
        {
            of_rows[at].add(&own);
        }
    }
    for (row, sum) in rows.iter_mut().zip(of_rows) {
        row.launches = sum.launches;
        row.total_ns = sum.total_ns;
        row.rates = sum.achieved.rates(sum.total_ns);
    }
    let add = |sum: &mut Option<Ns>, ns: Ns| *sum = Some(sum.unwrap_or(0).saturating_add(ns));
    for visit in mask.visits(layer) {
        if let Some(row) = row_at(visit.context).map(|at| &mut rows[at]) {
            *row.calls.get_or_insert(0) += visit.calls;
            add(&mut row.host_ns, if outermost[visit.context] { visit.host_ns } else { 0 });
        }
    }
    // Totals that the source states cannot be filtered, and stand in only where it gave no work.
    let is_unfiltered = mask.tallies(layer).count() == layer.derived.tallies.len();
    for stated in &layer.stated {
        if is_unfiltered && let Some(row) = row_of[stated.label].map(|at| &mut rows[at]) {
            if let Some(ns) = stated.host_ns {
                add(&mut row.host_ns, ns);
            }
            let gpu_ns = if row.launches == 0 { stated.gpu_ns.unwrap_or(0) } else { 0 };
            row.self_ns += gpu_ns;
            row.total_ns += gpu_ns;
        }
    }
    rows.retain(|row| row.total_ns > 0 || row.launches > 0 || row.host_ns.is_some());
    for row in &mut rows {
        row.share_pct = share(row.total_ns, beneath[ContextId::ROOT].total_ns);
    }
    rows
}

struct SplitFilter {
    by_name: Filter,
    by_kernel: Filter,
}

/// A `--focus` or `--ignore` text that is in the name of a range of this kind selects rows. Any other selects
/// the kernels that are counted.
fn split_filter(inquiry: &Inquiry, layer: &Layer, kind: RangeKind) -> SplitFilter {
    let filter = &inquiry.selection.filter;
    let names_a_row = |text: &String| {
        layer.labels.rows().iter().any(|label| label.kind == kind && contains_text(&label.name, text))
    };
    let (row_focus, focus) = filter.focus.iter().cloned().partition(names_a_row);
    let (row_ignore, ignore) = filter.ignore.iter().cloned().partition(names_a_row);
    SplitFilter {
        by_name: Filter { focus: row_focus, ignore: row_ignore, ..Filter::default() },
        by_kernel: Filter { focus, ignore, ..filter.clone() },
    }
}

/// The rows of one kind of range.
pub fn of_kind(inquiry: &Inquiry, data: &Data, kind: RangeKind, text: Option<&str>) -> Result<Vec<RangeRow>> {
    let layer = &data.layer;
    let SplitFilter { by_name, by_kernel } = split_filter(inquiry, layer, kind);
    let mask = Mask::new(layer, &by_kernel);
    let operators = inquiry.rated_operators(layer, &mask)?;
    let mut rows = sums(layer, &mask, &operators, |_, label| (label.kind == kind).then_some(&label.name));
    let needs_work = !by_kernel.focus.is_empty() || by_kernel.device.is_some();
    rows.retain(|row| {
        by_name.passes(&[&row.name])
            && text.is_none_or(|text| contains_text(&row.name, text))
            && (row.total_ns > 0 || !needs_work)
    });
    Ok(rows)
}

pub fn ops(inquiry: &Inquiry, text: Option<&str>) -> Result<Ops> {
    let data = inquiry.data(Need::Operators, Depth::Sums)?;
    let mut rows = of_kind(inquiry, &data, RangeKind::Operator, text)?;
    rows.sort_by_key(|row| std::cmp::Reverse((row.self_ns, row.total_ns, row.host_ns)));
    let layer = &data.layer;
    let by_kernel = Mask::new(layer, &split_filter(inquiry, layer, RangeKind::Operator).by_kernel);
    let mut gpu_ns = 0;
    let mut unplaced_ns = 0;
    for tally in by_kernel.tallies(layer) {
        gpu_ns += tally.total_ns;
        if layer.operator_at(tally.context).is_none() {
            unplaced_ns += tally.total_ns;
        }
    }
    Ok(Ops { attributed_pct: share(gpu_ns - unplaced_ns, gpu_ns), unplaced_ns, ops: inquiry.list(rows) })
}

pub fn regions(inquiry: &Inquiry, text: Option<&str>) -> Result<Regions> {
    let Filter { focus, ignore, .. } = &inquiry.selection.filter;
    for text in focus.iter().chain(ignore).map(String::as_str).chain(text) {
        inquiry.names_regions(text);
    }
    let mut rows = of_kind(inquiry, &inquiry.data(Need::Regions, Depth::Sums)?, RangeKind::Region, text)?;
    rows.sort_by_key(|row| std::cmp::Reverse((row.total_ns, row.host_ns)));
    Ok(Regions { regions: inquiry.list(rows) })
}

#[derive(Serialize)]
pub struct TopOps {
    pub ops: Listing<RangeRow>,
}

/// `top-ops`: the operators with GPU work, by all that is beneath them.
pub fn top_ops(inquiry: &Inquiry, text: Option<&str>) -> Result<TopOps> {
    let mut rows = of_kind(inquiry, &inquiry.data(Need::Operators, Depth::Sums)?, RangeKind::Operator, text)?;
    rows.retain(|row| row.total_ns > 0);
    rows.sort_by_key(|row| std::cmp::Reverse((row.total_ns, row.self_ns)));
    Ok(TopOps { ops: inquiry.list(rows) })
}

#[derive(Serialize)]
pub struct HostAgainstGpu {
    pub host_inflated: bool,
    pub ops: Listing<Balance>,
}

#[derive(Serialize)]
pub struct Balance {
    /// Host time less GPU time. Where it is positive, the operator cannot keep the GPU busy.
    pub excess_host_ns: Ns,
    #[serde(flatten)]
    pub range: RangeRow,
}

/// `compare-ops`: the operators with GPU work, by how much longer the host takes over them.
pub fn compare_ops(inquiry: &Inquiry, text: Option<&str>) -> Result<HostAgainstGpu> {
    let data = inquiry.data(Need::Operators, Depth::Sums)?;
    let rows = of_kind(inquiry, &data, RangeKind::Operator, text)?;
    if !rows.is_empty() && rows.iter().all(|row| row.host_ns.is_none()) {
        let message = format!("the {} layer has no host times for its operators", data.layer.info.source);
        return Err(problem(Diagnostic::NoData, message, Need::Operators.remedy()));
    }
    let balance = |range: RangeRow| Some(Balance { excess_host_ns: range.host_ns? - range.total_ns, range });
    let mut rows: Vec<_> = rows.into_iter().filter(|row| row.total_ns > 0).filter_map(balance).collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.excess_host_ns));
    Ok(HostAgainstGpu { host_inflated: data.layer.info.host_inflated, ops: inquiry.list(rows) })
}
