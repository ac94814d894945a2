//! Everything in the summary that takes a pass over the events.

use super::findings::{self, Finding, Idle};
use super::judged::{Judged, StepSummary};
use super::mask::Mask;
use super::phases::{Phase, phases};
use super::split::{Split, splits};
use crate::model::*;
use serde::{Deserialize, Serialize};

/// The summary shows a screenful, and a million numbered regions must not swell every session.
const MOST_PHASES: usize = 100;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Overview {
    pub rank: Option<u32>,
    /// Of all selected work, not only the judged.
    pub devices: Vec<Split>,
    pub steps: Option<StepSummary>,
    pub judged: Judged,
    pub phases: Vec<Phase>,
    pub findings: Vec<Finding>,
}

impl Overview {
    pub fn of(layer: &Layer, selected: &Mask) -> Self {
        let mask = selected.judged(layer);
        let judged_splits = splits(layer, &mask);
        let steps = layer.derived.steps.as_ref().filter(|_| mask.steady);
        let (mut idle, mut idle_at) = (Idle::new(layer), layer.derived.contexts.table.map(|_| 0));
        let judged = Judged::of(layer, &mask, &judged_splits, |gap| {
            idle_at[gap.context] += gap.duration();
            idle.add(gap);
        });

        let mut phases = phases(layer, &mask, &idle_at, judged.units);
        if let Some(least) = crate::stats::sorted(phases.iter().map(|p| (p.gpu_ns + p.idle_ns) as f64))
            .iter()
            .nth_back(MOST_PHASES)
        {
            phases.retain(|phase| (phase.gpu_ns + phase.idle_ns) as f64 > *least);
        }
        Self {
            rank: layer.info.rank,
            steps: steps.and_then(StepSummary::of),
            findings: findings::from_timeline(layer, &mask, &judged, &judged_splits, idle),
            devices: if mask.steady == selected.steady { judged_splits } else { splits(layer, selected) },
            judged,
            phases,
        }
    }
}
