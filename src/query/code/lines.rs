//! `lines`: GPU time, idle time, launches and syncs by line of code.

use super::cost::{Cost, Costs};
use crate::model::*;
use crate::query::{Data, Inquiry, Listing, Need};
use crate::store::Depth;
use crate::units::share;
use anyhow::Result;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Which of a stack's lines its cost goes to.
#[derive(Clone, Copy, PartialEq)]
pub enum Innermost {
    OfUser,
    OutsidePyTorch,
}

#[derive(Serialize)]
pub struct Lines {
    /// The share of the selected GPU time that has a line.
    pub attributed_pct: f64,
    pub gpu_ns: Ns,
    pub idle_ns: Ns,
    pub unplaced_gpu_ns: Ns,
    pub unplaced_idle_ns: Ns,
    pub lines: Listing<LineRow>,
    #[serde(skip)]
    pub unsteady_idle_ns: Ns,
    /// Whether most of the GPU time is launched by installed packages that the lines call.
    #[serde(skip)]
    pub is_mostly_libraries: bool,
}

#[derive(Serialize)]
pub struct LineRow {
    pub source_line: String,
    /// Forward and backward.
    pub gpu_ns: Ns,
    pub backward_ns: Ns,
    pub idle_ns: Ns,
    pub launches: u64,
    pub syncs: u64,
    /// Of all selected GPU time and idle time together.
    pub share_pct: f64,
    pub text: Option<String>,
}

pub fn lines(inquiry: &Inquiry, text: Option<&str>, innermost: Innermost) -> Result<Lines> {
    let Data { layer, mask } = &inquiry.data(Need::Stacks, Depth::Events)?;
    inquiry.note_definition_lines(layer);
    inquiry.note_start_of_trace(layer, mask);
    Ok(by_line(inquiry, layer, &Costs::of(layer, mask), text, innermost))
}

pub fn by_line(
    inquiry: &Inquiry,
    layer: &Layer,
    costs: &Costs,
    text: Option<&str>,
    innermost: Innermost,
) -> Lines {
    let mut by_line = BTreeMap::<LabelId, Cost>::new();
    let same_lines = layer.same_lines();
    let mut unplaced = Cost::default();
    let mut in_libraries_ns = 0;
    for (context, cost) in costs.by_context.iter().filter(|(_, cost)| **cost != Cost::default()) {
        let node = &layer.derived.contexts[context];
        let line = if innermost == Innermost::OfUser { node.source() } else { node.library_line };
        line.map_or(&mut unplaced, |line| by_line.entry(same_lines[line]).or_default()).add(cost);
        if line != node.library_line {
            in_libraries_ns += cost.gpu_ns;
        }
    }
    let is_wanted = |label: &Label| {
        let holds = |text| label.detail.as_deref().is_some_and(|own| contains_text(own, text));
        text.is_none_or(|text| label.is_place(text) || holds(text))
    };
    let mut rows: Vec<_> = by_line.into_iter().filter(|(line, _)| is_wanted(&layer.labels[*line])).collect();
    rows.sort_by_key(|(_, cost)| Reverse(cost.weight_ns()));
    let all = costs.all;
    let row = |(line, cost): (LabelId, Cost)| LineRow {
        source_line: layer.labels[line].name.clone(),
        gpu_ns: cost.gpu_ns,
        backward_ns: cost.backward_ns,
        idle_ns: cost.idle_ns,
        launches: cost.launches,
        syncs: cost.syncs,
        share_pct: share(cost.weight_ns(), all.weight_ns()),
        text: layer.line_text(line),
    };
    Lines {
        attributed_pct: share(all.gpu_ns - unplaced.gpu_ns, all.gpu_ns),
        gpu_ns: all.gpu_ns,
        idle_ns: all.idle_ns,
        unplaced_gpu_ns: unplaced.gpu_ns,
        unplaced_idle_ns: unplaced.idle_ns,
        lines: inquiry.list(rows.into_iter().map(row)),
        unsteady_idle_ns: costs.unsteady_idle_ns,
        is_mostly_libraries: 2 * in_libraries_ns > all.gpu_ns,
    }
}
