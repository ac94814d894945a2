//! Chooses what ncu profiles in its one run: a steady launch of each of the hottest kernels.
//!
//! ncu takes one pattern of names and one of invocation numbers, and profiles every combination.
//! So the fewest numbers are chosen that hit a good launch of each kernel.

use crate::analysis::mask::{Filter, Mask};
use crate::model::*;
use std::collections::{BTreeMap, BTreeSet};

/// Each profiled launch is replayed some twenty times.
const MOST_KERNELS: usize = 10;
const LEAST_SHARE_PCT: f64 = 1.0;
/// Early launches let ncu finish its work soon.
const CANDIDATES: usize = 200;

pub struct Hottest {
    /// Mangled names, where the timeline has them for all; else function names.
    pub names: Vec<String>,
    pub are_mangled: bool,
    /// Counted from 1 for each kernel.
    pub invocations: BTreeSet<u64>,
    pub is_pytorch: bool,
}

/// The variant in which each of the hottest kernels spends most time.
fn heaviest_variants(layer: &Layer, mask: &Mask) -> Vec<(KernelId, VariantId)> {
    let mut kernels: BTreeMap<KernelId, BTreeMap<VariantId, Ns>> = BTreeMap::new();
    for tally in mask.tallies(layer) {
        // Replaying a collective on one rank would hang the others.
        if let Some(kernel) = layer
            .activity(tally.variant)
            .kernel()
            .filter(|kernel| layer.kernels[*kernel].class != Class::Comm)
        {
            *kernels.entry(kernel).or_default().entry(tally.variant).or_default() += tally.total_ns;
        }
    }
    let mut kernels: Vec<(Ns, KernelId, VariantId)> = kernels
        .iter()
        .filter_map(|(kernel, own)| {
            Some((own.values().sum(), *kernel, *own.iter().max_by_key(|sum| sum.1)?.0))
        })
        .collect();
    let all_ns = kernels.iter().map(|kernel| kernel.0).sum();
    kernels.retain(|kernel| crate::units::share(kernel.0, all_ns) >= LEAST_SHARE_PCT);
    kernels.sort_by(|a, b| b.cmp(a));
    kernels.into_iter().take(MOST_KERNELS).map(|(_, kernel, variant)| (kernel, variant)).collect()
}

/// The identifier before a name's template arguments or parameters.
fn function_name(kernel: &Kernel) -> String {
    let qualified = kernel.key.split(['<', '(']).next().unwrap_or_default();
    qualified.rsplit("::").next().unwrap_or_default().to_owned()
}

impl Hottest {
    pub fn of(layer: &Layer) -> Self {
        let mask = Mask::new(layer, &Filter::default()).judged(layer);
        let chosen = heaviest_variants(layer, &mask);
        let mut good: BTreeMap<VariantId, Vec<u64>> =
            chosen.iter().map(|(_, variant)| (*variant, Vec::new())).collect();
        let mut invocations: BTreeMap<(Pid, KernelId), u64> = BTreeMap::new();
        for work in &layer.events.work {
            let Some(kernel) = layer.activity(work.variant).kernel() else { continue };
            let number = invocations.entry((layer.lanes[work.lane].pid, kernel)).or_default();
            *number += 1;
            if let Some(numbers) = good
                .get_mut(&work.variant)
                .filter(|numbers| numbers.len() < CANDIDATES && mask.holds(layer, work))
            {
                numbers.push(*number);
            }
        }
        let mut open: Vec<Vec<u64>> = good.into_values().filter(|numbers| !numbers.is_empty()).collect();
        open.iter_mut()
            .filter(|numbers| numbers.iter().any(|number| *number > 1))
            .for_each(|numbers| numbers.retain(|number| *number > 1));
        let mut invocations = BTreeSet::new();
        while let Some(best) = open.iter().flatten().copied().max_by_key(|number| {
            (open.iter().filter(|numbers| numbers.contains(number)).count(), std::cmp::Reverse(*number))
        }) {
            invocations.insert(best);
            open.retain(|numbers| !numbers.contains(&best));
        }

        let kernels = || chosen.iter().map(|(kernel, _)| &layer.kernels[*kernel]);
        // A name without parameters is its own symbol.
        let symbols: Option<Vec<String>> = kernels()
            .map(|kernel| {
                kernel.mangled.clone().or_else(|| (!kernel.name.contains('(')).then(|| kernel.name.clone()))
            })
            .collect();
        Self {
            are_mangled: symbols.is_some(),
            names: symbols.unwrap_or_else(|| kernels().map(function_name).collect()),
            invocations,
            is_pytorch: layer.kernels.rows().iter().any(|kernel| kernel.name.contains("at::native")),
        }
    }

    /// The value of ncu's `--kernel-id`.
    pub fn kernel_id(&self) -> String {
        // Any other character could be special to the pattern or to ncu's own syntax, and `.` matches it.
        let pattern = |name: &String| name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', ".");
        let numbers: Vec<String> = self.invocations.iter().map(u64::to_string).collect();
        format!(
            "::regex:^({})$:^({})$",
            self.names.iter().map(pattern).collect::<Vec<_>>().join("|"),
            numbers.join("|")
        )
    }
}
