//! `fusible`: light kernels that run back to back, each passing over memory again.

use super::finding::{Case, Code, Proposal, Words};
use super::place::Regions;
use crate::analysis::mask::Mask;
use crate::analysis::replay::Edit;
use crate::model::*;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// Two elementwise kernels in a row are everyday code.
const SHORTEST_CHAIN: usize = 3;
/// Longer runs are cut here, so that their sequences still repeat.
const LONGEST_CHAIN: usize = 64;
/// The links of a chain that are enough to recognise it.
const MOST_NAMED: usize = 6;

/// A sequence of kernels that runs back to back on one stream, summed over its occurrences.
pub struct Chain {
    pub kernels: Vec<KernelId>,
    pub occurrences: u64,
    pub total_ns: Ns,
    /// The time of all but the longest kernel of each occurrence: one fused pass costs about as much as that one.
    pub saving_ns: Ns,
    /// The time between its kernels.
    pub gaps_ns: Ns,
    /// Of the first occurrence.
    pub context: ContextId,
    pub at_ns: (Ns, Ns),
    /// The positions of all but the longest kernel of each occurrence.
    absorbed: Vec<usize>,
}

/// The chains so far, by their region and their kernels.
struct Found<'a> {
    layer: &'a Layer,
    regions: &'a Regions<'a>,
    chains: FxHashMap<(usize, Vec<KernelId>), Chain>,
}

impl Found<'_> {
    fn add(&mut self, positions: &[usize]) {
        if positions.len() < SHORTEST_CHAIN {
            return;
        }
        let all = &self.layer.events.work;
        let first = &all[positions[0]];
        let last = &all[positions[positions.len() - 1]];
        let run = positions.iter().map(|at| &all[*at]);
        let kernels = run.clone().filter_map(|work| self.layer.activity(work.variant).kernel()).collect();
        let key = (self.regions.of[first.context], kernels);
        let chain = self.chains.entry(key).or_insert_with_key(|(_, kernels)| Chain {
            kernels: kernels.clone(),
            occurrences: 0,
            total_ns: 0,
            saving_ns: 0,
            gaps_ns: 0,
            context: first.context,
            at_ns: (first.start, last.end()),
            absorbed: Vec::new(),
        });
        let total_ns: Ns = run.clone().map(|work| work.duration).sum();
        chain.occurrences += 1;
        chain.total_ns += total_ns;
        chain.gaps_ns += (last.end() - first.start - total_ns).max(0);
        chain.saving_ns += total_ns - run.map(|work| work.duration).max().unwrap_or(0);
        let longest = positions.iter().max_by_key(|at| all[**at].duration);
        chain.absorbed.extend(positions.iter().filter(|at| Some(*at) != longest));
    }
}

/// The runs of three or more kernels that `joins` accepts by their position, on one stream and in one region, largest saving first.
pub fn chains(layer: &Layer, mask: &Mask, joins: impl Fn(usize, &Kernel) -> bool) -> Vec<Chain> {
    let regions = Regions::new(layer);
    let mut found = Found { layer, regions: &regions, chains: FxHashMap::default() };
    let mut runs = layer.lanes.map(|_| Vec::<usize>::new());
    for (at, work) in layer.events.work.iter().enumerate() {
        let run = &mut runs[work.lane];
        let is_link =
            layer.kernel_of(work.variant).is_some_and(|kernel| joins(at, kernel)) && mask.holds(layer, work);
        let is_apart = |last: &usize| {
            let last = &layer.events.work[*last];
            regions.of[last.context] != regions.of[work.context] || last.segment != work.segment
        };
        if !is_link || run.len() == LONGEST_CHAIN || run.last().is_some_and(is_apart) {
            found.add(run);
            run.clear();
        }
        if is_link {
            run.push(at);
        }
    }
    for run in runs.rows() {
        found.add(run);
    }
    let mut chains: Vec<Chain> = found.chains.into_values().collect();
    chains.sort_by_key(|chain| (std::cmp::Reverse(chain.saving_ns), chain.at_ns));
    chains
}

