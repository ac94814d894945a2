//! `stats`: totals over the whole selection, and what limits a steady step.

use super::rates::Utilization;
use super::suggest::{all_findings, slowest};
use super::{Inquiry, Listing, Need, kernels, layers};
use crate::analysis::conditions::Conditions;
use crate::analysis::findings::Finding;
use crate::analysis::judged::{Judged, StepSummary};
use crate::analysis::memory::{OutOfMemory, RoleShare};
use crate::analysis::overview::{KindSummary, Overview};
use crate::analysis::phases::Phase;
use crate::analysis::sampled::Overall;
use crate::analysis::split::Split;
use crate::model::*;
use crate::store::Depth;
use crate::units::share;
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeMap;

const TOP_FINDINGS: usize = 3;
const TOP_KERNELS: usize = 3;

#[derive(Serialize)]
pub struct Summary {
    pub session: String,
    pub target: Option<String>,
    pub gpus: Vec<String>,
    pub ranks: usize,
    pub launches: u64,
    pub unique_kernels: usize,
    pub kernel_ns: Ns,
    pub transfers: u64,
    pub transfer_bytes: u64,
    pub memsets: u64,
    pub devices: Vec<Split>,
    /// Like `judged` and `phases`, of the slowest rank.
    pub steps: Option<StepSummary>,
    /// A step without what recording is known to add: our recorder's cost, and marked pauses.
    pub bare_step_ns: Option<Ns>,
    /// Whether our recorder made the trace.
    #[serde(skip)]
    pub is_native: bool,
    /// The main kind first.
    pub step_kinds: Vec<KindSummary>,
    pub generation: Option<Generation>,
    #[serde(flatten)]
    pub utilization: Utilization,
    /// Of the fullest GPU.
    pub tensor_peak_bytes: Option<u64>,
    pub reserved_peak_bytes: Option<u64>,
    #[serde(skip)]
    pub tensor_roles: Vec<RoleShare>,
    /// The request that the run ended on.
    pub out_of_memory: Option<OutOfMemory>,
    /// The card's clocks and neighbours, where the driver was read.
    pub conditions: Option<Conditions>,
    pub sampled: Option<Overall>,
    pub slowest_rank: Option<u32>,
    pub judged: Judged,
    /// The summed GPU work that is judged, and that which is in no steady step: warm-up, and what lies outside the steps.
    pub judged_work_ns: Ns,
    pub unjudged_work_ns: Ns,
    pub phases: Vec<Phase>,
    pub findings: Listing<Finding>,
    /// Shares of the judged GPU work, largest first.
    pub classes: Vec<Part>,
    pub top_kernels: Vec<Part>,
    /// Of `timeline`, `regions`, `operators` and `counters`: what no layer holds.
    pub missing: Vec<&'static str>,
    pub host_inflated: bool,
    /// Whether the kernels are PyTorch's, so that operator names can be had.
    #[serde(skip)]
    pub is_pytorch: bool,
    /// `collect` and ncu record only NVIDIA's GPUs.
    #[serde(skip)]
    pub is_amd: bool,
    #[serde(skip)]
    pub has_stacks: bool,
    /// Whether the filters select only a part of each step's work.
    #[serde(skip)]
    pub is_partial: bool,
    pub meta: BTreeMap<String, String>,
}

/// Medians of the steady steps, on the host or on the GPU, whichever is slower.
#[derive(Serialize)]
pub struct Generation {
    /// A prefill, which ends with the first token.
    pub first_token_ns: Option<Ns>,
    /// From one decode to the next.
    pub per_token_ns: Option<Ns>,
}

impl Generation {
    fn of(overview: &Overview) -> Option<Self> {
        let named = |name| overview.kinds.iter().find(|kind| kind.name == name);
        let first_token_ns = named(Kind::PREFILL).map(|prefill| prefill.wall_ns.max(prefill.gpu_ns));
        let judged = overview.steps.as_ref().filter(|steps| steps.kind.as_deref() == Some(Kind::DECODE));
        let judged_ns = judged.map_or(0, |steps| overview.judged.pace_ns(steps));
        let per_token_ns = named(Kind::DECODE).map(|decode| decode.pace_ns.max(judged_ns));
        first_token_ns.or(per_token_ns).map(|_| Self { first_token_ns, per_token_ns })
    }
}

#[derive(Serialize)]
pub struct Part {
    pub name: String,
    pub total_ns: Ns,
    pub share_pct: f64,
}

