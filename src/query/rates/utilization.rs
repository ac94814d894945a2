//! The operations of a step, and their share of the card's peak (MFU).

use super::operators::RatedOperators;
use crate::analysis::mask::Mask;
use crate::analysis::overview::Overview;
use crate::model::*;
use crate::query::roof::{Precision, Roof};
use crate::units::share;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// A count that misses more of the products' time is too far from the step's to be given.
const LEAST_COUNTED_PCT: f64 = 80.0;

/// A type with this share of the time at the peaks stands for all. A rotary embedding, say, has one small product in FP32.
const NEARLY_ALL: f64 = 0.99;

/// Of a mean steady step on one GPU. Like PyTorch's own counter, it counts matrix products, convolutions and attention.
#[derive(Default, Serialize)]
pub struct Utilization {
    pub flops_per_step: Option<f64>,
    pub mfu_pct: Option<f64>,
    /// The type that most of the operations' time at the peak is in, and its published peak.
    pub mfu_precision: Option<Precision>,
    pub peak_tflop_s: Option<f64>,
    #[serde(skip)]
    pub has_other_types: bool,
    /// The share of the step's GPU time that is in the counted operators.
    pub flops_counted_pct: Option<f64>,
    /// The share in kernels that may be products too, but have no shapes.
    pub flops_uncounted_pct: Option<f64>,
    pub flops_assume: BTreeSet<&'static str>,
}

/// Ranks on different cards have no one peak.
fn published_roof(layer: &Layer, mask: &Mask) -> Option<Roof> {
    let used: BTreeSet<DeviceId> = mask.tallies(layer).map(|tally| tally.device).collect();
    let device = &layer.devices[*used.first()?];
    let is_one_model = used.iter().all(|other| layer.devices[*other].name == device.name);
    is_one_model.then(|| Roof::rated(device))
}

/// From the start of one step to that of the next, with its share of the stalls that only some have.
fn step_ns(rank: &Overview) -> Option<Ns> {
    let steps = rank.steps.as_ref()?;
    Some(rank.judged.pace_ns(steps).max(steps.period_ns()).max(rank.judged.total_ns()))
}

impl Utilization {
    /// `mask` selects the steady steps, if there are any.
    pub fn of(layer: &Layer, mask: &Mask, ranks: &[Overview]) -> Self {
        // A step on two GPUs counts as two.
        let steps: f64 = ranks.iter().filter(|rank| rank.judged.per_step).map(|rank| rank.judged.units).sum();
        if !mask.steady || steps == 0.0 {
            return Self::default();
        }
        let roof = published_roof(layer, mask);
        let operators = RatedOperators::of(layer, mask, roof);
        let products = || operators.list.iter().filter(|operator| operator.is_product);
        let counted_ns: Ns = products().map(|operator| operator.total_ns).sum();
        if counted_ns == 0 {
            return Self::default();
        }
        let gpu_ns = mask.tallies(layer).map(|tally| tally.total_ns).sum();
        let coverage = Self {
            flops_counted_pct: Some(share(counted_ns, gpu_ns)),
            flops_uncounted_pct: Some(share(
                operators.unrated_product_ns + operators.unrated_unknown_ns,
                gpu_ns,
            )),
            ..Self::default()
        };
        if share(counted_ns, counted_ns + operators.unrated_product_ns) < LEAST_COUNTED_PCT {
            return coverage;
        }

        // Each type is held against its own peak.
        let mut at_peak_ns = BTreeMap::<Precision, f64>::new();
        let mut has_all_peaks = true;
        for operator in products() {
            match operator.precision.zip(operator.compute_ns) {
                Some((precision, ns)) => *at_peak_ns.entry(precision).or_default() += ns,
                None => has_all_peaks = false,
            }
        }
        let roof = roof.filter(|roof| has_all_peaks && roof.is_published());
        let precision = at_peak_ns.iter().max_by(|a, b| a.1.total_cmp(b.1)).map(|(precision, _)| *precision);
        let step_ns = ranks.iter().filter_map(step_ns).max();
        let mfu_pct = |ns: Ns| 100.0 * at_peak_ns.values().sum::<f64>() / steps / ns as f64;
        Self {
            flops_per_step: Some(products().filter_map(|operator| operator.flops).sum::<f64>() / steps),
            mfu_pct: roof.and(step_ns).filter(|ns| *ns > 0).map(mfu_pct),
            mfu_precision: roof.and(precision),
            has_other_types: precision
                .is_some_and(|main| at_peak_ns[&main] < NEARLY_ALL * at_peak_ns.values().sum::<f64>()),
            peak_tflop_s: roof.zip(precision).and_then(|(roof, precision)| roof.tflop_s(precision, true)),
            flops_assume: products().flat_map(|operator| operator.assumes.iter().copied()).collect(),
            ..coverage
        }
    }
}
