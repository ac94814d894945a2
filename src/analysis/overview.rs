//! Everything in the summary that takes a pass over the events.

use super::collectives::Party;
use super::conditions::Conditions;
use super::findings::{self, Finding, Idle, Patterns};
use super::judged::{Judged, StepSummary};
use super::mask::{Kinds, Mask};
use super::memory::TensorSummary;
use super::phases::{Phase, phases};
use super::replay::{Replay, has_known_cost};
use super::sampled::Overall;
use super::split::{Split, splits};
use crate::model::*;
use crate::threads::beside;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Overview {
    pub rank: Option<u32>,
    /// Of all selected work, not only the judged.
    pub devices: Vec<Split>,
    /// Of the judged kind.
    pub steps: Option<StepSummary>,
    /// The selected kinds, the main one first.
    pub kinds: Vec<KindSummary>,
    pub judged: Judged,
    /// The share of a median step that remains without what recording is known to add.
    #[serde(default)]
    pub bare_share: Option<f64>,
    pub phases: Vec<Phase>,
    pub findings: Vec<Finding>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tensors: Option<TensorSummary>,
    /// Of what is judged. A session keeps them apart, since they grow with the trace.
    #[serde(skip)]
    pub parties: Vec<Party>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conditions: Option<Conditions>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sampled: Option<Overall>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KindSummary {
    pub name: String,
    /// Per process.
    pub count: usize,
    pub steady: usize,
    /// Medians of the steady steps.
    pub gpu_ns: Ns,
    pub wall_ns: Ns,
    /// The least and the most that a steady step takes, on the host or on the GPU.
    pub shortest_ns: Ns,
    pub longest_ns: Ns,
    /// From one step to the next, on the host or on the GPU, whichever is slower.
    pub pace_ns: Ns,
    /// Its steps that compile or autotune, and the longest of them.
    pub one_offs: usize,
    pub longest_one_off_ns: Option<Ns>,
    /// Of all its steps, steady or not.
    pub total_gpu_ns: Ns,
}

impl KindSummary {
    fn of(segments: &Segments, kind: KindId) -> Option<Self> {
        let steps = StepSummary::of(segments, kind)?;
        let own = segments.list.rows().iter().filter(|step| step.kind == Some(kind));
        let lengths = own.clone().filter(|step| step.is_steady()).map(|step| step.wall_ns().max(step.gpu_ns));
        let one_offs = own.clone().filter(|step| step.state == State::OneOff);
        Some(Self {
            name: segments.kinds[kind].name.clone(),
            count: steps.count,
            steady: steps.steady,
            gpu_ns: steps.gpu_ns,
            wall_ns: steps.wall_ns,
            shortest_ns: lengths.clone().min()?,
            longest_ns: lengths.max()?,
            pace_ns: steps.period_ns().max(steps.gpu_ns),
            one_offs: one_offs.clone().count(),
            longest_one_off_ns: one_offs.map(Segment::wall_ns).max(),
            total_gpu_ns: own.map(|step| step.gpu_ns).sum(),
        })
    }
}

impl Overview {
    /// How long a step takes, as the summary gives it.
    pub fn step_ns(&self) -> Option<Ns> {
        let steps = self.steps.as_ref()?;
        Some(if steps.has_time_between() { steps.period_ns() } else { self.judged.pace_ns(steps) })
    }

    pub fn of(layer: &Layer, selected: &Mask) -> Self {
        let mask = selected.judged(layer);
        let (patterns, judged_splits) = beside(|| Patterns::find(layer, &mask), || splits(layer, &mask));
        let mut idle = Idle::new(layer, &patterns);
        let mut idle_at = layer.derived.contexts.table.map(|_| 0);
        // The pass over the gaps is the longest, so what can be is done beside it.
        let ((replay, devices, parties), judged) = beside(
            || {
                let replay = Replay::sample(layer, &mask);
                let devices = mask.steady.then(|| splits(layer, selected));
                (replay, devices, Party::all(layer, &mask, &judged_splits))
            },
            || {
                Judged::of(layer, &mask, &judged_splits, &mut |gap| {
                    idle_at[gap.context] += gap.duration();
                    idle.add(gap);
                })
            },
        );

        let has_cost = mask.steady && has_known_cost(layer, &mask);
        let segments = &layer.derived.segments;
        let is_selected = |kind: &KindId| [Kinds::All, Kinds::Only(*kind)].contains(&selected.kinds);
        let kinds = segments.kinds.iter().map(|(id, _)| id).filter(is_selected);
        Self {
            rank: layer.info.rank,
            steps: if mask.steady { StepSummary::judged_by(layer, &mask) } else { None },
            kinds: kinds.filter_map(|kind| KindSummary::of(segments, kind)).collect(),
            phases: phases(layer, &mask, &idle_at, judged.units),
            findings: findings::from_timeline(layer, &mask, &judged, idle, replay.as_ref()),
            bare_share: if has_cost { replay.as_ref().and_then(Replay::bare_share) } else { None },
            tensors: TensorSummary::of(layer, selected),
            parties,
            conditions: Conditions::of(layer, &mask),
            sampled: Overall::of(layer, &mask, &judged),
            devices: devices.unwrap_or(judged_splits),
            judged,
        }
    }
}
