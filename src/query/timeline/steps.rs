//! `steps`: each step's length and GPU work, and why the steps are counted so.

use crate::analysis::judged::StepSummary;
use crate::analysis::lengths::step_lengths;
use crate::analysis::split::Union;
use crate::derive::Considered;
use crate::error::problem;
use crate::model::*;
use crate::query::piece::origin_ns;
use crate::query::{Data, Inquiry, Listing, Need};
use crate::stats::median_ns;
use crate::store::Depth;
use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Serialize;

#[derive(Serialize)]
pub struct StepList {
    /// Of the main kind.
    pub summary: Option<StepSummary>,
    pub origin_ns: Ns,
    pub steps: Listing<StepRow>,
    /// The longest steady step of the main kind.
    pub slowest: Option<StepRow>,
    /// With `--explain`: each way to count steps that a detector proposed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub candidates: Option<Vec<Considered>>,
}

#[derive(Clone, Serialize)]
pub struct StepRow {
    /// Among those of its kind in its process, from 1.
    pub step: u32,
    pub rank: Option<u32>,
    pub pid: u32,
    pub steady: bool,
    pub start_ns: Ns,
    pub wall_ns: Ns,
    /// Of its busiest device, with the selected work.
    pub gpu_ns: Ns,
    pub launches: u64,
    pub transfer_bytes: u64,
    pub syncs: u64,
    pub kind: String,
    pub state: State,
    /// Until host and GPU are both done with it, without its wait for earlier steps.
    #[serde(skip)]
    pub length_ns: Ns,
}

fn step_rows(Data { layer, mask }: &Data) -> Vec<StepRow> {
    let segments = &layer.derived.segments;
    let numbers = segments.numbers();
    let ranks: FxHashMap<Pid, _> =
        layer.lanes.rows().iter().map(|lane| (lane.pid, layer.devices[lane.device].rank)).collect();
    let lengths = step_lengths(layer);
    let mut rows = segments.list.map(|_| None);
    for (id, step) in mask.steps(layer) {
        rows[id] = step.kind.zip(numbers[id]).map(|(kind, number)| StepRow {
            step: number,
            rank: ranks.get(&step.pid).copied().flatten(),
            pid: step.pid as u32,
            steady: step.is_steady(),
            start_ns: step.start,
            wall_ns: step.wall_ns(),
            gpu_ns: 0,
            launches: 0,
            transfer_bytes: 0,
            syncs: 0,
            kind: segments.kinds[kind].name.clone(),
            state: step.state,
            length_ns: lengths[id],
        });
    }
    let mut busy: FxHashMap<(SegmentId, DeviceId), Union> = FxHashMap::default();
    for work in mask.work(layer) {
        let Some(step) = work.segment else { continue };
        let Some(row) = &mut rows[step] else { continue };
        let busy = busy.entry((step, layer.device_of(work))).or_default();
        busy.add(work.start, work.end());
        row.gpu_ns = row.gpu_ns.max(busy.total_ns);
        match layer.activity(work.variant) {
            Activity::Kernel { .. } => row.launches += 1,
            Activity::Copy { bytes: Some(bytes), .. } => {
                row.transfer_bytes = row.transfer_bytes.saturating_add(*bytes)
            }
            _ => {}
        }
    }
    for step in mask.syncs(layer).filter_map(|call| layer.segment_at(call.thread, call.start)) {
        if let Some(row) = &mut rows[step] {
            row.syncs += 1;
        }
    }
    rows.rows_mut().iter_mut().filter_map(Option::take).collect()
}

pub fn steps(inquiry: &Inquiry, explain: bool) -> Result<StepList> {
    let data = inquiry.data(Need::Timeline, Depth::Events)?;
    if data.layer.derived.segments.main_kind().is_none() && !explain {
        let hint = "`dbg gpu steps --explain` says why. Name the region that is one step with --step REGION, \
                    or mark each with NVTX and run `dbg gpu collect -- COMMAND`.";
        return Err(problem(
            Diagnostic::NoData,
            format!("nothing repeats as a step in {}", inquiry.session.name),
            hint,
        ));
    }
    let rows = step_rows(&data);
    let summary = StepSummary::judged_by(&data.layer, &data.mask);
    let kind = summary.as_ref().and_then(|summary| summary.kind.clone());
    let judged = || rows.iter().filter(|row| row.steady && Some(&row.kind) == kind.as_ref());
    let gpu_ns = median_ns(judged().map(|row| row.gpu_ns));
    Ok(StepList {
        summary: summary.zip(gpu_ns).map(|(summary, gpu_ns)| StepSummary { gpu_ns, ..summary }),
        origin_ns: origin_ns(&data.layer),
        slowest: judged().max_by_key(|row| row.length_ns).cloned(),
        candidates: if explain { Some(inquiry.explain_steps(data.layer.info.source)?) } else { None },
        steps: inquiry.list(rows),
    })
}