pub fn summary(inquiry: &Inquiry) -> Result<Summary> {
    let data = inquiry.data(Need::Anything, Depth::Sums)?;
    let layer = &data.layer;
    let overviews = inquiry.overviews(&data)?;
    // For its warnings.
    layers::layers(inquiry)?;
    let sums = kernels::sums(layer, data.mask.tallies(layer));
    let mut transfers = 0;
    let mut transfer_bytes = 0_u64;
    let mut memsets = 0;
    for tally in data.mask.tallies(layer) {
        match layer.activity(tally.variant) {
            Activity::Copy { bytes, .. } => {
                transfers += tally.count;
                transfer_bytes =
                    transfer_bytes.saturating_add(bytes.unwrap_or(0).saturating_mul(tally.count));
            }
            Activity::Memset { .. } => memsets += tally.count,
            _ => {}
        }
    }

    let judged_mask = data.mask.judged(layer);
    let mut classes: BTreeMap<&str, Ns> = BTreeMap::new();
    for tally in judged_mask.tallies(layer) {
        let class = layer.class_of(tally.variant).map_or(layer.activity(tally.variant).kind(), Class::word);
        *classes.entry(class).or_default() += tally.total_ns;
    }
    let work_ns = classes.values().sum();
    let part =
        |name: &str, total_ns| Part { name: name.to_owned(), total_ns, share_pct: share(total_ns, work_ns) };
    let mut classes: Vec<Part> = classes.into_iter().map(|(name, ns)| part(name, ns)).collect();
    classes.sort_by_key(|class| std::cmp::Reverse(class.total_ns));
    let top_kernels = kernels::sums(layer, judged_mask.tallies(layer)).into_iter().take(TOP_KERNELS);

    let is_unjudged =
        |tally: &&Tally| judged_mask.steady && tally.standing.is_none_or(|own| own.state != State::Steady);
    let shown = slowest(&overviews);
    let tensors = overviews.iter().filter_map(|overview| overview.tensors.as_ref());
    let fullest = tensors.clone().max_by_key(|own| own.peak_bytes);
    let shortages = tensors.filter_map(|own| own.out_of_memory.as_ref());
    let needs = [
        (Need::Timeline, "timeline"),
        (Need::Regions, "regions"),
        (Need::Operators, "operators"),
        (Need::Counters, "counters"),
    ];
    Ok(Summary {
        session: inquiry.session.name.clone(),
        target: inquiry.session.meta.get("target").cloned(),
        gpus: layer.gpu_models(),
        ranks: overviews.len(),
        launches: sums.iter().map(|sum| sum.launches).sum(),
        unique_kernels: sums.len(),
        kernel_ns: sums.iter().map(|sum| sum.total_ns).sum(),
        transfers,
        transfer_bytes,
        memsets,
        devices: overviews.iter().flat_map(|overview| overview.devices.clone()).collect(),
        steps: shown.steps.clone(),
        bare_step_ns: shown.step_ns().zip(shown.bare_share).map(|(ns, share)| (ns as f64 * share) as Ns),
        is_native: layer.info.source == Source::Native,
        step_kinds: shown.kinds.clone(),
        generation: Generation::of(shown),
        utilization: Utilization::of(layer, &judged_mask, &overviews),
        is_partial: inquiry.selection.filter.splits_steps(),
        tensor_peak_bytes: fullest.map(|own| own.peak_bytes),
        reserved_peak_bytes: fullest.and_then(|own| own.reserved_peak_bytes),
        tensor_roles: fullest.map(|own| own.roles.clone()).unwrap_or_default(),
        out_of_memory: shortages.min_by_key(|own| own.time_ns).cloned(),
        conditions: shown.conditions.clone(),
        sampled: shown.sampled,
        slowest_rank: shown.rank,
        judged: shown.judged.clone(),
        judged_work_ns: work_ns,
        unjudged_work_ns: data.mask.tallies(layer).filter(is_unjudged).map(|tally| tally.total_ns).sum(),
        phases: shown.phases.clone(),
        findings: Listing::new(all_findings(inquiry, &data, &overviews)?, Some(TOP_FINDINGS)),
        classes,
        top_kernels: top_kernels.map(|sum| part(&layer.kernels[sum.id].short, sum.total_ns)).collect(),
        missing: needs.into_iter().filter(|(need, _)| !inquiry.has(*need)).map(|(_, word)| word).collect(),
        host_inflated: layer.info.host_inflated,
        has_stacks: inquiry.has(Need::Stacks),
        is_pytorch: layer.is_pytorch(),
        is_amd: layer.info.source == Source::Rocprof || layer.devices.rows().iter().any(Device::is_amd),
        meta: inquiry.session.meta.clone(),
    })
}
