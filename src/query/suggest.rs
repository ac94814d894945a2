//! `suggest`: the findings of all ranks and of the counters, the most urgent first.

use super::{Data, Inquiry, Listing, Need};
use crate::analysis::findings::{self, Finding};
use crate::analysis::judged::{Judged, StepSummary};
use crate::analysis::mask::Mask;
use crate::analysis::overview::Overview;
use crate::model::Ns;
use crate::store::Depth;
use anyhow::Result;
use serde::Serialize;
use std::collections::HashMap;

#[derive(Serialize)]
pub struct Suggestions {
    pub steps: Option<StepSummary>,
    /// Of a steady step, or of the run after its start-up.
    pub judged_ns: Ns,
    /// Whether a filter selects only a part of that.
    pub is_partial: bool,
    pub has_counters: bool,
    pub host_inflated: bool,
    pub findings: Listing<Finding>,
}

/// The rank that stands for all: the slowest.
pub fn slowest(overviews: &[Overview]) -> &Overview {
    overviews.iter().rev().max_by_key(|overview| overview.judged.total_ns()).unwrap_or(&overviews[0])
}

/// `data` holds the ranks of `overviews` together.
pub fn all_findings(inquiry: &Inquiry, data: &Data, overviews: &[Overview]) -> Result<Vec<Finding>> {
    let mut all: Vec<Finding> = overviews.iter().flat_map(|overview| overview.findings.clone()).collect();
    if inquiry.has(Need::Profiled) {
        let units = overviews.iter().map(|overview| overview.judged.units).sum();
        let judged = Judged { units, ..slowest(overviews).judged.clone() };
        let of = |Data { layer, mask }: &Data| {
            let counters = inquiry.profiled_for(layer)?;
            anyhow::Ok(findings::from_counters(layer, &mask.judged(layer), &judged, &counters))
        };
        let mut found = of(data)?;
        // Only their forecasts are worth reading the events for.
        if !found.is_empty() && data.layer.info.coverage.with_call > 0 {
            let layer = inquiry.peek(data.layer.info.source, Depth::Events)?;
            found = of(&Data { mask: Mask::new(&layer, &inquiry.selection.filter), layer })?;
        }
        all.extend(found);
    }
    // What several ranks have in common is one finding, at its worst.
    let mut worst = HashMap::new();
    let mut all = findings::ranked(all);
    all.retain(|finding| {
        let key = (finding.code, finding.region.clone(), finding.kernel.clone());
        *worst.entry(key).or_insert(finding.rank) == finding.rank
    });
    Ok(all)
}

pub fn suggest(inquiry: &Inquiry) -> Result<Suggestions> {
    let has_tensors = inquiry.session.layers.iter().any(|stored| stored.info.coverage.tensor_pools > 0);
    if !inquiry.has(Need::Counters) && !has_tensors {
        inquiry.sources(Need::Timeline)?;
    } else if !inquiry.has(Need::Timeline) {
        inquiry.warn_partial(Need::Timeline);
    }
    let data = inquiry.data(Need::Anything, Depth::Sums)?;
    let overviews = inquiry.overviews(&data)?;
    let shown = slowest(&overviews);
    Ok(Suggestions {
        steps: shown.steps.clone(),
        judged_ns: shown.judged.total_ns(),
        is_partial: data.mask.is_partial(),
        host_inflated: data.layer.info.host_inflated,
        has_counters: inquiry.has(Need::Profiled),
        findings: inquiry.list(all_findings(inquiry, &data, &overviews)?),
    })
}