/// "mul x2, add, ...": what the kernels of these short names do.
pub fn chain_text<'a>(short_names: impl Iterator<Item = &'a str>) -> String {
    let operation = |short: &'a str| match short.split_once(' ') {
        Some(("elementwise" | "foreach", rest)) => rest.split(' ').next().unwrap_or(rest),
        _ => short,
    };
    let operations: Vec<&str> = short_names.map(operation).collect();
    let runs = operations.chunk_by(PartialEq::eq);
    let mut shown: Vec<String> = runs
        .map(|run| if run.len() > 1 { format!("{} x{}", run[0], run.len()) } else { run[0].to_owned() })
        .collect();
    if shown.len() > MOST_NAMED {
        shown.splice(MOST_NAMED.., ["and more".to_owned()]);
    }
    shown.join(", ")
}

/// A foreach kernel that is launched again works on other tensors, and so makes no further pass over them.
fn passes(layer: &Layer, chain: &Chain) -> usize {
    chain.kernels.chunk_by(|one, next| one == next && layer.kernels[*one].class == Class::Foreach).count()
}

fn fix(layer: &Layer, first: &Kernel) -> &'static str {
    if first.class == Class::Foreach {
        "Use the fused optimizer (fused=True), or torch.compile its step."
    } else if first.name.starts_with("cupy_") {
        "Fuse them into one kernel, with cupy.fuse or a cupy.ElementwiseKernel."
    } else if layer.is_pytorch() {
        "Fuse them into one kernel: use the built-in operator if there is one, or torch.compile."
    } else {
        "Fuse them into one kernel."
    }
}

pub fn fusible(case: &Case) -> Vec<Proposal> {
    let layer = case.layer;
    let regions = Regions::new(layer);
    let mut by_region: BTreeMap<usize, Vec<Chain>> = BTreeMap::new();
    let is_fusible = |kernel: &Kernel| {
        let is_fused_optimizer = kernel.class == Class::Foreach && kernel.name.contains("Fused");
        matches!(kernel.class, Class::Elementwise | Class::Foreach)
            && !kernel.is_generated()
            && !is_fused_optimizer
    };
    let is_link = layer.variants.iter().map(|(id, _)| layer.kernel_of(id).is_some_and(is_fusible));
    let is_link: Table<VariantId, bool> = is_link.collect();
    let joins =
        |at: usize, _: &Kernel| case.patterns.of[at].is_none() && is_link[layer.events.work[at].variant];
    for chain in chains(layer, case.mask, joins) {
        if passes(layer, &chain) >= SHORTEST_CHAIN {
            by_region.entry(regions.of[chain.context]).or_default().push(chain);
        }
    }
    let findings = by_region.into_values().map(|chains| {
        let mut place = regions.place(chains[0].context);
        let mut edit = Edit::default();
        for at in chains.iter().flat_map(|chain| &chain.absorbed) {
            let work = &layer.events.work[*at];
            place.weigh(work.context, work.duration);
            edit.remove(*at);
        }
        // The example is from the module that is named.
        let module_of =
            |chain: &Chain| layer.derived.contexts[chain.context].module.map(|id| layer.labels[id].pattern());
        let named = &place.address(layer).module;
        let largest =
            chains.iter().find(|chain| named.is_some() && module_of(chain) == *named).unwrap_or(&chains[0]);
        place.mark(0, Some(largest.at_ns));
        let occurrences = chains.iter().map(|chain| chain.occurrences).sum();
        let message = format!("{} runs elementwise kernels that could be fused", place.subject(layer));
        let evidence = format!(
            "{}, in which each kernel passes over memory again. The costliest has {}: {}.",
            case.count(occurrences, "chain"),
            largest.kernels.len(),
            chain_text(largest.kernels.iter().map(|kernel| layer.kernels[*kernel].short.as_str()))
        );
        let fix = fix(layer, &layer.kernels[largest.kernels[0]]);
        let saving_ns = chains.iter().map(|chain| chain.saving_ns).sum();
        case.finding(Code::Fusible, &place, saving_ns, Words { message, evidence, fix }).fixed_by(edit)
    });
    findings.collect()
}
